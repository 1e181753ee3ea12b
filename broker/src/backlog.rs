//! Counts a session's queued bytes against its own limit and its account's.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::limits::{CONNECTIONS, CREDENTIAL_QUEUE_BYTES, QUEUE_BYTES};

/// A session may queue this much even when its account is over its limit.
const EVEN_SHARE: usize = CREDENTIAL_QUEUE_BYTES / CONNECTIONS;

#[derive(Default)]
pub struct Backlog {
    own: usize,
    account: Arc<AtomicUsize>,
}

impl Backlog {
    pub fn new(account: Arc<AtomicUsize>) -> Backlog {
        Backlog { own: 0, account }
    }

    /// Adds a message's size. Returns whether the session is still within its limits.
    pub fn add(&mut self, bytes: usize) -> bool {
        let exceeded_share = self.exceeds_share();
        self.own += bytes;
        let all = self.account.fetch_add(bytes, Relaxed) + bytes;
        self.own <= QUEUE_BYTES && (all <= CREDENTIAL_QUEUE_BYTES || !exceeded_share)
    }

    pub fn remove(&mut self, bytes: usize) {
        self.own -= bytes;
        self.account.fetch_sub(bytes, Relaxed);
    }

    pub fn clear(&mut self) {
        self.remove(self.own);
    }

    pub fn exceeds_share(&self) -> bool {
        self.own > EVEN_SHARE
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.clear();
    }
}
