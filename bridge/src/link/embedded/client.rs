//! One client of the embedded broker: its rights, and the hand-over of what it publishes.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use mship_broker::{Access, Identity, Message, Outcome, Publish, SavedSession};
use mship_protocol::{
    Channel, DeviceRole, Malformed, Receipt, Response, Seq, Submission, Topic, Verdict, to_json,
};

use super::{Link, sessions};
use crate::{Refusal, Sender, link::home_assistant};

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

    async fn hand_over(&self, Publish { topic, retain, payload }: Publish) -> Outcome {
        let (bridge, sender) = (&self.link.bridge, self.sender.clone());
        match (Topic::parse(&topic), payload) {
            (Some(Topic { workspace: Some(workspace), channel: Channel::Inbox(id) }), payload) => {
                let submission = match payload {
                    // The client clears a message that it believes to be retained.
                    Ok(payload) if retain && payload.is_empty() => return Outcome::Accepted,
                    Ok(payload) => Submission::parse(&payload, id),
                    Err(too_large) => {
                        let id = id.and_then(|id| id.parse().ok());
                        Err(Malformed { id, cause: too_large.to_string() })
                    }
                };
                match bridge.submit(workspace, sender, submission).await.await {
                    Ok(Receipt { verdict: Verdict::Stored { .. }, .. }) => Outcome::Accepted,
                    Ok(Receipt { verdict: Verdict::Rejected { error, .. }, .. }) => {
                        Outcome::Rejected(error)
                    }
                    Err(refusal) => Outcome::Failed(refusal.cause()),
                }
            }
            (Some(Topic { workspace, channel: Channel::Request(client) }), payload) => {
                let response = match payload {
                    Ok(payload) => bridge.request(workspace.clone(), sender, &payload).await.await,
                    Err(too_large) => Response::new(None, Err(too_large.to_string())),
                };
                let topic = Topic { workspace, channel: Channel::Response(client) };
                Outcome::Response(Message::new(topic.to_string(), to_json(&response)))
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
            return match channel {
                Channel::State | Channel::Listener => device.reaches(&workspace),
                Channel::Receipt | Channel::Reply | Channel::Change => {
                    self.sender.is_operator(Some(&workspace))
                }
                _ => false,
            };
        }
        match home_assistant::workspace_of(topic) {
            Some(workspace) => device.reaches(&workspace),
            None => topic == home_assistant::STATUS || self.may_use_freely(topic),
        }
    }

    fn access(&self, topic: &str) -> Access {
        let operated =
            Topic::parse(topic).filter(|it| self.sender.is_operator(it.workspace.as_ref()));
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
        async move { self.hand_over(publish).await }.boxed()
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
            let mut next = Some(Seq(after));
            while let Some(after) = next.filter(|after| after.0 < through) {
                let id = workspace.clone();
                let page =
                    self.link.bridge.run(move |core| Ok(core.mailbox(&id)?.replies(after)?));
                let replies;
                (replies, next) = match page.await {
                    Err(Refusal::NoWorkspace(_)) => break,
                    page => page.map_err(|refusal| refusal.cause())?,
                };
                let replies = replies.iter().filter(|reply| reply.message.seq.0 <= through);
                let missed: Vec<_> = replies
                    .map(|reply| Message::new(topic, to_json(reply)).marked(reply.message.seq.0))
                    .collect();
                if !missed.is_empty() {
                    return Ok(missed);
                }
            }
            Ok(Vec::new())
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
            let client_id = client_id.to_owned();
            let saved =
                self.link.bridge.run(|core| sessions::save(core, device, client_id, session));
            saved.await.map_err(|refusal| refusal.cause())
        }
        .boxed()
    }
}
