//! `mship reply`

use anyhow::Result;
use mship_protocol::{
    Kind,
    requests::agent::{Answered, Respond},
};

use crate::{context::Context, input, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship reply k3f9 \"Deployed.\"")]
pub struct Args {
    /// Hand the operator a task: the reply stays open as a card until they are done
    #[arg(long)]
    needs_you: bool,

    /// The thread's id, or a unique prefix of it
    thread: String,

    /// Markdown, or - to read standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let kind = if self.needs_you { Kind::NeedsYou } else { Kind::Note };
        let text = input::text(self.text)?;
        let call = Respond { thread: self.thread, text, kind, decision: None };
        let answered = context.client()?.call(&call)?;
        if let Some(notice) = still_waiting(&answered) {
            output::warn(notice);
        }
        output::text(&format!("replied to {}", answered.thread))
    }
}

/// What the agent must hear if it left mail in the thread unanswered.
pub fn still_waiting(answered: &Answered) -> Option<String> {
    let thread = &answered.thread;
    answered.waiting.then(|| match answered.other_holder {
        Some(pid) => format!("a message is still waiting in {thread}: pid {pid} holds the lease"),
        None => format!(
            "a message that you were not shown is waiting; read it with 'mship messages {thread}'"
        ),
    })
}
