//! Messages that waited at the broker. They are held until all have come, because retained ones
//! come in any order, and the host's session delivers a message that has been withdrawn since.

use std::collections::HashMap;

use mship_bridge::Sender;
use mship_protocol::{MessageId, Submission};

/// Past this much, what is held is stored without waiting for the rest.
const HELD_BYTES: usize = 32 << 20;

/// What a message counts as, besides its payload.
const BOOKKEEPING_BYTES: usize = 512;

/// Where the broker may have retained a message.
#[derive(Clone)]
pub struct Location {
    pub topic: String,
    /// 1 if it came whole.
    pub chunks: usize,
}

pub struct Held {
    pub location: Location,
    pub sender: Sender,
    pub submission: Submission,
}

#[derive(Default)]
pub struct Backlog {
    /// In the order in which they first came.
    held: Vec<Held>,
    positions: HashMap<MessageId, usize>,
    bytes: usize,
}

impl Backlog {
    /// A withdrawal takes the place of the message that it names. Any other copy is dropped.
    pub fn hold(&mut self, id: MessageId, new: Held, bytes: usize) {
        let position = *self.positions.entry(id).or_insert(self.held.len());
        match self.held.get_mut(position) {
            None => {
                self.bytes += bytes + BOOKKEEPING_BYTES;
                self.held.push(new);
            }
            Some(old) => {
                old.location.chunks = old.location.chunks.max(new.location.chunks);
                match (old.sender.device(), new.sender.device()) {
                    (Some(_), Some(_)) if new.submission.withdraw == Some(true) => {
                        old.submission.withdraw = Some(true);
                    }
                    // An unsealed sender must not displace a device's message.
                    (None, Some(_)) => {
                        self.bytes += bytes;
                        *old = new;
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= HELD_BYTES
    }

    /// Returns the messages, each after its `prev`.
    pub fn into_ordered(self) -> Vec<Held> {
        let mut held: Vec<_> = self.held.into_iter().map(Some).collect();
        let mut ordered = Vec::with_capacity(held.len());
        for last in 0..held.len() {
            let start = ordered.len();
            let mut next = Some(last);
            while let Some(message) = next.and_then(|at| held[at].take()) {
                next =
                    message.submission.prev.as_ref().and_then(|it| self.positions.get(it)).copied();
                ordered.push(message);
            }
            ordered[start..].reverse();
        }
        ordered
    }
}
