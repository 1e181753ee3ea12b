//! The requests of an agent's commands, and those that an operator makes about agents.

use serde::{Deserialize, Serialize};

use super::operator::MessagePage;
use crate::{
    AgentId, Attachment, Cursor, Decision, Delivery, Kind, Message, RequestId, Seq, Since, ThreadId,
};

/// Lists the workspace's agents: the live ones, oldest first, then those that ended lately.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Agents {}

/// Gives a thread and its unanswered mail to an agent, or with none, to the lease.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Assign {
    /// A thread's id, or a unique prefix of one.
    pub thread: String,
    /// An agent's id or name.
    #[serde(default)]
    pub agent: Option<String>,
}

/// Asks an agent to end its turn, and to refuse tools until it gets a typed prompt or new mail.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Stop {
    /// An agent's id or name.
    pub agent: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Stopped {
    pub agent: AgentId,
    pub name: String,
    pub status: StopStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum StopStatus {
    /// It was in no turn.
    NotRunning,
    /// The turn ends at the latest after its current step. The agent's state shows when.
    AfterStep,
    /// The turn has ended. Only `mship stop` waits long enough to say so.
    Ended,
}

/// Asks which workspace the calling agent belongs to, if it is known.
#[derive(Debug, Serialize, Deserialize)]
pub struct OwnWorkspace {}

/// Lists threads with unanswered mail, in the order of their newest mail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inbox {
    pub scope: Scope,
    pub select: Select,
    /// Skips threads with no mail after this: the `next` of the page before.
    pub after: Seq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// The calling agent's own mail.
    Own,
    /// That, and the lease's unless another agent holds it.
    Deliverable,
    /// An agent's own and the lease's. For any other caller, all mail.
    Visible,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Select {
    /// Every thread with unanswered mail.
    Unanswered,
    /// Those with mail that a hook has yet to hand to the caller.
    New,
    /// Those with mail that the caller has not been shown, or that is past this position.
    NewOrSince(Since),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InboxPage {
    pub threads: Vec<Unanswered>,
    pub next: Option<Seq>,
    pub cursor: Cursor,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unanswered {
    /// The newest of the thread's messages since the last answered one.
    pub page: MessagePage,
    /// Which of those are the mail that was asked for, and what the caller has been shown of it.
    pub deliveries: Vec<Delivery>,
    /// For mail that makes no sense alone, the message that it answers or follows.
    pub quotes: Vec<(Seq, String)>,
}

/// Reports that mail was written out.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MarkShown {
    pub marks: Vec<Mark>,
    pub by: ShownBy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub thread: ThreadId,
    /// The `to` of the messages.
    pub address: Option<AgentId>,
    pub through: Seq,
    /// The same, or if a message was cut, the position before it.
    pub whole_through: Seq,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShownBy {
    /// A command's output, which may lie unread.
    #[default]
    Command,
    /// The output of `reply`, `ask` or `ack`, about mail that it did not answer.
    Answer,
    /// A hook, into the model's next request.
    Hook,
    /// The same, to remind the model of mail that it has left unanswered.
    Reminder,
}

/// Writes the agent's message, which answers the mail that the agent has read in the thread.
#[derive(Debug, Serialize, Deserialize)]
pub struct Respond {
    /// A thread's id, or a unique prefix of one.
    pub thread: String,
    pub text: String,
    pub kind: Kind,
    pub decision: Option<Decision>,
    #[serde(default)]
    pub files: Vec<Attachment>,
}

/// Answers the mail that the agent has read in a thread, without a message.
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
    /// The process that holds the lease, if that is why mail is still unanswered.
    pub other_holder: Option<u32>,
    /// The name of another agent that has unanswered mail in the thread.
    pub other_agent: Option<String>,
    /// The caller has mail in the thread that it was never shown.
    pub has_unshown: bool,
    /// The oldest mail that was written out, but perhaps not read whole. Print it, and mark it.
    pub unread: Vec<Message>,
}

/// Asks for the lease and for the first page of mail that wakes the waiter. A waiter asks again on
/// each `wake`. With the scope `Own` it needs no lease.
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
    /// The page is empty if the waiter has to go on waiting.
    Mail(InboxPage),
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
    pub shown: MarkShown,
}
