//! Claude Code.

mod identity;
mod mail;
mod reports;

use serde_json::json;

use crate::rig::{Agent, Claude, Rig, Step, call};

/// An agent called "alice" that holds the lease, and may run any command.
fn start(rig: &Rig) -> Agent {
    start_with(rig, &[])
}

fn start_with(rig: &Rig, flags: &[&str]) -> Agent {
    let agent = rig.agent(&Claude, "alice");
    agent.install(&[]);
    agent.start_with(&[&["--allowedTools=Bash"], flags].concat());
    rig.expect_agent("alice", |it| it["holds_lease"] == true);
    agent
}

fn in_background(command: &str) -> Step {
    call("Bash", json!({"command": command, "description": "A task", "run_in_background": true}))
}

/// Starts a subagent, which runs in the background.
fn delegate(task: &str) -> Step {
    call("Agent", json!({"description": "A helper", "prompt": task}))
}
