//! Files as a client sends and fetches them, written from `docs/protocol.md`.

use mship_protocol::{RequestId, limits::BODY_BYTES, split_body};
use rumqttc::Packet;
use serde_json::{Value, json};

use crate::{Peer, topic};

/// Bytes that no other `seed` gives.
pub fn content(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Describes a file for `upload` and for a message.
pub fn describe(id: &str, name: &str, size: usize) -> Value {
    json!({"id": id, "name": name, "type": "application/octet-stream", "size": size})
}

impl Peer {
    /// Publishes a request without waiting, and returns its id. Returns none if the connection has ended.
    pub fn post_request(&mut self, op: &str, args: Value, body: &[u8]) -> Option<RequestId> {
        let id = RequestId::random();
        let json = json!({"id": id, "op": op, "args": args}).to_string();
        let payload = [json.as_bytes(), &[0], body].concat();
        self.post(&topic("request/peer"), payload, false).then_some(id)
    }

    /// Waits for the response to that request, and returns it with its body. Responses come in any order.
    #[track_caller]
    pub fn response(&mut self, id: &RequestId) -> Option<(Value, Vec<u8>)> {
        let parse = |packet: &Packet| {
            let Packet::Publish(publish) = packet else { return None };
            let (json, body) = split_body(&publish.payload);
            let response: Value = serde_json::from_slice(json).ok()?;
            (response["id"] == id.as_str()).then(|| (response, body.to_vec()))
        };
        self.acknowledged().then_some(())?;
        parse(&self.packet(|packet| parse(packet).is_some())?)
    }

    #[track_caller]
    pub fn request_with_body(&mut self, op: &str, args: Value, body: &[u8]) -> (Value, Vec<u8>) {
        self.subscribe(&topic("response/peer"));
        let id = self.post_request(op, args, body);
        id.and_then(|id| self.response(&id)).expect("the connection ended")
    }

    /// Uploads a whole file with all of its parts in flight at once, and returns its description.
    #[track_caller]
    pub fn upload(&mut self, id: &str, name: &str, bytes: &[u8]) -> Value {
        let file = describe(id, name, bytes.len());
        let mut last = self.request("upload", json!({"file": file, "offset": 0}));
        let post = |(number, body)| {
            self.post_request("upload", json!({"file": file, "offset": number * BODY_BYTES}), body)
        };
        let ids: Option<Vec<_>> = bytes.chunks(BODY_BYTES).enumerate().map(post).collect();
        for id in ids.expect("the connection ended") {
            last = self.response(&id).expect("the connection ended").0;
        }
        assert_eq!(last["result"]["received"], bytes.len(), "{last}");
        file
    }

    /// Returns the bytes of `file`, or the code of the error.
    #[track_caller]
    pub fn download(&mut self, file: &Value) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        loop {
            let args = json!({"file": file["id"], "offset": bytes.len(), "length": BODY_BYTES});
            let (response, body) = self.request_with_body("download", args, &[]);
            if let Some(code) = response["code"].as_str() {
                return Err(code.to_owned());
            }
            bytes.extend(body);
            if response["result"]["size"] == bytes.len() {
                return Ok(bytes);
            }
        }
    }
}
