//! One client of the embedded broker: its rights, and where its publishes go.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use mship_bridge::{BridgeError, Sender};
use mship_broker::{Access, Identity, Message, Outcome, Publish, SavedSession, TooLarge};
use mship_protocol::{
    Channel, DeviceRole, Malformed, Readers, ReceiptStatus, Reply, Response, Seq, Submission,
    Topic, WorkspaceId, requests, to_json,
};

use super::{Link, tag};
use crate::link::{home_assistant, replies_after};

/// The account of this machine's commands. No device can have such a name.
const LOCAL: &str = "(local)";

/// The longest status that is passed on for Home Assistant.
const STATUS_BYTES: usize = 256;

pub struct Client {
    pub link: Link,
    pub sender: Sender,
}

/// A publish to [`home_assistant::STATUS`].
pub struct Status {
    pub payload: Vec<u8>,
    pub retain: bool,
}

impl Client {
    /// Whether `topic` is an ordinary MQTT topic that this client may use.
    fn may_use_freely(&self, topic: &str) -> bool {
        let is_admin = self.sender.device().is_none_or(|device| device.role == DeviceRole::Admin);
        is_admin && !topic.starts_with(Topic::ROOT)
    }

    fn is_operator(&self, workspace: Option<&WorkspaceId>) -> bool {
        self.sender.has(requests::Access::Operator, workspace)
    }

    async fn on_publish(&self, Publish { topic, retain, payload, token }: Publish) -> Outcome {
        let (dispatcher, sender) = (&self.link.dispatcher, self.sender.clone());
        match (Topic::parse(&topic), payload) {
            (Some(Topic { workspace: Some(workspace), channel: Channel::Inbox(id) }), payload) => {
                let submission = match payload {
                    // The client clears a message that it believes to be retained.
                    Ok(payload) if retain && payload.is_empty() => return Outcome::Accepted,
                    Ok(payload) => Submission::parse(&payload, id),
                    Err(TooLarge(bytes)) => Err(Malformed::too_large(id, bytes)),
                };
                let own_id = token.and_then(|token| format!("{token:016x}").parse().ok());
                let submission = submission.map(|it| Submission { id: it.id.or(own_id), ..it });
                let receipt = dispatcher.bridge.submit(workspace, sender, submission).await.await;
                match receipt.map(|receipt| receipt.status) {
                    Ok(ReceiptStatus::Stored { .. }) => Outcome::Accepted,
                    Ok(ReceiptStatus::Rejected { error, .. }) => Outcome::Rejected(error.error),
                    Err(error) => Outcome::Failed(error.text()),
                }
            }
            (Some(Topic { workspace, channel: Channel::Request(client) }), payload) => {
                let response = match payload {
                    Ok(payload) => dispatcher.request(workspace.clone(), sender, payload).await,
                    Err(TooLarge(bytes)) => Response::new(
                        None,
                        Err(BridgeError::from(Malformed::too_large(None, bytes)).to_wire()),
                    ),
                };
                let topic = Topic { workspace, channel: Channel::Response(client) };
                Outcome::Response(Message::new(topic.to_string(), response.to_payload()))
            }
            (_, Ok(payload)) if payload.len() <= STATUS_BYTES => {
                let sent = self.link.statuses.send(Status { payload: payload.to_vec(), retain });
                sent.await.map_or_else(|_| Outcome::Forbidden, |()| Outcome::Accepted)
            }
            _ => Outcome::Forbidden,
        }
    }
}

impl Identity for Client {
    fn account(&self) -> &str {
        self.sender.device().map_or(LOCAL, |device| device.name.as_str())
    }

    fn may_receive(&self, topic: &str) -> bool {
        let Some(device) = self.sender.device() else { return true };
        if let Some(Topic { workspace: Some(workspace), channel }) = Topic::parse(topic) {
            return match channel.spec().readers {
                Readers::Dashboards => device.reaches(&workspace),
                Readers::Operators => self.is_operator(Some(&workspace)),
                Readers::Host => false,
            };
        }
        match home_assistant::workspace_of(topic) {
            Some(workspace) => device.reaches(&workspace),
            None => topic == home_assistant::STATUS || self.may_use_freely(topic),
        }
    }

    fn access(&self, topic: &str) -> Access {
        let operated = Topic::parse(topic).filter(|it| self.is_operator(it.workspace.as_ref()));
        match operated.map(|it| it.channel) {
            Some(Channel::Inbox(_)) => Access::Take,
            Some(Channel::Request(_)) => Access::Request,
            _ if topic == home_assistant::STATUS => Access::Take,
            // Whoever could rewrite a device's discovery could have Home Assistant write to its inbox.
            _ if home_assistant::workspace_of(topic).is_some() => Access::Forbidden,
            _ if self.may_use_freely(topic) => Access::Route,
            _ => Access::Forbidden,
        }
    }

    fn take(self: Arc<Self>, publish: Publish) -> BoxFuture<'static, Outcome> {
        async move { self.on_publish(publish).await }.boxed()
    }

    fn missed<'a>(
        &'a self,
        topic: &'a str,
        after: u64,
        through: u64,
    ) -> BoxFuture<'a, Result<Vec<Message>, String>> {
        async move {
            let Some(workspace) = Topic::parse(topic).and_then(|topic| topic.workspace) else {
                return Ok(Vec::new());
            };
            let replies =
                match replies_after(&self.link.dispatcher.bridge, &workspace, Seq(after)).await {
                    Err(BridgeError::NoWorkspace(_)) => Vec::new(),
                    replies => replies.map_err(|error| error.text())?,
                };
            let missed = replies.iter().filter(|reply| reply.message.seq.0 <= through);
            let publish = |reply: &Reply| {
                let tag = tag(&workspace, &reply.message.thread_id);
                Message::new(topic, to_json(reply)).marked(reply.message.seq.0).tagged(Some(tag))
            };
            Ok(missed.map(publish).collect())
        }
        .boxed()
    }

    fn save<'a>(
        &'a self,
        client_id: &'a str,
        session: Option<SavedSession>,
    ) -> BoxFuture<'a, Result<(), String>> {
        async move {
            let Some(device) = self.sender.device().cloned() else { return Ok(()) };
            let (client_id, session) =
                (client_id.to_owned(), session.map(|it| serde_json::json!(it)));
            let saved = self.link.dispatcher.bridge.run(|core| {
                core.save_session(device, client_id, session);
                Ok(())
            });
            saved.await.map_err(|error| error.text())
        }
        .boxed()
    }
}
