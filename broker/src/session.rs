//! One client's subscriptions, and the messages that wait for it. No I/O.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OwnedSemaphorePermit};

use crate::{
    Identity, Message,
    account::{Account, AccountId},
    auth::Unreleased,
    backlog::Backlog,
    codec::PublishOptions,
    topic,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(u64);

pub struct Session {
    pub id: SessionId,
    pub account: AccountId,
    pub identity: Arc<dyn Identity>,
    pub state: Mutex<State>,
    /// Wakes the connection when `state` has something to send.
    pub changed: Notify,
}

impl Session {
    pub fn new(identity: Arc<dyn Identity>, account: &Account) -> Arc<Session> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = SessionId(NEXT.fetch_add(1, Ordering::Relaxed));
        let state = State { backlog: Backlog::new(account.queued.clone()), ..State::default() };
        Arc::new(Session {
            id,
            account: account.id,
            identity,
            state: Mutex::new(state),
            changed: Notify::new(),
        })
    }
}

/// The options of one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub qos: u8,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub id: Option<usize>,
}

/// The merged options of all of a session's filters that match a topic. It gets one copy.
#[derive(Clone, Default)]
pub struct MergedOptions {
    qos: u8,
    retain_as_published: bool,
    ids: Vec<usize>,
}

impl MergedOptions {
    pub fn add(&mut self, options: &Options) {
        self.qos = self.qos.max(options.qos);
        self.retain_as_published |= options.retain_as_published;
        self.ids.extend(options.id);
    }
}

pub struct Delivery {
    pub message: Arc<Message>,
    pub options: PublishOptions,
    pub stage: Stage,
}

impl Delivery {
    /// The size that counts towards memory limits. Its packet is no larger.
    fn size(&self) -> usize {
        self.message.size() + size_of_val(&self.options.subscription_ids[..])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Awaits PUBACK or PUBREC.
    Publish,
    /// Awaits PUBCOMP.
    Release,
    Done,
}

/// A persistent session's position on a topic of marked messages.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// Everything up to here has been queued.
    queued: u64,
    /// The latest mark that was published.
    latest: u64,
    /// The value of `queued` when the current connection began.
    resumed: u64,
}

/// A range of marked messages that a session has missed.
pub struct Gap {
    pub topic: Arc<str>,
    pub after: u64,
    pub through: u64,
}

#[derive(Default)]
pub struct State {
    /// Each filter holds one permit of the account's limit on filters.
    pub filters: BTreeMap<Arc<str>, (Options, OwnedSemaphorePermit)>,
    /// The client's QoS 2 publishes that await PUBREL, by packet id.
    pub awaiting_pubrel: HashMap<u16, Unreleased>,
    pub persistent: bool,
    /// The queue passed its limit and was dropped. The client must be told before it gets more.
    pub overflowed: bool,
    /// The session is from an earlier run, so its view of retained messages may be stale.
    pub restored: bool,
    /// The application has stored a copy.
    pub saved: bool,
    online: bool,
    queue: VecDeque<Delivery>,
    /// In the order sent. Ids increase and only the front is removed, so no two have the same id.
    inflight: VecDeque<Delivery>,
    /// How many of `inflight` the current connection has sent.
    sent: usize,
    last_id: u16,
    backlog: Backlog,
    progress: BTreeMap<Arc<str>, Progress>,
}

impl State {
    pub fn connect(&mut self, persistent: bool) {
        self.online = true;
        self.persistent = persistent;
        self.sent = 0;
        for progress in self.progress.values_mut() {
            progress.resumed = progress.queued;
        }
    }

    pub fn disconnect(&mut self) {
        self.online = false;
    }

    pub fn options(&self) -> BTreeMap<Arc<str>, Options> {
        self.filters.iter().map(|(filter, (options, _))| (filter.clone(), *options)).collect()
    }

    /// The merged options of the session's filters that match `topic`.
    pub fn merged_options(&self, topic: &str) -> MergedOptions {
        let mut merged = MergedOptions::default();
        let matching = self.filters.iter().filter(|(filter, _)| topic::matches(topic, filter));
        matching.for_each(|(_, (options, _))| merged.add(options));
        merged
    }

    /// Queues a new message. If it is marked and the session is offline or behind, this only
    /// records the mark, and the message is fetched later: see [`State::gap`].
    pub fn enqueue(&mut self, message: &Arc<Message>, merged: &MergedOptions) {
        if let Some(mark) = message.mark.filter(|_| self.persistent && merged.qos > 0) {
            let progress = self.progress.entry(message.topic.clone()).or_default();
            let is_next = progress.queued >= progress.latest && mark > progress.queued;
            progress.latest = progress.latest.max(mark);
            if !is_next || !self.online || self.overflowed {
                return;
            }
            progress.queued = mark;
        }
        if self.online || message.qos.min(merged.qos) > 0 {
            self.push(message, merged, message.retain && merged.retain_as_published);
        }
    }

    /// Queues a retained message, unless the session will get it anyway as a missed or new one.
    pub fn enqueue_retained(&mut self, message: &Arc<Message>, merged: &MergedOptions) {
        let progress = self.progress.get(&message.topic);
        if message.mark.zip(progress).is_none_or(|(mark, progress)| mark <= progress.resumed) {
            self.push(message, merged, true);
        }
    }

    fn push(&mut self, message: &Arc<Message>, merged: &MergedOptions, retain: bool) {
        if self.overflowed {
            return;
        }
        let qos = message.qos.min(merged.qos);
        let subscription_ids = merged.ids.clone();
        let options = PublishOptions { qos, retain, subscription_ids, ..PublishOptions::default() };
        let delivery = Delivery { message: message.clone(), options, stage: Stage::Publish };
        let fits = self.backlog.add(delivery.size());
        self.queue.push_back(delivery);
        if !fits {
            for (topic, mark) in self.marks() {
                self.progress.entry(topic).or_default().queued = mark;
            }
            (self.queue, self.inflight) = Default::default();
            self.backlog.clear();
            self.sent = 0;
            self.overflowed = true;
        }
    }

    /// The size of the next delivery. None if there is none, or it has to wait because `window`
    /// deliveries are in flight.
    pub fn next_size(&self, window: u16) -> Option<usize> {
        let next = self.inflight.get(self.sent).or(self.queue.front())?;
        (self.sent < window.into() || next.options.qos == 0).then(|| next.size())
    }

    /// Passes the delivery that [`State::next_size`] found to `send`, which returns false if the
    /// packet is too large for the client. The delivery then counts as done.
    pub fn send_next(&mut self, send: impl FnOnce(&Delivery) -> bool) {
        if self.sent == self.inflight.len() {
            let Some(mut delivery) = self.queue.pop_front() else { return };
            trim(&mut self.queue);
            let expired = delivery.message.expired();
            if expired || delivery.options.qos == 0 {
                self.backlog.remove(delivery.size());
                if !expired {
                    send(&delivery);
                }
                return;
            }
            self.last_id = self.last_id % u16::MAX + 1;
            delivery.options.id = self.last_id;
            self.inflight.push_back(delivery);
        }
        let delivery = &mut self.inflight[self.sent];
        if delivery.stage != Stage::Done && !send(delivery) {
            delivery.stage = Stage::Done;
        }
        delivery.options.dup = true;
        self.sent += 1;
        self.remove_done();
    }

    /// Records an acknowledgement, in any order. Returns whether [`State::marks`] may have changed.
    pub fn acknowledge(&mut self, id: u16, stage: Stage) -> bool {
        let mut open = self.inflight.iter_mut().filter(|it| it.stage != Stage::Done);
        let Some(delivery) = open.find(|it| it.options.id == id) else { return false };
        delivery.stage = stage;
        let marked = delivery.message.mark.is_some();
        self.remove_done();
        marked
    }

    /// Drops the messages with one of `tags`. One that is in flight is not sent again.
    pub fn discard(&mut self, tags: &HashSet<u64>) {
        let is_tagged = |it: &Delivery| it.message.tag.is_some_and(|tag| tags.contains(&tag));
        self.queue.iter().filter(|it| is_tagged(it)).for_each(|it| self.backlog.remove(it.size()));
        self.queue.retain(|it| !is_tagged(it));
        self.inflight.iter_mut().filter(|it| is_tagged(it)).for_each(|it| it.stage = Stage::Done);
        self.remove_done();
    }

    fn remove_done(&mut self) {
        while let Some(done) = self.inflight.pop_front_if(|it| it.stage == Stage::Done) {
            self.backlog.remove(done.size());
            self.sent = self.sent.saturating_sub(1);
        }
        trim(&mut self.inflight);
    }

    /// Records a topic's latest mark. A session that is new to the topic starts after `start`.
    pub fn track(&mut self, topic: &Arc<str>, start: u64, latest: u64) {
        if self.persistent && self.merged_options(topic).qos > 0 {
            let new = Progress { queued: start, latest, resumed: start };
            let progress = self.progress.entry(topic.clone()).or_insert(new);
            progress.latest = progress.latest.max(latest);
        }
    }

    /// Forgets the position on topics that match `filter` and no remaining filter.
    pub fn untrack(&mut self, filter: &str) {
        let mut progress = std::mem::take(&mut self.progress);
        progress.retain(|topic, _| {
            !topic::matches(topic, filter) || self.merged_options(topic).qos > 0
        });
        self.progress = progress;
    }

    /// The missed messages to fetch from the application next. None while others are queued.
    pub fn gap(&self) -> Option<Gap> {
        if !self.queue.is_empty() || self.overflowed || self.backlog.exceeds_share() {
            return None;
        }
        let mut behind = self.progress.iter().filter(|(_, it)| it.queued < it.latest);
        let (topic, progress) = behind.find(|(topic, _)| self.merged_options(topic).qos > 0)?;
        Some(Gap { topic: topic.clone(), after: progress.queued, through: progress.latest })
    }

    /// Queues the messages that were fetched for `gap`.
    pub fn fill(&mut self, gap: Gap, missed: Vec<Message>) {
        if self.overflowed {
            return;
        }
        let merged = self.merged_options(&gap.topic);
        if missed.is_empty() {
            self.progress.entry(gap.topic.clone()).or_default().queued = gap.through;
        }
        for message in missed {
            let mark = message.mark.unwrap_or(gap.through);
            if !self.overflowed {
                self.progress.entry(gap.topic.clone()).or_default().queued = mark;
                self.push(&Arc::new(message), &merged, false);
            }
        }
    }

    /// For each topic of marked messages, the mark up to which the client has acknowledged all.
    pub fn marks(&self) -> BTreeMap<Arc<str>, u64> {
        let mut marks: BTreeMap<_, _> =
            self.progress.iter().map(|(topic, it)| (topic.clone(), it.queued)).collect();
        let open = self.inflight.iter().chain(&self.queue).filter(|it| it.stage == Stage::Publish);
        for Delivery { message, .. } in open {
            if let Some((open, mark)) = message.mark.zip(marks.get_mut(&message.topic)) {
                *mark = open.saturating_sub(1).min(*mark);
            }
        }
        marks
    }
}

/// Frees the room that a burst has left in `deliveries`.
fn trim(deliveries: &mut VecDeque<Delivery>) {
    let enough = 2 * deliveries.len().max(4);
    if deliveries.capacity() > 2 * enough {
        deliveries.shrink_to(enough);
    }
}
