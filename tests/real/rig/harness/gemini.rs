//! Gemini CLI.

use std::process::Command;

use mship_harness::Site;
use serde_json::json;

use super::{Controls, DUMMY_KEY, Harness, Terminal};
use crate::rig::write;

pub struct Gemini;

impl Harness for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn controls(&self) -> Controls {
        Controls {
            start: &[],
            resume: &["--resume", "latest"],
            one_shot: &["-p"],
            clear: "/clear",
            quit: "/quit",
        }
    }

    fn configure(&self, site: &Site, _origin: &str) {
        let home = site.root();
        let settings = json!({
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
            "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": false},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "telemetry": {"enabled": false},
            "tools": {"useRipgrep": false},
        });
        write(&home.join(".gemini/settings.json"), settings);
        let trusted = json!({home.to_str().unwrap(): "TRUST_FOLDER"});
        write(&home.join(".gemini/trustedFolders.json"), trusted);
    }

    fn set_variables(&self, command: &mut Command, url: &str) {
        command.env("GOOGLE_GEMINI_BASE_URL", url).env("GEMINI_API_KEY", DUMMY_KEY);
        command.env("GEMINI_TELEMETRY_ENABLED", "false");
    }

    fn get_ready(&self, screen: &str, _terminal: &Terminal) -> bool {
        screen.contains("Type your message") && !screen.contains("Executing Hook")
    }
}
