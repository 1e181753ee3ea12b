//! `mship messages`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{Message, Thread};
use serde::Serialize;

use crate::{context::Context, output};

/// Show a whole thread
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship messages k3f9")]
pub struct Args {
    /// The thread's id, or a unique prefix of it
    thread: String,
}

#[derive(Serialize)]
struct Conversation {
    #[serde(flatten)]
    thread: Thread,
    messages: Vec<Message>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut client = context.client()?;
        let (thread, messages) = client.thread(self.thread)?;
        let mark = thread.awaiting_reply.then(|| (thread.id.clone(), thread.last));
        let conversation = Conversation { thread, messages };
        client.show(mark.into_iter().collect(), || context.print(&conversation, text))
    }
}

fn text(Conversation { thread, messages }: &Conversation) -> String {
    let messages = messages.iter().map(output::message).join("\n\n");
    format!("{}  {}\n\n{messages}", thread.id, output::inline(&thread.subject))
}
