//! Whose mail a message is.

use mship_protocol::{
    AgentId, AgentState, Seq, Submission, Thread, ThreadId, requests::agent::Assign,
};

use super::Workspace;
use crate::{BridgeError, Sender, mailbox::Received, schema::Owner};

impl Workspace<'_> {
    /// Stores an operator's message once, however often it is sent, and returns where it is.
    pub(crate) fn receive(
        &mut self,
        submission: Submission,
        sender: &Sender,
    ) -> Result<(ThreadId, Seq), BridgeError> {
        let Received { thread, seq, is_new_mail, recipient } =
            self.mailbox.receive(submission, sender, self.agents)?;
        if is_new_mail {
            self.expect_delivery(recipient, &thread)?;
        }
        Ok((thread, seq))
    }

    pub fn assign(&mut self, call: &Assign) -> Result<Thread, BridgeError> {
        let name = call.agent.as_deref().filter(|name| !name.trim().is_empty());
        let agent = name
            .map(|name| self.agents.named(self.mailbox.rows(), self.mailbox.id(), name))
            .transpose()?;
        let owner = agent.clone().map(|agent| Owner { agent, lease_term: None });
        let thread = self.mailbox.assign(&call.thread, owner)?;
        if thread.awaiting_reply {
            // However old it is, this mail comes after any stop.
            let recipient = agent.as_ref().or(self.lease.holding_agent());
            if let Some(row) =
                recipient.and_then(|id| self.agents.get_mut(id)).map(|it| &mut it.row)
            {
                row.stopped_at = row.stopped_at.and(Some(Seq(0)));
            }
            self.expect_delivery(agent, &thread.id)?;
            self.wake();
        }
        Ok(thread)
    }

    /// Sees to it that the operator hears if `recipient`, or the lease's holder, does not get the
    /// mail that has come for it.
    fn expect_delivery(
        &mut self,
        recipient: Option<AgentId>,
        thread: &ThreadId,
    ) -> Result<(), BridgeError> {
        let Some(id) = recipient.or_else(|| self.lease.holding_agent().cloned()) else {
            return Ok(());
        };
        let now = self.now.uptime;
        match self.agents.get_mut(&id).filter(|agent| agent.is_live()) {
            Some(agent) if agent.row.state == AgentState::Idle && agent.row.has_all_hooks => {
                agent.unshown_since.get_or_insert(now);
            }
            Some(_) => {}
            None => self.report_waits_for_resume(&id, thread)?,
        }
        Ok(())
    }

    /// Gives back the threads of each agent that has lost the lease, if nothing can wake it.
    pub(crate) fn review_lease(&mut self) -> Result<(), BridgeError> {
        let holder = self.lease.holding_agent().cloned();
        if let Some(id) =
            holder.as_ref().filter(|id| self.agents.get(id).is_some_and(|it| !it.has_held_lease))
        {
            self.agent(id)?.has_held_lease = true;
        }
        let is_taken = !self.lease.is_free();
        let losers = self.agents.select(self.mailbox.id(), |agent| {
            let has_lost =
                holder.as_ref() != Some(&agent.row.id) && (is_taken || agent.has_held_lease);
            agent.row.has_lease_threads && has_lost && !agent.can_be_woken()
        });
        losers.iter().try_for_each(|id| self.give_back(id).map(drop))
    }

    /// Gives the lease all threads that an agent got through it, and returns the unanswered ones.
    /// The others find out from the term, when mail next comes.
    pub(super) fn give_back(&mut self, id: &AgentId) -> Result<Vec<ThreadId>, BridgeError> {
        let agent = self.agent(id)?;
        agent.has_held_lease = false;
        if !std::mem::take(&mut agent.row.has_lease_threads) {
            return Ok(Vec::new());
        }
        agent.row.lease_term += 1;
        // Hooks bring only new mail, so this must be new if the agent gets the lease again.
        let keeps_shown = agent.row.harness.is_none();
        let threads = self.mailbox.give_back(id, keeps_shown)?;
        if let Some(thread) = threads.last() {
            self.expect_delivery(None, thread)?;
            self.wake();
        }
        Ok(threads)
    }
}
