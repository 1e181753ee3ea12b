//! Where the lease meets the mailbox: what one agent may be handed, and what its commands mark.

#[cfg(test)]
mod tests;

use std::time::Duration;

use mship_protocol::{
    MessageId, Thread,
    calls::agent::{Ack, Answered, Claim, Claimed, Inbox, InboxPage, Respond, Shown},
};

use crate::{
    Refusal,
    lease::{Agent, Denied, Lease, Waiter},
    mailbox::Mailbox,
};

/// A workspace as one calling agent sees it.
pub struct Desk<'a> {
    pub mailbox: Mailbox<'a>,
    pub lease: &'a mut Lease,
    pub agent: Agent,
    now: Duration,
}

impl<'a> Desk<'a> {
    /// Opening a desk counts as activity of the agent.
    pub(crate) fn open(
        mailbox: Mailbox<'a>,
        lease: &'a mut Lease,
        agent: Agent,
        now: Duration,
    ) -> Desk<'a> {
        lease.touch(agent, now);
        Desk { mailbox, lease, agent, now }
    }

    pub fn claim(&mut self, call: Claim, pid: u32) -> Result<Claimed, Refusal> {
        let waiter = Waiter { id: call.waiter, pid, agent: self.agent };
        Ok(match self.lease.claim(waiter, call.mode, self.now) {
            Ok(()) => Claimed::Held(self.inbox(&call.inbox)?),
            Err(Denied::AgentGone) => Claimed::AgentGone,
            Err(Denied::Taken { pid, by_own_agent }) => Claimed::StandDown {
                holder_pid: pid,
                holder_is_you: by_own_agent,
                cursor: self.mailbox.cursor(),
            },
        })
    }

    pub fn inbox(&mut self, call: &Inbox) -> Result<InboxPage, Refusal> {
        if call.hand_over && self.admitted().is_none() {
            return Ok(self.mailbox.empty_inbox());
        }
        let page = self.mailbox.inbox(&call.select, call.after, self.agent)?;
        if call.hand_over && !page.threads.is_empty() {
            self.lease.take_if_free(self.agent, self.now);
        }
        Ok(page)
    }

    pub fn shown(&mut self, call: &Shown) -> Result<(), Refusal> {
        if let Some(agent) = self.admitted() {
            for (thread, through) in &call.threads {
                self.mailbox.show(thread, *through, agent)?;
            }
            self.mailbox.catch_up(agent)?;
        }
        Ok(())
    }

    pub fn respond(&mut self, id: MessageId, call: Respond) -> Result<Answered, Refusal> {
        let thread = self.mailbox.respond(id, call, self.admitted())?;
        Ok(self.answered(thread))
    }

    pub fn ack(&mut self, call: &Ack) -> Result<Answered, Refusal> {
        let thread = self.mailbox.ack(&call.thread, self.admitted())?;
        Ok(self.answered(thread))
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
