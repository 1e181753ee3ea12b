//! `mship presence`

use anyhow::Result;
use mship_protocol::requests::presence::{Presence, PresenceMode, PresenceStatus};

use crate::{context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship presence away")]
pub struct Args {
    /// away (push everything at once), here (hold reports for an hour) or auto (go by typed prompts)
    mode: Option<PresenceMode>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let status = context.client_of(None)?.call(&Presence { mode: self.mode })?;
        context.print(&status, text)
    }
}

pub fn text(PresenceStatus { mode, until, held, .. }: &PresenceStatus) -> String {
    match until {
        Some(until) => {
            format!("{mode}: at the desk until {}; pushes held: {held}", output::local_time(*until))
        }
        None => format!("{mode}: away, so nothing is held"),
    }
}
