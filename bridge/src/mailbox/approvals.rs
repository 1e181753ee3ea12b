//! Stores the cards that a hook waits on, reads their answers, and writes how they ended.

use itertools::Itertools;
use mship_protocol::{
    CardOutcome, Kind, Message, MessageId, OutcomeStatus, Role, Seq, limits,
    requests::hooks::{ApprovalCard, Choice},
};

use super::Mailbox;
use crate::{
    WorkspaceEvent,
    schema::{APPROVALS, Approval, MESSAGES, THREADS},
    store::StoreError,
};

/// What the operator has done with an approval's cards.
pub enum Answers {
    Missing,
    /// One choice for each card, in order.
    Given {
        choices: Vec<Choice>,
        is_denial: bool,
    },
    /// A card was dismissed or deleted.
    Declined,
}

impl Mailbox<'_> {
    pub(crate) fn approval(&self, id: &MessageId) -> Result<Option<Approval>, StoreError> {
        self.store.get(APPROVALS.of(self.id), id)
    }

    pub(crate) fn approvals(&self) -> Result<Vec<Approval>, StoreError> {
        self.store.all(APPROVALS.of(self.id))
    }

    pub(crate) fn save_approval(&mut self, approval: &Approval) {
        self.store.put(APPROVALS.of(self.id), &approval.id, approval);
    }

    /// Stores `approval` with its cards, and returns their sequence numbers. Returns none, and
    /// stores nothing, if its thread has no room for them.
    pub(crate) fn open_approval(
        &mut self,
        mut approval: Approval,
        cards: Vec<ApprovalCard>,
        subject: &str,
    ) -> Result<Option<Vec<Seq>>, StoreError> {
        let thread = self.store.get(THREADS.of(self.id), &approval.thread)?;
        if thread.as_ref().map_or(0, |it| it.cards.len()) + cards.len() > limits::OPEN_CARDS {
            return Ok(None);
        }
        approval.after = thread.map_or(Seq(0), |it| it.last);
        self.save_approval(&approval);
        let post = |(id, card): (&MessageId, ApprovalCard)| {
            let card = Message {
                kind: Kind::Decision,
                decision: Some(card.decision),
                permission: card.permission.map(Box::new),
                ..self.approval_note(&approval, id.clone(), card.text)
            };
            self.post(card, subject.to_owned())
        };
        approval.cards.iter().zip(cards).map(post).try_collect().map(Some)
    }

    fn approval_note(&self, approval: &Approval, id: MessageId, text: String) -> Message {
        let note = Message::note(id, approval.thread.clone(), Role::Agent, text, self.now);
        Message { approval: true, agent: approval.agent.clone(), ..note }
    }

    pub(crate) fn answers(&self, approval: &Approval) -> Result<Answers, StoreError> {
        let Some(thread) = self.store.get(THREADS.of(self.id), &approval.thread)? else {
            return Ok(Answers::Declined);
        };
        if approval.cards.iter().all(|id| thread.cards.iter().any(|open| open.id == *id)) {
            return Ok(Answers::Missing);
        }
        let is_about_it = |message: &Message| {
            approval.cards.contains(message.answer.as_ref().map_or(&message.id, |it| &it.card))
        };
        let messages = self.history().walk_back(thread.last, approval.after);
        let messages: Vec<_> = messages.filter_ok(is_about_it).try_collect()?;
        if messages.iter().flat_map(|message| &message.answer).any(|answer| answer.dismiss) {
            return Ok(Answers::Declined);
        }
        let mut outcomes = messages.iter().flat_map(|message| &message.outcome);
        let is_denial = outcomes.any(|outcome| outcome.status == OutcomeStatus::Denied);
        let choices: Option<_> = approval.cards.iter().map(|id| choice(id, &messages)).collect();
        Ok(choices.map_or(Answers::Missing, |choices| Answers::Given { choices, is_denial }))
    }

    /// The first line of a card, unless it was deleted.
    pub(crate) fn headline(&self, card: &MessageId) -> Result<Option<String>, StoreError> {
        let Some(used) = self.history().used(card)? else { return Ok(None) };
        let card = self.store.get(MESSAGES.of(self.id), &used.seq)?;
        Ok(card.and_then(|card| card.text.lines().next().map(String::from)))
    }

    /// Forgets an approval, and closes its cards. With a `status`, a note says how each ended.
    pub(crate) fn close_approval(
        &mut self,
        approval: &Approval,
        status: Option<OutcomeStatus>,
    ) -> Result<(), StoreError> {
        self.store.remove(APPROVALS.of(self.id), &approval.id);
        let Some(status) = status else { return self.withdraw_cards(approval) };
        for card in &approval.cards {
            let Some(headline) = self.headline(card)? else { continue };
            let text = format!("{} {headline}", outcome_text(status));
            let outcome = Some(CardOutcome { card: card.clone(), status });
            let note = self.approval_note(approval, MessageId::random(), text);
            self.post(Message { outcome, ..note }, String::new())?;
        }
        self.emit(WorkspaceEvent::Wake);
        // A card that needs nothing more is not left unread.
        self.see_while(&approval.thread, |message| message.approval)
    }

    fn withdraw_cards(&mut self, approval: &Approval) -> Result<(), StoreError> {
        if let Some(thread) = self.store.get(THREADS.of(self.id), &approval.thread)? {
            self.update(&thread, |thread| {
                approval.cards.iter().for_each(|id| thread.close_card(id))
            });
        }
        Ok(())
    }
}

fn outcome_text(status: OutcomeStatus) -> &'static str {
    match status {
        OutcomeStatus::Allowed => "Allowed.",
        OutcomeStatus::Denied => "Denied, since the agent was stopped.",
        OutcomeStatus::Terminal => "Answered at the terminal, so no answer from here counts.",
        OutcomeStatus::Expired => "Not answered in time, and left to the terminal.",
        OutcomeStatus::Gone => "The prompt has gone, so no answer from here counts.",
    }
}

/// What the operator chose on `card`, if `messages` have its answer.
fn choice(card: &MessageId, messages: &[Message]) -> Option<Choice> {
    let decision = messages.iter().find(|message| message.id == *card)?.decision.as_ref()?;
    let (answer, text) = messages.iter().find_map(|message| {
        Some((message.answer.as_ref().filter(|answer| answer.card == *card)?, &message.text))
    })?;
    // An answer's text is the chosen options, then the comment.
    let chosen = answer.options.iter().filter_map(|index| decision.options.get(*index)).join("\n");
    let comment = text.strip_prefix(&chosen)?.trim().to_owned();
    Some(Choice { options: answer.options.clone(), comment })
}
