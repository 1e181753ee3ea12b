//! Claude Code.

use std::{path::PathBuf, process::Command};

use mship_harness::Site;
use serde_json::{Value, json};

use super::{Controls, DUMMY_KEY, Harness, Terminal};
use crate::rig::write;

const SWITCHES: [&str; 8] = [
    "CLAUDE_CODE_DISABLE_FEEDBACK_SURVEY",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_INSTALLATION_CHECKS",
    "DISABLE_TELEMETRY",
];

/// The default mode has each tool call checked by Anthropic's server.
const MANUAL: &str = "--permission-mode=manual";

pub struct Claude;

impl Harness for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn controls(&self) -> Controls {
        Controls {
            start: &[MANUAL],
            resume: &[MANUAL, "--continue"],
            one_shot: &[MANUAL, "-p"],
            clear: "/clear",
            quit: "/exit",
        }
    }

    fn configure(&self, site: &Site, _origin: &str) {
        let folders = [site.folder.clone(), site.root().join("other")];
        let trusted =
            |it: &PathBuf| (it.display().to_string(), json!({"hasTrustDialogAccepted": true}));
        let projects: Value = folders.iter().map(trusted).collect();
        let state = json!({"hasCompletedOnboarding": true, "theme": "dark", "projects": projects});
        write(&site.root().join(".claude.json"), state);
    }

    fn set_variables(&self, command: &mut Command, url: &str) {
        command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_AUTH_TOKEN", DUMMY_KEY);
        command.envs(SWITCHES.map(|name| (name, "1")));
    }

    fn get_ready(&self, screen: &str, _terminal: &Terminal) -> bool {
        // The line under the prompt names the permission mode.
        screen.contains("mode on")
    }
}
