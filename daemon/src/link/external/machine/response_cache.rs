//! Keeps a request that a device has repeated from being applied twice.
//!
//! Each copy has a nonce of its own, and may have a newer ticket, so only the id shows that it is a
//! repeat. A broker can hold a copy back and can end the connection, so this outlasts both a ticket
//! and a connection.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use mship_protocol::{
    Call, RequestId,
    requests::{
        agent::Agents,
        changes::{Changes, Diff},
        files::{Download, Upload},
        operator::{Hello, Messages, Sync, Threads},
    },
    seal::KeyId,
};

/// The app repeats a request for three minutes, and the last copy's ticket lasts two more.
const LIFETIME: Duration = Duration::from_mins(10);

/// Past this much, the oldest entries are dropped.
const CACHE_BYTES: usize = 4 << 20;

/// What an entry counts as, besides its response.
const BOOKKEEPING_BYTES: usize = 1024;

/// Applying these again changes nothing, so they are not cached.
const REPEATABLE: [&str; 9] = [
    Hello::OP,
    Sync::OP,
    Threads::OP,
    Messages::OP,
    Agents::OP,
    Changes::OP,
    Diff::OP,
    Upload::OP,
    Download::OP,
];

pub struct Entry {
    device: KeyId,
    id: RequestId,
    started: Duration,
    /// None while the request runs, and for good if the connection ended meanwhile.
    pub response: Option<Bytes>,
}

#[derive(Default)]
pub struct ResponseCache {
    /// Oldest first.
    entries: VecDeque<Entry>,
    bytes: usize,
}

impl ResponseCache {
    pub fn get(&mut self, device: KeyId, id: &RequestId, now: Duration) -> Option<&Entry> {
        self.trim(now);
        self.entries.iter().find(|it| it.device == device && it.id == *id)
    }

    pub fn on_start(&mut self, device: KeyId, id: RequestId, op: &str, now: Duration) {
        if !REPEATABLE.contains(&op) {
            self.entries.push_back(Entry { device, id, started: now, response: None });
            self.bytes += BOOKKEEPING_BYTES;
            self.trim(now);
        }
    }

    pub fn on_response(&mut self, device: KeyId, id: &RequestId, response: &Bytes) {
        if let Some(entry) = self.entries.iter_mut().find(|it| it.device == device && it.id == *id)
            && entry.response.is_none()
        {
            entry.response = Some(response.clone());
            self.bytes += response.len();
        }
    }

    fn trim(&mut self, now: Duration) {
        while let Some(oldest) =
            self.entries.pop_front_if(|it| self.bytes > CACHE_BYTES || it.started + LIFETIME <= now)
        {
            self.bytes -= BOOKKEEPING_BYTES + oldest.response.map_or(0, |it| it.len());
        }
    }
}
