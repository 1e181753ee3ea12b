//! Counts a session's queued bytes against its own limit and its account's.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::limits::{CONNECTIONS, CREDENTIAL_QUEUE_BYTES, QUEUE_BYTES};

/// The half of an account's limit that its sessions may use unevenly.
const UNEVEN_BYTES: usize = CREDENTIAL_QUEUE_BYTES / 2;

/// A session's part of the other half.
const EVEN_SHARE: usize = UNEVEN_BYTES / CONNECTIONS;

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
        let limit = if exceeded_share { UNEVEN_BYTES } else { CREDENTIAL_QUEUE_BYTES };
        self.own <= QUEUE_BYTES && all <= limit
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
