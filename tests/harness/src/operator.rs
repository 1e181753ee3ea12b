//! A client written from `docs/sealing.md`, which can also speak unsealed.

use data_encoding::BASE64URL_NOPAD;
use mship_protocol::{
    RequestId,
    seal::{Direction, Envelope, Handshake, Key, SecretKey},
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
    ticket: Value,
}

impl Operator {
    pub fn new(peer: Peer, key: Option<Key>) -> Operator {
        let mut operator = Operator { peer, key, ticket: Value::Null };
        for channel in ["receipt", "reply", "change", "response"] {
            operator.peer.subscribe(&operator.topic(channel));
        }
        operator
    }

    /// Takes an invitation, and gives the device's key or the host's error.
    pub fn pair(peer: Peer, invitation: &Value, private: SecretKey) -> Result<Key, String> {
        let (secret, handshake) = (parse_key(&invitation["secret"]), Handshake::new(private));
        let args = json!({"name": "Phone", "public_key": handshake.public_key()});
        let response = Operator::new(peer, Some(Key::new(&secret))).request("pair", args);
        if let Some(error) = response["error"].as_str() {
            return Err(error.to_owned());
        }
        let theirs = parse_key(&response["result"]["public_key"]);
        Ok(Key::new(&handshake.finish(Direction::ToHost, &secret, &theirs).unwrap()))
    }

    /// This client's own topic of a channel.
    pub fn topic(&self, channel: &str) -> String {
        match (&self.key, channel) {
            (Some(key), _) => topic(&format!("{channel}/{}", key.id())),
            (None, "request" | "response") => topic(&format!("{channel}/plain")),
            (None, _) => topic(channel),
        }
    }

    fn seal(&self, topic: &str, payload: &[u8]) -> Vec<u8> {
        let sealed = self.key.as_ref().map(|key| key.seal(Direction::ToHost, topic, payload));
        sealed.unwrap_or(payload.to_vec())
    }

    /// Returns once the broker has it.
    pub fn publish(&mut self, topic: &str, payload: &[u8], retain: bool) {
        assert!(
            self.peer.post(topic, self.seal(topic, payload), retain) && self.peer.acknowledged()
        );
    }

    /// Publishes a message retained under its id, without waiting.
    pub fn post(&self, message: &Value) {
        let topic = topic(&format!("inbox/{}", text(message, "id")));
        assert!(self.peer.post(&topic, self.seal(&topic, message.to_string().as_bytes()), true));
    }

    /// The same, but returns once the broker has it.
    pub fn leave(&mut self, message: &Value) {
        self.post(message);
        assert!(self.peer.acknowledged());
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
        let topic = self.topic(channel);
        loop {
            let publish = self.peer.receive(&topic).expect("the connection ended");
            let plain = match (&self.key, Envelope::parse(&publish.payload)) {
                (Some(key), Some(sealed)) => {
                    key.open(Direction::ToDevice, &topic, &sealed).unwrap()
                }
                (Some(_), None) => Vec::new(),
                (None, _) => publish.payload.to_vec(),
            };
            if let Some(payload) = serde_json::from_slice(&plain).ok().filter(&wanted) {
                return payload;
            }
        }
    }

    /// Gives the whole response, after fetching a ticket if need be.
    #[track_caller]
    pub fn request(&mut self, op: &str, args: Value) -> Value {
        loop {
            let id = RequestId::random();
            let request = json!({"id": id, "op": op, "args": args, "ticket": self.ticket});
            self.publish(&self.topic("request"), request.to_string().as_bytes(), false);
            let mut response = self.expect("response", |response| response["id"] == id.as_str());
            match response.get_mut("ticket") {
                Some(ticket) => self.ticket = ticket.take(),
                None => return response,
            }
        }
    }
}
