//! Topics whose retained messages are to be cleared at the broker.

use std::{collections::BTreeSet, mem};

use mship_protocol::seal::chunk_topic;

use super::{backlog::Location, output::Output, send_queue::OutgoingPublish};

/// A broker drops what overflows a client's queue, retained messages too. After this many clears
/// that may have happened, so the link subscribes again to be sent what is left.
const RESUBSCRIBE_AFTER: usize = 16;

/// The most that waits to be cleared. The rest is delivered again at the next subscription.
const WAITING_BYTES: usize = 8 << 20;

/// What a topic counts as, besides its name.
const BOOKKEEPING_BYTES: usize = 64;

pub struct Clears {
    /// The inbox topic with no message id, which holds one retained message for all senders.
    common: String,
    /// Whether that may hold a retained message: a live delivery does not say.
    is_common_used: bool,
    /// The other topics wait for room, so that a burst of them holds up nothing else.
    waiting: BTreeSet<String>,
    waiting_bytes: usize,
    since_subscribing: usize,
}

impl Clears {
    pub fn new(common: String) -> Clears {
        Clears {
            common,
            is_common_used: false,
            waiting: BTreeSet::new(),
            waiting_bytes: 0,
            // What the session had queued may have left no room at the first subscription.
            since_subscribing: RESUBSCRIBE_AFTER,
        }
    }

    pub fn push(&mut self, Location { topic, chunks }: &Location) {
        self.since_subscribing += chunks;
        if *topic == self.common {
            self.is_common_used = true;
            return;
        }
        for topic in (0..*chunks).map(|index| chunk_topic(topic, index)) {
            let bytes = topic.len() + BOOKKEEPING_BYTES;
            if self.waiting_bytes + bytes <= WAITING_BYTES && self.waiting.insert(topic) {
                self.waiting_bytes += bytes;
            }
        }
    }

    /// Sends the clears that there is room for.
    pub fn advance(&mut self, may_clear_common: bool, out: &mut Output) {
        while out.has_room()
            && let Some(topic) = self.waiting.pop_first()
        {
            self.waiting_bytes -= topic.len() + BOOKKEEPING_BYTES;
            out.send(OutgoingPublish::retained(topic, ""));
        }
        if may_clear_common && mem::take(&mut self.is_common_used) {
            out.send_latest(OutgoingPublish::retained(self.common.clone(), ""));
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn is_clearing_common(&self, out: &Output) -> bool {
        self.is_common_used || out.echoes.is_awaiting(|topic| topic == self.common)
    }

    pub fn should_resubscribe(&self) -> bool {
        self.since_subscribing >= RESUBSCRIBE_AFTER
    }

    pub fn on_resubscribe(&mut self) {
        self.since_subscribing = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_topics_take_bounded_memory() {
        let mut clears = Clears::new("inbox".into());
        let long = "x".repeat(60_000);
        for number in 0..300 {
            clears.push(&Location { topic: format!("inbox/{number}{long}"), chunks: 1 });
        }
        let bytes: usize = clears.waiting.iter().map(String::len).sum();
        assert!((WAITING_BYTES / 2..=WAITING_BYTES).contains(&bytes), "{bytes}");
    }
}
