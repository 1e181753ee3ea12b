//! One workspace's threads and the rules that change them. No sockets; the time is passed in.
//!
//! Every change goes through [`Mailbox::record`], which numbers it, keeps the indexes and counts
//! in step, and queues its news.

mod answer;
mod approvals;
mod cards;
mod ids;
mod inbox;
mod notices;
mod page;
mod read;
mod receive;
mod thread;
mod tidy;
mod transfer;

use jiff::Timestamp;
use mship_protocol::{
    Change, Counts, Cursor, Epoch, Message, MessageId, Reply, Role, Seq, State, ThreadId,
    WorkspaceId,
};
use serde::{Deserialize, Serialize};

use crate::{
    Agent, Event, News, Refusal,
    store::{Order, Store, StoreError, Table},
};
use ids::Content;
pub use notices::Notice;
use thread::ThreadRow;

const HEAD: Table<(), Head> = Table::new("head");
const MESSAGES: Table<Seq, Message> = Table::new("message");
const THREADS: Table<ThreadId, ThreadRow> = Table::new("thread");
/// Each thread under its latest message.
const RECENT: Table<Seq, ThreadId> = Table::new("recent");
/// Each thread that awaits a reply, under its latest mail.
const UNANSWERED: Table<Seq, ThreadId> = Table::new("unanswered");
/// The latest reader, and a place in `UNANSWERED` up to which it has been shown everything. It
/// keeps the look for new mail, which every hook makes, free of the mail that is merely unanswered.
const CAUGHT_UP: Table<(), (Agent, Seq)> = Table::new("caught_up");
/// Each thread, deleted ones too, under its latest change.
const CHANGED: Table<Seq, (Seq, ThreadId)> = Table::new("changed");

#[derive(Debug, Serialize, Deserialize)]
struct Head {
    epoch: Epoch,
    seq: Seq,
    counts: Counts,
    /// The message that `reply` retains.
    reply: Option<Seq>,
}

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
        let head = store.get(HEAD.of(id), &())?.unwrap_or_else(|| {
            let counts = Counts::default();
            let head = Head { epoch: Epoch::random(), seq: Seq(0), counts, reply: None };
            store.put(HEAD.of(id), &(), &head);
            head
        });
        Ok(Mailbox { store, events, id, head, now })
    }

    pub fn state(&self) -> State {
        State { counts: self.head.counts, seq: self.head.seq }
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { epoch: self.head.epoch.clone(), seq: self.head.seq }
    }

    fn thread(&self, id: &ThreadId) -> Result<ThreadRow, Refusal> {
        self.store.get(THREADS.of(self.id), id)?.ok_or_else(|| Refusal::NoThread(id.to_string()))
    }

    /// The id of the thread that `prefix` names: its own id, or else the beginning of only one.
    pub fn resolve(&self, prefix: &str) -> Result<ThreadId, Refusal> {
        Ok(self.find(prefix)?.id)
    }

    fn find(&self, prefix: &str) -> Result<ThreadRow, Refusal> {
        let unknown = || Refusal::NoThread(prefix.to_owned());
        let start: ThreadId = prefix.parse().map_err(|_| unknown())?;
        let mut rows = self.store.scan(THREADS.of(self.id), &start.., Order::Ascending)?;
        let mut next_match = || -> Result<_, StoreError> {
            Ok(rows.next().transpose()?.filter(|row| row.id.as_str().starts_with(prefix)))
        };
        let first = next_match()?.ok_or_else(unknown)?;
        if first.id == start {
            return Ok(first);
        }
        // Whoever names a deleted thread does not mean another whose id begins the same.
        if self.used(&start.clone().into())?.is_some_and(|used| used.thread == start) {
            return Err(unknown());
        }
        match next_match()? {
            Some(_) => Err(Refusal::AmbiguousThread(prefix.to_owned())),
            None => Ok(first),
        }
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
        content: Content,
    ) {
        thread.push(&message);
        self.store_message(before, thread, message, content);
    }

    /// Stores a message that `thread` has taken in.
    fn store_message(
        &mut self,
        before: Option<&ThreadRow>,
        mut thread: ThreadRow,
        message: Message,
        content: Content,
    ) {
        self.store.put(MESSAGES.of(self.id), &message.seq, &message);
        if message.role == Role::Agent && content != Content::Imported {
            self.head.reply = Some(message.seq);
            let reply = Reply { message: message.clone(), subject: thread.subject.clone() };
            self.tell(News::Reply(Some(Box::new(reply))));
        }
        self.use_id(&message, &mut thread, content);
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
        self.tell(News::Change(Box::new(change)));
    }

    fn reindex(
        &mut self,
        index: Table<Seq, ThreadId>,
        id: &ThreadId,
        [old, new]: [Option<Seq>; 2],
    ) {
        if old != new {
            old.inspect(|old| self.store.remove(index.of(self.id), old));
            new.inspect(|new| self.store.put(index.of(self.id), new, id));
        }
    }

    fn tell(&mut self, news: News) {
        self.events.push(Event::Workspace(self.id.clone(), news));
    }
}
