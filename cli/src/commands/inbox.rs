//! `mship inbox`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{
    Seq,
    requests::agent::{Inbox, Scope, Select, ShownBy},
};

use super::wait;
use crate::{
    client::{Client, MailMessage, MailThread, Written, lines_of},
    context::Context,
    output,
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
        show(context.agent_client()?, |threads| {
            context.print(threads, |it| output::list(it.iter().map(text), "\n\n", "no mail"))
        })
    }
}

/// Returns all unanswered mail to `write`.
pub fn show(mut client: Client, write: impl FnOnce(&Vec<MailThread>) -> Result<()>) -> Result<()> {
    let all = Inbox { scope: Scope::Visible, select: Select::Unanswered, after: Seq(0) };
    let mut mail = client.mail(&all)?;
    client.hand_all_files(&mut mail, None);
    client.show(mail.marks(|_| Written::Whole), ShownBy::Command, || write(&mail.threads))
}

fn text(MailThread { thread, messages, .. }: &MailThread) -> String {
    let text = |MailMessage { message, files, quote, .. }: &MailMessage| {
        output::quoted_context(message, quote.as_deref())
            + &lines_of(&output::message(message), files)
    };
    let messages = messages.iter().map(text).join("\n");
    format!("{}  {}\n{messages}", thread.id, output::inline(&thread.subject))
}
