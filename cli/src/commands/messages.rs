//! `mship messages`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{Message, requests::agent::ShownBy};
use serde::Serialize;

use super::threads::Summary;
use crate::{
    client::{Client, marks_of},
    context::Context,
    output,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship messages k3f9")]
pub struct Args {
    /// The thread's id, or a unique prefix of it
    thread: String,
}

#[derive(Serialize)]
pub struct Conversation {
    #[serde(flatten)]
    thread: Summary,
    messages: Vec<Message>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        show(context.agent_client()?, self.thread, |conversation| context.print(conversation, text))
    }
}

/// Returns the whole thread that `prefix` names to `write`.
pub fn show(
    mut client: Client,
    prefix: String,
    write: impl FnOnce(&Conversation) -> Result<()>,
) -> Result<()> {
    let (thread, messages) = client.thread(prefix)?;
    let marks = marks_of(messages.iter().filter(|message| message.seq > thread.answered));
    client
        .show(marks, ShownBy::Command, || write(&Conversation { thread: thread.into(), messages }))
}

fn text(Conversation { thread, messages }: &Conversation) -> String {
    let messages = messages.iter().map(output::message).join("\n\n");
    format!("{}  {}\n\n{messages}", thread.id, output::inline(&thread.subject))
}
