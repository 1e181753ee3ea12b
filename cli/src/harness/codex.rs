//! Codex.

use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use mship_os::Process;
use serde_json::{Value, json};

use super::{Harness, Input, Profile};
use crate::exit::Exit;

pub struct Codex;

impl Harness for Codex {
    fn profile(&self) -> Profile {
        Profile {
            name: "codex",
            settings: ".codex/hooks.json",
            skills: ".agents/skills",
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
            next_step: "Trust the hooks with /hooks in Codex. Its sandbox blocks mship's commands, \
                so also run:\n  codex mcp add mship -- mship mcp",
            // About 2,500 tokens, and dense text has little more than two bytes to a token.
            output_limit: 6_000,
            reply_advice: " In a sandbox, use the mship MCP tools of the same names.",
            // A subagent has a thread id of its own.
            session_variables: &["CODEX_SESSION_ID", "CODEX_THREAD_ID"],
            marker_variable: "CODEX_THREAD_ID",
            mcp_session_key: Some("threadId"),
            shares_process: true,
            ..Profile::default()
        }
    }

    fn handler(&self, hook: &str, command: &str, timeout_seconds: u64) -> Value {
        let mut handler =
            json!({"type": "command", "command": command, "timeout": timeout_seconds});
        if hook == "_idle" {
            handler["async"] = true.into();
        }
        handler
    }

    /// `codex exec` runs its hooks itself. Nothing in their input or environment marks it.
    fn is_one_shot(&self, process: Option<Process>) -> bool {
        let words = process.map(Process::command_line).unwrap_or_default();
        words.iter().skip(1).any(|word| word == "exec")
            || words.get(1).is_some_and(|word| word == "e")
    }

    fn turn_id(&self, input: &Input) -> Option<String> {
        input.get("turn_id")
    }

    /// A background hook cannot start a turn, but a queued message does.
    fn ring(&self, input: &Input, text: &str) -> Result<Exit> {
        let session = self.session(input).context("the hook's input has no session_id")?;
        let mut queue = Command::new("codex");
        queue.args(["queue", "--thread", &session, "--message", text]).stdin(Stdio::null());
        let queued = queue.output().context("cannot run 'codex queue'")?;
        ensure!(
            queued.status.success(),
            "'codex queue' failed: {}",
            String::from_utf8_lossy(&queued.stderr)
        );
        Ok(Exit::Success)
    }
}
