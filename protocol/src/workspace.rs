//! The retained, text-free summary of a workspace that dashboards follow.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Seq;

/// How many threads are in each condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Counts {
    pub awaiting_reply: u64,
    pub needs_you: u64,
    pub needs_decision: u64,
    pub unseen: u64,
    pub threads: u64,
}

impl Counts {
    /// These counts with the share `old` taken out and `new` put in.
    #[must_use]
    pub fn exchange(self, old: Counts, new: Counts) -> Counts {
        let field = |of: fn(&Counts) -> u64| (of(&self) + of(&new)).saturating_sub(of(&old));
        Counts {
            awaiting_reply: field(|it| it.awaiting_reply),
            needs_you: field(|it| it.needs_you),
            needs_decision: field(|it| it.needs_decision),
            unseen: field(|it| it.unseen),
            threads: field(|it| it.threads),
        }
    }
}

/// How many agents are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AgentCounts {
    pub working: u64,
    pub blocked: u64,
    pub idle: u64,
}

/// The payload of `state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct State {
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(flatten)]
    pub agents: AgentCounts,
    pub seq: Seq,
}

/// The payload of `listener`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Listener {
    pub state: ListenerState,
    /// The waiter while listening, the agent while working.
    pub pid: Option<u32>,
    #[cfg_attr(test, ts(type = "string"))]
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ListenerState {
    /// A waiter is blocked, and mail wakes it at once.
    Listening,
    /// An agent holds the lease between two waits.
    Working,
    Free,
    /// No bridge serves the workspace.
    Offline,
}

impl fmt::Display for ListenerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
