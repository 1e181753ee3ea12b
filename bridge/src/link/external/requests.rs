//! Publishes to `request/<client>`: who may make them, and their responses.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use mship_protocol::{
    Channel, RequestId, Response, WorkspaceId,
    seal::{Envelope, Key},
    to_json,
};
use rumqttc::Publish;
use serde::Deserialize;
use serde_json::json;

use super::{
    Shared,
    keyring::{Holder, Opened},
    outbound::Letter,
    pairing,
    tickets::{Admission, Tickets},
};
use crate::{Refusal, Sender};

/// Requests past this many are dropped, and their senders repeat them.
const OPEN_REQUESTS: usize = 256;

/// What the link itself reads of a request.
#[derive(Default, Deserialize)]
struct Heading {
    id: Option<RequestId>,
    ticket: Option<String>,
}

pub struct Requests {
    shared: Arc<Shared>,
    workspace: WorkspaceId,
    tickets: Tickets,
    open: FuturesUnordered<BoxFuture<'static, Letter>>,
}

impl Requests {
    pub fn new(shared: Arc<Shared>, workspace: WorkspaceId) -> Requests {
        let tickets = Tickets::new(Timestamp::now());
        Requests { shared, workspace, tickets, open: FuturesUnordered::new() }
    }

    pub async fn receive(&mut self, client: &str, publish: &Publish) {
        // A retained request was not made now, and an empty one only clears that.
        if publish.retain || publish.payload.is_empty() || self.open.len() >= OPEN_REQUESTS {
            return;
        }
        let Some((key, response)) = self.answer(publish).await else { return };
        let topic = Channel::Response(client).of(&self.workspace);
        self.open.push(response.map(|payload| Letter::new(topic, payload, key)).boxed());
    }

    /// The next response, or none at once if no request is open. Cancel safe.
    pub async fn next(&mut self) -> Option<Letter> {
        self.open.next().await
    }

    /// The key to seal the response with, and its payload once there is one.
    async fn answer(
        &mut self,
        publish: &Publish,
    ) -> Option<(Option<Arc<Key>>, BoxFuture<'static, Vec<u8>>)> {
        let at_once = |response: serde_json::Value| async move { to_json(&response) }.boxed();
        let (key, holder, plain) = match self.shared.open(&publish.topic, &publish.payload) {
            Opened::Genuine { key, holder, plain } => (key, holder, plain),
            Opened::Unsealed if self.shared.options.plain => {
                return Some((None, self.apply(Sender::Broker, &publish.payload).await));
            }
            Opened::Unsealed => {
                let (id, error) = (heading(&publish.payload).id, Refusal::Unsealed.cause());
                return Some((None, at_once(json!({"id": id, "error": error}))));
            }
            Opened::Foreign | Opened::Forged => {
                tracing::debug!(workspace = %self.workspace, "ignored a request that does not open");
                return None;
            }
        };

        let Heading { id, ticket } = heading(&plain);
        let response = match holder {
            Holder::Invited => {
                let answer = tokio::spawn(pairing::answer(self.shared.clone(), key.id(), plain));
                let failed = |_| Response::new(id, Err(Refusal::Stopped.cause()));
                answer.map(|response| to_json(&response.unwrap_or_else(failed))).boxed()
            }
            Holder::Revoked => {
                at_once(json!({"id": id, "error": "this device was revoked", "revoked": true}))
            }
            Holder::Device(device) => {
                let nonce = Envelope::parse(&publish.payload)?.nonce;
                match self.tickets.admit(ticket.as_deref(), nonce, Timestamp::now()) {
                    Admission::Fresh => self.apply(Sender::Device(device), &plain).await,
                    Admission::Replayed => return None,
                    Admission::Stale(ticket) => {
                        at_once(json!({"id": id, "error": "stale ticket", "ticket": ticket}))
                    }
                }
            }
        };
        Some((Some(key), response))
    }

    async fn apply(&mut self, sender: Sender, request: &[u8]) -> BoxFuture<'static, Vec<u8>> {
        let pending = self.shared.bridge.request(Some(self.workspace.clone()), sender, request);
        pending.await.map(|response| to_json(&response)).boxed()
    }
}

fn heading(request: &[u8]) -> Heading {
    serde_json::from_slice(request).unwrap_or_default()
}
