//! Codex.

mod daemon;
mod patch;

use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use mship_config::{checkout_root, in_main_checkout};
use mship_os::Process;
use mship_protocol::requests::hooks::HookEvent;
use serde_json::{Value, json};

use super::{
    Harness, Input, Profile,
    call::{Call, Summary},
    setup::{Content, File, Location, Part, Target},
};
use crate::exit::Exit;
use daemon::Daemon;

/// Codex gives a server only the variables that are listed, and these say where the mailbox is.
const SERVER_FIELDS: &str = r#"
args = ["mcp"]
env_vars = ["MSHIP_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"]
default_tools_approval_mode = "approve"
"#;

pub struct Codex;

impl Harness for Codex {
    fn profile(&self) -> Profile {
        Profile {
            name: "codex",
            hooks: &[
                ("SessionStart", &["_start"]),
                ("UserPromptSubmit", &["_prompt", "_idle"]),
                ("PreToolUse", &["_tool"]),
                ("PermissionRequest", &["_approve"]),
                ("PostToolUse", &["_steer"]),
                ("Stop", &["_finish", "_idle"]),
                ("Interrupt", &["_settle"]),
                ("SessionEnd", &["_end"]),
            ],
            next_step: "Start Codex in a workspace, and trust the hooks when it asks, or with /hooks.",
            sandbox_advice: "If Codex has no tool mcp__mship__reply, the user must run \
                'mship hooks install --agent codex' in this workspace and start Codex again.",
            // About 2,500 tokens, and dense text has little more than two bytes to a token.
            output_limit: 6_000,
            reply_advice: " In a sandbox, use the mship MCP tools of the same names.",
            // A subagent has a thread id of its own.
            session_variables: &["CODEX_SESSION_ID", "CODEX_THREAD_ID"],
            marker_variable: "CODEX_THREAD_ID",
            mcp_session_key: Some("threadId"),
            shares_process: true,
            rings_only_when_idle: true,
            ..Profile::default()
        }
    }

    fn files(&self, target: &Target) -> Vec<File> {
        let user = Location::in_variable("CODEX_HOME").unwrap_or(target.home.join(".codex"));
        let folder = target.folder(".codex", user);
        // In a linked worktree, Codex takes the hooks from the main checkout, and only those.
        let main = target.project.as_ref().map(|project| in_main_checkout(&project.path));
        let main = main.filter(|main| main.exists() && checkout_root(main).is_some());
        let hooks = main.map_or(folder.clone(), |main| Location::new(&main).join(".codex"));
        let server = Content::TomlServer { table: "mcp_servers", fields: SERVER_FIELDS };
        vec![
            File::json(hooks.join("hooks.json"), vec![Part::Hooks]),
            File::new(folder.join("config.toml"), server),
            File::skill(&target.base().join(".agents")),
        ]
    }

    fn handler(&self, hook: &str, command: &str, timeout_seconds: u64) -> Value {
        let mut handler =
            json!({"type": "command", "command": command, "timeout": timeout_seconds});
        if hook == "_idle" {
            handler["async"] = true.into();
        }
        handler
    }

    fn entry(&self, event: &str, mut handlers: Vec<Value>) -> Value {
        if matches!(event, "Interrupt" | "SessionEnd") {
            // Codex gives these no longer, and warns at each start of one that asks for more.
            handlers.iter_mut().for_each(|handler| handler["timeout"] = 3.into());
        }
        json!({"hooks": handlers})
    }

    /// `codex exec` runs its hooks itself. Nothing in their input or environment marks it.
    fn is_one_shot(&self, pid: Option<u32>) -> bool {
        let words = pid.map(Process::command_line).unwrap_or_default();
        words.iter().skip(1).any(|word| word == "exec")
            || words.get(1).is_some_and(|word| word == "e")
    }

    fn turn_id(&self, input: &Input) -> Option<String> {
        input.get("turn_id")
    }

    /// Only the prompt's input has a `description`.
    fn stable_input<'a>(&self, _tool: &str, input: &'a Value) -> &'a Value {
        input.get("command").unwrap_or(input)
    }

    fn summary(&self, _input: &Input, call: &mut Call) -> Option<Summary> {
        match call.tool.as_str() {
            "Bash" => call.command(),
            "apply_patch" => patch::summary(call),
            _ => None,
        }
    }

    /// A background hook cannot start a turn, but the daemon can. Its queue would not do, since an
    /// interruption pauses that until the next turn.
    fn ring(&self, input: &Input, text: &str) -> Result<Exit> {
        let session = self.thread(input)?;
        let turn = json!({"input": [{"type": "text", "text": text}]});
        let started =
            Daemon::connect(session.clone()).and_then(|mut it| it.call("turn/start", turn));
        if started.is_err() {
            queue(&session, text)?;
        }
        Ok(Exit::Success)
    }

    fn interrupt(&self, input: &Input, turn: Option<&str>) -> Result<Option<Exit>> {
        let mut daemon = Daemon::connect(self.thread(input)?)?;
        // A turn that no prompt began has no known id.
        let turn = match turn {
            Some(id) => id.into(),
            None => daemon.last_turn()?["id"].take(),
        };
        daemon.call("turn/interrupt", json!({"turnId": turn}))?;
        Ok(None)
    }

    /// A turn that fails runs no hook.
    fn watch(&self, input: &Input, report: &mut dyn FnMut(HookEvent)) -> Result<()> {
        let mut daemon = Daemon::connect(self.thread(input)?)?;
        // The turn may have failed before the connection was made.
        daemon.read_status().ok();
        loop {
            daemon.wait_for_error()?;
            daemon.failure()?.into_iter().for_each(&mut *report);
        }
    }
}

impl Codex {
    fn thread(&self, input: &Input) -> Result<String> {
        self.session(input).context("the hook's input has no session_id")
    }
}

/// Reaches a Codex that runs without the daemon, as one does that was started with `-c`.
fn queue(session: &str, text: &str) -> Result<()> {
    let mut queue = Command::new("codex");
    queue.args(["queue", "--thread", session, "--message", text]).stdin(Stdio::null());
    let queued = queue.output().context("cannot run 'codex queue'")?;
    let complaint = String::from_utf8_lossy(&queued.stderr);
    ensure!(queued.status.success(), "'codex queue' failed: {complaint}");
    Ok(())
}
