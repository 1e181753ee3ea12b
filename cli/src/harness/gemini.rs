//! Gemini CLI.

use mship_os::Process;
use mship_protocol::{preview, requests::hooks::HookEvent};
use serde_json::{Value, json};

use super::{AllowList, Harness, Input, Profile, StopOutput, TurnEnd, dialog::fence, with_notice};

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
            hooks: &[
                ("SessionStart", &["_start"]),
                ("BeforeAgent", &["_prompt"]),
                ("BeforeTool", &["_tool"]),
                ("AfterTool", &["_settle"]),
                ("Notification", &["_notice"]),
                ("AfterAgent", &["_finish"]),
                ("SessionEnd", &["_end"]),
            ],
            // With this key set, it denies every shell command that is not listed.
            unwanted_allow_list: Some(AllowList { object: "tools", key: "allowed", rule }),
            next_step: "Start Gemini CLI here, and ask it to listen for messages.",
            output_limit: 10_000,
            marker_variable: "GEMINI_CLI",
            ..Profile::default()
        }
    }

    fn handler(&self, _hook: &str, command: &str, timeout_seconds: u64) -> Value {
        json!({"type": "command", "command": command, "timeout": timeout_seconds * 1000})
    }

    fn is_one_shot(&self, process: Option<Process>) -> bool {
        let is_prompt =
            |word: &String| word == "-p" || word == "--prompt" || word.starts_with("--prompt=");
        process.is_some_and(|process| process.command_line().iter().any(is_prompt))
    }

    fn notice(&self, input: &Input) -> Option<HookEvent> {
        let details: Value = input.get("details").unwrap_or_default();
        let text = self.tool_detail("", &details).unwrap_or_else(|| input.text("message"));
        (input.text("notification_type") == "ToolPermission")
            .then(|| HookEvent::Blocked { text: fence(&preview(&text)) })
    }

    fn turn_end(&self, input: &Input) -> TurnEnd {
        TurnEnd::completed(
            input.get("stop_hook_active") == Some(true),
            input.text("prompt_response"),
        )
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
