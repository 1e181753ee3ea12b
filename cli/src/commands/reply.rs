//! `mship reply`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{
    Kind,
    requests::agent::{Answered, Respond, ShownBy},
};

use crate::{
    client::{Client, marks_of},
    context::Context,
    input, output,
};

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
        let mut client = context.agent_client()?;
        let answered = client.call(&call)?;
        tell_leftover(&mut client, &answered, warn)?;
        output::text(&format!("replied to {}", answered.thread))
    }
}

pub fn warn(notice: &str) -> Result<()> {
    output::warn(notice);
    Ok(())
}

/// Has `write` tell the agent of the mail that it has left unanswered in the thread, if there is any.
pub fn tell_leftover(
    client: &mut Client,
    answered: &Answered,
    write: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let Answered { thread, other_holder, other_agent, has_unshown, unread, .. } = answered;
    let unread_texts = unread.iter().map(|message| output::quote(&message.text, "> ")).join("\n\n");
    let notices = [
        (!unread.is_empty()).then(|| {
            format!(
                "this mail from the operator is waiting in {thread}, and is not answered yet, since \
                you may not have read it whole. Deal with it, then reply or ack again:\n{unread_texts}"
            )
        }),
        has_unshown.then(|| format!("a message that you were not shown is waiting; read it with 'mship messages {thread}'")),
        other_holder.map(|pid| format!("a message is still waiting in {thread}: pid {pid} holds the lease")),
        other_agent.as_ref().map(|name| format!("a message is still waiting in {thread}: it is for the agent {name}")),
    ];
    let notice = notices.iter().flatten().join("\n");
    client.show(marks_of(unread.iter()), ShownBy::Answer, || {
        if notice.is_empty() { Ok(()) } else { write(&notice) }
    })
}
