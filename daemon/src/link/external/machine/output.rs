//! All that a session puts out, and how a payload becomes publishes for each of its readers.

use std::collections::VecDeque;

use bytes::Bytes;
use mship_bridge::{BridgeError, Now, Reader};
use mship_protocol::{
    Channel, External, RequestId, Response,
    limits::CHUNK_BYTES,
    requests::link::{Cause, LinkError},
    seal::{self, ChunkSize, Direction},
    to_json,
};
use rumqttc::{Packet, QoS, Subscribe, SubscribeFilter, Unsubscribe};
use serde_json::{Value, json};

use super::{
    Action, Link, Token,
    echoes::Echoes,
    link_error,
    send_queue::{OutgoingPublish, Priority, SendQueue},
};

/// Requests are dropped while this much is queued.
const QUEUED_BYTES: usize = 8 << 20;

/// While this many publishes are queued, events and clears wait where they are, and unsealed
/// answers are dropped. So a response is never behind many of them.
const SHORT_QUEUE: usize = 8;

/// An answer to a device is dropped while this many publishes are queued. Anyone at the broker can
/// cause those, by replaying what the device has sealed.
const LONG_QUEUE: usize = 64;

pub struct Output {
    pub link: Link,
    /// The time of the input that is being handled.
    pub now: Now,
    /// Packets other than publishes. They go first.
    pub control: VecDeque<Packet>,
    pub queue: SendQueue,
    pub echoes: Echoes,
    pub actions: VecDeque<Action>,
    last_token: Token,
}

impl Output {
    pub fn new(link: Link, now: Now) -> Output {
        Output {
            link,
            now,
            control: VecDeque::new(),
            queue: SendQueue::new(),
            echoes: Echoes::default(),
            actions: VecDeque::new(),
            last_token: 0,
        }
    }

    pub fn topic(&self, channel: Channel) -> String {
        channel.of(&self.link.config.workspace)
    }

    /// The topic on which `reader` gets `channel`, or with no reader, the plain one.
    pub fn topic_for(&self, channel: Channel, reader: Option<&Reader>) -> String {
        let topic = self.topic(channel);
        match reader {
            Some(reader) => format!("{topic}/{}", reader.key.id()),
            None => topic,
        }
    }

    pub fn next_token(&mut self) -> Token {
        self.last_token += 1;
        self.last_token
    }

    pub fn error(&self, cause: Cause, detail: impl Into<String>) -> LinkError {
        link_error(cause, detail, self.now)
    }

    pub fn warn(&mut self, cause: Cause, detail: String) {
        self.actions.push_back(Action::Warn(self.error(cause, detail)));
    }

    pub fn subscribe(&mut self, filters: impl IntoIterator<Item = (String, QoS)>) {
        let filters =
            filters.into_iter().map(|(path, qos)| SubscribeFilter { path, qos }).collect();
        let pkid = self.queue.next_packet_id();
        self.control.push_back(Packet::Subscribe(Subscribe { pkid, filters }));
    }

    pub fn unsubscribe(&mut self, filter: String) {
        let pkid = self.queue.next_packet_id();
        self.control.push_back(Packet::Unsubscribe(Unsubscribe { pkid, topics: vec![filter] }));
    }

    pub fn has_room(&self) -> bool {
        self.queue.queued(Priority::Normal) < SHORT_QUEUE
    }

    pub fn is_flooded(&self) -> bool {
        self.queue.queued_bytes(Priority::Normal) >= QUEUED_BYTES
    }

    pub fn send(&mut self, publish: OutgoingPublish) {
        self.queue.push(Priority::Normal, publish);
    }

    /// Sends `publish` until it comes back.
    pub fn send_confirmed(&mut self, publish: OutgoingPublish) {
        let publish = self.echoes.expect(publish);
        self.send(publish);
    }

    /// The same, in place of what is still awaited on its topic.
    pub fn send_latest(&mut self, publish: OutgoingPublish) {
        self.echoes.forget(|topic| topic == publish.topic);
        self.send_confirmed(publish);
    }

    /// Each topic that carries `channel`, with whom it is sealed for. A device has its own, and
    /// under `--plain` there is one more for everyone.
    pub fn destinations(&self, channel: Channel) -> Vec<(String, Option<Reader>)> {
        let config = &self.link.config;
        let (mut readers, is_plain) = match channel.spec().external {
            External::Never => (Vec::new(), false),
            External::Plain => (Vec::new(), true),
            External::Sealed => (config.keyring.readers(&config.workspace), config.plain),
            External::SealedOnly => (config.keyring.watchers(&config.workspace, self.now), false),
        };
        if matches!(channel, Channel::Reply | Channel::Report) {
            readers.retain(|reader| reader.preferences.replies);
        }
        let readers = readers.into_iter().map(Some).chain(is_plain.then_some(None));
        readers.map(|reader| (self.topic_for(channel, reader.as_ref()), reader)).collect()
    }

    /// Sends a payload to all who read `channel`, but for those whom it is too large to reach.
    pub fn broadcast(&mut self, channel: Channel, payload: &Bytes) {
        for (topic, reader) in self.destinations(channel) {
            for publish in self.encode(&topic, reader.as_ref(), payload).unwrap_or_default() {
                self.send(publish);
            }
        }
    }

    /// Sends a payload that an outsider may have caused, unless too much is queued already.
    pub fn answer(&mut self, topic: &str, reader: Option<&Reader>, payload: Vec<u8>) {
        let limit = if reader.is_some() { LONG_QUEUE } else { SHORT_QUEUE };
        if self.queue.queued(Priority::Normal) < limit {
            for publish in self.encode(topic, reader, &payload.into()).unwrap_or_default() {
                self.send(publish);
            }
        }
    }

    /// Tells a revoked device so, in response to the request `id` or to none.
    pub fn answer_revoked(&mut self, reader: &Reader, id: Option<RequestId>) {
        let topic = self.topic(Channel::Response(&reader.key.id().to_string()));
        let response = refusal(id, &BridgeError::Revoked, Some(("revoked", json!(true))));
        self.answer(&topic, Some(reader), response);
    }

    /// Returns the publishes that carry `payload`, which is plain if there is no `reader`. Returns
    /// none if it would have to go whole, and the broker is known not to carry that much.
    pub fn encode(
        &mut self,
        topic: &str,
        reader: Option<&Reader>,
        payload: &Bytes,
    ) -> Option<Vec<OutgoingPublish>> {
        self.encode_as(Priority::Normal, topic, reader, payload)
    }

    /// Bulk goes in small chunks, unless it is the number of publishes that limits the rate.
    pub fn encode_as(
        &mut self,
        priority: Priority,
        topic: &str,
        reader: Option<&Reader>,
        payload: &Bytes,
    ) -> Option<Vec<OutgoingPublish>> {
        let is_slow = self.queue.is_slow() || self.link.pacer.is_pacing(self.now.uptime);
        let size = if priority == Priority::Bulk && !is_slow {
            ChunkSize::Small
        } else {
            ChunkSize::Large
        };
        let bytes = payload.len() + reader.map_or(0, |_| seal::OVERHEAD);
        let payloads = match reader {
            Some(Reader { key, preferences }) if preferences.chunks => {
                let sealed = key.seal_chunked(Direction::ToDevice, topic, payload, size);
                sealed.into_iter().map(Bytes::from).collect()
            }
            _ if payload.len() > CHUNK_BYTES
                && !self.link.size_limit.allows(bytes, self.now.uptime) =>
            {
                let detail = format!("{bytes} bytes on {topic}, whose reader takes no chunks");
                self.warn(Cause::TooLarge, detail);
                return None;
            }
            Some(reader) => vec![reader.key.seal(Direction::ToDevice, topic, payload).into()],
            None => vec![payload.clone()],
        };
        Some(payloads.into_iter().map(|it| OutgoingPublish::new(topic.to_owned(), it)).collect())
    }
}

/// The payload of a response that refuses a request, with one more field if `extra` is given.
pub fn refusal(
    id: Option<RequestId>,
    error: &BridgeError,
    extra: Option<(&str, Value)>,
) -> Vec<u8> {
    let mut response = json!(Response::new(id, Err(error.to_wire())));
    if let Some((key, value)) = extra {
        response[key] = value;
    }
    to_json(&response)
}
