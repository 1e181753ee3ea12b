//! `mship assign`

use anyhow::Result;
use mship_protocol::requests::agent::Assign;
use serde_json::json;

use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship assign k3f9 fix-login")]
pub struct Args {
    /// The thread's id, or a unique prefix of it
    thread: String,

    /// The agent's name or id [default: whoever holds the lease]
    agent: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let thread =
            context.client()?.call(&Assign { thread: self.thread, agent: self.agent.clone() })?;
        context.print(&json!({"thread_id": thread.id, "agent": thread.agent}), |_| {
            format!("assigned {} to {}", thread.id, self.agent.as_deref().unwrap_or("the lease"))
        })
    }
}
