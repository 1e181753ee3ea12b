//! Where the lease meets the mailbox: what one agent may be handed, and what its commands mark.

#[cfg(test)]
mod tests;

use std::time::Duration;

use mship_protocol::{
    RequestId, Thread,
    requests::agent::{Ack, Answered, Claim, Claimed, Inbox, InboxPage, Release, Respond, Shown},
    requests::hooks::Withdraw,
};

use crate::{
    BridgeError,
    lease::{Denied, Lease, Waiter},
    mailbox::Mailbox,
    schema::Agent,
};

/// A workspace as one calling agent sees it.
pub struct AgentView<'a> {
    pub(crate) mailbox: Mailbox<'a>,
    pub(crate) lease: &'a mut Lease,
    pub(crate) agent: Agent,
    /// The calling command's process, and the id of its request.
    pub(crate) pid: u32,
    pub(crate) request: RequestId,
    pub(crate) now: Duration,
}

impl AgentView<'_> {
    pub fn claim(&mut self, call: Claim) -> Result<Claimed, BridgeError> {
        let waiter = Waiter { id: call.waiter, pid: self.pid, agent: self.agent };
        Ok(match self.lease.claim(waiter, call.mode, self.now) {
            Ok(()) => Claimed::Held(self.inbox(&call.inbox)?),
            Err(Denied::AgentGone) => Claimed::AgentGone,
            Err(Denied::Taken { pid, by_own_agent }) => Claimed::StandDown {
                holder_pid: pid,
                holder_is_you: by_own_agent,
                cursor: self.mailbox.history().cursor(),
            },
        })
    }

    pub fn inbox(&mut self, call: &Inbox) -> Result<InboxPage, BridgeError> {
        if call.hand_over && self.admitted().is_none() {
            return Ok(self.mailbox.empty_inbox());
        }
        let page = self.mailbox.inbox(&call.select, call.after, self.agent)?;
        if call.hand_over && !page.threads.is_empty() {
            self.lease.take_if_free(self.agent, self.now);
        }
        Ok(page)
    }

    pub fn shown(&mut self, call: &Shown) -> Result<(), BridgeError> {
        if let Some(agent) = self.admitted() {
            for (thread, through) in &call.threads {
                self.mailbox.show(thread, *through, agent)?;
            }
            self.mailbox.catch_up(agent)?;
        }
        Ok(())
    }

    pub fn respond(&mut self, call: Respond) -> Result<Answered, BridgeError> {
        let thread = self.mailbox.respond(self.request.clone().into(), call, self.admitted())?;
        Ok(self.answered(thread))
    }

    pub fn ack(&mut self, call: &Ack) -> Result<Answered, BridgeError> {
        let thread = self.mailbox.ack(&call.thread, self.admitted())?;
        Ok(self.answered(thread))
    }

    pub fn release(&mut self, call: &Release) -> Result<(), BridgeError> {
        self.shown(&call.shown)?;
        self.lease.release(&call.waiter, call.died);
        Ok(())
    }

    pub fn report_stall(&mut self, text: String) -> Result<(), BridgeError> {
        self.admitted().map_or(Ok(()), |_| self.mailbox.report_stall(text))
    }

    pub fn withdraw(&mut self, call: &Withdraw) -> Result<(), BridgeError> {
        self.mailbox.end_approvals(|approval| {
            let is_over = match call {
                Withdraw::Calls(calls) => calls.contains(&approval.call),
                Withdraw::Turn => !approval.in_subagent,
            };
            is_over && approval.agent == self.agent
        })?;
        Ok(())
    }

    /// The agent, unless another holds the lease.
    fn admitted(&self) -> Option<Agent> {
        self.lease.admits(self.agent).then_some(self.agent)
    }

    fn answered(&self, thread: Thread) -> Answered {
        let other_holder = self.lease.state().1.filter(|_| self.admitted().is_none());
        Answered { thread: thread.id, waiting: thread.awaiting_reply, other_holder }
    }
}
