//! `mship inbox`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{
    Seq,
    requests::agent::{Inbox, Select},
};

use super::wait;
use crate::{
    client::{Client, MailThread},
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
        show(context.client()?, |threads| {
            context.print(threads, |it| output::list(it.iter().map(text), "\n\n", "no mail"))
        })
    }
}

/// Returns all unanswered mail to `write`.
pub fn show(mut client: Client, write: impl FnOnce(&Vec<MailThread>) -> Result<()>) -> Result<()> {
    let all = Inbox { select: Select::Unanswered, after: Seq(0), hand_over: false };
    let mail = client.mail(&all)?;
    client.show(mail.marks(), || write(&mail.threads))
}

fn text(MailThread { thread, messages, .. }: &MailThread) -> String {
    let messages = messages.iter().map(output::message).join("\n");
    format!("{}  {}\n{messages}", thread.id, output::inline(&thread.subject))
}
