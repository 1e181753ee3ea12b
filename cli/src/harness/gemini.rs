//! Gemini CLI.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use mship_os::{FileWatcher, Process};
use mship_protocol::{preview, requests::hooks::HookEvent};
use serde_json::{Value, json};

use super::{
    Harness, Input, Profile, StopOutput, TurnEnd,
    dialog::fence,
    setup::{AGENT_COMMANDS, Content, File, Location, Part, SKILL, Target},
    with_notice,
};

/// What `AfterAgent` has in place of no text.
const NO_TEXT: &str = "[no response text]";

/// How the prompt begins with which it asks again, when the model says nothing after a tool.
const NUDGE: &str = "[System: You successfully executed a tool but returned an empty response.";

/// What the transcript says when the user has ended a turn.
const CANCELLED: &str = "Request cancelled.";

pub struct Gemini;

impl Harness for Gemini {
    fn profile(&self) -> Profile {
        Profile {
            name: "gemini",
            // Its tool hooks do not say whether a subagent is calling, so they get no mail.
            hooks: &[
                ("SessionStart", &["_start"]),
                ("BeforeAgent", &["_prompt"]),
                ("BeforeTool", &["_tool"]),
                ("AfterTool", &["_settle"]),
                ("Notification", &["_notice"]),
                ("AfterAgent", &["_finish"]),
                ("SessionEnd", &["_end"]),
            ],
            next_step: "Start Gemini CLI in a workspace, and ask it to listen for messages.",
            output_limit: 10_000,
            marker_variable: "GEMINI_CLI",
            needs_prompt_watcher: true,
            ..Profile::default()
        }
    }

    fn files(&self, target: &Target) -> Vec<File> {
        let home = Location::in_variable("GEMINI_CLI_HOME").unwrap_or(target.home.clone());
        let user = home.join(".gemini");
        let folder = target.folder(".gemini", user.clone());
        // With this key set, it denies every shell command that is not listed.
        let rules = AGENT_COMMANDS.map(|command| format!("run_shell_command(mship {command})"));
        let unwanted = Part::UnwantedRules { keys: &["tools", "allowed"], rules: rules.into() };
        vec![
            File::json_with_comments(folder.join("settings.json"), vec![Part::Hooks, unwanted]),
            // It reads no policy from a project.
            File::new(user.join("policies/mship.toml"), Content::Whole(policy())),
            File::skill(&folder),
        ]
    }

    fn handler(&self, _hook: &str, command: &str, timeout_seconds: u64) -> Value {
        json!({"type": "command", "command": command, "timeout": timeout_seconds * 1000})
    }

    fn is_one_shot(&self, pid: Option<u32>) -> bool {
        let is_prompt =
            |word: &String| word == "-p" || word == "--prompt" || word.starts_with("--prompt=");
        pid.is_some_and(|pid| Process::command_line(pid).iter().any(is_prompt))
    }

    fn notice(&self, input: &Input) -> Option<HookEvent> {
        let details: Value = input.get("details").unwrap_or_default();
        let text = self.tool_detail("", &details).unwrap_or_else(|| input.text("message"));
        (input.text("notification_type") == "ToolPermission")
            .then(|| HookEvent::Blocked { text: fence(&preview(&text)), in_subagent: false })
    }

    /// A refusal ends the turn with no hook, but the transcript records it. Returns then, or once
    /// the conversation has gone on.
    fn watch(&self, input: &Input, report: &mut dyn FnMut(HookEvent)) -> Result<()> {
        let asked_at: Timestamp = input.get("timestamp").context("the input has no timestamp")?;
        let path: PathBuf = input.get("transcript_path").context("the input has no transcript")?;
        let mut transcript = FileWatcher::new(&path)?;
        let time_of = |record: &Value| record["timestamp"].as_str()?.parse::<Timestamp>().ok();
        loop {
            let mut records = input.transcript_end();
            records.retain(|record| time_of(record) > Some(asked_at));
            let refusal =
                records.iter().find(|it| it["type"] == "info" && it["content"] == CANCELLED);
            if let Some(time) = refusal.and_then(time_of) {
                report(HookEvent::IdleSince(time));
                return Ok(());
            }
            if records.iter().any(is_message) {
                return Ok(());
            }
            transcript.wait()?;
        }
    }

    fn continues_turn(&self, prompt: &str) -> bool {
        prompt.starts_with(NUDGE)
    }

    /// Only an interrupted shell command fires a hook.
    fn was_interrupted(&self, input: &Input) -> bool {
        input.response_ends_with(r#""returnDisplay":"Command cancelled by user."}"#)
    }

    /// `AfterAgent` also follows an API error and an empty response. Only the transcript says which.
    fn turn_end(&self, input: &Input) -> TurnEnd {
        let last = last_message(input);
        if last["type"] == "error" {
            return TurnEnd::Failed;
        }
        let is_empty = last["type"] == "gemini" && last["content"] == json!([]);
        if is_empty && !self.continues_turn(&input.text("prompt")) {
            return TurnEnd::NotYet;
        }
        let text = Some(input.text("prompt_response")).filter(|text| text != NO_TEXT);
        TurnEnd::completed(input.get("stop_hook_active") == Some(true), text.unwrap_or_default())
    }

    fn failure(&self, input: &Input) -> String {
        fence(last_message(input)["content"].as_str().unwrap_or_default())
    }

    fn continuation_output(&self, text: &str, notice: Option<String>) -> Value {
        with_notice(json!({"decision": "deny", "reason": text}), notice)
    }

    fn stop_output(&self, _: &Input, _: &HookEvent, reason: &str) -> Option<StopOutput> {
        Some(StopOutput {
            output: json!({"continue": false, "stopReason": reason}),
            ends_turn: true,
        })
    }
}

/// Without `allowRedirection`, a command that redirects is still asked about, and so writes no file.
fn policy() -> String {
    let commands = json!(AGENT_COMMANDS.map(|command| format!("mship {command}")));
    format!(
        r#"# Written by `mship hooks install`, which replaces this file. Remove this line to keep your edits.

[[rule]]
toolName = "run_shell_command"
commandPrefix = {commands}
decision = "allow"
priority = 100

[[rule]]
toolName = "activate_skill"
argsPattern = '"name":"{SKILL}"'
decision = "allow"
priority = 100
"#
    )
}

/// The transcript's last record of the user, the model or an error. Null if there is none.
fn last_message(input: &Input) -> Value {
    input.transcript_end().into_iter().find(is_message).unwrap_or_default()
}

fn is_message(record: &Value) -> bool {
    matches!(record["type"].as_str(), Some("user" | "gemini" | "error"))
}
