//! Claude Code.

mod permissions;
mod status;

use std::{env, fs, path::PathBuf};

use anyhow::Result;
use jsonc_parser::cst::CstRootNode;
use mship_config::in_main_checkout;
use mship_protocol::{
    preview,
    requests::hooks::{HookEvent, PromptSource},
};
use serde_json::{Value, json};

use super::{
    Harness, Input, Profile, StopOutput, TurnEnd,
    call::{Call, Summary},
    dialog::{Dialog, PromptOption, fence},
    permission_output,
    questions::{self, Answer},
    refusal,
    setup::{AGENT_COMMANDS, File, Location, Part, SERVER, Target},
};

pub struct Claude;

impl Harness for Claude {
    fn profile(&self) -> Profile {
        Profile {
            name: "claude",
            hooks: &[
                ("SessionStart", &["_start", "_idle"]),
                // An interrupted turn has no `Stop`, so it needs an idle hook from its start.
                ("UserPromptSubmit", &["_prompt", "_idle"]),
                ("PreToolUse", &["_tool"]),
                ("PermissionRequest", &["_approve"]),
                ("PostToolUse", &["_settle"]),
                ("PostToolUseFailure", &["_settle"]),
                ("PostToolBatch", &["_steer"]),
                ("Stop", &["_finish", "_idle"]),
                ("StopFailure", &["_failed", "_idle"]),
                ("Notification", &["_notice", "_idle"]),
                ("FileChanged", &["_notice"]),
                // A change of folder makes it forget which files to watch.
                ("CwdChanged", &["_start"]),
                ("SessionEnd", &["_end"]),
            ],
            next_step: "Start Claude Code in a workspace, and mail will wake it.",
            sandbox_advice: "If Claude Code has no tool mcp__mship__reply, the user must run \
                'mship hooks install' in this workspace and start Claude Code again.",
            output_limit: 10_000,
            pid_variable: Some("CLAUDE_PID"),
            session_variables: &["CLAUDE_CODE_SESSION_ID"],
            marker_variable: "CLAUDE_CODE_SESSION_ID",
            notifies_of_prompts: true,
            ..Profile::default()
        }
    }

    fn files(&self, target: &Target) -> Vec<File> {
        let moved = Location::in_variable("CLAUDE_CONFIG_DIR");
        let user = moved.clone().unwrap_or_else(|| target.home.join(".claude"));
        let needs_server = target.is_removal || has_sandbox(&user, &target.folders);

        let mut rules = Vec::from(AGENT_COMMANDS.map(|command| format!("Bash(mship {command} *)")));
        rules.extend(needs_server.then(|| format!("mcp__{SERVER}")));
        let mut parts = vec![Part::Hooks, Part::Rules { keys: &["permissions", "allow"], rules }];
        let (settings, servers) = match &target.project {
            Some(project) => {
                // Claude Code asks before it starts a project's server that is not listed here.
                let (keys, rules) = (&["enabledMcpjsonServers"], vec![SERVER.to_owned()]);
                parts.extend(needs_server.then_some(Part::Rules { keys, rules }));
                (project.join(".claude/settings.local.json"), project.join(".mcp.json"))
            }
            None => {
                let folder = moved.as_ref().unwrap_or(&target.home);
                (user.join("settings.json"), folder.join(".claude.json"))
            }
        };
        let skill = File::skill(&target.folder(".claude", user));
        let mut files = vec![File::json(settings, parts).private(), skill];
        let server = Part::Server(json!({"args": ["mcp"]}));
        files.extend(needs_server.then(|| File::json(servers, vec![server])));
        files
    }

    fn handler(&self, hook: &str, command: &str, timeout_seconds: u64) -> Value {
        let mut handler =
            json!({"type": "command", "command": command, "timeout": timeout_seconds});
        if hook == "_idle" {
            // It runs in the background, and exit code 2 starts a turn with its standard error.
            handler["asyncRewake"] = true.into();
        }
        handler
    }

    fn project_folder(&self) -> Option<PathBuf> {
        env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from)
    }

    /// Only the environment marks a run such as `claude -p`. `claude --bg` is unattended too, but
    /// has the entry point of a terminal.
    fn is_one_shot(&self, _: Option<u32>) -> bool {
        let entry = env::var("CLAUDE_CODE_ENTRYPOINT").unwrap_or_default();
        let is_unattended = env::var("CLAUDE_CODE_SESSION_ATTENDED").is_ok_and(|it| it == "0");
        entry.starts_with("sdk-") || entry.ends_with("-action") || (is_unattended && entry != "cli")
    }

    fn turn_id(&self, input: &Input) -> Option<String> {
        input.get("prompt_id")
    }

    /// What Claude Code submits by itself begins with a tag such as `<task-notification>`.
    fn prompt_source(&self, prompt: &str) -> Option<PromptSource> {
        let (tag, rest) = prompt.strip_prefix('<')?.split_once(['>', ' '])?;
        let task =
            rest.trim_start().strip_prefix("<task-id>").and_then(|rest| rest.split_once('<'));
        match task {
            Some((id, _)) => Some(PromptSource::Task(id.to_owned())),
            None => (tag.contains(['-', '_']) || tag == "channel").then_some(PromptSource::Other),
        }
    }

    fn notice(&self, input: &Input) -> Option<HookEvent> {
        if input.text("hook_event_name") == "FileChanged" {
            return status::event(input);
        }
        match input.text("notification_type").as_str() {
            "idle_prompt" => Some(HookEvent::Idle),
            "permission_prompt"
            | "worker_permission_prompt"
            | "elicitation_dialog"
            | "agent_needs_input" => Some(HookEvent::Blocked {
                text: fence(&preview(&input.text("message"))),
                in_subagent: input.is_subagent(),
            }),
            _ => None,
        }
    }

    fn turn_end(&self, input: &Input) -> TurnEnd {
        // A wait for mail is no work that the turn will report back on.
        let is_work = |task: &Input| !task.text("command").contains("mship inbox wait");
        TurnEnd::Completed {
            is_continuation: input.get("stop_hook_active") == Some(true),
            text: input.text("last_assistant_message"),
            tasks: input
                .objects("background_tasks")
                .into_iter()
                .filter(is_work)
                .map(|it| it.text("id"))
                .collect(),
            schedules: input
                .objects("session_crons")
                .iter()
                .map(|it| preview(&it.text("prompt")))
                .collect(),
        }
    }

    /// A `decision` would reach the model twice, and show as the hook's error. This text shows at
    /// the terminal anyway.
    fn feedback_output(&self, input: &Input, text: &str, _notice: Option<String>) -> Value {
        self.context_output(input, text, None)
    }

    fn start_output(&self, input: &Input, announcement: Option<&str>) -> Option<Value> {
        let event = input.text("hook_event_name");
        let announcement = announcement.filter(|_| event != "CwdChanged");
        let mut output = announcement.map(|text| self.context_output(input, text, None));
        if let Some(file) = status::file(input) {
            let fields = &mut output.get_or_insert_default()["hookSpecificOutput"];
            fields["hookEventName"] = event.into();
            fields["watchPaths"] = json!([file.to_string_lossy()]);
        }
        output
    }

    /// Only the hook after a batch of tools ends the turn without letting a tool run.
    fn stop_output(&self, input: &Input, event: &HookEvent, reason: &str) -> Option<StopOutput> {
        let end = || StopOutput {
            output: json!({"continue": false, "stopReason": reason}),
            ends_turn: true,
        };
        match event {
            HookEvent::ToolStart { .. } => Some(refusal(reason)),
            _ => input.is_batch().then(end),
        }
    }

    fn delays_prompt(&self, input: &Input) -> bool {
        input.is_subagent()
    }

    /// Claude Code adds to the input of these two tools before it reports their result.
    fn stable_input<'a>(&self, tool: &str, input: &'a Value) -> &'a Value {
        match tool {
            "AskUserQuestion" => &input["questions"],
            "ExitPlanMode" => &Value::Null,
            _ => input,
        }
    }

    fn questions<'a>(&self, tool: &str, input: &'a Value) -> Result<Option<Dialog<'a>>> {
        let output = |answers: Vec<Answer>| {
            let mut input = input.clone();
            input["answers"] =
                answers.into_iter().map(|it| (it.question, it.parts.join(", "))).collect();
            permission_output(json!({"behavior": "allow", "updatedInput": input}))
        };
        (tool == "AskUserQuestion").then(|| questions::dialog(input, output)).transpose()
    }

    fn summary(&self, _input: &Input, call: &mut Call) -> Option<Summary> {
        permissions::summary(call)
    }

    fn prompt_options(&self, input: &Input, tool: &str, tool_input: &Value) -> Vec<PromptOption> {
        permissions::options(input, tool, tool_input)
    }

    fn stop_prompt_output(&self, message: &str) -> StopOutput {
        let decision = json!({"behavior": "deny", "message": message, "interrupt": true});
        StopOutput { output: permission_output(decision), ends_turn: true }
    }
}

/// Whether the `user`'s settings, their organization's or those of one of the `folders` turn on the
/// sandbox, which keeps commands from our socket.
fn has_sandbox(user: &Location, folders: &[PathBuf]) -> bool {
    let managed = if cfg!(target_os = "macos") {
        "/Library/Application Support/ClaudeCode/managed-settings.json"
    } else {
        "/etc/claude-code/managed-settings.json"
    };
    let in_project = |folder: &PathBuf| {
        let local = ".claude/settings.local.json";
        [
            folder.join(".claude/settings.json"),
            folder.join(local),
            in_main_checkout(folder).join(local),
        ]
    };
    let files = [user.path.join("settings.json"), managed.into()].into_iter();
    let read = |path| -> Option<Value> {
        CstRootNode::parse(&fs::read_to_string(path).ok()?, &Default::default())
            .ok()?
            .to_serde_value()
    };
    let mut settings = files.chain(folders.iter().flat_map(in_project)).filter_map(read);
    settings.any(|it| it["sandbox"]["enabled"] == true)
}
