//! One workspace's threads and the rules that change them. No sockets; the time is passed in.
//!
//! Every change goes through [`Mailbox::record`], which numbers it, keeps the indexes and counts
//! in step, and queues its event.

mod alerts;
mod answer;
mod approvals;
mod cards;
mod history;
mod ids;
mod inbox;
mod listing;
mod manage;
mod ownership;
mod page;
mod questions;
mod receive;
mod search;
mod thread;
mod transfer;

use jiff::Timestamp;
use mship_protocol::{
    Change, Counts, Epoch, Message, MessageId, Reply, Role, Seq, ThreadId, WorkspaceId,
};

use crate::{
    BridgeError, Event, WorkspaceEvent, files,
    schema::{
        BY_TIME, CHANGED, HEAD, Head, LEASE_MAIL, MESSAGES, OWN_MAIL, Origin, Owner, RUNS, THREADS,
        ThreadRow, UNSHOWN,
    },
    store::{Rows, Store, StoreError},
};
pub use alerts::Due;
pub use answer::Purpose;
pub use approvals::Answers;
pub use history::History;
pub use inbox::Reader;
pub use receive::Received;
use thread::IndexKey;
pub(crate) use transfer::record_of;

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
        let new = || Head {
            newest: Timestamp::default(),
            epoch: Epoch::random(),
            seq: Seq(0),
            counts: Counts::default(),
            reply: None,
            alerts: Seq(0),
            is_wanted: true,
            run: None,
            block: None,
        };
        let head = store.get_or_put(HEAD.of(id), &(), new)?;
        Ok(Mailbox { store, events, id, head, now })
    }

    /// The reading side, uncommitted changes included.
    pub fn history(&self) -> History<'_> {
        History { store: self.store, id: self.id, head: &self.head }
    }

    pub(crate) fn id(&self) -> &'a WorkspaceId {
        self.id
    }

    pub(crate) fn rows(&self) -> &Rows {
        self.store
    }

    /// Returns `id` unless there is no such thread.
    pub(crate) fn existing(&self, id: ThreadId) -> Result<Option<ThreadId>, StoreError> {
        Ok(self.store.get(THREADS.of(self.id), &id)?.map(|_| id))
    }

    /// Adds a message that answers no mail to its thread, and returns its sequence number. If there
    /// is no such thread, the message opens it with `subject`, and it is that of the message's agent.
    pub(crate) fn post(&mut self, message: Message, subject: String) -> Result<Seq, StoreError> {
        let before = self.store.get(THREADS.of(self.id), &message.thread_id)?;
        let thread = before.clone().unwrap_or_else(|| ThreadRow {
            owner: message.agent.clone().map(|agent| Owner { agent, lease_term: None }),
            ..ThreadRow::new(message.thread_id.clone(), subject, self.now)
        });
        let (seq, follows) = (self.head.seq.next(), thread.last);
        self.append(before.as_ref(), thread, Message { seq, follows, ..message }, Origin::Written);
        Ok(seq)
    }

    /// A plain message that would come next in `thread`.
    fn draft(&self, thread: &ThreadRow, id: MessageId, role: Role, text: String) -> Message {
        let note = Message::note(id, thread.id.clone(), role, text, self.now);
        Message { seq: self.head.seq.next(), follows: thread.last, ..note }
    }

    /// Gives `message` its files, which must be whole.
    fn attach_files(&mut self, message: &Message) -> Result<(), BridgeError> {
        let attach = |file| files::rows::attach(self.store, self.id, message, file);
        message.files.iter().try_for_each(attach)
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
        self.list_on_top(&mut thread);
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
        if message.is_reply() && origin != Origin::Imported {
            self.head.reply = Some(message.seq);
            let reply = Reply { message: message.clone(), subject: thread.subject.clone() };
            self.emit(WorkspaceEvent::Reply(Some(Box::new(reply))));
        }
        self.use_id(&message, &mut thread, origin);
        let full_block = self.add_to_block(&message);
        self.record(thread.id.clone(), before, Some(thread), Some(message));
        if let Some(from) = full_block {
            self.index_block(from);
        }
    }

    /// Applies `edit` to a thread. It is a change only if something is then different.
    fn update<T>(&mut self, before: &ThreadRow, edit: impl FnOnce(&mut ThreadRow) -> T) -> T {
        let mut thread = before.clone();
        let result = edit(&mut thread);
        if thread != *before {
            self.record(thread.id.clone(), Some(before), Some(thread), None);
        }
        result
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
        if self.head.run.as_ref() != Some(self.store.run()) {
            self.end_run();
            self.head.run = Some(self.store.run().clone());
        }
        self.head.seq = seq;
        self.head.counts = self.head.counts.exchange(counts(before), counts(after.as_ref()));
        self.store.put(HEAD.of(self.id), &(), &self.head);

        self.reindex(&id, before, after.as_ref());
        if let Some(before) = before {
            self.store.remove(CHANGED.of(self.id), &before.seq);
        }
        self.store.put(CHANGED.of(self.id), &seq, &(seq, id.clone()));

        match &mut after {
            Some(thread) => {
                thread.seq = seq;
                thread.archive_if_done();
                self.store.put(THREADS.of(self.id), &id, thread);
            }
            None => self.store.remove(THREADS.of(self.id), &id),
        }
        let (thread, run) = (after.map(Into::into), self.head.run.clone());
        let change = Change { seq, thread_id: id, thread, message, run };
        self.emit(WorkspaceEvent::Change(Box::new(change)));
    }

    fn end_run(&mut self) {
        if let Some(run) = self.head.run.take() {
            self.store.put(RUNS.of(self.id), &run, &self.head.seq);
        }
    }

    fn reindex(&mut self, id: &ThreadId, before: Option<&ThreadRow>, after: Option<&ThreadRow>) {
        let [old, new] =
            [before, after].map(|row| row.map(ThreadRow::index_keys).unwrap_or_default());
        for key in old.iter().filter(|key| !new.contains(key)) {
            match key {
                IndexKey::ByTime(key) => self.store.remove(BY_TIME.of(self.id), key),
                IndexKey::LeaseMail(seq) => self.store.remove(LEASE_MAIL.of(self.id), seq),
                IndexKey::OwnMail(key) => self.store.remove(OWN_MAIL.of(self.id), key),
                IndexKey::Unshown(key) => self.store.remove(UNSHOWN.of(self.id), key),
            }
        }
        for key in new.iter().filter(|key| !old.contains(key)) {
            match key {
                IndexKey::ByTime(key) => self.store.put(BY_TIME.of(self.id), key, id),
                IndexKey::LeaseMail(seq) => self.store.put(LEASE_MAIL.of(self.id), seq, id),
                IndexKey::OwnMail(key) => {
                    self.store.put(OWN_MAIL.of(self.id), key, &(key.1, id.clone()))
                }
                IndexKey::Unshown(key) => {
                    self.store.put(UNSHOWN.of(self.id), key, &(key.1, id.clone()))
                }
            }
        }
    }

    pub(crate) fn emit(&mut self, event: WorkspaceEvent) {
        self.events.push(Event::Workspace(self.id.clone(), event));
    }
}
