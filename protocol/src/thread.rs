//! A thread as clients see it, and the changes that keep their copies current.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{AgentId, Kind, Message, MessageId, RunId, Seq, ThreadId, is_default, limits};

/// Everything about a thread but its messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Thread {
    pub id: ThreadId,
    pub subject: String,
    #[cfg_attr(test, ts(type = "string"))]
    pub created_at: Timestamp,
    #[cfg_attr(test, ts(type = "string"))]
    pub updated_at: Timestamp,
    /// The time by which lists are ordered, where it is not `updated_at`, as after a clock step.
    #[serde(default, skip_serializing_if = "is_default")]
    #[cfg_attr(test, ts(type = "string"))]
    pub listed_at: Option<Timestamp>,
    /// The latest message was imported, and is older than one that was already there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backdated: bool,
    pub awaiting_reply: bool,
    pub needs_you: bool,
    pub needs_decision: bool,
    pub unseen: bool,
    pub archived: bool,
    /// The latest change to the thread. Of two copies, the higher is the newer.
    pub seq: Seq,
    /// The latest message.
    pub last: Seq,
    /// The beginning of the latest message.
    pub preview: String,
    /// Operator messages up to here have been shown to an agent.
    pub shown: Seq,
    /// Operator messages up to here are answered.
    pub answered: Seq,
    /// The open cards, oldest first.
    pub cards: Vec<Card>,
    /// The agent that has the thread, or that had it through the lease. With none, mail goes to the lease.
    #[serde(default)]
    pub agent: Option<AgentId>,
}

/// An open card: an agent's message that waits for the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Card {
    pub id: MessageId,
    pub seq: Seq,
    pub kind: Kind,
}

/// The payload of `change`: what one sequence number did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Change {
    pub seq: Seq,
    pub thread_id: ThreadId,
    /// The thread as it now stands, or none if it was deleted.
    pub thread: Option<Thread>,
    /// The message that the change added.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<Message>,
    /// On a live change: the run that made it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<RunId>,
}

/// The first line of `text` that is not blank, cut to fit a list.
pub fn preview(text: &str) -> String {
    let line = text.trim_start().split(['\n', '\r']).next().unwrap_or_default().trim_end();
    match line.char_indices().nth(limits::PREVIEW_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// `text`, abridged to what surely fits in a message. JSON can take six bytes for one.
pub fn fit_text(text: &str) -> String {
    abridge(text, limits::TEXT_BYTES / 6, "\n\n[…]\n\n")
}

/// `text` in about `bytes`. If it is longer, its beginning and its end are kept around `gap`.
pub fn abridge(text: &str, bytes: usize, gap: &str) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let half = bytes.saturating_sub(gap.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}{gap}{}", &text[..head], &text[tail..])
}
