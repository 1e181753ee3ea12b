//! Gemini CLI.

use serde_json::{Value, json};

use super::{AllowList, Harness, Profile};

pub struct Gemini;

impl Harness for Gemini {
    fn profile(&self) -> Profile {
        let rule = |command: &str| format!("run_shell_command(mship {command})");
        Profile {
            name: "gemini",
            settings: ".gemini/settings.json",
            allows_comments: true,
            skills: ".gemini/skills",
            // Its tool hooks do not say whether a subagent is calling, so they get no mail.
            hooks: &[("SessionStart", &["_start"]), ("AfterAgent", &["_drain"])],
            // With this key set, it denies every shell command that is not listed.
            unwanted_allow_list: Some(AllowList { object: "tools", key: "allowed", rule }),
            next_step: "Start Gemini CLI here, and ask it to listen for messages.",
            output_limit: 10_000,
            ..Profile::default()
        }
    }

    fn handler(&self, _hook: &str, command: &str, timeout_seconds: u64) -> Value {
        json!({"type": "command", "command": command, "timeout": timeout_seconds * 1000})
    }

    fn continuation_output(&self, text: &str) -> Value {
        json!({"decision": "deny", "reason": text})
    }
}
