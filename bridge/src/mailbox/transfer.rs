//! History goes out as records, and comes back in.

use mship_protocol::{
    Attachment, Message, MessageId, Role, Seq, limits,
    requests::transfer::{Import, Imported, Progress, Record, RecordPage},
};

use super::{History, Mailbox, page};
use crate::{
    BridgeError, files,
    schema::{MESSAGES, Origin, THREADS, ThreadRow, UsedId},
    store::{Order, StoreError},
};

/// A record keeps its sequence number up to this, which leaves room to count on and is exact in
/// JavaScript.
const HIGHEST_KEPT: Seq = Seq(1 << 48);

impl History<'_> {
    pub fn export(&self, after: Seq) -> Result<RecordPage, StoreError> {
        let messages = self.store.scan(MESSAGES.of(self.id), after.next().., Order::Ascending)?;
        let rows = messages.map(|message| {
            let message = message?;
            let thread = self.store.need(THREADS.of(self.id), &message.thread_id)?;
            let record = record_of(self.origin(&message, &thread)?, message, thread);
            Ok((record.message.seq, Some(record)))
        });
        let (records, next) = page::fill_forward(rows, None)?;
        Ok(RecordPage { records, next, seq: self.head.seq })
    }
}

pub(crate) fn record_of(origin: Origin, message: Message, thread: ThreadRow) -> Record {
    let progress = match message.role {
        Role::Human if message.seq <= thread.answered => Progress::Answered,
        Role::Human if message.seq <= thread.shown => Progress::Shown,
        Role::Agent if message.seq <= thread.seen => Progress::Shown,
        Role::Human | Role::Agent => Progress::Stored,
    };
    let fingerprint = if let Origin::Submitted(it) = origin { Some(it) } else { None };
    let open = thread.cards.iter().any(|card| card.id == message.id);
    let (subject, archived) = (thread.subject, thread.archived);
    Record { message, subject, progress, archived, fingerprint, open }
}

impl Mailbox<'_> {
    /// Adds each record to the end of its thread. It is history, so nobody is sent it as a reply.
    pub fn import(&mut self, call: Import) -> Result<Vec<Imported>, BridgeError> {
        let import = |record| match self.restore(record, call.restores_deleted) {
            Err(error) if !error.is_transient() => Ok(Imported::Refused(error.text())),
            outcome => outcome,
        };
        call.records.into_iter().map(import).collect()
    }

    fn restore(&mut self, record: Record, restores_deleted: bool) -> Result<Imported, BridgeError> {
        let Record { mut message, subject, progress, archived, fingerprint, open } = record;
        let stands = |used: &UsedId| !(restores_deleted && used.origin == Origin::Erased);
        if let Some(used) = self.history().used(&message.id)?.filter(stands) {
            if used.origin == Origin::Erased {
                return Ok(Imported::Deleted);
            }
            let stored = self.store.get(MESSAGES.of(self.id), &used.seq)?;
            let differs =
                |it: Message| it.thread_id != message.thread_id || it.text != message.text;
            if stored.clone().is_some_and(differs) {
                return Err(BridgeError::IdTaken(message.id));
            }
            stored.iter().try_for_each(|it| self.attach_uploaded(it))?;
            return Ok(Imported::Known);
        }
        Attachment::check_all(&message.files)?;
        if subject.chars().count() > limits::SUBJECT_CHARS {
            return Err(BridgeError::LongSubject);
        }

        let id = message.thread_id.clone();
        let before = self.store.get(THREADS.of(self.id), &id)?;
        let opening = MessageId::from(id.clone());
        match self.history().used(&opening)?.filter(|used| before.is_none() && stands(used)) {
            Some(used) if used.origin == Origin::Erased => return Ok(Imported::Deleted),
            Some(_) => return Err(BridgeError::IdTaken(opening)),
            None => {}
        }
        let mut thread = before
            .clone()
            .unwrap_or_else(|| ThreadRow::new(id.clone(), subject, message.created_at));

        self.head.seq = self.head.seq.max(Seq(message.seq.min(HIGHEST_KEPT).0.saturating_sub(1)));
        message.seq = self.head.seq.next();
        message.follows = thread.last;

        // `shown` and `answered` cover all before them, so neither may move past mail that is still waiting.
        let may_advance = message.is_mail() && !thread.awaiting_reply();
        let may_show = message.is_mail() && thread.shown >= thread.last_mail;
        // Agents belong to the mailbox that this came from, so unanswered mail goes to the lease.
        message.to.take_if(|_| !may_advance || progress != Progress::Answered);
        thread.push(&message);
        self.list_imported(before.as_ref(), &mut thread);
        thread.askers.clear();
        if message.role == Role::Agent && progress >= Progress::Shown {
            thread.see(message.seq);
        }
        if may_show && progress >= Progress::Shown {
            thread.shown = message.seq;
        }
        if may_advance && progress == Progress::Answered {
            thread.deliveries.clear();
            thread.drop_answered();
        }
        // The hook that waited on an approval is not here.
        if !open || message.approval || thread.cards.len() > limits::OPEN_CARDS {
            thread.cards.retain(|card| card.id != message.id);
        }
        thread.archived = archived;
        let origin = fingerprint.filter(|_| message.role == Role::Human).map(Origin::Submitted);
        self.attach_uploaded(&message)?;
        self.store_message(before.as_ref(), thread, message, origin.unwrap_or(Origin::Imported));
        Ok(Imported::Added)
    }

    /// Gives `message` those of its files that wait for it. A lost file does not cost the message.
    fn attach_uploaded(&mut self, message: &Message) -> Result<(), BridgeError> {
        for file in &message.files {
            match files::rows::attach(self.store, self.id, message, file) {
                Err(BridgeError::NoFile(_) | BridgeError::FileIdTaken(_)) => {}
                attached => attached?,
            }
        }
        Ok(())
    }
}
