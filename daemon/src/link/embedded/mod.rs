//! The link to the embedded broker: who may log in, and the bridge's events as publishes.

mod client;

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use mship_bridge::{Bridge, BridgeError, Core, Event, Sender, WorkspaceEvent};
use mship_broker::{Authenticator, Broker, Denied, Identity, Message, Peer};
use mship_protocol::{Channel, Device, SecretHash, Seq, ThreadId, WorkspaceId};
use tokio::sync::{mpsc, watch};

use self::client::{Client, Status};
use super::{
    home_assistant::{self, BrokerKind},
    retained_channels,
};
use crate::Dispatcher;

/// The least time between two rounds of discovery, which any dashboard can ask for.
const DISCOVERY_PAUSE: Duration = Duration::from_secs(1);

/// Starts a broker, with all that is retained and the sessions of earlier runs.
pub async fn start(dispatcher: &Dispatcher, discovery: bool) -> Result<Broker, BridgeError> {
    let (statuses, received) = mpsc::channel(4);
    let (bridge, link) = (&dispatcher.bridge, Link { dispatcher: dispatcher.clone(), statuses });
    let broker = Broker::new(link.clone());
    let publisher = broker.clone();
    bridge.subscribe(move |events| publish_events(&publisher, events, discovery)).await?;
    for saved in bridge.run(Core::sessions).await? {
        let Ok(session) = serde_json::from_value(saved.session) else {
            tracing::warn!("dropped a session of '{}' that cannot be read", saved.device.name);
            continue;
        };
        broker.restore(link.client(Sender::Device(saved.device)), saved.client_id, session).await;
    }
    let births = watch::Sender::new(());
    if discovery {
        tokio::spawn(repeat_discovery(bridge.clone(), broker.clone(), births.subscribe()));
    }
    tokio::spawn(relay_statuses(broker.clone(), received, births));
    Ok(broker)
}

/// The device that has this user name and password.
pub async fn authenticate(
    bridge: &Bridge,
    username: &str,
    password: &str,
) -> Result<Device, Denied> {
    let name = username.parse().map_err(|_| Denied::Credential)?;
    let secret = SecretHash::of(password.as_bytes());
    let found = bridge.run(move |core| Ok(core.authenticate(&name, &secret)?)).await;
    found.map_err(|error| Denied::Unavailable(error.text()))?.ok_or(Denied::Credential)
}

#[derive(Clone)]
struct Link {
    dispatcher: Dispatcher,
    statuses: mpsc::Sender<Status>,
}

impl Link {
    fn client(&self, sender: Sender) -> Arc<dyn Identity> {
        Arc::new(Client { link: self.clone(), sender })
    }
}

impl Authenticator for Link {
    fn login<'a>(
        &'a self,
        peer: Peer,
        username: &'a str,
        password: &'a str,
    ) -> BoxFuture<'a, Result<Arc<dyn Identity>, Denied>> {
        async move {
            Ok(self.client(match peer {
                Peer::Local { pid } => Sender::Local { pid },
                Peer::Network(_) => {
                    Sender::Device(authenticate(&self.dispatcher.bridge, username, password).await?)
                }
            }))
        }
        .boxed()
    }
}

/// Publishes the events of one commit. Runs on the writer's thread.
fn publish_events(broker: &Broker, events: &[Event], discovery: bool) {
    let mut messages = Vec::with_capacity(events.len());
    let (mut latest_state, mut deleted) = (None, HashSet::new());
    for event in events {
        let (workspace, event) = match event {
            Event::Workspace(workspace, event) => (workspace, event),
            Event::Revoked(name) => {
                broker.revoke(name.as_str());
                continue;
            }
        };
        match event {
            WorkspaceEvent::Served if discovery => messages.push(announcement(workspace)),
            WorkspaceEvent::Removed => {
                let topics = retained_channels().map(|channel| channel.of(workspace));
                let topics =
                    discovery.then(|| home_assistant::topic(workspace)).into_iter().chain(topics);
                messages.extend(topics.map(|topic| Message::new(topic, "").retained()));
            }
            WorkspaceEvent::Change(change) if change.thread.is_none() => {
                deleted.insert(tag(workspace, &change.thread_id));
            }
            WorkspaceEvent::State(state) => latest_state = Some((workspace, state.seq)),
            _ => {}
        }
        let seq = latest_state.filter(|(of, _)| *of == workspace).map(|(_, seq)| seq);
        messages.extend(message(workspace, event.clone(), seq));
    }
    broker.publish(messages);
    if !deleted.is_empty() {
        broker.discard(&deleted);
    }
}

/// The tag of every publish with text from this thread.
fn tag(workspace: &WorkspaceId, thread: &ThreadId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((workspace, thread))
}

/// `event` as a publish, if it is one. `seq` is the workspace's sequence number, if known.
fn message(workspace: &WorkspaceId, event: WorkspaceEvent, seq: Option<Seq>) -> Option<Message> {
    let channel = event.channel()?;
    let mark = match &event {
        WorkspaceEvent::Reply(Some(reply)) => Some(reply.message.seq),
        // The latest reply was deleted, but a session may still be owed earlier ones.
        WorkspaceEvent::Reply(None) => seq,
        _ => None,
    };
    let tag = event.quoted_thread().map(|thread| tag(workspace, thread));
    let message = Message::lazy(channel.of(workspace), move || event.payload()).tagged(tag);
    let message = if channel == Channel::Activity { message.at_most_once() } else { message };
    let message = if channel.spec().retained { message.retained() } else { message };
    Some(match mark {
        Some(Seq(mark)) => message.marked(mark),
        None => message,
    })
}

fn announcement(workspace: &WorkspaceId) -> Message {
    let config = home_assistant::config(workspace, BrokerKind::Embedded);
    Message::new(home_assistant::topic(workspace), config).retained()
}

/// Passes on what Home Assistant says of itself. Its publishers wait for this, so it never pauses.
async fn relay_statuses(
    broker: Broker,
    mut statuses: mpsc::Receiver<Status>,
    births: watch::Sender<()>,
) {
    while let Some(Status { payload, retain }) = statuses.recv().await {
        let is_birth = payload == home_assistant::BIRTH;
        let status = Message::new(home_assistant::STATUS, payload);
        broker.publish(vec![if retain { status.retained() } else { status }]);
        if is_birth {
            births.send_replace(());
        }
    }
}

/// Repeats discovery when Home Assistant has started. Births during a pause share the next round.
async fn repeat_discovery(bridge: Bridge, broker: Broker, mut births: watch::Receiver<()>) {
    while births.changed().await.is_ok() {
        let broker = broker.clone();
        // On the writer's thread, so that it cannot overtake a workspace's removal.
        bridge
            .spawn(move |core| broker.publish(core.workspaces().map(announcement).collect()))
            .await;
        tokio::time::sleep(DISCOVERY_PAUSE).await;
    }
}
