//! A paired device: what it seals, and what it has received.

use std::{sync::Arc, time::Duration};

use mship_protocol::{
    seal::{
        Chunk, ChunkSize, Direction, Envelope, Form, Key, Preferences, Reassembler, SecretKey,
        chunk_topic,
    },
    split_body,
};
use rumqttc::{Publish, QoS};
use serde_json::{Value, json};

use super::broker::retained;

pub struct Received {
    pub channel: String,
    pub json: Value,
    pub body: Vec<u8>,
    pub at: Duration,
}

pub struct Phone {
    pub key: Arc<Key>,
    pub preferences: Preferences,
    pub received: Vec<Received>,
    /// Sets `early` in every request.
    pub is_early: bool,
    ticket: Value,
    chunks: Reassembler<String>,
}

impl Phone {
    pub fn new() -> Phone {
        Phone {
            key: Key::new(&SecretKey::random()).into(),
            preferences: Preferences { chunks: true, replies: true },
            received: Vec::new(),
            is_early: false,
            ticket: Value::Null,
            chunks: Reassembler::new(64 << 20),
        }
    }

    pub fn message(&self, message: &Value) -> Vec<Publish> {
        let topic = format!("ws/w/inbox/{}", message["id"].as_str().unwrap());
        let plain = message.to_string().into_bytes();
        let Some(chunks) = Chunk::split(&plain, ChunkSize::Large) else {
            return vec![retained(&topic, self.key.seal(Direction::ToHost, &topic, &plain))];
        };
        let seal = |chunk: Chunk| {
            let topic = chunk_topic(&topic, chunk.index());
            retained(&topic, self.key.seal_chunk(Direction::ToHost, &topic, chunk))
        };
        chunks.map(seal).collect()
    }

    pub fn request(&self, id: &str, op: &str, body: &[u8]) -> Vec<Publish> {
        let Preferences { chunks, replies } = self.preferences;
        let request = json!({
            "id": id, "op": op, "ticket": self.ticket, "early": self.is_early, "chunks": chunks, "replies": replies,
        });
        let plain = [request.to_string().as_bytes(), &[0], body].concat();
        let topic = format!("ws/w/request/{}", self.key.id());
        let sealed = self.key.seal_chunked(Direction::ToHost, &topic, &plain, ChunkSize::Large);
        sealed.into_iter().map(|it| Publish::new(&topic, QoS::AtLeastOnce, it)).collect()
    }

    pub fn handle_publish(
        &mut self,
        Publish { topic, payload, .. }: &Publish,
        at: Duration,
    ) -> Option<()> {
        let sealed = Envelope::parse(payload)?;
        let mut plain = self.key.open(Direction::ToDevice, topic, &sealed)?;
        if sealed.form == Form::Chunk {
            plain =
                self.chunks.insert(topic.clone(), Chunk::parse(&plain)?, sealed.nonce, at)?.payload;
        }
        let (json, body) = split_body(&plain);
        let mut json: Value = serde_json::from_slice(json).unwrap();
        match json.get_mut("ticket") {
            Some(ticket) => self.ticket = ticket.take(),
            None => {
                let channel = topic.split('/').nth(2)?.to_owned();
                self.received.push(Received { channel, json, body: body.to_vec(), at });
            }
        }
        Some(())
    }

    pub fn on<'a>(&'a self, channel: &str) -> impl Iterator<Item = &'a Received> {
        self.received.iter().filter(move |it| it.channel == channel)
    }

    pub fn find(&self, channel: &str, id: &str) -> Option<&Received> {
        self.on(channel).find(|it| it.json["id"] == id)
    }
}
