//! `mship inbox wait`

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use mship_protocol::{
    Cursor, Seq, Since, limits,
    requests::agent::{ClaimMode, Inbox, Scope, Select},
    to_json,
};
use serde_json::{Value, json};

use crate::{
    client::{Mail, MailMessage, Waiter, Woken, Written},
    context::Context,
    input, output,
};

/// More than the keys and ids of the whole result, or of one thread in it.
const ENVELOPE_BYTES: usize = 200;

/// Wait for mail, then print it as one line of JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship inbox wait --since \"$CURSOR\" --timeout 50")]
pub struct Args {
    /// The last wait's cursor, or an ISO time: mail before it that you were shown wakes no more
    #[arg(long, value_name = "CURSOR")]
    since: Option<Since>,

    /// Seconds to wait
    #[arg(long, default_value = "50", value_name = "SECONDS", value_parser = input::seconds)]
    timeout: Duration,

    /// Take the lease from whoever holds it
    #[arg(long)]
    takeover: bool,

    /// Wait only for this agent's own mail, which needs no lease
    #[arg(long, conflicts_with = "takeover")]
    mine: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mode = if self.takeover { ClaimMode::Takeover } else { ClaimMode::Polite };
        let wait = Wait { since: self.since, mode, is_own: self.mine, timeout: self.timeout };
        wait.run(Waiter::new(context.agent_client()?), output::json)
    }
}

pub struct Wait {
    pub since: Option<Since>,
    pub mode: ClaimMode,
    pub is_own: bool,
    pub timeout: Duration,
}

impl Wait {
    /// Waits, and gives the result to `write`. The cursor comes first, where no harness cuts it off.
    pub fn run(self, mut waiter: Waiter, write: impl FnOnce(&Value) -> Result<()>) -> Result<()> {
        let since = self.since.unwrap_or(Since::Start);
        let scope = if self.is_own { Scope::Own } else { Scope::Deliverable };
        let inbox = Inbox { scope, select: Select::NewOrSince(since.clone()), after: Seq(0) };
        let empty = |cursor: Cursor, timed_out| json!({"cursor": cursor.to_string(), "threads": [], "timed_out": timed_out});
        match waiter.wait(inbox, self.mode, Instant::now() + self.timeout)? {
            Woken::Mail(mut mail) => {
                // Paths take room too, so the second choice can only be a part of the first.
                let (candidates, _) = choose(&mail, &since);
                let is_candidate = |it: &MailMessage| candidates.contains(&it.message.seq);
                waiter.client.hand_all_files(&mut mail, is_candidate, None);
                let (chosen, rest_after) = choose(&mail, &since);
                let marks = mail.marks(|seq| {
                    if chosen.contains(&seq) { Written::Whole } else { Written::Nothing }
                });
                mail.threads
                    .iter_mut()
                    .for_each(|it| it.messages.retain(|it| chosen.contains(&it.message.seq)));
                mail.threads.retain(|thread| !thread.messages.is_empty());
                let mut result = empty(
                    Cursor { seq: rest_after.unwrap_or(mail.cursor.seq), ..mail.cursor },
                    false,
                );
                result["threads"] = json!(mail.threads);
                if rest_after.is_some() {
                    result["more"] = true.into();
                }
                waiter.deliver(marks, || write(&result))
            }
            Woken::TimedOut(cursor) => {
                waiter.finish()?;
                write(&empty(cursor, true))
            }
            Woken::StoodDown { holder_pid, holder_is_you, cursor } => {
                drop(waiter);
                let mut result = empty(cursor, false);
                result["skipped_duplicate_listener"] = true.into();
                result["holder_pid"] = holder_pid.into();
                if holder_is_you {
                    result["holder_is_you"] = true.into();
                }
                write(&result)
            }
        }
    }
}

/// The messages to print: those that wake the wait, oldest first, and in the room that is left the
/// earlier ones of their threads. If some that wake it are left out, also the cursor's position.
fn choose(mail: &Mail, since: &Since) -> (HashSet<Seq>, Option<Seq>) {
    let wakes = |it: &MailMessage| {
        it.message.seq > it.shown.printed || !since.covers(&it.message, &mail.cursor)
    };
    let (waking, earlier): (Vec<_>, Vec<_>) =
        mail.messages().filter(|(_, it)| !it.is_stopped).partition(|(_, it)| wakes(it));
    let (mut chosen, mut threads, mut bytes) = (HashSet::new(), HashSet::new(), ENVELOPE_BYTES);
    for (thread, it) in waking.iter().chain(&earlier) {
        // The text stands in `pending` too.
        bytes += to_json(it).len() + to_json(&it.pending()).len() + ",\\n\\n".len();
        bytes += if threads.insert(&thread.id) {
            ENVELOPE_BYTES + to_json(&thread.subject).len()
        } else {
            0
        };
        if bytes > limits::WAIT_BYTES && !chosen.is_empty() {
            break;
        }
        chosen.insert(it.message.seq);
    }
    let has_more = chosen.len() < waking.len() || !mail.is_whole;
    // The cursor never goes back, or mail that was printed would wake the next wait again.
    let given = if let Since::Cursor(it) = since {
        Some(it).filter(|it| it.epoch == mail.cursor.epoch && it.seq <= mail.cursor.seq)
    } else {
        None
    };
    let rest_after = chosen.iter().copied().max().max(given.map(|it| it.seq)).unwrap_or_default();
    (chosen, has_more.then_some(rest_after))
}
