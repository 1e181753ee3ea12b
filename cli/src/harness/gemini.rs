//! Gemini CLI.

use mship_os::Process;
use mship_protocol::{preview, requests::hooks::HookEvent};
use serde_json::{Value, json};

use super::{
    Harness, Input, Profile, StopOutput, TurnEnd,
    dialog::fence,
    setup::{AGENT_COMMANDS, Content, File, Location, Part, SKILL, Target},
    with_notice,
};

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
