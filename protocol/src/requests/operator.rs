//! Requests open to operators and to commands on the host: reading and managing conversations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Change, DeviceName, Epoch, HostId, Message, RunId, Seq, Thread, ThreadId, WorkspaceId,
};

/// Rises only with a change that would break a client of the version before.
pub const PROTOCOL_VERSION: u32 = 1;

/// What was added within this version. A host ignores fields that it does not know, so a client
/// checks for a feature before it relies on it.
pub const FEATURES: &[&str] = &[
    "error_codes",
    "chunks",
    "agents",
    "no_answer",
    "reports",
    "stop",
    "presence",
    "permissions",
    "changes",
    "withdraw",
    "search_words",
    "files",
];

/// Asks who the host is and which workspaces the caller can reach.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Hello {}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Welcome {
    /// [`PROTOCOL_VERSION`] and [`FEATURES`] of the host.
    pub protocol: u32,
    pub features: Vec<String>,
    pub host_id: HostId,
    pub host: String,
    /// For sealed messages to name. A host of release 0.1.0 gives none.
    #[cfg_attr(test, ts(optional))]
    pub generation: Option<crate::Generation>,
    pub device: Option<DeviceName>,
    pub workspaces: Vec<WorkspaceId>,
    /// The name of each workspace's folder.
    #[serde(default)]
    #[cfg_attr(test, ts(optional, as = "Option<BTreeMap<String, String>>"))]
    pub folders: BTreeMap<WorkspaceId, String>,
}

/// Asks for the latest change of each thread that changed after `since`, newest first.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Sync {
    pub since: Seq,
    /// The epoch and run that came with `since`. They show the host if it has lost changes.
    pub epoch: Option<Epoch>,
    pub run: Option<RunId>,
    /// The `next` of the page before.
    pub through: Option<Seq>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ChangePage {
    pub epoch: Epoch,
    pub seq: Seq,
    /// The run that made the change `seq`.
    pub run: Option<RunId>,
    pub changes: Vec<Change>,
    pub next: Option<Seq>,
}

/// Lists threads, the one with the newest message first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Threads {
    /// Keeps the threads that have all of these words, whatever their case, accents or form. The
    /// match that was stored last comes first, and a thread may stand on several pages.
    pub search: Option<String>,
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub through: Option<Seq>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ThreadPage {
    pub threads: Vec<Thread>,
    /// For a search, one for each thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<Match>,
    pub next: Option<Seq>,
}

/// Where a search found its words.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Match {
    pub thread_id: ThreadId,
    /// The message to show, or none if the words are in the subject alone.
    pub seq: Option<Seq>,
    /// The words with some text around them, on one line.
    pub excerpt: String,
}

/// Reads a thread backwards from its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Messages {
    /// A thread's id, or a unique prefix of one.
    pub thread: String,
    /// The newest message wanted: a card's `seq`, a `follows`, or the `next` of the page before.
    #[serde(default)]
    pub through: Option<Seq>,
    /// Leaves out this message and all before it.
    #[serde(default)]
    pub after: Seq,
    #[serde(default)]
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct MessagePage {
    pub thread: Thread,
    /// Oldest first.
    pub messages: Vec<Message>,
    /// Where the older messages go on.
    pub next: Option<Seq>,
}

/// Says that the operator has read a thread up to a message.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Seen {
    pub thread: ThreadId,
    pub through: Seq,
}

/// Puts a thread away or brings it back. A new message brings it back too.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Archive {
    pub thread: ThreadId,
    pub archived: bool,
}

/// Removes a thread and its messages for good.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Delete {
    pub thread: ThreadId,
}

/// Revokes the caller's own credential.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Unpair {}
