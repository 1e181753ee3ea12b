//! The agent's requests. Only commands on the host may make them.

use serde::{Deserialize, Serialize};

use super::operator::MessagePage;
use crate::{Cursor, Decision, Kind, RequestId, Seq, Since, ThreadId};

/// Lists threads with unanswered mail, in the order of their newest mail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inbox {
    pub select: Select,
    /// Skips threads with no mail after this: the `next` of the page before.
    pub after: Seq,
    /// Set by hooks: gives nothing while another agent holds the lease, and takes a free one.
    pub hand_over: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Select {
    /// Every thread with unanswered mail.
    Unanswered,
    /// Those with mail that the calling agent has not been shown.
    New,
    /// Those, and any with unanswered mail past this place.
    NewOrSince(Since),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InboxPage {
    pub threads: Vec<Unanswered>,
    pub next: Option<Seq>,
    /// How many threads have unanswered mail, selected or not.
    pub unanswered: u64,
    pub cursor: Cursor,
}

/// A thread with its messages since the last answered one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unanswered {
    pub page: MessagePage,
    /// How far the calling agent has been shown the thread.
    pub shown_to_you: Seq,
}

/// Reports that mail was written out: each thread, up to a message.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shown {
    pub threads: Vec<(ThreadId, Seq)>,
}

/// Writes the agent's message, which answers what the agent was shown of the thread.
#[derive(Debug, Serialize, Deserialize)]
pub struct Respond {
    /// A thread's id, or a unique prefix of one.
    pub thread: String,
    pub text: String,
    pub kind: Kind,
    pub decision: Option<Decision>,
}

/// Answers what the agent was shown of a thread, without a message.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ack {
    /// A thread's id, or a unique prefix of one.
    pub thread: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answered {
    pub thread: ThreadId,
    /// The thread still has unanswered mail.
    pub waiting: bool,
    /// The process that holds the lease, if that is why nothing was answered.
    pub other_holder: Option<u32>,
}

/// Asks for the lease and, if the waiter holds it, for the first page of mail that wakes it.
/// A waiter asks again on each `wake`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// Made up by the waiter, and the same in all of its requests.
    pub waiter: RequestId,
    pub mode: ClaimMode,
    pub inbox: Inbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimMode {
    /// Succeeds if no waiter is live and no other agent is working.
    Polite,
    /// The same, and the one mode in which a waiter that was succeeded can hold the lease again.
    Queue,
    /// Also takes the lease from a waiter of the same known agent.
    Replace,
    /// Always succeeds.
    Takeover,
    /// From a waiter that has held the lease: succeeds unless another has held it since.
    Resume,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimed {
    Held(InboxPage),
    StandDown {
        holder_pid: u32,
        holder_is_you: bool,
        cursor: Cursor,
    },
    /// The agent that the waiter belongs to has ended.
    AgentGone,
}

/// Ends a wait. With `died` it is the waiter's will, and frees the lease whoever's it was.
#[derive(Debug, Serialize, Deserialize)]
pub struct Release {
    pub waiter: RequestId,
    pub died: bool,
    /// What the waiter has written out. It comes along here to spare the agent a round trip.
    pub shown: Shown,
}
