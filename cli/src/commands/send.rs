//! `mship send`

use anyhow::Result;
use mship_bridge::BridgeError;
use mship_protocol::{ReceiptStatus, Submission, requests::host::Submit};

use crate::{
    client::{Attacher, Content},
    context::Context,
    exit::Exit,
    output,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship send \"Why is the nightly build red?\"")]
pub struct Args {
    /// Continue this thread, by id or unique prefix [default: open a new one]
    #[arg(long, value_name = "ID")]
    thread: Option<String>,

    /// The new thread's subject [default: the first line]
    #[arg(long, conflicts_with = "thread", allow_hyphen_values = true)]
    subject: Option<String>,

    /// The name or id of the agent that the new thread is for [default: whoever holds the lease]
    #[arg(long, value_name = "AGENT", conflicts_with = "thread")]
    to: Option<String>,

    #[command(flatten)]
    content: Content,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let thread_id = self.thread.map(|id| id.parse().map_err(|_| BridgeError::NoThread(id)));
        let submission = Submission {
            thread_id: thread_id.transpose()?,
            subject: self.subject,
            to: self.to,
            text: Some(self.content.text()?),
            ..Submission::default()
        };
        let receipt = context.client()?.with_files(
            &self.content.files,
            Attacher::Operator,
            |client, files| client.call(&Submit(Submission { files: Some(files), ..submission })),
        )?;
        match &receipt.status {
            ReceiptStatus::Stored { thread_id, .. } => {
                context.print(&receipt, |_| format!("stored in thread {thread_id}"))?;
                Ok(Exit::Success)
            }
            ReceiptStatus::Rejected { error, .. } => {
                output::warn(error);
                Exit::after(context.print(&receipt, |_| "rejected".to_owned()), false)
            }
        }
    }
}
