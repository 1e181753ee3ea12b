//! Stands in for a conversation of Claude Code, by running its hooks.

use std::{process::Command, time::Duration};

use mship_harness::{Background, Site};
use serde_json::{Value, json};

use crate::timing::time_process;

pub struct Agent<'a> {
    site: &'a Site,
    process: Background,
}

impl<'a> Agent<'a> {
    pub fn at_work(site: &'a Site) -> Agent<'a> {
        let agent = Agent { site, process: site.agent() };
        agent.begin_turn();
        agent
    }

    /// An agent that has finished a turn, and the hook that waits for its mail.
    pub fn idle(site: &'a Site) -> (Agent<'a>, Background) {
        let agent = Agent::at_work(site);
        agent.end_turn();
        let hook = agent.start_hook("_idle", json!({}));
        (agent, hook)
    }

    pub fn begin_turn(&self) -> Duration {
        self.time_hook("_prompt", json!({"prompt": "Run the tests"}))
    }

    pub fn end_turn(&self) -> Duration {
        self.time_hook("_finish", json!({"last_assistant_message": "They pass."}))
    }

    pub fn time_hook(&self, name: &str, input: Value) -> Duration {
        let (mut command, input) = self.hook(name, input);
        time_process(&mut command, &input)
    }

    pub fn start_hook(&self, name: &str, input: Value) -> Background {
        let (mut command, input) = self.hook(name, input);
        Background::with_input(&mut command, input.as_bytes())
    }

    /// A hook's command, and its input.
    fn hook(&self, name: &str, mut input: Value) -> (Command, String) {
        input["session_id"] = format!("session-{}", self.process.pid()).into();
        input["cwd"] = json!(self.site.folder);
        let mut command = self.site.command(&[name, "--runtime", "claude"]);
        command.env("CLAUDE_PID", self.process.pid().to_string());
        command.env("CLAUDE_PROJECT_DIR", &self.site.folder);
        (command, input.to_string())
    }
}
