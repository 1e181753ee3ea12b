//! `mship inbox`

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{
    Seq, limits,
    requests::agent::{Inbox, Scope, Select, ShownBy},
    to_json,
};

use super::wait;
use crate::{
    client::{Client, MailMessage, MailThread, Written, lines_of},
    context::Context,
    harness, output,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship inbox")]
pub struct Args {
    #[command(subcommand)]
    wait: Option<Wait>,
}

#[derive(clap::Subcommand)]
enum Wait {
    Wait(wait::Args),
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        if let Some(Wait::Wait(args)) = self.wait {
            return args.run(context);
        }
        let is_for_model = harness::ALL.iter().any(|it| it.is_around());
        show(context.agent_client()?, is_for_model, |threads| {
            context.print(threads, |it| output::list(it.iter().map(text), "\n\n", "no mail"))
        })
    }
}

/// Gives all unanswered mail to `write`. If it `is_for_model`, a harness may cut long output, so
/// the threads past [`limits::WAIT_BYTES`] do not count as read.
pub fn show(
    mut client: Client,
    is_for_model: bool,
    write: impl FnOnce(&Vec<MailThread>) -> Result<()>,
) -> Result<()> {
    let all = Inbox { scope: Scope::Visible, select: Select::Unanswered, after: Seq(0) };
    let mut mail = client.mail(&all)?;
    client.hand_all_files(&mut mail, |_| true, None);
    let (mut bytes, mut cut) = (0, HashSet::new());
    for thread in mail.threads.iter().filter(|_| is_for_model) {
        bytes += to_json(thread).len();
        if bytes > limits::WAIT_BYTES {
            cut.extend(thread.messages.iter().map(|it| it.message.seq));
        }
    }
    let marks = mail.marks(|seq| if cut.contains(&seq) { Written::Cut } else { Written::Whole });
    client.show(marks, ShownBy::Command, || write(&mail.threads))
}

fn text(MailThread { thread, messages, .. }: &MailThread) -> String {
    let text = |MailMessage { message, files, quote, .. }: &MailMessage| {
        output::quoted_context(message, quote.as_deref())
            + &lines_of(&output::message(message), files)
    };
    let messages = messages.iter().map(text).join("\n");
    format!("{}  {}\n{messages}", thread.id, output::inline(&thread.subject))
}
