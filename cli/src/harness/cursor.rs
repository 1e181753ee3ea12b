//! Cursor.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Harness, Input, Profile, TurnEnd};

pub struct Cursor;

impl Harness for Cursor {
    fn profile(&self) -> Profile {
        Profile {
            name: "cursor",
            settings: ".cursor/hooks.json",
            version: Some(1),
            skills: ".cursor/skills",
            // Its tool hooks do not say whether a subagent is calling, so they get no mail.
            hooks: &[("sessionStart", &["_start"]), ("stop", &["_finish"])],
            next_step: "Open this folder in Cursor, and ask its agent to listen for messages.",
            output_limit: 10_000,
            shares_process: true,
            ..Profile::default()
        }
    }

    fn handler(&self, hook: &str, command: &str, timeout_seconds: u64) -> Value {
        let mut handler = json!({"command": command, "timeout": timeout_seconds});
        if hook == "_finish" {
            // Only new mail extends a turn more than once, so the default limit of five is not needed.
            handler["loop_limit"] = Value::Null;
        }
        handler
    }

    /// Handlers are not grouped, and each event has one of ours.
    fn entry(&self, _event: &str, mut handlers: Vec<Value>) -> Value {
        handlers.pop().unwrap_or_default()
    }

    /// Cursor runs Claude Code's hooks as well as its own.
    fn is_source_of(&self, input: &Input) -> bool {
        input.has("cursor_version")
    }

    fn session(&self, input: &Input) -> Option<String> {
        input.get("conversation_id")
    }

    fn folders(&self, input: &Input) -> Vec<PathBuf> {
        let roots: Vec<PathBuf> = input.get("workspace_roots").unwrap_or_default();
        input.get("cwd").into_iter().chain(roots).collect()
    }

    fn turn_end(&self, input: &Input) -> TurnEnd {
        match input.get::<String>("status").as_deref() {
            Some("error") => TurnEnd::Failed,
            Some("aborted") => TurnEnd::Aborted,
            _ => TurnEnd::completed(input.get("loop_count") > Some(0_u64), String::new()),
        }
    }

    fn continuation_output(&self, text: &str, _notice: Option<String>) -> Value {
        json!({"followup_message": text})
    }

    fn context_output(&self, _input: &Input, text: &str, _notice: Option<String>) -> Value {
        json!({"additional_context": text})
    }
}
