//! Threads and their unanswered mail change hands.

use mship_protocol::{AgentId, Seq, Shown, Thread, ThreadId};

use super::Mailbox;
use crate::{
    BridgeError,
    schema::{Owner, THREADS},
    store::StoreError,
};

impl Mailbox<'_> {
    /// Gives a thread, its mail and the answers to its cards to `owner`, or with none to the lease.
    /// All of that mail is new again, also to an agent that was shown it.
    pub(crate) fn assign(
        &mut self,
        prefix: &str,
        owner: Option<Owner>,
    ) -> Result<Thread, BridgeError> {
        let thread = self.history().find(prefix)?;
        self.update(&thread, |thread| {
            for delivery in &mut thread.deliveries {
                delivery.recipient = owner.as_ref().map(|owner| owner.agent.clone());
                delivery.stopped = Seq(0);
                delivery.shown = Shown::default();
            }
            thread.askers.clear();
            thread.owner = owner;
        });
        Ok(self.history().thread(&thread.id)?.into())
    }

    /// Gives the lease the unanswered threads that `agent` got through it, and returns them. If
    /// it `keeps_shown`, what the agent was shown still counts until another reader is shown it.
    pub(crate) fn give_back(
        &mut self,
        agent: &AgentId,
        keeps_shown: bool,
    ) -> Result<Vec<ThreadId>, StoreError> {
        let mut given = Vec::new();
        for thread in self.threads_of(agent)? {
            if thread.owner.as_ref().is_some_and(|it| it.agent == *agent && it.lease_term.is_some())
            {
                self.update(&thread, |thread| {
                    thread.owner = None;
                    for delivery in &mut thread.deliveries {
                        let given = delivery
                            .recipient
                            .take_if(|to| to == agent && delivery.address.as_ref() != Some(agent));
                        if given.is_some() && !keeps_shown {
                            delivery.shown = Shown::default();
                        }
                    }
                });
                given.extend(thread.has_mail_for(agent).then_some(thread.id));
            }
        }
        Ok(given)
    }

    /// Makes the mail of `old` that of `new`, to which it is all new unless it `keeps_shown`.
    /// Returns the threads, oldest first.
    pub(crate) fn move_mail(
        &mut self,
        old: &AgentId,
        new: &AgentId,
        keeps_shown: bool,
    ) -> Result<Vec<ThreadId>, StoreError> {
        let mut moved = Vec::new();
        for thread in self.threads_of(old)? {
            self.update(&thread, |thread| {
                if let Some(owner) = thread.owner.as_mut().filter(|owner| owner.agent == *old) {
                    owner.agent = new.clone();
                }
                for delivery in
                    thread.deliveries.iter_mut().filter(|it| it.recipient.as_ref() == Some(old))
                {
                    let kept = keeps_shown.then(|| delivery.shown_to(Some(old)));
                    delivery.shown = kept.map_or_else(Shown::default, |it| Shown {
                        reader: Some(new.clone()),
                        ..it
                    });
                    delivery.recipient = Some(new.clone());
                }
            });
            moved.extend(thread.has_mail_for(old).then_some(thread.id));
        }
        Ok(moved)
    }

    /// The newest unanswered mail that `agent` has in any of `threads`, stopped mail aside.
    pub(crate) fn newest_unanswered_in(
        &self,
        agent: &AgentId,
        threads: &[ThreadId],
    ) -> Result<Option<(Seq, ThreadId)>, StoreError> {
        let mut newest = None;
        for id in threads {
            let thread = self.store.get(THREADS.of(self.id), id)?;
            let mail = thread.filter(|it| it.has_mail_for(agent)).map(|it| (it.last_mail, it.id));
            newest = newest.max(mail);
        }
        Ok(newest)
    }

    /// Keeps hooks and waits from handing over again what `agent` has been shown.
    pub(crate) fn stop_shown_mail(&mut self, agent: &AgentId) -> Result<(), StoreError> {
        for thread in self.threads_of(agent)? {
            self.update(&thread, |thread| {
                for delivery in
                    thread.deliveries.iter_mut().filter(|it| it.recipient.as_ref() == Some(agent))
                {
                    delivery.stopped = delivery.shown_to(Some(agent)).handed;
                }
            });
        }
        Ok(())
    }
}
