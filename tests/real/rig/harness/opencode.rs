//! opencode, with Anthropic's API as its provider.

use std::process::Command;

use mship_harness::Site;
use serde_json::json;

use super::{Controls, DUMMY_KEY, Harness, Terminal};
use crate::rig::write;

const SWITCHES: [&str; 6] = [
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_SHARE",
];

/// Shown under the prompt, once that takes input.
const MODEL_NAME: &str = "Scripted model";

pub struct Opencode;

impl Harness for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn controls(&self) -> Controls {
        Controls {
            start: &[],
            resume: &["--continue"],
            one_shot: &["run"],
            clear: "/new",
            quit: "/exit",
        }
    }

    fn configure(&self, site: &Site, _origin: &str) {
        let settings = json!({
            "provider": {"script": {
                "npm": "@ai-sdk/anthropic",
                "options": {"baseURL": "{env:SCRIPT_URL}/v1", "apiKey": DUMMY_KEY},
                "models": {"model": {"name": MODEL_NAME}},
            }},
            "enabled_providers": ["script"],
            "model": "script/model",
            "small_model": "script/model",
            "autoupdate": false,
            "formatter": false,
            "lsp": false,
        });
        write(&site.root().join(".config/opencode/opencode.json"), settings);
    }

    fn set_variables(&self, command: &mut Command, url: &str) {
        command.env("SCRIPT_URL", url).env("npm_config_offline", "true");
        command.envs(SWITCHES.map(|name| (name, "true")));
    }

    fn get_ready(&self, screen: &str, _terminal: &Terminal) -> bool {
        screen.contains(MODEL_NAME)
    }
}
