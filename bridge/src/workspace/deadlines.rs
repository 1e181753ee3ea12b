//! What happens when an agent is silent for too long.

use std::time::Duration;

use mship_protocol::{AgentId, AgentState};

use super::Workspace;
use crate::{
    BridgeError,
    agents::{Agent, RING_LIMIT},
};

/// How long an agent may go without a command or a hook before it counts as gone quiet.
pub const QUIET_LIMIT: Duration = Duration::from_mins(10);
/// The same while one of its tools is running.
const TOOL_LIMIT: Duration = Duration::from_hours(1);
/// A hook that takes longer than this to hand mail over has given up.
const HANDOVER_LIMIT: Duration = Duration::from_secs(10);

fn unshown_deadline(agent: &Agent) -> Option<Duration> {
    let since = agent.unshown_since.filter(|_| agent.row.state == AgentState::Idle)?;
    Some(since.max(agent.row.active) + RING_LIMIT)
}

fn quiet_deadline(agent: &Agent) -> Option<Duration> {
    let limit = if agent.running.newest().is_some() { TOOL_LIMIT } else { QUIET_LIMIT };
    (!agent.is_quiet).then_some(agent.row.active + limit)
}

fn handover_deadline(agent: &Agent) -> Option<Duration> {
    agent.handover_since.map(|since| since + HANDOVER_LIMIT)
}

/// The uptime at which [`Workspace::on_deadline`] next has work for `agent`.
pub fn next_deadline(agent: &Agent) -> Option<Duration> {
    let all = [
        unshown_deadline(agent),
        quiet_deadline(agent),
        handover_deadline(agent),
        agent.expects_listener,
    ];
    all.into_iter().flatten().min().filter(|_| agent.is_live())
}

impl Workspace<'_> {
    /// Starts the deadlines that are not stored, and frees a lease whose holder is not here.
    pub(crate) fn resume_watch(&mut self) -> Result<(), BridgeError> {
        let live = self.agents.select(self.mailbox.id(), |_| true);
        if let Some(holder) = self.lease.holding_agent().filter(|holder| !live.contains(holder)) {
            self.lease.free(&holder.clone());
        }
        for id in live {
            let since = self.newest_unshown(&id)?.map(|_| self.now.uptime);
            let agent = self.agent(&id)?;
            agent.unshown_since = since.filter(|_| agent.row.has_all_hooks);
        }
        self.review_lease()
    }

    /// Each deadline is cleared before anything that can fail, so that none comes up twice.
    pub(crate) fn on_deadline(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        let now = self.now.uptime;
        let is_due = |deadline: Option<Duration>| deadline.is_some_and(|deadline| deadline <= now);
        let agent = self.agent(id)?;
        let (is_unshown, is_quiet) =
            (is_due(unshown_deadline(agent)), is_due(quiet_deadline(agent)));
        agent.is_quiet |= is_quiet;
        agent.unshown_since.take_if(|_| is_unshown);
        if agent.expects_listener.take_if(|deadline| *deadline <= now).is_some() {
            agent.is_quiet = false;
        }
        if is_due(handover_deadline(agent)) {
            agent.handover_since = None;
            agent.row.handover = None;
            self.wake();
        }
        if is_unshown {
            self.on_unshown(id)?;
        }
        if is_quiet {
            self.on_quiet(id)?;
        }
        self.review_lease()
    }

    /// An idle agent has not taken its mail: the operator is told, and the lease moves on.
    fn on_unshown(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        let unshown = self.newest_unshown(id)?;
        let agent = self.agent(id)?;
        let was_rung = agent.ring.take().is_some();
        let Some((mail, thread)) = unshown else { return Ok(()) };
        if agent.row.was_stopped_after(mail) {
            return self.report_stopped_before(id, &thread, mail);
        }
        agent.is_unresponsive = true;
        self.lease.free(id);
        self.report_unshown(id, &thread, mail, was_rung)
    }

    fn on_quiet(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        let has_waiter = self.lease.has_waiter_of(id);
        let agent = self.agent(id)?;
        let has_waiter = has_waiter
            || agent.listener.is_some()
            || agent.expects_listener.is_some()
            || agent.own_waiter.is_some();
        if !has_waiter && (agent.row.shares_process || agent.row.process.is_none()) {
            // Nothing would ever report the end of this one.
            return self.end(id);
        }
        if agent.row.state == AgentState::Working && agent.row.turn.is_some() {
            // An interruption need not fire any hook.
            self.report_quiet(id)?;
            self.become_idle(id)?;
        }
        if has_waiter {
            return Ok(());
        }
        if self.mailbox.owed_by(id)?.is_empty() {
            self.lease.free(id);
            return self.give_back(id).map(drop);
        }
        // It may still be working on that mail. If the thread is deleted instead, this finds out.
        let now = self.now.uptime;
        let agent = self.agent(id)?;
        agent.row.active = now;
        agent.is_quiet = false;
        Ok(())
    }
}
