//! Threads that an agent or a script opens, and cards that a command waits on.

use itertools::Itertools;
use mship_protocol::{
    AgentId, Message, MessageId, Role, ThreadId, preview,
    requests::scripts::{OpenThread, QuestionAnswer, QuestionStatus},
};

use super::{Mailbox, answer::check_message, receive::subject_of};
use crate::{
    BridgeError,
    schema::{QUESTIONS, Question, THREADS},
    store::StoreError,
};

impl Mailbox<'_> {
    /// Opens the thread `id`, once, as `agent`'s. If its card `is_awaited`, the answer is no mail.
    pub(crate) fn open_thread(
        &mut self,
        id: MessageId,
        call: OpenThread,
        agent: Option<AgentId>,
        is_awaited: bool,
    ) -> Result<ThreadId, BridgeError> {
        let OpenThread { subject, from, text, kind, decision, files } = call;
        let thread = ThreadId::from(id.clone());
        if self.history().has(&id)? {
            return Ok(thread);
        }
        check_message(&text, &files, kind, decision.as_ref())?;
        let subject = subject_of(subject, &text, &files)?;
        let (agent, subject) = match from.as_deref().map(preview).filter(|it| !it.is_empty()) {
            Some(script) => {
                (None, subject_of(Some(format!("{script}: {subject}")), &text, &files)?)
            }
            None => (agent, subject),
        };
        let note = Message::note(id, thread.clone(), Role::Agent, text, self.now);
        let message = Message { kind, decision, files, agent, approval: is_awaited, ..note };
        self.attach_files(&message)?;
        let seq = self.post(message, subject)?;
        self.alert(seq)?;
        Ok(thread)
    }

    pub(crate) fn add_question(&mut self, question: &Question) {
        self.store.put(QUESTIONS.of(self.id), &question.card, question);
    }

    pub(crate) fn questions(&self) -> Result<Vec<Question>, StoreError> {
        self.store.all(QUESTIONS.of(self.id))
    }

    /// Withdraws the card if it is still open.
    pub(crate) fn end_question(&mut self, question: &Question) -> Result<(), StoreError> {
        if let Some(thread) = self.store.get(THREADS.of(self.id), &question.thread)? {
            self.update(&thread, |thread| thread.close_card(&question.card));
        }
        self.store.remove(QUESTIONS.of(self.id), &question.card);
        Ok(())
    }

    /// This reads only the thread, so a process whose response was lost can ask again.
    pub(crate) fn question_status(&self, card: &MessageId) -> Result<QuestionStatus, BridgeError> {
        let asked = self.history().used(card)?.ok_or_else(|| BridgeError::NoCard(card.clone()))?;
        let Some(thread) = self.store.get(THREADS.of(self.id), &asked.thread)? else {
            return Ok(QuestionStatus::Deleted);
        };
        if thread.cards.iter().any(|open| open.id == *card) {
            return Ok(QuestionStatus::Open);
        }
        let mut answers = self
            .history()
            .walk_back(thread.last, asked.seq)
            .filter_map_ok(|it| Some((it.answer.filter(|answer| answer.card == *card)?, it.text)));
        Ok(match answers.next().transpose()? {
            None => QuestionStatus::Withdrawn,
            Some((answer, _)) if answer.dismiss => QuestionStatus::Dismissed,
            Some((answer, text)) => QuestionStatus::Answered(QuestionAnswer {
                thread_id: thread.id,
                options: answer.options,
                text,
            }),
        })
    }
}
