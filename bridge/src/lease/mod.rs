//! Who may answer a workspace's mail. Pure rules: processes and time are passed in.

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, time::Duration};

use mship_os::Process;
use mship_protocol::{ListenerState, RequestId, requests::agent::ClaimMode};

use crate::schema::{Agent, Working};

/// How long a working agent keeps the lease with no command or hook.
pub const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);

/// How many former holders a lease remembers.
const SUCCEEDED: usize = 64;

/// One run of `inbox wait` or of an idle hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    pub id: RequestId,
    pub pid: u32,
    pub agent: Agent,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Denied {
    Taken { pid: u32, by_own_agent: bool },
    AgentGone,
}

#[derive(Debug, Default)]
pub struct Lease {
    working: Option<Working>,
    /// The waiter that held the lease last, which tells one that was frozen whether it was succeeded.
    waiter: Option<(Waiter, WaiterState)>,
    /// The waiters before that one, latest first. One that never heard that it had the lease
    /// repeats its first claim, which must not be granted a second time.
    succeeded: VecDeque<RequestId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum WaiterState {
    Listening,
    Ended,
    Orphaned,
}

impl Lease {
    pub fn restore(working: Option<Working>) -> Lease {
        Lease { working, ..Lease::default() }
    }

    pub fn working(&self) -> Option<Working> {
        self.working
    }

    pub fn listening(&self) -> Option<&Waiter> {
        self.waiter
            .as_ref()
            .filter(|(_, it)| *it == WaiterState::Listening)
            .map(|(waiter, _)| waiter)
    }

    pub fn holder(&self) -> Option<Agent> {
        let working = self.working.map(|working| Agent::Known(working.agent));
        self.listening().map(|waiter| waiter.agent).or(working)
    }

    /// What `listener` says: the state and its PID.
    pub fn state(&self) -> (ListenerState, Option<u32>) {
        match (self.listening(), self.working) {
            (Some(waiter), _) => (ListenerState::Listening, Some(waiter.pid)),
            (None, Some(working)) => (ListenerState::Working, Some(working.agent.pid)),
            (None, None) => (ListenerState::Free, None),
        }
    }

    /// Whether `agent` may be handed mail, and mark it shown or answered.
    pub fn admits(&self, agent: Agent) -> bool {
        self.holder().is_none_or(|holder| holder == agent)
    }

    pub fn claim(&mut self, waiter: Waiter, mode: ClaimMode, now: Duration) -> Result<(), Denied> {
        let rival = match &self.waiter {
            Some((last, WaiterState::Orphaned)) if last.id == waiter.id => {
                return Err(Denied::AgentGone);
            }
            Some((last, _)) if last.id != waiter.id => Some(last),
            _ => None,
        };
        let is_own = |agent| agent == waiter.agent && agent != Agent::Anonymous;
        let taken = |pid, agent| Err(Denied::Taken { pid, by_own_agent: is_own(agent) });
        let was_succeeded = mode != ClaimMode::Queue && self.succeeded.contains(&waiter.id);
        let mode = if was_succeeded { ClaimMode::Resume } else { mode };
        match (mode, rival, self.working) {
            (ClaimMode::Takeover, ..) => {}
            (ClaimMode::Replace, Some(rival), _)
                if self.listening().is_some() && is_own(rival.agent) => {}
            (_, Some(rival), _) if self.listening().is_some() => {
                return taken(rival.pid, rival.agent);
            }
            (_, _, Some(Working { agent, .. })) if !is_own(Agent::Known(agent)) => {
                return taken(agent.pid, Agent::Known(agent));
            }
            (ClaimMode::Resume, Some(rival), _) => return taken(rival.pid, rival.agent),
            _ => {}
        }
        if let Some(rival) = rival {
            self.succeeded.truncate(SUCCEEDED - 1);
            self.succeeded.push_front(rival.id.clone());
        }
        self.hold(waiter.agent, now);
        self.waiter = Some((waiter, WaiterState::Listening));
        Ok(())
    }

    /// Ends a wait. A known agent goes on holding the lease, unless its waiter `died`.
    pub fn release(&mut self, waiter: &RequestId, died: bool) {
        if let Some((last, state @ WaiterState::Listening)) = &mut self.waiter
            && last.id == *waiter
        {
            *state = WaiterState::Ended;
            if died {
                self.working = None;
            }
        }
    }

    /// Returns a free lease to a known agent that a hook is handing mail.
    pub fn take_if_free(&mut self, agent: Agent, now: Duration) {
        if self.holder().is_none() {
            self.hold(agent, now);
        }
    }

    /// Notes a command or hook of `agent`.
    pub fn touch(&mut self, agent: Agent, now: Duration) {
        if self.holder() == Some(agent) {
            self.hold(agent, now);
        }
    }

    pub fn agent_exited(&mut self, process: Process) {
        self.working.take_if(|working| working.agent == process);
        if let Some((waiter, state)) = &mut self.waiter
            && waiter.agent == Agent::Known(process)
        {
            *state = WaiterState::Orphaned;
        }
    }

    /// When a working agent will have been idle for too long.
    pub fn deadline(&self) -> Option<Duration> {
        let idle = self.working.filter(|_| self.listening().is_none());
        idle.map(|working| working.active + IDLE_LIMIT)
    }

    /// Frees the lease of an agent that is past its deadline.
    pub fn expire(&mut self, now: Duration) {
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            self.working = None;
        }
    }

    fn hold(&mut self, agent: Agent, now: Duration) {
        self.working = match agent {
            Agent::Known(agent) => Some(Working { agent, active: now }),
            Agent::Anonymous => None,
        };
    }
}
