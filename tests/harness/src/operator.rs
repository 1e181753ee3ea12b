//! A client written from `docs/sealing.md`, which can also speak unsealed.

use std::time::Duration;

use data_encoding::BASE64URL_NOPAD;
use mship_protocol::{
    RequestId,
    seal::{
        Chunk, ChunkSize, Direction, Envelope, Form, Handshake, Key, Preferences, Reassembler,
        SecretKey, chunk_topic,
    },
    split_body,
};
use serde_json::{Value, json};

use crate::{Peer, Site, text, topic};

/// What the link of `mship pair` carries.
pub fn invite(site: &Site) -> Value {
    invitation(&site.json(&["pair"]))
}

pub fn invitation(printed: &Value) -> Value {
    let link = text(printed, "link");
    let (_, code) = link.split_once("#pair=").unwrap();
    serde_json::from_slice(&BASE64URL_NOPAD.decode(code.as_bytes()).unwrap()).unwrap()
}

pub fn parse_key<K: serde::de::DeserializeOwned>(value: &Value) -> K {
    serde_json::from_value(value.clone()).unwrap_or_else(|error| panic!("{error}: {value}"))
}

pub struct Operator {
    pub peer: Peer,
    pub key: Option<Key>,
    /// What its requests say. Without `chunks` it is a client of release 0.1.0.
    pub preferences: Preferences,
    ticket: Value,
    chunks: Reassembler<String>,
}

impl Operator {
    pub fn new(peer: Peer, key: Option<Key>) -> Operator {
        let preferences = Preferences { chunks: true, replies: true };
        let chunks = Reassembler::new(64 << 20);
        let mut operator = Operator { peer, key, preferences, ticket: Value::Null, chunks };
        for channel in ["receipt", "reply", "change", "response"] {
            operator.peer.subscribe(&operator.topic(channel));
        }
        operator
    }

    /// Takes an invitation, and gives the device's key or the host's error.
    pub fn pair(peer: Peer, invitation: &Value, private: SecretKey) -> Result<Key, String> {
        let (secret, handshake) = (parse_key(&invitation["secret"]), Handshake::new(private));
        let args = json!({"name": "Phone", "public_key": handshake.public_key()});
        let mut invited = Operator::new(peer, Some(Key::new(&secret)));
        let response = invited.request("pair", args);
        if let Some(error) = response["error"].as_str() {
            return Err(error.to_owned());
        }
        let theirs = parse_key(&response["result"]["public_key"]);
        let key = Key::new(&handshake.finish(Direction::ToHost, &secret, &theirs).unwrap());
        // Tells the host that this device reads chunks.
        Operator::new(invited.peer, Some(key.clone())).request("hello", json!({}));
        Ok(key)
    }

    /// This client's own topic of a channel.
    pub fn topic(&self, channel: &str) -> String {
        match (&self.key, channel) {
            (Some(key), _) => topic(&format!("{channel}/{}", key.id())),
            (None, "request" | "response") => topic(&format!("{channel}/plain")),
            (None, _) => topic(channel),
        }
    }

    /// Publishes without waiting, and returns how many publishes that took. If `retain` is set, each
    /// chunk gets a topic of its own.
    pub fn post_to(&self, topic: &str, payload: &[u8], retain: bool) -> usize {
        let size = if retain { ChunkSize::Large } else { ChunkSize::Small };
        let publishes = match (&self.key, Chunk::split(payload, size)) {
            (None, _) => vec![(topic.to_owned(), payload.to_vec())],
            (Some(key), Some(chunks)) if self.preferences.chunks => {
                let seal = |chunk: Chunk| {
                    let topic = chunk_topic(topic, if retain { chunk.index() } else { 0 });
                    (topic.clone(), key.seal_chunk(Direction::ToHost, &topic, chunk))
                };
                chunks.map(seal).collect()
            }
            (Some(key), _) => vec![(topic.to_owned(), key.seal(Direction::ToHost, topic, payload))],
        };
        let count = publishes.len();
        for (topic, payload) in publishes {
            assert!(self.peer.post(&topic, payload, retain));
        }
        count
    }

    /// Returns once the broker has it.
    pub fn publish(&mut self, topic: &str, payload: &[u8], retain: bool) {
        assert!((0..self.post_to(topic, payload, retain)).all(|_| self.peer.acknowledged()));
    }

    /// Publishes a message retained under its id, without waiting.
    pub fn post(&self, message: &Value) {
        self.post_to(&inbox_topic(message), message.to_string().as_bytes(), true);
    }

    /// The same, but returns once the broker has it.
    pub fn leave(&mut self, message: &Value) {
        self.publish(&inbox_topic(message), message.to_string().as_bytes(), true);
    }

    /// Leaves a message, and gives its receipt.
    #[track_caller]
    pub fn send(&mut self, message: Value) -> Value {
        self.leave(&message);
        self.expect("receipt", |receipt| receipt["id"] == message["id"])
    }

    /// Skips to the next payload on a channel that `wanted` takes.
    #[track_caller]
    pub fn expect(&mut self, channel: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.expect_with_body(channel, wanted).0
    }

    #[track_caller]
    pub fn expect_with_body(
        &mut self,
        channel: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> (Value, Vec<u8>) {
        let topic = self.topic(channel);
        loop {
            let publish = self.peer.receive(&topic).expect("the connection ended");
            let plain = self.open(&topic, &publish.payload).unwrap_or_default();
            let (json, body) = split_body(&plain);
            if let Some(payload) = serde_json::from_slice(json).ok().filter(&wanted) {
                return (payload, body.to_vec());
            }
        }
    }

    /// Returns the plaintext that this publish has, or completes.
    fn open(&mut self, topic: &str, payload: &[u8]) -> Option<Vec<u8>> {
        let Some(key) = &self.key else { return Some(payload.to_vec()) };
        let sealed = Envelope::parse(payload)?;
        let plain = key.open(Direction::ToDevice, topic, &sealed).unwrap();
        if sealed.form == Form::Whole {
            return Some(plain);
        }
        assert!(self.preferences.chunks, "a chunk came unasked");
        let chunk = Chunk::parse(&plain).unwrap();
        Some(self.chunks.insert(topic.to_owned(), chunk, sealed.nonce, Duration::ZERO)?.payload)
    }

    /// Gives the whole response, after fetching a ticket if need be.
    #[track_caller]
    pub fn request(&mut self, op: &str, args: Value) -> Value {
        self.request_with_body(op, args, &[]).0
    }

    #[track_caller]
    pub fn request_with_body(&mut self, op: &str, args: Value, body: &[u8]) -> (Value, Vec<u8>) {
        loop {
            let id = self.post_request(op, &args, body);
            let (mut response, body) =
                self.expect_with_body("response", |it| it["id"] == id.as_str());
            match response.get_mut("ticket") {
                Some(ticket) => self.ticket = ticket.take(),
                None => return (response, body),
            }
        }
    }

    /// Publishes a request with the latest ticket, and returns its id once the broker has it.
    pub fn post_request(&mut self, op: &str, args: &Value, body: &[u8]) -> RequestId {
        let (id, payload) = self.request_payload(op, args, body);
        self.publish(&self.topic("request"), &payload, false);
        id
    }

    /// The id and the plaintext of a request with the latest ticket.
    pub fn request_payload(&self, op: &str, args: &Value, body: &[u8]) -> (RequestId, Vec<u8>) {
        let (id, Preferences { chunks, replies }) = (RequestId::random(), self.preferences);
        let request = json!({
            "id": id, "op": op, "args": args, "ticket": self.ticket, "chunks": chunks, "replies": replies,
        });
        let mut payload = request.to_string().into_bytes();
        if !body.is_empty() {
            payload.push(0);
            payload.extend(body);
        }
        (id, payload)
    }
}

fn inbox_topic(message: &Value) -> String {
    topic(&format!("inbox/{}", text(message, "id")))
}
