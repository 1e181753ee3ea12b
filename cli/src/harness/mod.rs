//! The programs that run agents. Each has one module, which holds all that is particular to it.
//!
//! To add one, implement [`Harness`] in a new file and list it in [`ALL`].

pub mod call;
mod claude;
mod codex;
mod cursor;
pub mod dialog;
mod gemini;
mod input;
mod json_stream;
mod opencode;
mod questions;
pub mod setup;

use std::{
    env,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use clap::{ValueEnum, builder::PossibleValue};
use itertools::Itertools;
use mship_protocol::{
    abridge,
    requests::hooks::{HookEvent, PromptSource},
};
use serde_json::{Value, json};

use crate::exit::Exit;
use call::{Call, Summary};
use dialog::{Dialog, PromptOption};
pub use input::Input;
use setup::{File, Target};

/// Every harness. The first is the default.
pub const ALL: &[&dyn Harness] =
    &[&claude::Claude, &codex::Codex, &gemini::Gemini, &cursor::Cursor, &opencode::Opencode];

/// What to tell a command that may not reach `serve`, for the harnesses that it runs in.
pub fn sandbox_advice() -> String {
    let advice = ALL.iter().filter(|it| it.is_around()).map(|it| it.profile().sandbox_advice);
    let advice = advice.filter(|it| !it.is_empty()).join(" ");
    if advice.is_empty() { "Its command is 'mship mcp'.".to_owned() } else { advice }
}

/// A hook's output that only shows `notice` at the terminal.
pub fn notice_output(notice: String) -> Value {
    with_notice(json!({}), Some(notice))
}

/// The default methods are the hook format that Claude Code began and most others follow.
pub trait Harness: Sync {
    fn profile(&self) -> Profile;

    /// The files that an install changes. The first holds the hooks.
    fn files(&self, target: &Target) -> Vec<File>;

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

    /// Whether this command was started by the harness, directly or not.
    fn is_around(&self) -> bool {
        env::var_os(self.profile().marker_variable).is_some()
    }

    /// The folders that the agent works in now.
    fn folders(&self, input: &Input) -> Vec<PathBuf> {
        Vec::from_iter(input.get("cwd"))
    }

    /// The folder in which the agent's session began.
    fn project_folder(&self) -> Option<PathBuf> {
        None
    }

    fn session(&self, input: &Input) -> Option<String> {
        input.get("session_id")
    }

    /// Whether this run ends with its task, and so is no agent. A hook also knows its `pid`.
    fn is_one_shot(&self, _pid: Option<u32>) -> bool {
        false
    }

    /// An id that all prompts within one turn share.
    fn turn_id(&self, _input: &Input) -> Option<String> {
        None
    }

    /// Where a prompt is from, if the harness has marked it as not typed.
    fn prompt_source(&self, _prompt: &str) -> Option<PromptSource> {
        None
    }

    /// Whether the harness submits `prompt` by itself, to go on with the running turn.
    fn continues_turn(&self, _prompt: &str) -> bool {
        false
    }

    /// Whether the tool call that has just ended was interrupted, and its turn with it.
    fn was_interrupted(&self, _input: &Input) -> bool {
        false
    }

    /// What a tool call works on: its command, or its file.
    fn tool_detail(&self, _tool: &str, input: &Value) -> Option<String> {
        let keys =
            ["command", "file_path", "filePath", "path", "pattern", "url", "query", "description"];
        keys.iter().find_map(|key| input[key].as_str()).map(String::from)
    }

    /// What a notification of the harness means, if anything.
    fn notice(&self, _input: &Input) -> Option<HookEvent> {
        None
    }

    fn turn_end(&self, input: &Input) -> TurnEnd {
        TurnEnd::completed(
            input.get("stop_hook_active") == Some(true),
            input.text("last_assistant_message"),
        )
    }

    /// Why a turn has failed, as Markdown.
    fn failure(&self, input: &Input) -> String {
        let name = Some(input.text("error")).filter(|name| name != "unknown");
        let parts = name
            .into_iter()
            .chain(["error_details", "last_assistant_message"].map(|it| input.text(it)));
        cause(parts)
    }

    /// Wakes the idle agent with `text`, and returns how the idle hook then ends.
    fn ring(&self, _input: &Input, text: &str) -> Result<Exit> {
        writeln!(io::stderr(), "{text}").context("cannot write to standard error")?;
        Ok(Exit::Wake)
    }

    /// Ends the running turn from the idle hook, if there is a way. With an `Exit`, that hook ends.
    fn interrupt(&self, _input: &Input, _turn: Option<&str>) -> Result<Option<Exit>> {
        Ok(None)
    }

    /// Blocks, and calls `report` with events for which the harness runs no hook.
    fn watch(&self, _input: &Input, _report: &mut dyn FnMut(HookEvent)) -> Result<()> {
        Ok(())
    }

    /// The output that keeps a turn from ending, gives the agent `text`, and shows `notice`.
    fn continuation_output(&self, text: &str, notice: Option<String>) -> Value {
        with_notice(json!({"decision": "block", "reason": text}), notice)
    }

    /// The same for `_finish`. A lone `_drain` keeps to the form that every version takes.
    fn feedback_output(&self, _input: &Input, text: &str, notice: Option<String>) -> Value {
        self.continuation_output(text, notice)
    }

    /// The output of `_start`, which gives the model `announcement`.
    fn start_output(&self, input: &Input, announcement: Option<&str>) -> Option<Value> {
        announcement.map(|text| self.context_output(input, text, None))
    }

    /// The output that adds `text` to what the model reads next, and shows `notice` at the terminal.
    fn context_output(&self, input: &Input, text: &str, notice: Option<String>) -> Value {
        let event = input.get::<String>("hook_event_name");
        with_notice(
            json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}),
            notice,
        )
    }

    /// The output that keeps a prompt from the model.
    fn cancel_output(&self, reason: &str) -> Value {
        json!({"decision": "block", "reason": reason})
    }

    /// The output with which the hook of a tool's start or end stops the agent, if it can.
    fn stop_output(&self, _input: &Input, event: &HookEvent, reason: &str) -> Option<StopOutput> {
        matches!(event, HookEvent::ToolStart { .. }).then(|| refusal(reason))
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

    /// What a call of a tool that this harness knows would do. Any other is shown field by field.
    fn summary(&self, _input: &Input, _call: &mut Call) -> Option<Summary> {
        None
    }

    /// The options of a permission card. The first allows the call once, and the second denies it.
    fn prompt_options(
        &self,
        _input: &Input,
        _tool: &str,
        _tool_input: &Value,
    ) -> Vec<PromptOption> {
        vec![
            PromptOption::allow(permission_output(json!({"behavior": "allow"}))),
            PromptOption::DENY,
        ]
    }

    /// The output that denies a tool call, and gives the model `message`.
    fn deny_output(&self, message: &str) -> Value {
        permission_output(json!({"behavior": "deny", "message": message}))
    }

    /// The same for an agent that was stopped. It ends the turn too, if it can.
    fn stop_prompt_output(&self, message: &str) -> StopOutput {
        StopOutput { output: self.deny_output(message), ends_turn: false }
    }
}

/// The constants of a harness.
#[derive(Default)]
pub struct Profile {
    /// The value of `--agent` and `--runtime`.
    pub name: &'static str,
    /// Each event with the hooks that it runs.
    pub hooks: &'static [(&'static str, &'static [&'static str])],
    /// What is left for the user to do after an install.
    pub next_step: &'static str,
    /// How many bytes of text from one hook reach the model. 10,000 if the harness states no limit.
    pub output_limit: usize,
    /// Text that follows our instructions on how to answer mail.
    pub reply_advice: &'static str,
    /// What makes our MCP tools available, for a command that the harness's sandbox has blocked.
    pub sandbox_advice: &'static str,
    /// The environment variable in which the harness gives its PID.
    pub pid_variable: Option<&'static str>,
    /// The variables that may give a command its conversation, the best first.
    pub session_variables: &'static [&'static str],
    /// A variable that it sets for every command, and does not have itself.
    pub marker_variable: &'static str,
    /// The key in an MCP call's `_meta` that gives the conversation.
    pub mcp_session_key: Option<&'static str>,
    /// That key is among the call's arguments instead, where our plugin overwrites the model's.
    pub mcp_session_is_argument: bool,
    /// It runs `_notice` if a prompt that it shows at once stays unanswered.
    pub notifies_of_prompts: bool,
    /// It runs no hook when its prompt is refused, so `_notice` starts a process that watches.
    pub needs_prompt_watcher: bool,
    /// Its process may run several conversations, and outlive them.
    pub shares_process: bool,
    /// Its idle hook must stay through a turn, and leaves mail to that turn's other hooks.
    pub rings_only_when_idle: bool,
}

pub enum TurnEnd {
    /// A continuation is a turn that a hook began.
    Completed {
        is_continuation: bool,
        text: String,
        /// The ids of the background tasks that still run.
        tasks: Vec<String>,
        /// The beginnings of the prompts that the harness will submit on a schedule.
        schedules: Vec<String>,
    },
    Failed,
    /// The harness is about to continue the turn by itself.
    NotYet,
    /// The user stopped the agent.
    Aborted,
}

impl TurnEnd {
    fn completed(is_continuation: bool, text: String) -> TurnEnd {
        TurnEnd::Completed { is_continuation, text, tasks: Vec::new(), schedules: Vec::new() }
    }
}

/// Markdown for what a harness says of a failure.
fn cause(parts: impl IntoIterator<Item = String>) -> String {
    let text = parts.into_iter().filter(|part| !part.trim().is_empty()).unique().join("\n");
    if text.is_empty() {
        "The harness gives no cause.".to_owned()
    } else {
        dialog::fence(&abridge(&text, 2000, " […] "))
    }
}

pub struct StopOutput {
    pub output: Value,
    pub ends_turn: bool,
}

/// Refuses a tool before it runs. The turn goes on.
fn refusal(reason: &str) -> StopOutput {
    let output = json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason});
    StopOutput { output: json!({"hookSpecificOutput": output}), ends_turn: false }
}

fn permission_output(decision: Value) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
}

fn with_notice(mut output: Value, notice: Option<String>) -> Value {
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
