//! Publishes to an inbox: opened, committed, and only then cleared from the broker.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use mship_protocol::{
    Channel, Malformed, Receipt, Submission, WorkspaceId, requests::link::LinkError, to_json,
};
use rumqttc::{Publish, QoS};
use tokio::task::unconstrained;

use super::{
    Shared,
    backlog::{Backlog, Held},
    ledger::Ledger,
    outbound::{Letter, Outbound},
    trouble::store_failed,
    wire::Wire,
};
use mship_bridge::{BridgeError, Holder, Opened, Sender};

/// A broker drops what overflows a client's queue, retained messages too. After this many
/// deliveries that may have happened, so the link subscribes again to be sent what is left.
const SWEEP_AFTER: usize = 16;

/// Stands for the number of a delivery that is acknowledged already. Real ones start at 1.
const ACKNOWLEDGED: u64 = 0;

/// A delivery's number and topic, and what came of it.
pub type Settled = (u64, String, Result<Receipt, BridgeError>);

pub struct Inbox {
    shared: Arc<Shared>,
    workspace: WorkspaceId,
    /// The topic with no message id, which holds one retained message for all senders.
    common: String,
    ledger: Ledger,
    /// None once the link is up, or too much has come.
    backlog: Option<Backlog>,
    /// How many publishes have come.
    count: u64,
    /// The number of the latest that was a message.
    latest: u64,
    /// Those not yet acknowledged, and whether they may be. MQTT wants that done in order.
    unacknowledged: BTreeMap<u64, (Publish, bool)>,
    submitted: FuturesUnordered<BoxFuture<'static, Settled>>,
    /// How many of the submitted came on the common topic.
    common_open: usize,
    /// Whether that may hold a retained message: a live delivery does not say.
    common_used: bool,
    /// Topics to clear. They wait for room, since acknowledgements would be stuck behind a burst of
    /// them, and some brokers acknowledge nothing until they get those.
    uncleared: BTreeSet<String>,
    unswept: usize,
}

impl Inbox {
    pub async fn load(shared: Arc<Shared>, workspace: WorkspaceId) -> Result<Inbox, BridgeError> {
        let id = workspace.clone();
        let ledger = shared.bridge.run(move |core| core.redelivery_ids(&id));
        Ok(Inbox {
            ledger: Ledger(ledger.await?),
            common: Channel::Inbox(None).of(&workspace),
            shared,
            workspace,
            backlog: Some(Backlog::default()),
            count: 0,
            latest: 0,
            unacknowledged: BTreeMap::new(),
            submitted: FuturesUnordered::new(),
            common_open: 0,
            common_used: false,
            uncleared: BTreeSet::new(),
            // The session's backlog may fill the queue at the first subscription.
            unswept: SWEEP_AFTER,
        })
    }

    /// Also makes the broker send what is retained.
    pub fn subscribe(&self, wire: &mut Wire) {
        wire.subscribe(self.filters(), QoS::AtLeastOnce);
    }

    /// Keeps the session from collecting mail that is now another host's.
    pub fn unsubscribe(&self, wire: &mut Wire) {
        self.filters().into_iter().for_each(|filter| wire.unsubscribe(filter));
    }

    fn filters(&self) -> [String; 2] {
        [None, Some("+")].map(|id| Channel::Inbox(id).of(&self.workspace))
    }

    /// Takes a publish that is not for the inbox, to be acknowledged in its turn.
    pub fn pass(&mut self, publish: &Publish) {
        self.enter(publish, true);
    }

    pub async fn receive(
        &mut self,
        publish: &Publish,
        topic_id: Option<&str>,
        outbound: &mut Outbound,
    ) {
        let workspace = &self.workspace;
        let parse = |payload: &[u8]| Submission::parse(payload, topic_id);
        let accepted = match self.shared.bridge.keyring().open(&publish.topic, &publish.payload) {
            Opened::Genuine { holder: Holder::Device(device), plain, .. }
                if device.reaches(workspace) =>
            {
                Some((Sender::Device(device), parse(&plain).and_then(require_id)))
            }
            Opened::Unsealed if self.shared.options.plain => {
                Some((Sender::Broker, parse(&publish.payload)))
            }
            Opened::Unsealed => {
                tracing::warn!(%workspace, "rejected a message: {}", BridgeError::Unsealed);
                let id = parse(&publish.payload).map_or_else(|bad| bad.id, |it| it.id);
                let receipt =
                    to_json(&Receipt { id, status: BridgeError::Unsealed.receipt_status() });
                outbound.respond(Letter::new(Channel::Receipt.of(workspace), receipt, None));
                None
            }
            Opened::Genuine { .. } | Opened::Forged => {
                tracing::warn!(%workspace, "dropped a forged, moved or revoked sealed message");
                None
            }
            // It is left at the broker, since the host that has its key may yet come for it.
            Opened::Foreign => {
                tracing::warn!(%workspace, "ignored a message sealed with an unknown key");
                return self.pass(publish);
            }
        };
        (self.unswept, self.latest) = (self.unswept + 1, self.count + 1);
        let has_own_topic = topic_id.is_some();
        match accepted {
            Some((sender @ Sender::Device(_), Ok(submission)))
                if has_own_topic && self.backlog.is_some() =>
            {
                self.hold(publish, sender, submission).await;
            }
            Some((sender, submission)) => self.submit(publish, sender, submission).await,
            None => {
                self.pass(publish);
                self.clear(&publish.topic);
            }
        }
    }

    /// Acknowledges at once, or the broker would not send the rest. The retained copy stays until
    /// the commit.
    async fn hold(&mut self, publish: &Publish, sender: Sender, submission: Submission) {
        self.pass(publish);
        let Some(backlog) = &mut self.backlog else { return };
        backlog
            .hold(Held { topic: publish.topic.clone(), sender, submission }, publish.payload.len());
        if backlog.is_full() {
            self.submit_backlog().await;
        }
    }

    /// Stores what waited at the broker. All of it has come, since the link's probes came behind it.
    pub async fn submit_backlog(&mut self) {
        for Held { topic, sender, submission } in self.backlog.take().unwrap_or_default().held {
            self.start_commit(ACKNOWLEDGED, topic, sender, Ok(submission)).await;
        }
    }

    async fn submit(
        &mut self,
        publish: &Publish,
        sender: Sender,
        mut submission: Result<Submission, Malformed>,
    ) {
        if let Ok(unnamed @ Submission { id: None, .. }) = &mut submission {
            unnamed.id = Some(self.ledger.name(publish, unnamed));
            self.save_ledger().await;
        }
        // The broker sends only so many unacknowledged publishes, so one that waits for its
        // `prev` could keep that from ever coming. Its retained copy stays until the commit.
        let is_common = publish.topic == self.common;
        let may_wait = submission.as_ref().is_ok_and(|it| it.prev.is_some());
        let number = self.enter(publish, may_wait && !is_common);
        self.common_open += usize::from(is_common);

        self.start_commit(number, publish.topic.clone(), sender, submission).await;
    }

    async fn start_commit(
        &mut self,
        number: u64,
        topic: String,
        sender: Sender,
        submission: Result<Submission, Malformed>,
    ) {
        let pending = self.shared.bridge.submit(self.workspace.clone(), sender, submission).await;
        self.submitted.push(pending.map(move |outcome| (number, topic, outcome)).boxed());
    }

    /// The next commit, or none at once if none is awaited. Cancel safe.
    pub async fn next(&mut self) -> Option<Settled> {
        self.submitted.next().await
    }

    /// A failed commit ends the connection, so that the broker delivers the message again.
    pub fn settle(&mut self, settled: Settled) -> Result<(), LinkError> {
        let (number, topic, outcome) = settled;
        outcome.map_err(store_failed)?;
        self.unacknowledged.entry(number).and_modify(|(_, is_ready)| *is_ready = true);
        self.common_open -= usize::from(topic == self.common);
        self.clear(&topic);
        Ok(())
    }

    /// Settles all that was submitted and does not wait for its `prev`.
    pub async fn finish(&mut self) {
        self.shared.bridge.run(|_| Ok(())).await.ok();
        // Without this, the runtime would make finished commits look unfinished after a hundred.
        while let Some(Some(settled)) = unconstrained(self.next()).now_or_never() {
            self.settle(settled).ok();
        }
    }

    /// Sends the acknowledgements and clears that are due. The common topic is cleared only once the link
    /// `is_up`, since until then it may hold a message that was not delivered.
    pub fn flush(&mut self, wire: &mut Wire, is_up: bool) {
        while let Some(first) = self.unacknowledged.first_entry().filter(|it| it.get().1) {
            wire.acknowledge(&first.remove().0);
        }
        while wire.has_room()
            && let Some(topic) = self.uncleared.pop_first()
        {
            wire.clear(&topic);
        }
        if is_up && self.common_open == 0 && mem::take(&mut self.common_used) {
            wire.clear(&self.common);
        }
    }

    /// Whether the broker may be holding publishes back until it gets an acknowledgement.
    pub fn is_holding(&self) -> bool {
        !self.unacknowledged.is_empty()
    }

    /// A mark for [`Inbox::confirm`], if all is settled and there is something to confirm.
    pub fn mark(&self) -> Option<u64> {
        let is_settled =
            self.submitted.is_empty() && self.uncleared.is_empty() && !self.common_used;
        let is_due = !self.ledger.is_empty() || self.unswept >= SWEEP_AFTER;
        (is_settled && is_due).then_some(self.latest)
    }

    /// The broker has seen all that was sent before `mark` was taken.
    pub async fn confirm(&mut self, mark: u64, wire: &mut Wire) {
        if mark != self.latest {
            return;
        }
        if !mem::take(&mut self.ledger).is_empty() {
            self.save_ledger().await;
        }
        if self.unswept >= SWEEP_AFTER {
            self.unswept = 0;
            self.subscribe(wire);
        }
    }

    fn enter(&mut self, publish: &Publish, is_ready: bool) -> u64 {
        self.count += 1;
        if publish.qos != QoS::AtMostOnce {
            let publish = Publish { payload: Bytes::new(), ..publish.clone() };
            self.unacknowledged.insert(self.count, (publish, is_ready));
        }
        self.count
    }

    fn clear(&mut self, topic: &str) {
        if topic == self.common {
            self.common_used = true;
        } else {
            self.uncleared.insert(topic.to_owned());
        }
    }

    /// The bridge works in order, so this is on disk no later than what is submitted next.
    async fn save_ledger(&mut self) {
        let (id, ledger) = (self.workspace.clone(), self.ledger.clone());
        self.shared.bridge.spawn(move |core| core.save_redelivery_ids(&id, &ledger.0)).await;
    }
}

/// Only its id keeps a sealed message from being stored again each time it is replayed.
fn require_id(submission: Submission) -> Result<Submission, Malformed> {
    match submission.id {
        Some(_) => Ok(submission),
        None => Err(Malformed::new(None, "id: a sealed message needs one")),
    }
}
