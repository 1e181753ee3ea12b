//! Who gets the mail that is no agent's own. Pure rules.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use mship_protocol::{AgentId, ListenerState, RequestId, requests::agent::ClaimMode};

use crate::agents::Agents;

/// How many former holders a lease remembers.
const SUCCEEDED: usize = 64;

/// One run of `inbox wait` or of an idle hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    pub id: RequestId,
    pub pid: u32,
    /// None for an anonymous caller.
    pub agent: Option<AgentId>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Denied {
    /// With no `waiter_pid`, the holder is an agent between two waits.
    Taken {
        waiter_pid: Option<u32>,
        by_own_agent: bool,
    },
    AgentGone,
}

#[derive(Debug, Default)]
pub struct Lease {
    /// The known agent that holds the lease, waiting or not. This outlives `serve`.
    agent: Option<AgentId>,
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
    pub fn restore(agent: Option<AgentId>) -> Lease {
        Lease { agent, ..Lease::default() }
    }

    pub fn holding_agent(&self) -> Option<&AgentId> {
        self.agent.as_ref()
    }

    pub fn listening(&self) -> Option<&Waiter> {
        self.waiter
            .as_ref()
            .filter(|(_, it)| *it == WaiterState::Listening)
            .map(|(waiter, _)| waiter)
    }

    /// Whether the waiter that holds the lease is one of `agent`.
    pub fn has_waiter_of(&self, agent: &AgentId) -> bool {
        self.listening().is_some_and(|waiter| waiter.agent.as_ref() == Some(agent))
    }

    pub fn is_free(&self) -> bool {
        self.agent.is_none() && self.listening().is_none()
    }

    pub fn is_held_by(&self, agent: &AgentId) -> bool {
        self.agent.as_ref() == Some(agent)
    }

    /// Whether `agent` may be handed the lease's mail, and mark it shown or answered.
    pub fn admits(&self, agent: Option<&AgentId>) -> bool {
        self.is_free() || self.agent.as_ref() == agent
    }

    /// What `listener` says: the state and its PID.
    pub fn state(&self, agents: &Agents) -> (ListenerState, Option<u32>) {
        match (self.listening(), &self.agent) {
            (Some(waiter), _) => (ListenerState::Listening, Some(waiter.pid)),
            (None, Some(id)) => {
                (ListenerState::Working, agents.get(id).and_then(|it| Some(it.row.process?.pid)))
            }
            (None, None) => (ListenerState::Free, None),
        }
    }

    pub fn claim(&mut self, waiter: Waiter, mode: ClaimMode) -> Result<(), Denied> {
        let rival = match &self.waiter {
            Some((last, WaiterState::Orphaned)) if last.id == waiter.id => {
                return Err(Denied::AgentGone);
            }
            Some((last, _)) if last.id != waiter.id => Some(last),
            _ => None,
        };
        let is_own = |agent: &Option<AgentId>| agent.is_some() && *agent == waiter.agent;
        let taken_by = |rival: &Waiter| {
            Err(Denied::Taken { waiter_pid: Some(rival.pid), by_own_agent: is_own(&rival.agent) })
        };
        let was_succeeded = mode != ClaimMode::Queue && self.succeeded.contains(&waiter.id);
        match (if was_succeeded { ClaimMode::Resume } else { mode }, rival) {
            (ClaimMode::Takeover, _) => {}
            (ClaimMode::Replace, Some(rival))
                if self.listening().is_some() && is_own(&rival.agent) => {}
            (_, Some(rival)) if self.listening().is_some() => return taken_by(rival),
            _ if self.agent.is_some() && !is_own(&self.agent) => {
                return Err(Denied::Taken { waiter_pid: None, by_own_agent: false });
            }
            (ClaimMode::Resume, Some(rival)) => return taken_by(rival),
            _ => {}
        }
        if let Some(rival) = rival {
            self.succeeded.truncate(SUCCEEDED - 1);
            self.succeeded.push_front(rival.id.clone());
        }
        self.agent = waiter.agent.clone();
        self.waiter = Some((waiter, WaiterState::Listening));
        Ok(())
    }

    /// Ends a wait. A known agent goes on holding the lease, unless its waiter `died`.
    pub fn release(&mut self, waiter: &RequestId, died: bool) {
        if let Some((last, state @ WaiterState::Listening)) = &mut self.waiter
            && last.id == *waiter
        {
            *state = WaiterState::Ended;
            self.agent.take_if(|_| died);
        }
    }

    /// Gives a free lease to an agent that a hook is handing the lease's mail.
    pub fn take_if_free(&mut self, agent: &AgentId) {
        if self.is_free() {
            self.agent = Some(agent.clone());
        }
    }

    /// Takes the lease from `agent`, if it has it.
    pub fn free(&mut self, agent: &AgentId) {
        if let Some(waiter) = self.listening().filter(|_| self.is_held_by(agent)) {
            self.release(&waiter.id.clone(), true);
        }
        self.agent.take_if(|holder| holder == agent);
    }

    pub fn agent_ended(&mut self, agent: &AgentId) {
        self.free(agent);
        if let Some((_, state)) =
            self.waiter.as_mut().filter(|(it, _)| it.agent.as_ref() == Some(agent))
        {
            *state = WaiterState::Orphaned;
        }
    }

    /// Passes what `old` has to the conversation that takes its place.
    pub fn rename(&mut self, old: &AgentId, new: &AgentId) {
        let of_waiter = self.waiter.as_mut().and_then(|(waiter, _)| waiter.agent.as_mut());
        for id in self.agent.iter_mut().chain(of_waiter).filter(|id| *id == old) {
            *id = new.clone();
        }
    }
}
