//! One client's subscriptions, and the messages that wait for it. No I/O.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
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
    backlog::Backlog,
    topic,
    wire::Envelope,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(u64);

pub struct Session {
    pub id: SessionId,
    pub account: AccountId,
    pub identity: Arc<dyn Identity>,
    pub state: Mutex<State>,
    /// Tells the connection to look at `state`.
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

/// What a client asked for with one filter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub qos: u8,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub id: Option<usize>,
}

/// The options of all of a session's filters that match a topic, merged: it gets one copy.
#[derive(Clone, Default)]
pub struct Grant {
    qos: u8,
    retain_as_published: bool,
    ids: Vec<usize>,
}

impl Grant {
    pub fn add(&mut self, options: &Options) {
        self.qos = self.qos.max(options.qos);
        self.retain_as_published |= options.retain_as_published;
        self.ids.extend(options.id);
    }
}

pub struct Delivery {
    pub message: Arc<Message>,
    pub envelope: Envelope,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Awaits PUBACK or PUBREC.
    Publish,
    /// Awaits PUBCOMP.
    Release,
    Done,
}

/// How far a persistent session has got on a topic of marked messages.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// Everything up to here has been queued.
    queued: u64,
    /// The latest mark that was published.
    latest: u64,
    /// `queued` when the present connection began.
    resumed: u64,
}

/// Marked messages that a session lacks.
pub struct Gap {
    pub topic: Arc<str>,
    pub after: u64,
    pub through: u64,
}

#[derive(Default)]
pub struct State {
    /// Each filter holds a share of its credential's limit.
    pub filters: BTreeMap<Arc<str>, (Options, OwnedSemaphorePermit)>,
    /// The client's QoS 2 publishes that it has not released: each one's id, and a hash of it.
    pub unreleased: HashMap<u16, u64>,
    pub persistent: bool,
    /// The queue passed its limit and was dropped. The client must be told before it gets more.
    pub overflowed: bool,
    /// The session is from an earlier run, so its view of retained messages may be stale.
    pub restored: bool,
    /// The host has a copy.
    pub saved: bool,
    online: bool,
    queue: VecDeque<Delivery>,
    /// In the order sent. Ids count up, and only the front leaves, so none is used twice.
    inflight: VecDeque<Delivery>,
    /// How many of `inflight` the present connection has sent.
    sent: usize,
    last_id: u16,
    backlog: Backlog,
    progress: BTreeMap<Arc<str>, Progress>,
}

impl State {
    pub fn connect(&mut self, persistent: bool) {
        (self.online, self.persistent, self.sent) = (true, persistent, 0);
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

    /// What the session's filters grant on `topic`.
    pub fn grant(&self, topic: &str) -> Grant {
        let mut grant = Grant::default();
        let matching = self.filters.iter().filter(|(filter, _)| topic::matches(topic, filter));
        matching.for_each(|(_, (options, _))| grant.add(options));
        grant
    }

    /// Offers a message as it is published.
    pub fn offer(&mut self, message: &Arc<Message>, grant: &Grant) {
        if let Some(mark) = message.mark.filter(|_| self.persistent && grant.qos > 0) {
            let progress = self.progress.entry(message.topic.clone()).or_default();
            let is_next = progress.queued >= progress.latest && mark > progress.queued;
            progress.latest = progress.latest.max(mark);
            if !is_next || !self.online || self.overflowed {
                return;
            }
            progress.queued = mark;
        }
        if self.online || message.qos.min(grant.qos) > 0 {
            self.push(message, grant, message.retain && grant.retain_as_published);
        }
    }

    /// Offers a retained message, unless the session gets it anyway as one that it missed.
    pub fn offer_retained(&mut self, message: &Arc<Message>, grant: &Grant) {
        let progress = self.progress.get(&message.topic);
        if message.mark.zip(progress).is_none_or(|(mark, progress)| mark <= progress.resumed) {
            self.push(message, grant, true);
        }
    }

    fn push(&mut self, message: &Arc<Message>, grant: &Grant, retain: bool) {
        if self.overflowed {
            return;
        }
        let qos = message.qos.min(grant.qos);
        let subscription_ids = grant.ids.clone();
        let envelope = Envelope { qos, retain, subscription_ids, ..Envelope::default() };
        self.queue.push_back(Delivery {
            message: message.clone(),
            envelope,
            stage: Stage::Publish,
        });
        if !self.backlog.add(message.size()) {
            for (topic, mark) in self.marks() {
                self.progress.entry(topic).or_default().queued = mark;
            }
            (self.queue, self.inflight) = Default::default();
            self.backlog.clear();
            (self.sent, self.overflowed) = (0, true);
        }
    }

    /// Gives `send` the next delivery, if there is one that `window` allows. `send` returns false
    /// for one that the client cannot take, which then counts as done.
    pub fn send_next(&mut self, window: u16, send: impl FnOnce(&Delivery) -> bool) -> bool {
        let has_room = self.sent < window.into();
        if self.sent == self.inflight.len() {
            let next = self.queue.pop_front_if(|next| has_room || next.envelope.qos == 0);
            let Some(mut delivery) = next else { return false };
            let expired = delivery.message.expired();
            if expired || delivery.envelope.qos == 0 {
                self.backlog.remove(delivery.message.size());
                if !expired {
                    send(&delivery);
                }
                return true;
            }
            self.last_id = self.last_id % u16::MAX + 1;
            delivery.envelope.id = self.last_id;
            self.inflight.push_back(delivery);
        } else if !has_room {
            return false;
        }
        let delivery = &mut self.inflight[self.sent];
        if delivery.stage != Stage::Done && !send(delivery) {
            delivery.stage = Stage::Done;
        }
        delivery.envelope.repeat = true;
        self.sent += 1;
        self.retire();
        true
    }

    /// Takes an acknowledgement, in any order. Returns whether [`State::marks`] may have moved.
    pub fn acknowledge(&mut self, id: u16, stage: Stage) -> bool {
        let mut open = self.inflight.iter_mut().filter(|it| it.stage != Stage::Done);
        let Some(delivery) = open.find(|it| it.envelope.id == id) else { return false };
        delivery.stage = stage;
        let marked = delivery.message.mark.is_some();
        self.retire();
        marked
    }

    fn retire(&mut self) {
        while let Some(done) = self.inflight.pop_front_if(|it| it.stage == Stage::Done) {
            self.backlog.remove(done.message.size());
            self.sent = self.sent.saturating_sub(1);
        }
    }

    /// Notes the latest mark on a topic. If the session did not follow it, it does from `start` on.
    pub fn follow(&mut self, topic: &Arc<str>, start: u64, latest: u64) {
        if self.persistent && self.grant(topic).qos > 0 {
            let new = Progress { queued: start, latest, resumed: start };
            let progress = self.progress.entry(topic.clone()).or_insert(new);
            progress.latest = progress.latest.max(latest);
        }
    }

    /// Stops following the topics under `filter` that no other filter asks for.
    pub fn unfollow(&mut self, filter: &str) {
        let mut progress = std::mem::take(&mut self.progress);
        progress.retain(|topic, _| !topic::matches(topic, filter) || self.grant(topic).qos > 0);
        self.progress = progress;
    }

    /// What to fetch from the host next. None while there are other things to send.
    pub fn gap(&self) -> Option<Gap> {
        if !self.queue.is_empty() || self.overflowed || self.backlog.is_long() {
            return None;
        }
        let mut behind = self.progress.iter().filter(|(_, it)| it.queued < it.latest);
        let (topic, progress) = behind.find(|(topic, _)| self.grant(topic).qos > 0)?;
        Some(Gap { topic: topic.clone(), after: progress.queued, through: progress.latest })
    }

    /// Takes the host's answer to [`State::gap`].
    pub fn fill(&mut self, gap: Gap, missed: Vec<Message>) {
        if self.overflowed {
            return;
        }
        let grant = self.grant(&gap.topic);
        if missed.is_empty() {
            self.progress.entry(gap.topic.clone()).or_default().queued = gap.through;
        }
        for message in missed {
            let mark = message.mark.unwrap_or(gap.through);
            if !self.overflowed {
                self.progress.entry(gap.topic.clone()).or_default().queued = mark;
                self.push(&Arc::new(message), &grant, false);
            }
        }
    }

    /// For each followed topic, the mark up to which the client has acknowledged everything.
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
