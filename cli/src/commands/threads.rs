//! `mship threads`

use std::{cmp::Reverse, collections::HashMap};

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{Thread, calls::operator::Threads};

use crate::{client::Client, context::Context, output};

/// List threads, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship threads --search deploy --limit 10")]
pub struct Args {
    /// List at most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// List only threads whose subject or messages contain this, in any letter case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let threads = list(&mut context.client()?, self.search, self.limit)?;
        context.print(&threads, |it| output::list(it.iter().map(text), "\n", "no threads"))
    }
}

pub fn list(
    client: &mut Client,
    search: Option<String>,
    limit: Option<usize>,
) -> Result<Vec<Thread>> {
    let mut call = Threads { search, limit, through: None };
    let mut threads = HashMap::new();
    while call.limit != Some(0) {
        let page = client.call(&call)?;
        threads.extend(page.threads.into_iter().map(|thread| (thread.id.clone(), thread)));
        call.limit = limit.map(|limit| limit.saturating_sub(threads.len()));
        call.through = page.next;
        if page.next.is_none() {
            break;
        }
    }
    Ok(threads.into_values().sorted_by_key(|thread| Reverse(thread.last)).collect())
}

fn text(thread: &Thread) -> String {
    let flags = [
        (thread.awaiting_reply, "  [awaiting reply]"),
        (thread.needs_you, "  [needs you]"),
        (thread.needs_decision, "  [needs decision]"),
    ];
    let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, label)| label).join("");
    let (time, subject) = (output::local_time(thread.updated_at), output::inline(&thread.subject));
    format!("{:16}  {time}  {subject}{flags}", thread.id)
}
