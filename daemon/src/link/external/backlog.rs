//! Sealed messages that waited at the broker. They are held until all have come, because a broker
//! delivers a message from the host's session even if the device has withdrawn it since.

use mship_bridge::Sender;
use mship_protocol::Submission;

/// Past either bound, what is held is stored without waiting for the rest.
const HELD_MESSAGES: usize = 4096;
const HELD_BYTES: usize = 32 << 20;

pub struct Held {
    pub topic: String,
    pub sender: Sender,
    pub submission: Submission,
}

#[derive(Default)]
pub struct Backlog {
    /// In the order in which they came.
    pub held: Vec<Held>,
    bytes: usize,
}

impl Backlog {
    /// A withdrawal takes the place of the message that it names.
    pub fn hold(&mut self, new: Held, bytes: usize) {
        self.bytes += bytes;
        if new.submission.withdraw == Some(true) {
            for old in self.held.iter_mut().filter(|it| it.submission.id == new.submission.id) {
                old.submission.withdraw = Some(true);
            }
        }
        self.held.push(new);
    }

    pub fn is_full(&self) -> bool {
        self.held.len() >= HELD_MESSAGES || self.bytes >= HELD_BYTES
    }
}
