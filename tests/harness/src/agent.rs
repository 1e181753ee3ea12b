//! A conversation of Claude Code, for tests that only need an agent to be in some state.

use serde_json::{Value, json};

use crate::{Background, Site};

pub struct HookedAgent<'a> {
    site: &'a Site,
    name: &'a str,
    pub process: Background,
}

impl<'a> HookedAgent<'a> {
    /// An idle agent in a new folder of the workspace, which gives it its `name`.
    pub fn start(site: &'a Site, name: &'a str) -> HookedAgent<'a> {
        site.mkdir(&format!("project/{name}"));
        let agent = HookedAgent { site, name, process: site.agent() };
        agent.hook("_start", "SessionStart", json!({"source": "startup"}));
        agent
    }

    /// Returns the hook's output.
    pub fn types(&self, prompt: &str) -> String {
        self.hook("_prompt", "UserPromptSubmit", json!({"prompt": prompt}))
    }

    /// Begins a shell command, and returns whether the hook let it.
    pub fn runs(&self, command: &str) -> bool {
        let call = json!({"tool_name": "Bash", "tool_input": {"command": command}});
        self.hook("_tool", "PreToolUse", call).is_empty()
    }

    pub fn blocks(&self) {
        let notice = json!({"message": "Choose one", "notification_type": "agent_needs_input"});
        self.hook("_notice", "Notification", notice);
    }

    pub fn finishes(&self, last_text: &str) {
        self.hook("_finish", "Stop", json!({"last_assistant_message": last_text}));
    }

    /// Runs a hook, and returns its output.
    fn hook(&self, command: &str, event: &str, mut input: Value) -> String {
        input["hook_event_name"] = event.into();
        input["session_id"] = self.process.pid().to_string().into();
        input["cwd"] = json!(self.site.folder.join(self.name));
        let mut hook = self.site.command(&[command]);
        hook.env("CLAUDE_PID", self.process.pid().to_string());
        let done = Background::with_input(&mut hook, input.to_string().as_bytes()).finish().ok();
        assert_eq!(done.stderr, "");
        done.stdout
    }
}
