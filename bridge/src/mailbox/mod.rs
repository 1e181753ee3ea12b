//! One workspace's threads and the rules that change them. No sockets; the time is passed in.
//!
//! Every change goes through [`Mailbox::record`], which numbers it, keeps the indexes and counts
//! in step, and queues its event.

mod answer;
mod approvals;
mod cards;
mod history;
mod ids;
mod inbox;
mod manage;
mod notices;
mod page;
mod receive;
mod thread;
mod transfer;

use jiff::Timestamp;
use mship_protocol::{
    Change, Counts, Epoch, Message, MessageId, Reply, Role, Seq, ThreadId, WorkspaceId,
};

use crate::{
    Event, WorkspaceEvent,
    schema::{CHANGED, HEAD, Head, MESSAGES, Origin, RECENT, THREADS, ThreadRow, UNANSWERED},
    store::{Store, StoreError, Table},
};
pub use history::History;
pub use notices::Notice;

pub struct Mailbox<'a> {
    store: &'a mut Store,
    events: &'a mut Vec<Event>,
    id: &'a WorkspaceId,
    head: Head,
    now: Timestamp,
}

impl<'a> Mailbox<'a> {
    /// Opens the mailbox of workspace `id`, and makes it if the store has none.
    pub(crate) fn open(
        store: &'a mut Store,
        events: &'a mut Vec<Event>,
        id: &'a WorkspaceId,
        now: Timestamp,
    ) -> Result<Mailbox<'a>, StoreError> {
        let new =
            || Head { epoch: Epoch::random(), seq: Seq(0), counts: Counts::default(), reply: None };
        let head = store.get_or_put(HEAD.of(id), &(), new)?;
        Ok(Mailbox { store, events, id, head, now })
    }

    /// The reading side, uncommitted changes included.
    pub fn history(&self) -> History<'_> {
        History { store: self.store, id: self.id, head: &self.head }
    }

    /// A plain message that would come next in `thread`.
    fn draft(&self, thread: &ThreadRow, id: MessageId, role: Role, text: String) -> Message {
        Message {
            id,
            seq: self.head.seq.next(),
            thread_id: thread.id.clone(),
            role,
            kind: mship_protocol::Kind::Note,
            text,
            created_at: self.now,
            decision: None,
            follows: thread.last,
            answer: None,
            approval: false,
        }
    }

    /// Adds a drafted message to `thread`, which was `before` until this change.
    fn append(
        &mut self,
        before: Option<&ThreadRow>,
        mut thread: ThreadRow,
        message: Message,
        origin: Origin,
    ) {
        thread.push(&message);
        self.store_message(before, thread, message, origin);
    }

    /// Stores a message that was already pushed onto `thread`.
    fn store_message(
        &mut self,
        before: Option<&ThreadRow>,
        mut thread: ThreadRow,
        message: Message,
        origin: Origin,
    ) {
        self.store.put(MESSAGES.of(self.id), &message.seq, &message);
        if message.role == Role::Agent && origin != Origin::Imported {
            self.head.reply = Some(message.seq);
            let reply = Reply { message: message.clone(), subject: thread.subject.clone() };
            self.emit(WorkspaceEvent::Reply(Some(Box::new(reply))));
        }
        self.use_id(&message, &mut thread, origin);
        self.record(thread.id.clone(), before, Some(thread), Some(message));
    }

    /// Applies `edit` to a thread. It is a change only if something is then different.
    fn update(&mut self, before: &ThreadRow, edit: impl FnOnce(&mut ThreadRow)) {
        let mut thread = before.clone();
        edit(&mut thread);
        if thread != *before {
            self.record(thread.id.clone(), Some(before), Some(thread), None);
        }
    }

    /// Makes one change: the thread `id` goes from `before` to `after`.
    fn record(
        &mut self,
        id: ThreadId,
        before: Option<&ThreadRow>,
        mut after: Option<ThreadRow>,
        message: Option<Message>,
    ) {
        let seq = self.head.seq.next();
        let counts = |row: Option<&ThreadRow>| row.map(ThreadRow::counts).unwrap_or_default();
        self.head.seq = seq;
        self.head.counts = self.head.counts.exchange(counts(before), counts(after.as_ref()));
        self.store.put(HEAD.of(self.id), &(), &self.head);

        let rows = [before, after.as_ref()];
        self.reindex(RECENT, &id, rows.map(|row| row.map(|row| row.last)));
        let awaiting = rows.map(|row| row.filter(|row| row.awaiting_reply()));
        self.reindex(UNANSWERED, &id, awaiting.map(|row| row.map(|row| row.last_mail)));
        if let Some(before) = before {
            self.store.remove(CHANGED.of(self.id), &before.seq);
        }
        self.store.put(CHANGED.of(self.id), &seq, &(seq, id.clone()));

        match &mut after {
            Some(thread) => {
                thread.seq = seq;
                self.store.put(THREADS.of(self.id), &id, thread);
            }
            None => self.store.remove(THREADS.of(self.id), &id),
        }
        let change = Change { seq, thread_id: id, thread: after.map(Into::into), message };
        self.emit(WorkspaceEvent::Change(Box::new(change)));
    }

    fn reindex(
        &mut self,
        index: Table<Seq, ThreadId>,
        id: &ThreadId,
        [old, new]: [Option<Seq>; 2],
    ) {
        if old != new {
            if let Some(old) = old {
                self.store.remove(index.of(self.id), &old);
            }
            if let Some(new) = new {
                self.store.put(index.of(self.id), &new, id);
            }
        }
    }

    fn emit(&mut self, event: WorkspaceEvent) {
        self.events.push(Event::Workspace(self.id.clone(), event));
    }
}
