//! Idle hooks: which one listens for an agent, and when it rings.

use mship_os::Process;
use mship_protocol::{
    AgentId, RequestId, Seq, ThreadId,
    requests::{
        agent::ClaimMode,
        hooks::{Listen, ListenAction, Listened},
    },
};

use super::{AgentView, Workspace};
use crate::{BridgeError, agents::RING_LIMIT, lease::Waiter};

impl AgentView<'_> {
    /// `hook` is the caller's process. Of an agent's idle hooks, the one that started last listens.
    pub fn listen(&mut self, call: Listen, hook: Process) -> Result<Listened, BridgeError> {
        let exit = Listened { action: ListenAction::Exit, older_hook: None };
        let (Some(id), now) = (self.me.clone(), self.workspace.now.uptime) else { return Ok(exit) };
        let Some(agent) = self.agent().filter(|agent| agent.is_live()) else { return Ok(exit) };
        let other = agent.row.idle_hook.filter(|other| *other != hook && other.is_alive());
        if other.is_some_and(|other| (other.started, other.pid) > (hook.started, hook.pid)) {
            return Ok(exit);
        }
        agent.row.idle_hook = Some(hook);
        agent.row.has_all_hooks = true;
        agent.listener = Some(call.waiter.clone());
        agent.expects_listener = None;

        if !agent.is_unresponsive {
            // After its first claim it queues, also behind a waiter of its own agent that took over.
            let mode = if call.is_first { ClaimMode::Replace } else { ClaimMode::Queue };
            let waiter = Waiter { id: call.waiter.clone(), pid: self.pid, agent: Some(id.clone()) };
            self.claim_lease(waiter, mode)?.ok();
        }

        let has_mail = self.workspace.newest_unshown(&id)?.is_some();
        let stays_stopped = self.workspace.stays_stopped(&id)?;
        let agent = self.workspace.agent(&id)?;
        let is_handing_over = agent.row.handover.is_some_and(Process::is_alive);
        // A hook whose response was lost asks again.
        let may_ring = agent.ring.as_ref().is_none_or(|rung_by| *rung_by == call.waiter);
        let action = match &agent.row.turn {
            // The mail that is being handed over is about to end the stop.
            Some(turn) if agent.row.is_stopped() && !is_handing_over => {
                ListenAction::Interrupt { turn: turn.id.clone() }
            }
            turn if call.only_when_idle && (turn.is_some() || call.is_turn_beginning) => {
                ListenAction::Wait
            }
            _ if has_mail && stays_stopped => {
                agent.unshown_since.get_or_insert(now);
                ListenAction::Wait
            }
            _ if has_mail && may_ring && !is_handing_over => {
                agent.ring = Some(call.waiter);
                agent.unshown_since = Some(now);
                ListenAction::Ring
            }
            _ => ListenAction::Wait,
        };
        Ok(Listened { action, older_hook: other.map(|it| (it.pid, it.started)) })
    }
}

impl Workspace<'_> {
    /// The newest mail that a hook has yet to hand to an agent, the lease's included if it holds that.
    pub(super) fn newest_unshown(
        &self,
        id: &AgentId,
    ) -> Result<Option<(Seq, ThreadId)>, BridgeError> {
        let mut reader = self.reader(Some(id));
        reader.has_lease = self.lease.is_held_by(id);
        Ok(self.mailbox.newest_unshown(reader)?)
    }

    /// Ends a wait or an idle hook.
    pub(crate) fn release(&mut self, waiter: &RequestId, died: bool) -> Result<(), BridgeError> {
        let holder =
            self.lease.listening().filter(|it| it.id == *waiter).and_then(|it| it.agent.clone());
        self.lease.release(waiter, died);
        let owners = self.agents.select(self.mailbox.id(), |agent| {
            let own_waiter = agent.own_waiter.as_ref().map(|(id, _)| id);
            Some(&agent.row.id) == holder.as_ref()
                || [agent.listener.as_ref(), own_waiter].contains(&Some(waiter))
        });
        for id in owners {
            let now = self.now.uptime;
            let agent = self.agent(&id)?;
            agent.row.active = now;
            agent.is_quiet = false;
            agent.own_waiter.take_if(|(id, _)| id == waiter);
            if agent.listener.take_if(|id| id == waiter).is_some() {
                agent.expects_listener = Some(now + RING_LIMIT);
                agent.ring.take_if(|rung_by| died && rung_by == waiter);
            }
            self.update_state(&id)?;
        }
        self.review_lease()
    }
}
