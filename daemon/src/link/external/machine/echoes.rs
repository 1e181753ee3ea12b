//! Publishes that the link waits to get back through its own subscriptions.
//!
//! Brokers acknowledge what they drop: for an access rule, a size, a rate or a full queue. Only a
//! publish that has come back is known to have been passed on.

use std::{collections::BTreeSet, time::Duration};

use super::{send_queue::OutgoingPublish, size_limit::SAFE_BYTES};

/// How long after its PUBACK a publish counts as lost.
pub const ECHO_TIMEOUT: Duration = Duration::from_secs(2);

/// A large one gets more time, at this many bytes a second.
const SLOW_RATE: u64 = 128 * 1024;

/// A publish is given up after this many drops, or this many timeouts in a row.
const MAX_DROPS: u32 = 3;
const MAX_TIMEOUTS: u32 = 30;

struct Awaited {
    publish: OutgoingPublish,
    /// None until its PUBACK.
    deadline: Option<Duration>,
    /// It is kept until those before it on its topic have come back too.
    has_returned: bool,
    /// How often it was overdue since the broker last delivered other traffic.
    timeouts: u32,
    /// How often it was overdue although nothing could have delayed it.
    drops: u32,
    /// Other publishes have come since it was sent, so it may be behind them in a queue.
    may_be_delayed: bool,
}

#[derive(Default)]
pub struct Echoes {
    /// In the order sent.
    awaited: Vec<Awaited>,
    count: u64,
}

/// What was found overdue.
#[derive(Default)]
pub struct Overdue {
    pub resend: Vec<OutgoingPublish>,
    /// Nothing explains one of the losses but that the broker dropped the publish.
    pub has_drop: bool,
    /// The topics on which a publish was lost too often.
    pub denied: Vec<String>,
    /// The size of a large publish that was lost too often.
    pub too_large: Option<usize>,
}

impl Echoes {
    /// Returns the publish to send.
    pub fn expect(&mut self, publish: OutgoingPublish) -> OutgoingPublish {
        self.count += 1;
        let publish = OutgoingPublish { echo: Some(self.count), ..publish };
        self.awaited.push(Awaited {
            publish: publish.clone(),
            deadline: None,
            has_returned: false,
            timeouts: 0,
            drops: 0,
            may_be_delayed: false,
        });
        publish
    }

    pub fn forget(&mut self, is_match: impl Fn(&str) -> bool) {
        self.awaited.retain(|it| !is_match(&it.publish.topic));
    }

    pub fn is_awaiting(&self, is_match: impl Fn(&str) -> bool) -> bool {
        self.awaited.iter().any(|it| is_match(&it.publish.topic))
    }

    pub fn handle_puback(&mut self, echo: u64, now: Duration) {
        if let Some(it) = self.awaited.iter_mut().find(|it| it.publish.echo == Some(echo)) {
            let transfer =
                Duration::from_millis(it.publish.payload.len() as u64 * 1000 / SLOW_RATE);
            it.deadline = Some(now + ECHO_TIMEOUT + transfer);
        }
    }

    /// Returns whether this publish was awaited.
    pub fn handle_publish(&mut self, topic: &str, payload: &[u8]) -> bool {
        let is_same = |it: &&mut Awaited| {
            !it.has_returned && it.publish.topic == topic && it.publish.payload == payload
        };
        let Some(awaited) = self.awaited.iter_mut().find(is_same) else { return false };
        awaited.has_returned = true;
        let mut is_leading = true;
        self.awaited.retain(|it| {
            let is_on_topic = it.publish.topic == topic;
            is_leading &= !is_on_topic || it.has_returned;
            !(is_on_topic && is_leading)
        });
        true
    }

    /// The broker has delivered mail or a part of a file, which may be ahead of the echoes.
    pub fn on_other_traffic(&mut self) {
        for it in &mut self.awaited {
            it.may_be_delayed = true;
            it.timeouts = 0;
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.awaited.iter().filter(|it| !it.has_returned).filter_map(|it| it.deadline).min()
    }

    /// All that follows a lost publish on its topic is sent again too, so that the last one is
    /// retained. `is_busy` says that the broker may be waiting for the link's own PUBACKs.
    pub fn handle_timeout(&mut self, now: Duration, is_busy: bool) -> Overdue {
        let is_late = |it: &&Awaited| !it.has_returned && it.deadline.is_some_and(|at| at <= now);
        let late: BTreeSet<_> =
            self.awaited.iter().filter(is_late).map(|it| it.publish.topic.clone()).collect();
        let mut uncounted = late.clone();
        let mut overdue = Overdue::default();
        for it in self.awaited.iter_mut().filter(|it| late.contains(&it.publish.topic)) {
            if uncounted.remove(&it.publish.topic) {
                it.count_timeout(is_busy, &mut overdue);
            }
            // A new number, so that the PUBACK of the earlier copy starts no timer.
            self.count += 1;
            it.publish.echo = Some(self.count);
            it.deadline = None;
            it.has_returned = false;
            it.may_be_delayed = false;
            overdue.resend.push(it.publish.clone());
        }
        overdue
    }
}

impl Awaited {
    fn count_timeout(&mut self, is_busy: bool, overdue: &mut Overdue) {
        let is_drop = !is_busy && !self.may_be_delayed;
        let bytes = self.publish.payload.len();
        self.timeouts += 1;
        self.drops += u32::from(is_drop);
        overdue.has_drop |= is_drop && bytes <= SAFE_BYTES;
        if self.drops < MAX_DROPS && self.timeouts < MAX_TIMEOUTS {
            return;
        }
        if bytes > SAFE_BYTES {
            overdue.too_large = Some(bytes);
        } else {
            overdue.denied.push(self.publish.topic.clone());
        }
    }
}
