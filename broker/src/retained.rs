//! The retained message of each topic. No I/O.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Message, limits::RETAINED_BYTES};

#[derive(Default)]
pub struct Retained {
    pub by_topic: BTreeMap<Arc<str>, Arc<Message>>,
    /// The size of those that clients published. The application's own are not limited.
    client_bytes: usize,
}

impl Retained {
    /// Retains `message`, or clears its topic if the payload is empty. Returns whether it fitted.
    pub fn store(&mut self, message: &Arc<Message>) -> bool {
        let cost = |message: &Arc<Message>| message.from.map_or(0, |_| message.size());
        let others = self.client_bytes - self.by_topic.get(&message.topic).map_or(0, cost);
        if message.payload.is_empty() {
            self.by_topic.remove(&message.topic);
            self.client_bytes = others;
        } else if others + cost(message) <= RETAINED_BYTES {
            self.by_topic.insert(message.topic.clone(), message.clone());
            self.client_bytes = others + cost(message);
        } else {
            let expired = self.by_topic.extract_if(.., |_, retained| retained.expired());
            let freed: usize = expired.map(|(_, retained)| cost(&retained)).sum();
            self.client_bytes -= freed;
            return freed > 0 && self.store(message);
        }
        true
    }
}
