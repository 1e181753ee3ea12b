//! Threads that the bridge opens for a hook that waits on the operator's decision.

use itertools::Itertools;
use mship_os::Process;
use mship_protocol::{
    AgentId, Kind, Message, MessageId, Role, Seq, ThreadId, check_text, limits, preview,
    requests::hooks::{Choice, OpenApproval, Outcome, ReadApproval},
};

use super::Mailbox;
use crate::{
    BridgeError, WorkspaceEvent,
    schema::{APPROVALS, Approval, THREADS},
    store::StoreError,
};

impl Mailbox<'_> {
    /// Opens the thread `id`, once, with the cards of `call`.
    pub(crate) fn open_approval(
        &mut self,
        id: MessageId,
        call: OpenApproval,
        hook: Process,
        agent: Option<AgentId>,
    ) -> Result<ThreadId, BridgeError> {
        let OpenApproval { subject, cards, call, in_subagent } = call;
        let thread = ThreadId::from(id.clone());
        if self.history().has(&id)? {
            return Ok(thread);
        }
        if !(1..=limits::OPEN_CARDS).contains(&cards.len()) {
            let rule = format!("an approval has 1 to {} cards", limits::OPEN_CARDS);
            return Err(BridgeError::BadRequest(rule));
        }
        for card in &cards {
            check_text(&card.text)?;
            card.decision.check()?;
        }

        let mut ids = vec![id];
        ids.resize_with(cards.len(), MessageId::random);
        for (id, card) in ids.iter().zip(cards) {
            let note = Message::note(id.clone(), thread.clone(), Role::Agent, card.text, self.now);
            let (decision, agent) = (Some(card.decision), agent.clone());
            let card = Message { kind: Kind::Decision, decision, approval: true, agent, ..note };
            let seq = self.post(card, preview(&subject))?;
            self.alert(seq)?;
        }
        let approval =
            Approval { thread: thread.clone(), cards: ids, hook, agent, call, in_subagent };
        self.store.put(APPROVALS.of(self.id), &thread, &approval);
        Ok(thread)
    }

    /// How an approval stands for the process `pid`. Any but its own hook learns nothing.
    pub(crate) fn read_approval(
        &mut self,
        call: &ReadApproval,
        pid: u32,
    ) -> Result<Outcome, StoreError> {
        let approval = self.store.get(APPROVALS.of(self.id), &call.thread)?;
        let Some(approval) = approval.filter(|approval| approval.hook.pid == pid) else {
            return Ok(Outcome::Undecided);
        };
        match self.outcome(&approval)? {
            Outcome::Waiting if !call.give_up => Ok(Outcome::Waiting),
            // The row stays until the hook ends, in case this response is lost.
            answered @ Outcome::Answered(_) => Ok(answered),
            Outcome::Waiting | Outcome::Undecided => {
                self.end_approval(&approval)?;
                Ok(Outcome::Undecided)
            }
        }
    }

    fn outcome(&self, approval: &Approval) -> Result<Outcome, StoreError> {
        let Some(thread) = self.store.get(THREADS.of(self.id), &approval.thread)? else {
            return Ok(Outcome::Undecided);
        };
        let messages =
            self.history().walk_back(thread.last, Seq(0)).filter_ok(|message| message.approval);
        let messages: Vec<_> = messages.try_collect()?;
        if messages.iter().flat_map(|message| &message.answer).any(|answer| answer.dismiss) {
            return Ok(Outcome::Undecided);
        }
        let choices = approval.cards.iter().map(|card| choice(card, &messages));
        Ok(choices.collect::<Option<_>>().map_or(Outcome::Waiting, Outcome::Answered))
    }

    /// Ends the approvals that `is_over` picks, and returns the others.
    pub(crate) fn end_approvals(
        &mut self,
        is_over: impl Fn(&Approval) -> bool,
    ) -> Result<Vec<Approval>, StoreError> {
        let all = self.store.all(APPROVALS.of(self.id))?;
        let (over, open): (Vec<_>, _) = all.into_iter().partition(is_over);
        over.iter().try_for_each(|approval| self.end_approval(approval))?;
        Ok(open)
    }

    /// Withdraws the cards that are still open. Prompts are many, so the thread is also archived,
    /// unless a conversation has begun in it.
    fn end_approval(&mut self, approval: &Approval) -> Result<(), StoreError> {
        if let Some(thread) = self.store.get(THREADS.of(self.id), &approval.thread)? {
            self.update(&thread, |thread| {
                thread.cards.retain(|card| !approval.cards.contains(&card.id));
                if thread.last_mail == Seq(0) && thread.cards.is_empty() {
                    thread.archived = true;
                    thread.see(Seq::MAX);
                }
            });
        }
        self.store.remove(APPROVALS.of(self.id), &approval.thread);
        self.emit(WorkspaceEvent::Wake);
        Ok(())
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
