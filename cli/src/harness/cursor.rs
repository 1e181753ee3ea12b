//! Cursor.

use std::{env, path::PathBuf};

use serde_json::{Value, json};

use super::{
    Harness, Input, Profile, TurnEnd,
    setup::{File, Part, SERVER, Target},
};

pub struct Cursor;

impl Harness for Cursor {
    fn profile(&self) -> Profile {
        Profile {
            name: "cursor",
            // Its tool hooks do not say whether a subagent is calling, so they get no mail.
            hooks: &[("sessionStart", &["_start"]), ("stop", &["_finish"])],
            next_step: "Open a workspace in Cursor, and ask its agent to listen for messages.\n\
                If Cursor asks before mship's MCP tools, add them to its allowlist, \
                or the agent cannot answer while you are away.",
            reply_advice: " In a sandbox, use the mship MCP tools of the same names.",
            sandbox_advice: "If Cursor has no such tools, the user must run \
                'mship hooks install --agent cursor' in this workspace.",
            output_limit: 10_000,
            shares_process: true,
            ..Profile::default()
        }
    }

    fn files(&self, target: &Target) -> Vec<File> {
        let folder = target.base().join(".cursor");
        // Cursor does not start a server in the folder that it has open.
        let server = json!({"type": "stdio", "args": ["mcp", "--workspace", "${workspaceFolder}"]});
        // A list in this file replaces the one in Cursor's own settings, so we never begin one.
        let permissions = folder.join("permissions.json");
        let tools =
            Part::ExtraRules { keys: &["mcpAllowlist"], rules: vec![format!("{SERVER}:*")] };
        let mut files = vec![
            File::json(folder.join("hooks.json"), vec![Part::Version(1), Part::Hooks]),
            File::json(folder.join("mcp.json"), vec![Part::Server(server)]),
            File::skill(&folder),
        ];
        if permissions.path.exists() {
            files.push(File::json_with_comments(permissions, vec![tools]));
        }
        files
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

    fn is_around(&self) -> bool {
        env::var_os("CURSOR_AGENT").is_some()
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
