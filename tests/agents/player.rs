//! Stands in for a harness.

use std::{fs, path::PathBuf, process::Command};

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

pub struct Player<'a> {
    site: &'a Site,
    harness: &'static str,
    /// What Claude Code's `CLAUDE_PID` names. For the others, the agent is the test itself.
    pub process: Background,
    pub env: Vec<(&'static str, &'static str)>,
}

impl<'a> Player<'a> {
    pub fn new(site: &'a Site, harness: &'static str) -> Player<'a> {
        site.run(&["hooks", "install", "--agent", harness]).ok();
        Player { site, harness, process: site.agent(), env: Vec::new() }
    }

    /// Runs a command as the agent's shell would.
    pub fn run(&self, args: &[&str]) -> Finished {
        Background::start(self.dress(&mut self.site.command(args))).finish()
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

    /// Ends a turn, and gives the text that the agent is kept going with.
    pub fn stop(&self, continuing: bool) -> Option<String> {
        let active = json!({"stop_hook_active": continuing});
        let (event, fields, key, decision) = match self.harness {
            "cursor" => {
                let fields = json!({"status": "completed", "loop_count": u8::from(continuing)});
                ("stop", fields, "followup_message", None)
            }
            "gemini" => ("AfterAgent", active, "reason", Some("deny")),
            _ => ("Stop", active, "reason", Some("block")),
        };
        let output = self.fire(event, fields)?;
        assert_eq!(output["decision"], json!(decision));
        Some(text(&output, key))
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
        let mut all = Vec::new();
        for (event, entries) in settings(self.site, self.harness)["hooks"].as_object().unwrap() {
            for entry in entries.as_array().unwrap() {
                let handlers = entry["hooks"].as_array().cloned().unwrap_or(vec![entry.clone()]);
                all.extend(handlers.into_iter().map(|handler| (event.clone(), handler)));
            }
        }
        all
    }

    pub fn handler(&self, event: &str, in_background: bool) -> String {
        let mut found = self.handlers();
        found.retain(|(name, it)| name == event && (it["asyncRewake"] == true) == in_background);
        assert_eq!(found.len(), 1, "{event}: {found:?}");
        text(&found[0].1, "command")
    }

    pub fn spawn(&self, command: &str, event: &str, fields: Value) -> Background {
        let mut input = match self.harness {
            "cursor" => json!({
                "conversation_id": "c1",
                "cursor_version": "3.7.21",
                "workspace_roots": [self.site.folder],
            }),
            _ => json!({"session_id": "s1", "transcript_path": null, "cwd": self.site.folder}),
        };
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
