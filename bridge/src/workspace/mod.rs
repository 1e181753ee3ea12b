//! Where a mailbox meets its agents and its lease. No sockets; the time is passed in.
//!
//! - `routing` decides whose mail a message is.
//! - `commands` has what an agent's commands may read and answer, and `questions` what they ask.
//! - `turn` follows an agent's turns through its hooks, and `turn_end` deals with their last text.
//! - `listen` decides when to ring, and `stop` keeps a stopped agent from going on.
//! - `approvals` has the cards that stand for its prompts, and `prompts` how those end.
//! - `lifecycle` has an agent's beginning and end, and `deadlines` what happens when it is silent.
//! - `reports` tells the operator about all that.

mod approvals;
mod commands;
mod deadlines;
mod lifecycle;
mod listen;
mod prompts;
mod questions;
mod reports;
mod routing;
mod stop;
#[cfg(test)]
mod tests;
mod turn;
mod turn_end;

use mship_protocol::{AgentId, AgentState, RequestId};

use crate::{
    BridgeError, Now, WorkspaceEvent,
    agents::{Agent, Agents},
    lease::Lease,
    mailbox::{Mailbox, Reader},
    presence::Presence,
    store::StoreError,
};
pub use deadlines::next_deadline;

pub struct Workspace<'a> {
    pub mailbox: Mailbox<'a>,
    pub(crate) lease: &'a mut Lease,
    pub(crate) agents: &'a mut Agents,
    pub(crate) presence: &'a mut Presence,
    pub(crate) now: Now,
}

/// A workspace as one caller sees it.
pub struct AgentView<'a> {
    pub(crate) workspace: Workspace<'a>,
    /// None for an anonymous caller.
    pub(crate) me: Option<AgentId>,
    /// The calling command's process, and the id of its request.
    pub(crate) pid: u32,
    pub(crate) request: RequestId,
}

impl Workspace<'_> {
    fn agent(&mut self, id: &AgentId) -> Result<&mut Agent, BridgeError> {
        self.agents.get_mut(id).ok_or_else(|| BridgeError::NoAgent(id.to_string()))
    }

    fn name_of(&self, id: &AgentId) -> Result<String, StoreError> {
        Ok(self.agents.row(self.mailbox.rows(), id)?.map_or_else(|| id.to_string(), |row| row.name))
    }

    /// The folder of the agent that an operator means by `name`, as that agent has reported it.
    pub fn folder_of(&self, name: &str) -> Result<String, BridgeError> {
        let id = self.agents.named(self.mailbox.rows(), self.mailbox.id(), name)?;
        let row = self.agents.row(self.mailbox.rows(), &id)?;
        Ok(row.ok_or_else(|| BridgeError::NoAgent(name.to_owned()))?.place.folder)
    }

    fn reader<'r>(&self, agent: Option<&'r AgentId>) -> Reader<'r> {
        let lease_term = agent.and_then(|id| self.agents.get(id)).map_or(0, |it| it.row.lease_term);
        Reader { agent, lease_term, has_lease: self.lease.admits(agent) }
    }

    /// Has every waiter and idle hook ask again.
    fn wake(&mut self) {
        self.mailbox.emit(WorkspaceEvent::Wake);
    }

    /// Brings an agent's `state` into line with what is known of it.
    fn update_state(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        let holds_waiter = self.lease.has_waiter_of(id);
        let (now, has_question) = (self.now, self.has_question(id)?);
        let agent = self.agent(id)?;
        let is_idle = match agent.row.harness {
            Some(_) => agent.row.turn.is_none(),
            None => holds_waiter || agent.own_waiter.is_some(),
        };
        let state = match is_idle {
            _ if !agent.is_live() => AgentState::Ended,
            _ if agent.row.is_blocked => AgentState::Blocked,
            true => AgentState::Idle,
            false if has_question => AgentState::Blocked,
            false => AgentState::Working,
        };
        if state != agent.row.state {
            agent.row.state = state;
            agent.row.since = now.wall;
        }
        Ok(())
    }
}

impl AgentView<'_> {
    fn agent(&mut self) -> Option<&mut Agent> {
        self.workspace.agents.get_mut(self.me.as_ref()?)
    }

    fn reader(&self) -> Reader<'_> {
        self.workspace.reader(self.me.as_ref())
    }
}
