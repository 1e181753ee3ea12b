//! `mship delete`

use anyhow::{Context as _, Result};
use mship_protocol::{
    Seq,
    requests::operator::{Delete, Messages},
};
use serde_json::json;

use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship delete k3f9a1c07mq2e8vb")]
pub struct Args {
    /// The thread's id, or a unique prefix of it
    thread: String,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut client = context.client()?;
        let head = Messages { thread: self.thread, through: None, after: Seq::MAX, limit: None };
        let thread = client.call(&head)?.thread.id;
        client.call(&Delete { thread: thread.clone() })?;
        client.finish_deleting().with_context(|| format!("deleted {thread}"))?;
        context.print(&json!({"deleted": thread}), |_| format!("deleted {thread}"))
    }
}
