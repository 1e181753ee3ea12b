//! `mship messages`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{Message, Role, requests::agent::ShownBy};
use serde::Serialize;

use super::threads::Summary;
use crate::{
    client::{Client, HandedFile, lines_of, marks_of},
    context::Context,
    harness, output,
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
    messages: Vec<WithFiles>,
}

#[derive(Serialize)]
struct WithFiles {
    #[serde(flatten)]
    message: Message,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<HandedFile>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let is_for_model = harness::ALL.iter().any(|it| it.is_around());
        show(context.agent_client()?, self.thread, is_for_model, |conversation| {
            context.print(conversation, text)
        })
    }
}

/// Returns the whole thread that `prefix` names to `write`. If it `is_for_model`, the files that
/// agents have attached are only named.
pub fn show(
    mut client: Client,
    prefix: String,
    is_for_model: bool,
    write: impl FnOnce(&Conversation) -> Result<()>,
) -> Result<()> {
    let (thread, messages) = client.thread(prefix)?;
    let marks = marks_of(messages.iter().filter(|message| message.seq > thread.answered));
    let hand = |mut message: Message| {
        let is_copied = !is_for_model || message.role == Role::Human;
        let files = if is_copied { client.hand_files(&mut message, None) } else { Vec::new() };
        WithFiles { message, files }
    };
    let messages = messages.into_iter().map(hand).collect();
    client
        .show(marks, ShownBy::Command, || write(&Conversation { thread: thread.into(), messages }))
}

fn text(Conversation { thread, messages }: &Conversation) -> String {
    let text = |it: &WithFiles| lines_of(&output::message(&it.message), &it.files);
    let messages = messages.iter().map(text).join("\n\n");
    format!("{}  {}\n\n{messages}", thread.id, output::inline(&thread.subject))
}
