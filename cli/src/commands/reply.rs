//! `mship reply`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{
    Kind, Message,
    requests::agent::{Answered, Respond, ShownBy},
};

use crate::{
    client::{Attacher, Client, Content, lines_of, marks_of},
    context::Context,
    output,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mship reply k3f9 \"Deployed.\"\n  mship reply k3f9 --file shot.png \"It looks like this now.\""
)]
pub struct Args {
    /// Hand the operator a task: the reply stays open as a card until they are done
    #[arg(long)]
    needs_you: bool,

    /// The thread's id, or a unique prefix of it
    thread: String,

    #[command(flatten)]
    content: Content,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let kind = if self.needs_you { Kind::NeedsYou } else { Kind::Note };
        let text = self.content.text()?;
        let mut client = context.agent_client()?;
        let answered =
            client.with_files(&self.content.files, Attacher::Agent, |client, files| {
                client.call(&Respond { thread: self.thread, text, kind, decision: None, files })
            })?;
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
    let notice = leftover_notice(client, answered);
    client.show(marks_of(answered.unread.iter()), ShownBy::Answer, || {
        notice.as_deref().map_or(Ok(()), write)
    })
}

/// What to tell an agent about the mail that its answer has left unanswered.
pub fn leftover_notice(client: &mut Client, answered: &Answered) -> Option<String> {
    let Answered { thread, other_holder, other_agent, has_unshown, unread, .. } = answered;
    let quoted = |mut message: Message| {
        let files = client.hand_files(&mut message, None);
        lines_of(&output::quote(&message.text, "> "), &files)
    };
    let unread_texts = unread.iter().cloned().map(quoted).join("\n\n");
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
    Some(notices.iter().flatten().join("\n")).filter(|notice| !notice.is_empty())
}
