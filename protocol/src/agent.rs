//! Agents, as operators see them and as their commands and hooks describe them.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{AgentId, ThreadId, is_default};

/// One conversation of a harness, or a process that runs the plain loop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AgentInfo {
    pub id: AgentId,
    /// Its git branch, else its folder's name. No two live agents of a workspace have the same.
    pub name: String,
    pub harness: Option<String>,
    pub folder: String,
    pub branch: Option<String>,
    pub state: AgentState,
    /// When it entered that state.
    #[cfg_attr(test, ts(type = "string"))]
    pub since: Timestamp,
    pub activity: Option<Activity>,
    /// The thread of its approvals and reports, once it has one.
    pub thread_id: Option<ThreadId>,
    pub holds_lease: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum AgentState {
    Working,
    /// It waits for a person.
    Blocked,
    Idle,
    Ended,
}

impl fmt::Display for AgentState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An entry of the `agents` topic. It has no text but the harness's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentSummary {
    pub id: AgentId,
    pub harness: Option<String>,
    pub state: AgentState,
}

/// The tool that an agent is running. It is never stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Activity {
    pub tool: String,
    /// The beginning of its command, or its file.
    pub detail: Option<String>,
    #[cfg_attr(test, ts(type = "string"))]
    pub since: Timestamp,
}

/// All that a hook or an agent's command knows about who runs it. The bridge decides which agent
/// that is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The caller's PID as it sees it, which differs in another PID namespace.
    pub pid: u32,
    /// `MSHIP_AGENT_PID`.
    pub agent_pid: Option<u32>,
    /// The conversation that a hook was run for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<Conversation>,
    /// The conversations that a command's environment names. Some may be of outer harnesses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<Conversation>,
    pub place: Option<Place>,
    #[serde(skip_serializing_if = "is_default")]
    pub liveness: Liveness,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    pub harness: String,
    pub session: Option<String>,
    /// The harness's process.
    pub pid: Option<u32>,
    /// An environment variable that this harness sets for its commands.
    pub variable: String,
    /// Its process may run other conversations too, and outlive this one.
    pub shares_process: bool,
    /// It ends with its task, like `claude -p`.
    pub is_one_shot: bool,
}

/// Where an agent works.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The top of its checkout, else its current folder.
    pub folder: String,
    pub branch: Option<String>,
}

/// Whether a request shows that the conversation which makes it is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Liveness {
    /// The request is from a process that can outlive the conversation.
    Unknown,
    /// It is running, or the one that took its place is.
    #[default]
    Running,
    /// A person has opened this very conversation, or typed in it.
    Opened,
    /// It has just begun, in place of one that was cleared.
    Cleared,
}
