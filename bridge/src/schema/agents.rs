//! The rows about agents and presence.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use jiff::Timestamp;
use mship_os::Process;
use mship_protocol::{
    AgentId, AgentState, Place, Seq, ThreadId, WorkspaceId,
    requests::{
        hooks::ToolCall,
        presence::{HeldPush, PresenceMode},
    },
};
use serde::{Deserialize, Serialize};

use crate::Now;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentRow {
    pub id: AgentId,
    pub workspace: WorkspaceId,
    /// None for an agent that is known only by its process.
    pub harness: Option<String>,
    pub name: String,
    pub place: Place,
    pub process: Option<Process>,
    /// Its process may outlive it.
    pub shares_process: bool,
    /// It only runs commands, and operators do not see it.
    pub is_one_shot: bool,
    /// It has more than a hand-installed `_drain`.
    pub has_all_hooks: bool,
    /// It has the hooks that refuse tools.
    pub can_stop: bool,
    pub started: Timestamp,
    pub state: AgentState,
    pub since: Timestamp,
    /// The machine's uptime at its last command or hook.
    pub active: Duration,

    /// The conversation that took its place after `/clear`.
    pub successor: Option<AgentId>,
    /// It was cleared, and its successor has not begun yet.
    pub is_cleared: bool,

    /// Rises each time that it gives back the threads that it got through the lease.
    pub lease_term: u32,
    pub has_lease_threads: bool,
    /// Its newest idle hook.
    pub idle_hook: Option<Process>,
    /// The hook that is handing it mail.
    pub handover: Option<Process>,

    pub turn: Option<Turn>,
    /// Turns that have left background tasks running, newest first.
    pub paused: Vec<Turn>,
    pub last_cause: Option<Cause>,
    /// The background tasks that were running when its last turn ended.
    pub tasks: Vec<String>,
    /// The beginnings of the prompts that its harness will submit on a schedule.
    pub schedules: Vec<Digest>,
    pub is_blocked: bool,
    /// Its prompts for which no card stands, newest first.
    #[serde(default)]
    pub terminal_prompts: Vec<TerminalPrompt>,
    /// The operator has stopped it. Of its mail, only what is past this position ends that.
    pub stopped_at: Option<Seq>,

    /// Its own thread, and until it has one, the subject for that.
    pub thread: Option<ThreadId>,
    pub title: Option<String>,
    /// The threads of its reports since its last typed prompt.
    pub reported_in: Vec<ThreadId>,
}

impl AgentRow {
    pub fn new(id: AgentId, workspace: WorkspaceId, now: Now) -> AgentRow {
        AgentRow {
            id,
            workspace,
            harness: None,
            name: String::new(),
            place: Place::default(),
            process: None,
            shares_process: false,
            is_one_shot: false,
            has_all_hooks: false,
            can_stop: false,
            started: now.wall,
            state: AgentState::Idle,
            since: now.wall,
            active: now.uptime,
            successor: None,
            is_cleared: false,
            lease_term: 0,
            has_lease_threads: false,
            idle_hook: None,
            handover: None,
            turn: None,
            paused: Vec::new(),
            last_cause: None,
            tasks: Vec::new(),
            schedules: Vec::new(),
            is_blocked: false,
            terminal_prompts: Vec::new(),
            stopped_at: None,
            thread: None,
            title: None,
            reported_in: Vec::new(),
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped_at.is_some()
    }

    /// Whether it is stopped, and the mail `seq` does not end that.
    pub fn was_stopped_after(&self, seq: Seq) -> bool {
        self.stopped_at.is_some_and(|stop| seq <= stop)
    }

    /// Drops what a conversation that has ended or was cleared does not pass on.
    pub fn forget_turns(&mut self) {
        self.handover = None;
        self.turn = None;
        self.paused.clear();
        self.last_cause = None;
        self.is_blocked = false;
        self.terminal_prompts.clear();
        self.stopped_at = None;
        self.is_cleared = false;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// The harness's id of it.
    pub id: Option<String>,
    pub cause: Cause,
    /// Something else came into it than what began it.
    pub is_mixed: bool,
    /// The threads whose mail was first shown in it.
    pub threads: Vec<ThreadId>,
    /// The thread that began it got a `reply`, `ask` or `ack`.
    pub has_answer: bool,
    /// Its latest tool call was one of those.
    pub ends_on_answer: bool,
    pub is_reminded: bool,
    pub is_reported: bool,
    /// The background tasks that it has begun.
    pub tasks: Vec<String>,
    /// The model's text before a hook continued the turn.
    pub earlier_text: Option<Digest>,
}

impl Turn {
    pub fn new(cause: Cause) -> Turn {
        Turn { cause, ..Turn::default() }
    }

    /// The thread whose mail began the turn.
    pub fn mail_thread(&self) -> Option<&ThreadId> {
        if let Cause::Mail(thread) = &self.cause { Some(thread) } else { None }
    }
}

/// Enough of a text to recognise it, so that the text itself need not be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub length: usize,
    hash: u64,
}

impl Digest {
    pub fn of(text: &str) -> Digest {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        Digest { length: text.len(), hash: hasher.finish() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalPrompt {
    /// None if only a notification has told of it.
    pub call: Option<ToolCall>,
    pub in_subagent: bool,
    pub since: Timestamp,
}

/// What began a turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Typed,
    /// Mail that is not marked as shown yet.
    Ring,
    Mail(ThreadId),
    #[default]
    Other,
}

/// The agent that has a thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub agent: AgentId,
    /// If it got the thread through the lease, its term then. The thread is its own for that term.
    pub lease_term: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PresenceRow {
    pub mode: PresenceMode,
    pub mode_set: Now,
    /// When a prompt was last typed, unless the operator has written from a phone since.
    pub typed: Option<Now>,
    pub held: Vec<Held>,
    pub last_held: Option<HeldPush>,
    /// The `reports` setting of the latest `serve`, which also holds while none runs.
    pub has_no_reports: bool,
}

/// A push that waits because the operator is at the desk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub workspace: WorkspaceId,
    pub seq: Seq,
    pub agent: AgentId,
    pub at: Now,
    pub is_card: bool,
    /// It is a report that the agent is blocked.
    pub is_blocked: bool,
}
