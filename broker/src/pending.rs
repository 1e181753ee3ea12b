//! Limits how many connections may be open without having logged in.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A bounded set of connections that have not logged in. When it is full, a new connection evicts
/// the oldest, so that stalled connections cannot lock out one that makes progress.
pub struct PendingConnections {
    capacity: usize,
    /// Numbered in order of arrival. Dropping a sender evicts its connection.
    entries: Mutex<(u64, BTreeMap<u64, oneshot::Sender<()>>)>,
}

impl PendingConnections {
    pub fn new(capacity: usize) -> PendingConnections {
        PendingConnections { capacity, entries: Mutex::default() }
    }

    /// Runs `connection` to completion. Returns None if it was evicted first.
    pub async fn run<T>(&self, connection: impl Future<Output = T>) -> Option<T> {
        let (sender, evicted) = oneshot::channel();
        let _guard = {
            let (last_number, senders) = &mut *self.entries.lock();
            *last_number += 1;
            senders.insert(*last_number, sender);
            if senders.len() > self.capacity {
                senders.pop_first();
            }
            EntryGuard { pending: self, number: *last_number }
        };
        tokio::select! {
            output = connection => Some(output),
            _ = evicted => None,
        }
    }
}

struct EntryGuard<'a> {
    pending: &'a PendingConnections,
    number: u64,
}

impl Drop for EntryGuard<'_> {
    fn drop(&mut self) {
        let (_, senders) = &mut *self.pending.entries.lock();
        senders.remove(&self.number);
    }
}
