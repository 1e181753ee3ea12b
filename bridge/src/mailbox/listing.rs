//! The order of threads: by the time of their latest message, and then by its sequence number.
//!
//! A message written here always goes on top, even if the clock was set back. An imported one goes
//! where its time puts it.

use std::ops::Bound;

use jiff::Timestamp;
use mship_protocol::{
    Seq,
    requests::operator::{ThreadPage, Threads},
};

use super::{History, Mailbox, page};
use crate::{
    BridgeError,
    schema::{BY_TIME, Head, MESSAGES, THREADS, ThreadRow},
    store::{Order, StoreError},
};

impl ThreadRow {
    /// The thread's key in `BY_TIME`.
    pub fn position(&self) -> (Timestamp, Seq) {
        (self.listed_at.unwrap_or(self.updated_at), self.last)
    }

    pub fn list_at(&mut self, time: Timestamp, head: &mut Head) {
        self.listed_at = (time != self.updated_at).then_some(time);
        self.backdated = time < head.newest;
        head.newest = head.newest.max(time);
    }
}

impl Mailbox<'_> {
    pub(super) fn list_on_top(&mut self, thread: &mut ThreadRow) {
        thread.list_at(self.now.max(self.head.newest), &mut self.head);
    }

    /// An import never moves a thread down, and a time in the future counts as now.
    pub(super) fn list_imported(&mut self, before: Option<&ThreadRow>, thread: &mut ThreadRow) {
        let time = thread.updated_at.min(self.now);
        let time = before.map_or(time, |before| time.max(before.position().0));
        thread.list_at(time, &mut self.head);
    }
}

impl History<'_> {
    pub fn threads(&self, call: &Threads) -> Result<ThreadPage, BridgeError> {
        if let Some(query) = &call.search {
            return self.search(query, call.through, call.limit);
        }
        let range = (Bound::Unbounded, self.page_start(call.through)?);
        let rows = self.store.scan(BY_TIME.of(self.id), range, Order::Descending)?.map(|id| {
            let thread = self.store.need(THREADS.of(self.id), &id?)?;
            Ok((thread.last, Some(thread.into())))
        });
        let (threads, next) = page::fill(rows, call.limit)?;
        Ok(ThreadPage { threads, matches: Vec::new(), next })
    }

    /// A page begins at the thread of the message `through`. If that thread has since moved up or
    /// was deleted, the list begins higher, so that no thread is left out.
    fn page_start(&self, through: Option<Seq>) -> Result<Bound<(Timestamp, Seq)>, StoreError> {
        let Some(through) = through else { return Ok(Bound::Unbounded) };
        let Some(message) = self.store.get(MESSAGES.of(self.id), &through)? else {
            return Ok(Bound::Unbounded);
        };
        Ok(Bound::Included(self.store.need(THREADS.of(self.id), &message.thread_id)?.position()))
    }
}
