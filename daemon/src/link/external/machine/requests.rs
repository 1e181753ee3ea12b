//! Publishes to `request/<client>`: who may make them, when they run, and their responses.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use bytes::Bytes;
use mship_bridge::{BridgeError, Holder, Now, Opened, Reader, Sender};
use mship_protocol::{
    Call, Channel, RequestId,
    limits::{BODY_BYTES, PACKET_BYTES},
    requests::{
        files::{Download, Upload},
        operator::{Hello, Sync},
    },
    seal::{Chunk, Form, KeyId, Nonce, Preferences, Reassembler},
    split_body,
};
use rumqttc::Publish;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    Action, Token,
    output::{Output, refusal},
    replay_guard::{Admission, ReplayGuard},
    send_queue::Priority,
};

/// Requests past either bound are dropped, and their senders repeat them.
const OPEN_REQUESTS: usize = 256;
const OPEN_BYTES: usize = 8 << 20;

/// The most that is kept of requests whose chunks have not all come.
const PARTIAL_BYTES: usize = 4 << 20;

/// Uploads and downloads wait while this much is at the bridge or queued for the broker.
const TRANSFER_BYTES: usize = 8 * BODY_BYTES;

/// What the link itself reads of a request.
#[derive(Default, Deserialize)]
struct Header {
    id: Option<RequestId>,
    op: Option<String>,
    ticket: Option<String>,
    /// Asks for the result of `hello` or `sync` together with the ticket.
    early: Option<bool>,
}

/// The dispatcher refuses a request that cannot be read.
fn read<T: DeserializeOwned + Default>(request: &[u8]) -> T {
    serde_json::from_slice(split_body(request).0).unwrap_or_default()
}

/// Adds `ticket` to a response that has no body.
fn with_ticket(response: &[u8], ticket: &RequestId) -> Bytes {
    let mut fields: Map<String, Value> = read(response);
    fields.insert("ticket".into(), json!(ticket));
    Value::Object(fields).to_string().into()
}

/// A request that has no response yet.
struct Open {
    id: Option<RequestId>,
    response_topic: String,
    reader: Option<Reader>,
    /// The current ticket, if the request came without it.
    ticket: Option<RequestId>,
    is_transfer: bool,
    bytes: usize,
}

pub struct Requests {
    guard: ReplayGuard,
    chunks: Reassembler<KeyId>,
    open: BTreeMap<Token, Open>,
    /// The open transfers that have not been started, in the order in which they came.
    waiting: VecDeque<Action>,
    running_transfers: usize,
}

impl Requests {
    pub fn new(now: Now) -> Requests {
        Requests {
            guard: ReplayGuard::new(now.wall),
            chunks: Reassembler::new(PARTIAL_BYTES),
            open: BTreeMap::new(),
            waiting: VecDeque::new(),
            running_transfers: 0,
        }
    }

    /// Returns whether the device's preferences have changed.
    pub fn handle_publish(&mut self, client: &str, publish: &Publish, out: &mut Output) -> bool {
        // A retained request was not made now, and an empty one only clears that.
        if publish.retain || publish.payload.is_empty() {
            return false;
        }
        let topic = out.topic(Channel::Response(client));
        match out.link.config.keyring.open(&publish.topic, &publish.payload) {
            Opened::Genuine { reader, holder: Holder::Device(device), form, nonce, plain } => {
                let Some((plain, nonce)) = self.reassemble(&reader, form, nonce, plain, out) else {
                    return false;
                };
                return self.admit(topic, reader, Sender::Device(device), plain, nonce, out);
            }
            Opened::Genuine { reader, holder: Holder::Revoked, form, plain, .. } => {
                let id = if form == Form::Whole { read::<Header>(&plain).id } else { None };
                out.answer_revoked(&reader, id);
            }
            Opened::Genuine {
                reader, holder: Holder::Invited, form: Form::Whole, plain, ..
            } => {
                let sender = Sender::Invited(reader.key.id());
                self.start(topic, Some(reader), sender, plain.into(), None, out);
            }
            Opened::Unsealed if out.link.config.plain => {
                self.start(topic, None, Sender::Broker, publish.payload.clone(), None, out);
            }
            Opened::Unsealed => {
                let id = read::<Header>(&publish.payload).id;
                out.answer(&topic, None, refusal(id, &BridgeError::Unsealed, None));
            }
            _ => tracing::debug!(topic = publish.topic, "ignored a request that does not open"),
        }
        false
    }

    fn reassemble(
        &mut self,
        reader: &Reader,
        form: Form,
        nonce: Nonce,
        plain: Vec<u8>,
        out: &Output,
    ) -> Option<(Vec<u8>, Nonce)> {
        if form == Form::Whole {
            return Some((plain, nonce));
        }
        let chunk = Chunk::parse(&plain).filter(|chunk| chunk.total() <= PACKET_BYTES)?;
        let whole = self.chunks.insert(reader.key.id(), chunk, nonce, out.now.uptime)?;
        Some((whole.payload, whole.nonce))
    }

    /// Starts a device's request if its ticket is current. Returns whether its preferences changed.
    fn admit(
        &mut self,
        topic: String,
        reader: Reader,
        sender: Sender,
        request: Vec<u8>,
        nonce: Nonce,
        out: &mut Output,
    ) -> bool {
        let Header { id, op, ticket, early } = read(&request);
        let preferences: Preferences = read(&request);
        let is_early = early == Some(true) && matches!(op.as_deref(), Some(Hello::OP | Sync::OP));
        match self.guard.admit(ticket.as_deref(), nonce, out.now.wall) {
            Admission::Fresh => {}
            Admission::Replayed => return false,
            // It may be a replay, so its preferences apply to its own response alone.
            Admission::Stale(ticket) if is_early && self.guard.admit_early(nonce) => {
                let reader = Reader { preferences, ..reader };
                self.start(topic, Some(reader), sender, request.into(), Some(ticket), out);
                return false;
            }
            Admission::Stale(ticket) => {
                let extra = Some(("ticket", json!(ticket)));
                out.answer(&topic, Some(&reader), refusal(id, &BridgeError::StaleTicket, extra));
                return false;
            }
        }
        let is_changed = preferences != reader.preferences;
        if is_changed {
            out.actions.push_back(Action::SavePreferences(reader.key.id(), preferences));
        }
        // A device repeats a request that is slow, since it cannot tell that from a lost one.
        let reader = Reader { preferences, ..reader };
        let now = out.now.uptime;
        let cached = id.as_ref().and_then(|id| out.link.responses.get(reader.key.id(), id, now));
        if let Some(entry) = cached {
            if let Some(response) = entry.response.clone() {
                out.answer(&topic, Some(&reader), response.into());
            }
        } else if !self.open.values().any(|open| open.id == id && open.response_topic == topic) {
            self.start(topic, Some(reader), sender, request.into(), None, out);
        }
        is_changed
    }

    fn start(
        &mut self,
        response_topic: String,
        reader: Option<Reader>,
        sender: Sender,
        payload: Bytes,
        ticket: Option<RequestId>,
        out: &mut Output,
    ) {
        let open_bytes: usize = self.open.values().map(|open| open.bytes).sum();
        if self.open.len() >= OPEN_REQUESTS || open_bytes >= OPEN_BYTES || out.is_flooded() {
            return;
        }
        let Header { id, op, .. } = read(&payload);
        let is_transfer = matches!(op.as_deref(), Some(Upload::OP | Download::OP));
        if let (Some(reader), Some(id), Some(op)) = (&reader, &id, &op)
            && sender.device().is_some()
        {
            out.link.responses.on_start(reader.key.id(), id.clone(), op, out.now.uptime);
        }
        let (token, bytes) = (out.next_token(), payload.len());
        self.open.insert(token, Open { id, response_topic, reader, ticket, is_transfer, bytes });
        let action = Action::Request { token, sender, payload };
        if is_transfer {
            self.waiting.push_back(action);
            self.advance(out);
        } else {
            out.actions.push_back(action);
        }
    }

    /// Starts the transfers that there is room for.
    pub fn advance(&mut self, out: &mut Output) {
        while self.running_transfers * BODY_BYTES + out.queue.queued_bytes(Priority::Bulk)
            < TRANSFER_BYTES
            && let Some(action) = self.waiting.pop_front()
        {
            self.running_transfers += 1;
            out.actions.push_back(action);
        }
    }

    pub fn handle_response(&mut self, token: Token, response: &Bytes, out: &mut Output) {
        let Some(open) = self.open.remove(&token) else { return };
        self.running_transfers -= usize::from(open.is_transfer);
        let (topic, reader) = (&open.response_topic, open.reader.as_ref());
        if let (Some(reader), Some(id)) = (reader, &open.id) {
            out.link.responses.on_response(reader.key.id(), id, response);
        }
        let response =
            &open.ticket.map_or_else(|| response.clone(), |it| with_ticket(response, &it));
        let has_body = !split_body(response).1.is_empty();
        let priority = if has_body && open.is_transfer { Priority::Bulk } else { Priority::Normal };
        let Some(publishes) = out.encode_as(priority, topic, reader, response) else {
            return out.answer(topic, reader, refusal(open.id, &BridgeError::ResultTooLarge, None));
        };
        for publish in publishes {
            out.queue.push(priority, publish);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.chunks.deadline()
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        while self.chunks.pop_expired(now).is_some() {}
    }
}
