//! `mship ack`

use anyhow::Result;
use mship_protocol::requests::agent::Ack;

use super::reply::still_waiting;
use crate::{context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship ack k3f9")]
pub struct Args {
    /// The thread's id, or a unique prefix of it
    thread: String,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let answered = context.client()?.call(&Ack { thread: self.thread })?;
        if let Some(notice) = still_waiting(&answered) {
            output::warn(notice);
        }
        context.print(&answered, |it| format!("acknowledged {}", it.thread))
    }
}
