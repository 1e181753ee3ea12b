//! `mship threads`

use std::{cmp::Reverse, collections::HashMap};

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use mship_protocol::{AgentId, Card, Seq, Thread, ThreadId, requests::operator::Threads};
use serde::Serialize;

use crate::{client::Client, context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship threads --search deploy --limit 10")]
pub struct Args {
    /// List at most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// List only threads that have all of these words, in any order, case or accents
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
}

/// A thread as commands print it, without the numbers that only a syncing client needs.
#[derive(Serialize)]
pub struct Summary {
    pub id: ThreadId,
    pub subject: String,
    created_at: Timestamp,
    updated_at: Timestamp,
    awaiting_reply: bool,
    needs_you: bool,
    needs_decision: bool,
    unseen: bool,
    archived: bool,
    preview: String,
    shown: Seq,
    answered: Seq,
    cards: Vec<Card>,
    agent: Option<AgentId>,
    /// What a search found in the messages.
    #[serde(skip_serializing_if = "String::is_empty")]
    excerpt: String,
}

impl From<Thread> for Summary {
    fn from(thread: Thread) -> Summary {
        Summary {
            id: thread.id,
            subject: thread.subject,
            created_at: thread.created_at,
            updated_at: thread.updated_at,
            awaiting_reply: thread.awaiting_reply,
            needs_you: thread.needs_you,
            needs_decision: thread.needs_decision,
            unseen: thread.unseen,
            archived: thread.archived,
            preview: thread.preview,
            shown: thread.shown,
            answered: thread.answered,
            cards: thread.cards,
            agent: thread.agent,
            excerpt: String::new(),
        }
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let threads = list(&mut context.agent_client()?, self.search, self.limit)?;
        context.print(&threads, |it| output::list(it.iter().map(text), "\n", "no threads"))
    }
}

pub fn list(
    client: &mut Client,
    search: Option<String>,
    limit: Option<usize>,
) -> Result<Vec<Summary>> {
    let is_search = search.is_some();
    let mut call = Threads { search, limit, through: None };
    let (mut threads, mut excerpts) = (HashMap::new(), HashMap::new());
    while call.limit != Some(0) {
        let page = client.call(&call)?;
        threads.extend(page.threads.into_iter().map(|thread| (thread.id.clone(), thread)));
        for found in page.matches {
            excerpts.entry(found.thread_id).or_insert(found.excerpt);
        }
        // A search goes by sequence number, so newer threads can follow a backdated one.
        let counted = || threads.values().filter(|it| !(is_search && it.backdated)).count();
        let remaining = limit.map(|limit| limit.saturating_sub(counted()));
        call.limit = remaining.filter(|remaining| *remaining == 0 || !is_search);
        call.through = page.next;
        if page.next.is_none() {
            break;
        }
    }
    let position = |it: &Thread| Reverse((it.listed_at.unwrap_or(it.updated_at), it.last));
    let newest = threads.into_values().sorted_by_key(position).take(limit.unwrap_or(usize::MAX));
    let summarize = |thread: Thread| {
        let excerpt = excerpts.remove(&thread.id).unwrap_or_default();
        Summary { excerpt, ..thread.into() }
    };
    Ok(newest.map(summarize).collect())
}

fn text(thread: &Summary) -> String {
    let flags = [
        (thread.awaiting_reply, "  [awaiting reply]"),
        (thread.needs_you, "  [needs you]"),
        (thread.needs_decision, "  [needs decision]"),
    ];
    let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, label)| label).join("");
    let (time, subject) = (output::local_time(thread.updated_at), output::inline(&thread.subject));
    let line = format!("{:16}  {time}  {subject}{flags}", thread.id);
    if thread.excerpt.is_empty() || thread.excerpt == thread.subject {
        return line;
    }
    format!("{line}\n  {}", output::inline(&thread.excerpt))
}
