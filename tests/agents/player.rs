//! Stands in for a harness. Each hook's input is what the real program was recorded to write for
//! that event, with the fields that a test sets. Cursor's is from its documentation.

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use mship_harness::{Background, Finished, Site, text};
use serde_json::{Value, json};

pub const HARNESSES: [&str; 4] = ["claude", "codex", "gemini", "cursor"];

pub fn settings_path(site: &Site, harness: &str) -> PathBuf {
    site.folder.join(match harness {
        "claude" => ".claude/settings.local.json",
        "gemini" => ".gemini/settings.json",
        "codex" => ".codex/hooks.json",
        _ => ".cursor/hooks.json",
    })
}

pub fn settings(site: &Site, harness: &str) -> Value {
    serde_json::from_slice(&fs::read(settings_path(site, harness)).unwrap()).unwrap()
}

/// The event of every handler in `settings`, with the handler.
pub fn handlers_in(settings: &Value) -> Vec<(String, Value)> {
    let mut all = Vec::new();
    for (event, entries) in settings["hooks"].as_object().unwrap() {
        for entry in entries.as_array().unwrap() {
            let handlers = entry["hooks"].as_array().cloned().unwrap_or(vec![entry.clone()]);
            all.extend(handlers.into_iter().map(|handler| (event.clone(), handler)));
        }
    }
    all
}

fn recorded(harness: &str, event: &str) -> Option<Value> {
    let events = match harness {
        "claude" => include_str!("recorded/claude.json"),
        "codex" => include_str!("recorded/codex.json"),
        "gemini" => include_str!("recorded/gemini.json"),
        _ => return None,
    };
    serde_json::from_str::<Value>(events).unwrap().get(event).cloned()
}

pub fn new_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub struct Player<'a> {
    pub site: &'a Site,
    pub harness: &'static str,
    pub session: String,
    pub turn: RefCell<String>,
    pub folder: PathBuf,
    /// What Claude Code's `CLAUDE_PID` names. For the others, the agent is the test itself.
    pub process: Background,
    pub env: Vec<(&'static str, &'static str)>,
}

impl<'a> Player<'a> {
    pub fn new(site: &'a Site, harness: &'static str) -> Player<'a> {
        site.run(&["hooks", "install", "--agent", harness]).ok();
        let (session, turn, folder) = (new_id(), new_id().into(), site.folder.clone());
        Player { site, harness, session, turn, folder, process: site.agent(), env: Vec::new() }
    }

    /// An agent that has started in a new folder of the workspace, which gives it its `name`.
    pub fn named(site: &'a Site, harness: &'static str, name: &str) -> Player<'a> {
        let player = Player { folder: site.folder.join(name), ..Player::new(site, harness) };
        fs::create_dir_all(&player.folder).unwrap();
        player.fire(if harness == "cursor" { "sessionStart" } else { "SessionStart" }, json!({}));
        player
    }

    /// Runs a command as the agent's shell would.
    pub fn run(&self, args: &[&str]) -> Finished {
        self.start_in(&self.folder, args).finish()
    }

    pub fn start_in(&self, folder: &Path, args: &[&str]) -> Background {
        let mut command = self.site.command(args);
        match self.harness {
            "codex" => {
                command.envs(["CODEX_SESSION_ID", "CODEX_THREAD_ID"].map(|it| (it, &self.session)))
            }
            "gemini" => command.env("GEMINI_CLI", "1"),
            _ => &mut command,
        };
        Background::start(self.dress(command.current_dir(folder)))
    }

    /// Starts the one handler of `event` that runs in the foreground.
    pub fn start(&self, event: &str, fields: Value) -> Background {
        self.spawn(&self.handler(event, false), event, fields)
    }

    /// Starts the one that runs in the background.
    pub fn idle(&self, event: &str) -> Background {
        self.spawn(&self.handler(event, true), event, json!({}))
    }

    /// Runs the foreground handler of `event`, and gives its output.
    pub fn fire(&self, event: &str, fields: Value) -> Option<Value> {
        let done = self.start(event, fields).finish();
        assert_eq!(done.stderr, "");
        output(done)
    }

    /// Runs a hook that can add to the model's context, and gives what it adds.
    pub fn context(&self, event: &str, fields: Value) -> Option<String> {
        let output = self.fire(event, fields)?;
        if self.harness == "cursor" {
            return Some(text(&output, "additional_context"));
        }
        assert_eq!(output["hookSpecificOutput"]["hookEventName"], event);
        Some(text(&output["hookSpecificOutput"], "additionalContext"))
    }

    /// The event and the command of every handler.
    pub fn handlers(&self) -> Vec<(String, Value)> {
        handlers_in(&settings(self.site, self.harness))
    }

    pub fn handler(&self, event: &str, in_background: bool) -> String {
        let mut found = self.handlers();
        let is_background = |it: &Value| it["asyncRewake"] == true || it["async"] == true;
        found.retain(|(name, it)| name == event && is_background(it) == in_background);
        assert_eq!(found.len(), 1, "{event}: {found:?}");
        text(&found[0].1, "command")
    }

    pub fn spawn(&self, command: &str, event: &str, fields: Value) -> Background {
        let mut input = recorded(self.harness, event).unwrap_or(json!({}));
        if self.harness == "cursor" {
            input["conversation_id"] = self.session.clone().into();
            input["cursor_version"] = "3.7.21".into();
            input["workspace_roots"] = json!([self.folder]);
        } else {
            input["session_id"] = self.session.clone().into();
            input["cwd"] = json!(self.folder);
        }
        for key in ["prompt_id", "turn_id"] {
            if let Some(id) = input.get_mut(key) {
                *id = self.turn.borrow().clone().into();
            }
        }
        input["hook_event_name"] = event.into();
        input.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.shell(command, input.to_string().as_bytes())
    }

    /// Runs `command` outside the workspace, so that only its input can lead there.
    pub fn shell(&self, command: &str, input: &[u8]) -> Background {
        // Some shells become their one command and some do not. Playing both kinds also gives the
        // tests of Claude Code's waiting hooks their PIDs.
        let prefix = if self.harness == "claude" { "exec " } else { "" };
        let mut shell = self.site.program("sh");
        shell.arg("-c").arg(format!("{prefix}{command}")).current_dir(self.site.root());
        Background::with_input(self.dress(&mut shell), input)
    }

    fn dress<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        if self.harness == "claude" {
            command.env("CLAUDE_PID", self.process.pid().to_string());
            command.env("CLAUDE_CODE_SESSION_ID", &self.session);
            command.env("CLAUDE_CODE_ENTRYPOINT", "cli");
        }
        command.envs(self.env.iter().copied())
    }
}

/// What a hook that ended well printed, if anything.
#[track_caller]
pub fn output(done: Finished) -> Option<Value> {
    Some(done.ok()).filter(|done| !done.stdout.is_empty()).map(Finished::json)
}

pub fn bash(command: &str) -> Value {
    json!({"tool_name": "Bash", "tool_input": {"command": command, "description": "A step"}})
}
