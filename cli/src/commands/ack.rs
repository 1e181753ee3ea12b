//! `mship ack`

use anyhow::Result;
use mship_protocol::requests::agent::{Ack, Answered};
use serde_json::json;

use super::reply::{tell_leftover, warn};
use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship ack k3f9")]
pub struct Args {
    /// The thread's id, or a unique prefix of it
    thread: String,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut client = context.agent_client()?;
        let answered = client.call(&Ack { thread: self.thread })?;
        tell_leftover(&mut client, &answered, warn)?;
        let Answered { thread, waiting, other_holder, .. } = answered;
        let result = json!({"thread": thread, "waiting": waiting, "other_holder": other_holder});
        context.print(&result, |_| format!("acknowledged {thread}"))
    }
}
