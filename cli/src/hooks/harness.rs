//! The programs that run agents, and the words that each wants from a hook.

use std::{env, fmt};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Harness {
    Claude,
    Codex,
    Gemini,
    Cursor,
}

impl fmt::Display for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Harness {
    /// How many bytes of text reach the model from one hook.
    pub fn cap(self) -> usize {
        match self {
            // About 2,500 tokens, and dense text has little more than two bytes to a token.
            Harness::Codex => 6_000,
            // Claude Code's limit, in characters. The other two state none.
            Harness::Claude | Harness::Gemini | Harness::Cursor => 10_000,
        }
    }

    /// The output that keeps a turn from ending, and gives the agent `text`.
    pub fn continuation(self, text: &str) -> Value {
        match self {
            Harness::Claude | Harness::Codex => json!({"decision": "block", "reason": text}),
            Harness::Gemini => json!({"decision": "deny", "reason": text}),
            Harness::Cursor => json!({"followup_message": text}),
        }
    }

    /// The output that adds `text` to what the model reads next.
    pub fn context(self, event: Option<&str>, text: &str) -> Value {
        match self {
            Harness::Cursor => json!({"additional_context": text}),
            _ => json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}),
        }
    }

    /// Whether this run has nobody at its terminal and ends with its task, like `claude -p`, so
    /// that a hook must not wait. No hook's input says so; only Claude Code's environment does.
    pub fn is_unattended(self) -> bool {
        let is_script = |entry: String| entry.starts_with("sdk-") || entry.ends_with("-action");
        self == Harness::Claude
            && (env::var("CLAUDE_CODE_SESSION_ATTENDED").is_ok_and(|it| it == "0")
                || env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(is_script))
    }
}
