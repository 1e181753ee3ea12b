//! How much waits for a session, against its own limit and its credential's.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::limits::{CONNECTIONS, CREDENTIAL_QUEUE_BYTES, QUEUE_BYTES};

/// What a session may have waiting whatever the others of its credential have.
const EVEN_SHARE: usize = CREDENTIAL_QUEUE_BYTES / CONNECTIONS;

#[derive(Default)]
pub struct Backlog {
    own: usize,
    credential: Arc<AtomicUsize>,
}

impl Backlog {
    pub fn new(credential: Arc<AtomicUsize>) -> Backlog {
        Backlog { own: 0, credential }
    }

    /// Counts a message in, and says whether there was room for it.
    pub fn add(&mut self, bytes: usize) -> bool {
        let was_long = self.is_long();
        self.own += bytes;
        let all = self.credential.fetch_add(bytes, Relaxed) + bytes;
        self.own <= QUEUE_BYTES && (all <= CREDENTIAL_QUEUE_BYTES || !was_long)
    }

    pub fn remove(&mut self, bytes: usize) {
        self.own -= bytes;
        self.credential.fetch_sub(bytes, Relaxed);
    }

    pub fn clear(&mut self) {
        self.remove(self.own);
    }

    pub fn is_long(&self) -> bool {
        self.own > EVEN_SHARE
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.clear();
    }
}
