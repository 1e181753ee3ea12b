//! Reading a mailbox: threads, messages and changes, in pages that cost only what they return.

use std::iter;

use mship_protocol::{
    Change, Cursor, Message, Reply, RunId, Seq, State, Thread, ThreadId, WorkspaceId,
    requests::operator::{ChangePage, MessagePage, Messages, Sync},
};

use super::page;
use crate::{
    BridgeError,
    schema::{CHANGED, Head, MESSAGES, Origin, RUNS, THREADS, ThreadRow},
    store::{Order, Rows, StoreError},
};

/// A read-only view of one mailbox. Unlike a `Mailbox`, it can be on a snapshot.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub(crate) store: &'a Rows,
    pub(crate) id: &'a WorkspaceId,
    pub(crate) head: &'a Head,
}

impl History<'_> {
    pub fn state(&self) -> State {
        State { counts: self.head.counts, seq: self.head.seq, ..State::default() }
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { epoch: self.head.epoch.clone(), seq: self.head.seq }
    }

    pub(super) fn thread(&self, id: &ThreadId) -> Result<ThreadRow, BridgeError> {
        self.store
            .get(THREADS.of(self.id), id)?
            .ok_or_else(|| BridgeError::NoThread(id.to_string()))
    }

    /// The id of the thread that `prefix` names: its own id, or else the beginning of only one.
    pub fn resolve(&self, prefix: &str) -> Result<ThreadId, BridgeError> {
        Ok(self.find(prefix)?.id)
    }

    pub(super) fn find(&self, prefix: &str) -> Result<ThreadRow, BridgeError> {
        let unknown = || BridgeError::NoThread(prefix.to_owned());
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
            Some(_) => Err(BridgeError::AmbiguousThread(prefix.to_owned())),
            None => Ok(first),
        }
    }

    pub fn sync(&self, call: &Sync) -> Result<ChangePage, StoreError> {
        let range = call.since.next()..=call.through.unwrap_or(Seq::MAX);
        let rows = self.store.scan(CHANGED.of(self.id), range, Order::Descending)?.map(|row| {
            let (seq, thread_id) = row?;
            let thread = self.store.get(THREADS.of(self.id), &thread_id)?.map(Thread::from);
            Ok((seq, Some(Change { seq, thread_id, thread, message: None, run: None })))
        });
        let (changes, next) = page::fill(rows, None)?;
        let Head { epoch, seq, run, .. } = self.head;
        Ok(ChangePage { epoch: epoch.clone(), seq: *seq, run: run.clone(), changes, next })
    }

    /// Whether the store lacks the change `since` of `run`.
    pub(crate) fn lacks(&self, run: &RunId, since: Seq) -> Result<bool, StoreError> {
        let last = match self.head.run.as_ref() == Some(run) {
            true => Some(self.head.seq),
            false => self.store.get(RUNS.of(self.id), run)?,
        };
        Ok(last.is_none_or(|last| last < since))
    }

    pub fn messages(&self, call: &Messages) -> Result<MessagePage, BridgeError> {
        let thread = self.find(&call.thread)?;
        let through = call.through.map_or(thread.last, |through| through.min(thread.last));
        let start = self.store.get(MESSAGES.of(self.id), &through)?;
        if start.is_none_or(|message| message.thread_id != thread.id) {
            return Err(BridgeError::NoMessage(thread.id, through));
        }
        Ok(self.page_of(thread, through, call.after, call.limit)?)
    }

    pub(super) fn page_of(
        &self,
        thread: ThreadRow,
        through: Seq,
        after: Seq,
        limit: Option<usize>,
    ) -> Result<MessagePage, StoreError> {
        let rows = self.walk_back(through, after).map(|it| it.map(|it| (it.seq, Some(it))));
        let (mut messages, next) = page::fill(rows, limit)?;
        messages.reverse();
        Ok(MessagePage { thread: thread.into(), messages, next })
    }

    /// The message `through` and those before it in its thread, as far as they are past `after`.
    pub(super) fn walk_back(
        self,
        mut through: Seq,
        after: Seq,
    ) -> impl Iterator<Item = Result<Message, StoreError>> {
        iter::from_fn(move || {
            let message =
                (through > after).then(|| self.store.need(MESSAGES.of(self.id), &through));
            through = message.iter().flatten().next().map_or(Seq(0), |message| message.follows);
            message
        })
    }

    /// The agent's messages past `after`, oldest first, and the `after` of the next page. Imported
    /// history is left out.
    pub fn replies(&self, after: Seq) -> Result<(Vec<Reply>, Option<Seq>), StoreError> {
        let range = after.next()..=self.head.reply.unwrap_or(Seq::MAX);
        let rows = self.store.scan(MESSAGES.of(self.id), range, Order::Ascending)?.map(|message| {
            let message = message?;
            let thread = self.thread_of_reply(&message)?;
            Ok((message.seq, thread.map(|thread| Reply { message, subject: thread.subject })))
        });
        page::fill_forward(rows, None)
    }

    /// The thread of `message`, if an agent wrote it on this host and it is no report.
    pub(crate) fn thread_of_reply(
        &self,
        message: &Message,
    ) -> Result<Option<ThreadRow>, StoreError> {
        if !message.is_reply() {
            return Ok(None);
        }
        let thread = self.store.need(THREADS.of(self.id), &message.thread_id)?;
        Ok((self.origin(message, &thread)? == Origin::Written).then_some(thread))
    }

    /// What `reply` retains.
    pub fn latest_reply(&self) -> Result<Option<Reply>, StoreError> {
        let Some(seq) = self.head.reply else { return Ok(None) };
        let message = self.store.need(MESSAGES.of(self.id), &seq)?;
        let subject = self.store.need(THREADS.of(self.id), &message.thread_id)?.subject;
        Ok(Some(Reply { message, subject }))
    }
}
