//! Publishes to `request/<client>`: who may make them, and their responses.

use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use mship_protocol::{
    Channel, RequestId, Response, WorkspaceId,
    seal::{Envelope, Key},
    split_body, to_json,
};
use rumqttc::Publish;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Shared,
    outbound::Letter,
    tickets::{Admission, Tickets},
};
use mship_bridge::{BridgeError, Holder, Opened, Sender};

/// Requests past this many are dropped, and their senders repeat them.
const OPEN_REQUESTS: usize = 256;

/// The payload of a response, once there is one.
type PendingResponse = BoxFuture<'static, Vec<u8>>;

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

    pub fn receive(&mut self, client: &str, publish: &Publish) {
        // A retained request was not made now, and an empty one only clears that.
        if publish.retain || publish.payload.is_empty() || self.open.len() >= OPEN_REQUESTS {
            return;
        }
        let Some((key, response)) = self.answer(publish) else { return };
        let topic = Channel::Response(client).of(&self.workspace);
        self.open.push(response.map(|payload| Letter::new(topic, payload, key)).boxed());
    }

    /// The next response, or none at once if no request is open. Cancel safe.
    pub async fn next(&mut self) -> Option<Letter> {
        self.open.next().await
    }

    /// The key to seal the response with, and the response.
    fn answer(&mut self, publish: &Publish) -> Option<(Option<Arc<Key>>, PendingResponse)> {
        let (key, holder, plain) = match self
            .shared
            .bridge
            .keyring()
            .open(&publish.topic, &publish.payload)
        {
            Opened::Genuine { key, holder, plain } => (key, holder, plain),
            Opened::Unsealed if self.shared.options.plain => {
                return Some((None, self.apply(Sender::Broker, &publish.payload)));
            }
            Opened::Unsealed => {
                return Some((
                    None,
                    refuse(heading(&publish.payload).id, BridgeError::Unsealed, None),
                ));
            }
            Opened::Foreign | Opened::Forged => {
                tracing::debug!(workspace = %self.workspace, "ignored a request that does not open");
                return None;
            }
        };

        let Heading { id, ticket } = heading(&plain);
        let response = match holder {
            Holder::Invited => self.apply(Sender::Invited(key.id()), &plain),
            Holder::Revoked => refuse(id, BridgeError::Revoked, Some(("revoked", json!(true)))),
            Holder::Device(device) => {
                let nonce = Envelope::parse(&publish.payload)?.nonce;
                match self.tickets.admit(ticket.as_deref(), nonce, Timestamp::now()) {
                    Admission::Fresh => self.apply(Sender::Device(device), &plain),
                    Admission::Replayed => return None,
                    Admission::Stale(ticket) => {
                        refuse(id, BridgeError::StaleTicket, Some(("ticket", json!(ticket))))
                    }
                }
            }
        };
        Some((Some(key), response))
    }

    fn apply(&self, sender: Sender, request: &[u8]) -> PendingResponse {
        let (shared, workspace, request) =
            (self.shared.clone(), self.workspace.clone(), request.to_vec());
        let mut response = async move {
            shared.dispatcher.request(Some(workspace), sender, &request).await.to_payload()
        }
        .boxed();
        // The first poll queues it, so that a message published after it cannot overtake it.
        if let Some(done) = (&mut response).now_or_never() {
            return ready(done).boxed();
        }
        // A task of its own: a read holds one of the bridge's few permits, and the session does not
        // poll its requests while it waits for such a permit itself.
        tokio::spawn(response).map(Result::unwrap_or_default).boxed()
    }
}

fn refuse(
    id: Option<RequestId>,
    error: BridgeError,
    extra: Option<(&str, Value)>,
) -> PendingResponse {
    let mut response = json!(Response::new(id, Err(error.to_wire())));
    if let Some((key, value)) = extra {
        response[key] = value;
    }
    ready(to_json(&response)).boxed()
}

fn heading(request: &[u8]) -> Heading {
    serde_json::from_slice(split_body(request).0).unwrap_or_default()
}
