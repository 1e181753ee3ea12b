//! The agent is shown mail, and answers it.
//!
//! Where a method takes `Option<Agent>`, none stands for a caller that the lease does not admit.
//! Such a caller may write, but marks nothing.

use mship_protocol::{
    Kind, MessageId, Role, Seq, Thread, ThreadId, check_text, limits, requests::agent::Respond,
};

use super::Mailbox;
use crate::{
    BridgeError,
    schema::Agent,
    schema::{Origin, THREADS, UNANSWERED},
    store::{Order, StoreError},
};

impl Mailbox<'_> {
    /// Notes that `agent` was shown a thread up to a message. The thread may be gone by now.
    pub fn show(&mut self, id: &ThreadId, through: Seq, agent: Agent) -> Result<(), StoreError> {
        if let Some(thread) = self.store.get(THREADS.of(self.id), id)? {
            self.update(&thread, |thread| thread.show(agent, through));
        }
        Ok(())
    }

    /// Stores the agent's message under `id`, once, and answers what the agent was shown.
    pub fn respond(
        &mut self,
        id: MessageId,
        call: Respond,
        agent: Option<Agent>,
    ) -> Result<Thread, BridgeError> {
        if let Some(used) = self.history().used(&id)? {
            return Ok(self.history().thread(&used.thread)?.into());
        }
        let before = self.history().find(&call.thread)?;
        check_text(&call.text)?;
        match (call.kind, &call.decision) {
            (Kind::Decision, Some(decision)) => decision.check()?,
            (Kind::Note | Kind::NeedsYou, None) => {}
            _ => return Err(BridgeError::BadRequest("only a decision has options".into())),
        }
        if call.kind != Kind::Note && before.cards.len() >= limits::OPEN_CARDS {
            return Err(BridgeError::TooManyCards);
        }

        let mut thread = before.clone();
        if let Some(agent) = agent {
            thread.show(agent, thread.first);
            thread.answer(agent);
        }
        let mut message = self.draft(&thread, id, Role::Agent, call.text);
        message.kind = call.kind;
        message.decision = call.decision;
        self.append(Some(&before), thread, message, Origin::Written);
        Ok(self.history().thread(&before.id)?.into())
    }

    /// Writes a note that answers nothing under the newest unanswered mail, once for that mail.
    pub fn report_stall(&mut self, text: String) -> Result<(), BridgeError> {
        let newest = self.store.scan(UNANSWERED.of(self.id), .., Order::Descending)?.next();
        let Some(id) = newest.transpose()? else { return Ok(()) };
        let mail = self.history().thread(&id)?.last_mail;
        let once = format!("stall-{mail}").parse().expect("a word and a number make an id");
        let note = Respond { thread: id.to_string(), text, kind: Kind::Note, decision: None };
        self.respond(once, note, None).map(drop)
    }

    /// Answers what the agent was shown, without a message.
    pub fn ack(&mut self, prefix: &str, agent: Option<Agent>) -> Result<Thread, BridgeError> {
        let thread = self.history().find(prefix)?;
        if let Some(agent) = agent {
            self.update(&thread, |thread| thread.answer(agent));
        }
        Ok(self.history().thread(&thread.id)?.into())
    }
}
