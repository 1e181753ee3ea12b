//! The sending half of one connection. Nothing here waits: the session asks whether there is room.

use std::collections::VecDeque;

use rumqttc::{AsyncClient, ClientError, Publish, QoS, SubscribeFilter};

/// WorkspaceEvent is held back while this much is unacknowledged. Small control packets are not.
const WINDOW_PUBLISHES: usize = 64;
const WINDOW_BYTES: usize = 1 << 20;

pub struct Wire {
    client: AsyncClient,
    /// The sizes of the publishes that have no PUBACK yet, oldest first.
    flying: VecDeque<usize>,
    flying_bytes: usize,
    /// A packet did not fit the backlog and is lost, so the connection has to end.
    pub has_overflowed: bool,
}

impl Wire {
    pub fn new(client: AsyncClient) -> Wire {
        Wire { client, flying: VecDeque::new(), flying_bytes: 0, has_overflowed: false }
    }

    pub fn has_room(&self) -> bool {
        self.flying.len() < WINDOW_PUBLISHES && self.flying_bytes < WINDOW_BYTES
    }

    pub fn is_idle(&self) -> bool {
        self.flying.is_empty()
    }

    pub fn publish(&mut self, topic: &str, retain: bool, payload: Vec<u8>) {
        self.flying.push_back(payload.len());
        self.flying_bytes += payload.len();
        self.note(self.client.try_publish(topic, QoS::AtLeastOnce, retain, payload));
    }

    /// Removes what the broker retains on `topic`.
    pub fn clear(&mut self, topic: &str) {
        self.publish(topic, true, Vec::new());
    }

    /// A PUBACK came. It makes room, and proves nothing else.
    pub fn landed(&mut self) {
        self.flying_bytes -= self.flying.pop_front().unwrap_or(0);
    }

    pub fn subscribe(&mut self, filters: impl IntoIterator<Item = String>, qos: QoS) {
        let filters = filters.into_iter().map(|filter| SubscribeFilter::new(filter, qos));
        self.note(self.client.try_subscribe_many(filters));
    }

    pub fn unsubscribe(&mut self, filter: String) {
        self.note(self.client.try_unsubscribe(filter));
    }

    pub fn acknowledge(&mut self, publish: &Publish) {
        self.note(self.client.try_ack(publish));
    }

    /// Ends the connection without its will.
    pub fn disconnect(&mut self) {
        self.note(self.client.try_disconnect());
    }

    fn note(&mut self, queued: Result<(), ClientError>) {
        self.has_overflowed |= queued.is_err();
    }
}
