//! An agent is shown mail, and answers it. A reader may write in any thread, but marks only the
//! mail that it receives.

use itertools::Itertools;
use mship_protocol::{
    AgentId, Attachment, Decision, Kind, Message, MessageId, Role, Seq, ThreadId,
    check_text_or_files, limits,
    requests::agent::{Mark, Respond, ShownBy},
};

use super::{Mailbox, Reader, thread::Marked};
use crate::{
    BridgeError,
    schema::{Origin, THREADS},
    store::StoreError,
};

/// Enough for a file's name and type, or for its path.
const FILE_LINE_BYTES: usize = 1200;

/// The mail in a thread that an answer has not covered.
#[derive(Default)]
pub struct Left {
    pub is_waiting: bool,
    /// Some is the lease's, which another agent holds.
    pub is_for_holder: bool,
    pub other_agent: Option<AgentId>,
    pub has_unshown: bool,
    /// The oldest of the reader's that was written out, but perhaps not read whole.
    pub unread: Vec<Message>,
}

/// What an agent's message does to the mail that the agent has read in its thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It leaves the mail unanswered.
    Interim,
    Answer,
    /// It answers the mail with a card that a command waits on.
    AnswerAndWait,
}

impl Mailbox<'_> {
    /// Notes that `reader` was shown mail. The thread may be gone by now.
    pub(crate) fn show(
        &mut self,
        reader: Reader,
        mark: &Mark,
        by: ShownBy,
        is_busy: bool,
    ) -> Result<Marked, StoreError> {
        let Some(thread) = self.store.get(THREADS.of(self.id), &mark.thread)? else {
            return Ok(Marked::default());
        };
        Ok(self.update(&thread, |thread| thread.show(reader, mark, by, is_busy)))
    }

    /// Stores the agent's message under `id`, once. Also returns whether that has made the thread
    /// the agent's.
    pub(crate) fn respond(
        &mut self,
        id: MessageId,
        call: Respond,
        reader: Reader,
        purpose: Purpose,
    ) -> Result<(ThreadId, bool), BridgeError> {
        if let Some(used) = self.history().used(&id)? {
            return Ok((self.history().thread(&used.thread)?.id, false));
        }
        let before = self.history().find(&call.thread)?;
        check_message(&call.text, &call.files, call.kind, call.decision.as_ref())?;
        if call.kind != Kind::Note && before.cards.len() >= limits::OPEN_CARDS {
            return Err(BridgeError::TooManyCards);
        }

        let mut thread = before.clone();
        let answers = purpose != Purpose::Interim;
        let took_thread = answers && thread.show_opening(reader).took_thread;
        if answers {
            thread.answer(reader);
        }
        let draft = self.draft(&thread, id, Role::Agent, call.text);
        let message = Message {
            kind: call.kind,
            decision: call.decision,
            files: call.files,
            agent: reader.agent.cloned(),
            approval: purpose == Purpose::AnswerAndWait,
            ..draft
        };
        self.attach_files(&message)?;
        let seq = message.seq;
        self.append(Some(&before), thread, message, Origin::Written);
        self.alert(seq)?;
        Ok((before.id, took_thread))
    }

    /// Answers the mail that the agent has read, without a message.
    pub(crate) fn ack(&mut self, prefix: &str, reader: Reader) -> Result<ThreadId, BridgeError> {
        let thread = self.history().find(prefix)?;
        self.update(&thread, |thread| thread.answer(reader));
        Ok(thread.id)
    }

    pub(crate) fn left_unanswered(
        &self,
        id: &ThreadId,
        reader: Reader,
    ) -> Result<Left, BridgeError> {
        let mut left = Left::default();
        for delivery in self.history().thread(id)?.deliveries {
            left.is_waiting = true;
            if !reader.receives(&delivery) {
                left.is_for_holder |= delivery.recipient.is_none();
                left.other_agent = delivery.recipient.or(left.other_agent);
                continue;
            }
            let shown = delivery.shown_to(reader.agent);
            let written_out = shown.handed.max(shown.printed);
            left.has_unshown |= written_out < delivery.last;
            let start = if written_out > shown.read { delivery.last } else { Seq(0) };
            let unread = self
                .history()
                .walk_back(start, shown.read)
                .filter_ok(|it| it.seq <= written_out && delivery.contains(it));
            left.unread.extend(unread.try_collect::<_, Vec<_>, _>()?);
        }
        left.unread.sort_by_key(|message| message.seq);
        let sizes = left.unread.iter().scan(0, |bytes, message| {
            *bytes += message.text.len() + message.files.len() * FILE_LINE_BYTES;
            Some(*bytes)
        });
        let fitting = sizes.take_while(|bytes| *bytes <= limits::WAIT_BYTES).count();
        left.unread.truncate(fitting.clamp(1, limits::UNREAD_MESSAGES));
        Ok(left)
    }
}

pub(super) fn check_message(
    text: &str,
    files: &[Attachment],
    kind: Kind,
    decision: Option<&Decision>,
) -> Result<(), BridgeError> {
    check_text_or_files(text, files.len())?;
    Attachment::check_all(files)?;
    match (kind, decision) {
        (Kind::Decision, Some(decision)) => Ok(decision.check()?),
        (Kind::Note | Kind::NeedsYou, None) => Ok(()),
        _ => Err(BridgeError::BadRequest("only a decision has options".into())),
    }
}
