//! The programs that run agents. Each has one file, which holds all that is particular to it.
//!
//! To add one, implement [`Harness`] in a new file and list it in [`ALL`].

mod claude;
mod codex;
mod cursor;
mod gemini;

use std::{env, path::PathBuf};

use anyhow::Result;
use clap::{ValueEnum, builder::PossibleValue};
use serde_json::{Value, json};

use super::{dialog::Dialog, input::Input};

/// Every harness. The first is the default.
pub const ALL: &[&dyn Harness] =
    &[&claude::Claude, &codex::Codex, &gemini::Gemini, &cursor::Cursor];

/// The default methods are the hook format that Claude Code began and most others follow.
pub trait Harness: Sync {
    fn profile(&self) -> Profile;

    /// One hook in the settings. `hook` is the subcommand that `command` runs.
    fn handler(&self, _hook: &str, command: &str, timeout_seconds: u64) -> Value {
        json!({"type": "command", "command": command, "timeout": timeout_seconds})
    }

    /// The element of an event's list in the settings that holds our `handlers`.
    fn entry(&self, _event: &str, handlers: Vec<Value>) -> Value {
        json!({"hooks": handlers})
    }

    /// Whether `input` is certainly from this harness. Only one that also runs the hooks of
    /// another needs this, so that those hooks can stay silent.
    fn is_source_of(&self, _input: &Input) -> bool {
        false
    }

    /// The folders that the agent works in now.
    fn folders(&self, input: &Input) -> Vec<PathBuf> {
        Vec::from_iter(input.get("cwd"))
    }

    /// The folder in which the agent's session began.
    fn project_folder(&self) -> Option<PathBuf> {
        env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from)
    }

    /// Whether this run has nobody at its terminal and ends with its task, so no hook may wait.
    fn is_unattended(&self) -> bool {
        false
    }

    fn turn_end(&self, input: &Input) -> TurnEnd {
        TurnEnd::Completed { is_continuation: input.get("stop_hook_active") == Some(true) }
    }

    /// The output that keeps a turn from ending, and gives the agent `text`.
    fn continuation_output(&self, text: &str) -> Value {
        json!({"decision": "block", "reason": text})
    }

    /// The output that adds `text` to what the model reads next.
    fn context_output(&self, input: &Input, text: &str) -> Value {
        let event = input.get::<String>("hook_event_name");
        json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})
    }

    /// Whether the terminal shows its permission prompt only after the hook has returned.
    fn delays_prompt(&self, _input: &Input) -> bool {
        true
    }

    /// The part of a tool's input that is the same at its prompt and with its result.
    fn stable_input<'a>(&self, _tool: &str, input: &'a Value) -> &'a Value {
        input
    }

    /// The cards for a tool that asks the user questions. Any other tool gets Allow and Deny.
    fn questions<'a>(&self, _tool: &str, _input: &'a Value) -> Result<Option<Dialog<'a>>> {
        Ok(None)
    }

    /// The output that allows a tool call, and shows `notice` at the terminal.
    fn allow_output(&self, _tool: &str, _input: &Value, notice: Option<String>) -> Value {
        permission_output(json!({"behavior": "allow"}), notice)
    }

    /// The output that denies a tool call, and gives the model `message`.
    fn deny_output(&self, message: &str) -> Value {
        permission_output(json!({"behavior": "deny", "message": message}), None)
    }
}

/// The constants of a harness.
#[derive(Default)]
pub struct Profile {
    /// The value of `--agent` and `--runtime`.
    pub name: &'static str,
    /// The settings file, within the workspace.
    pub settings: &'static str,
    /// Whether that file is one user's own, and so may name their paths.
    pub is_private: bool,
    /// Whether that file may have comments.
    pub allows_comments: bool,
    /// The `version` that the file must state, if any.
    pub version: Option<u32>,
    /// The folder of skills, within the workspace.
    pub skills: &'static str,
    /// Each event with the hooks that it runs.
    pub hooks: &'static [(&'static str, &'static [&'static str])],
    /// The list that lets the agent run its commands unasked.
    pub allow_list: Option<AllowList>,
    /// A list that must not have our rules, so that an install removes them too.
    pub unwanted_allow_list: Option<AllowList>,
    /// What is left for the user to do after an install.
    pub next_step: &'static str,
    /// How many bytes of text from one hook reach the model. 10,000 if the harness states no limit.
    pub output_limit: usize,
    /// Text that follows our instructions on how to answer mail.
    pub reply_advice: &'static str,
    /// The environment variable in which the harness gives its PID.
    pub pid_variable: Option<&'static str>,
}

/// The list of permission rules at `object.key` in the settings.
pub struct AllowList {
    pub object: &'static str,
    pub key: &'static str,
    /// Returns the rule for one of mship's subcommands.
    pub rule: fn(&str) -> String,
}

pub enum TurnEnd {
    /// A continuation is a turn that a hook began.
    Completed {
        is_continuation: bool,
    },
    Failed,
    /// The user stopped the agent.
    Aborted,
}

fn permission_output(decision: Value, notice: Option<String>) -> Value {
    let mut output =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}});
    if let Some(notice) = notice {
        output["systemMessage"] = notice.into();
    }
    output
}

impl ValueEnum for &'static dyn Harness {
    fn value_variants<'a>() -> &'a [Self] {
        ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.profile().name.into())
    }
}
