//! `mship notify`

use std::path::PathBuf;

use anyhow::Result;
use mship_protocol::{Decision, Kind, requests::scripts::OpenThread};
use serde_json::json;

use crate::{
    client::{Attacher, Content},
    context::Context,
};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  make backup || mship notify --from cron \"The backup failed.\""
)]
pub struct Args {
    /// Hand the operator a task: the message stays open as a card until they are done
    #[arg(long)]
    needs_you: bool,

    #[command(flatten)]
    heading: Heading,

    #[command(flatten)]
    content: Content,
}

// The flags of every command that opens a thread. A doc comment here would replace their help.
#[derive(clap::Args)]
pub struct Heading {
    /// The new thread's subject [default: the first line]
    #[arg(long, allow_hyphen_values = true)]
    subject: Option<String>,

    /// Write as the script of this name, which goes before the subject
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
}

impl Heading {
    pub fn above(self, text: String, kind: Kind, decision: Option<Decision>) -> OpenThread {
        OpenThread {
            subject: self.subject,
            from: self.from,
            text,
            kind,
            decision,
            files: Vec::new(),
        }
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let kind = if self.needs_you { Kind::NeedsYou } else { Kind::Note };
        open(context, self.heading.above(self.content.text()?, kind, None), &self.content.files)
    }
}

/// Opens a thread with the files at `paths`, and prints its id.
pub fn open(context: &Context, call: OpenThread, paths: &[PathBuf]) -> Result<()> {
    let thread = context.agent_client()?.with_files(paths, Attacher::Agent, |client, files| {
        client.call(&OpenThread { files, ..call })
    })?;
    context.print(&json!({"thread_id": thread}), |_| format!("opened thread {thread}"))
}
