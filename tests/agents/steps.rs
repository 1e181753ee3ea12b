//! The steps of a conversation, each as the hooks that a harness runs for it.

use mship_harness::{Background, text};
use serde_json::{Value, json};

use crate::player::{Player, bash, new_id};

impl Player<'_> {
    /// Begins a turn with a typed prompt, and returns what a hook adds to it.
    pub fn types(&self, prompt: &str) -> Option<String> {
        self.turn.replace(new_id());
        let event = if self.harness == "gemini" { "BeforeAgent" } else { "UserPromptSubmit" };
        self.context(event, json!({"prompt": prompt}))
    }

    /// Claude Code's idle hook, once it is waiting. No event says so, but it ends the one before it.
    pub fn waits(&self) -> Background {
        let (older, newer) = (self.idle("SessionStart"), self.idle("Stop"));
        ends_quietly(older);
        newer
    }

    /// Waits for Claude Code's idle hook to ring, and returns what the prompt's hook hands over.
    #[track_caller]
    pub fn wakes(&self, hook: Background) -> String {
        self.types(&ring(hook)).expect("no mail was handed over")
    }

    /// Runs a tool in Claude Code or Codex, and returns what a hook adds to its result.
    pub fn uses_tool(&self) -> Option<String> {
        assert_eq!(self.fire("PreToolUse", bash("ls")), None);
        match self.harness {
            "claude" => self.context("PostToolBatch", json!({"tool_calls": [bash("ls")]})),
            _ => self.context("PostToolUse", bash("ls")),
        }
    }

    /// Ends a turn with `last_text`, and returns the text that the agent is kept going with.
    pub fn says(&self, last_text: &str) -> Option<String> {
        let (event, fields, key) = match self.harness {
            "cursor" => ("stop", json!({"status": "completed"}), "followup_message"),
            "gemini" => ("AfterAgent", json!({"prompt_response": last_text}), "reason"),
            _ => ("Stop", json!({"last_assistant_message": last_text}), "reason"),
        };
        let output = self.fire(event, fields)?;
        let context = output["hookSpecificOutput"]["additionalContext"].as_str();
        Some(context.map_or_else(|| text(&output, key), str::to_owned))
    }

    /// `/clear`
    pub fn clears(&mut self) {
        self.fire("SessionEnd", json!({"reason": "clear"}));
        self.session = new_id();
        self.fire("SessionStart", json!({"source": "clear"}));
    }

    /// Kills the harness, and starts it again with the same conversation.
    pub fn resumes(&mut self) {
        self.process = self.site.agent();
        self.fire("SessionStart", json!({"source": "resume"}));
    }

    /// Its entry in `mship agents`.
    pub fn listed(&self) -> Value {
        let agents = self.site.json(&["agents"]);
        let is_here = |agent: &&Value| agent["folder"] == json!(self.folder);
        agents.as_array().unwrap().iter().find(is_here).expect("it is not listed").clone()
    }
}

/// The prompt that Claude Code makes of its idle hook's ring.
#[track_caller]
pub fn ring(mut hook: Background) -> String {
    let rung = hook.finish().fails(2, "mship inbox").stderr;
    format!(
        "<task-notification>\n<summary>Stop hook feedback</summary>\n</task-notification>\n\
        <system-reminder>\nStop hook blocking error from command \"Stop\": {rung}</system-reminder>"
    )
}

#[track_caller]
pub fn ends_quietly(mut hook: Background) {
    let done = hook.finish().ok();
    assert_eq!(done.stdout + &done.stderr, "");
}
