//! The publishes that wait to be sent, and those in flight.
//!
//! Responses with a body are *bulk*. They go when nothing else waits, and only as many are in
//! flight as keep the network busy, so that little is ahead of a message that comes next.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use mship_protocol::limits::SMALL_CHUNK_BYTES;
use rumqttc::{Publish, QoS};

use super::size_limit::SAFE_BYTES;

/// The most that is in flight, apart from bulk.
const WINDOW_PUBLISHES: usize = 64;
const WINDOW_BYTES: usize = 512 * 1024;

/// How many bulk publishes may be in flight: at least, at first and at most.
const LEAST_BULK: f64 = 2.0;
const FIRST_BULK: f64 = 16.0;
const MOST_BULK: f64 = 512.0;

/// The most bulk in flight, which matters for a reader that takes no chunks.
const BULK_BYTES: usize = 2 << 20;

/// The bulk window shrinks while its PUBACKs take this much longer than the quickest did.
const TARGET_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct OutgoingPublish {
    pub topic: String,
    pub payload: Bytes,
    pub retain: bool,
    /// Its number in [`Echoes`](super::echoes::Echoes), if it has to come back.
    pub echo: Option<u64>,
}

impl OutgoingPublish {
    pub fn new(topic: String, payload: impl Into<Bytes>) -> OutgoingPublish {
        OutgoingPublish { topic, payload: payload.into(), retain: false, echo: None }
    }

    /// An empty payload clears the topic.
    pub fn retained(topic: String, payload: impl Into<Bytes>) -> OutgoingPublish {
        OutgoingPublish { retain: true, ..OutgoingPublish::new(topic, payload) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Normal,
    Bulk,
}

pub struct InFlight {
    packet_id: u16,
    priority: Priority,
    sent: Duration,
    pub bytes: usize,
    pub echo: Option<u64>,
}

/// The publishes of one priority.
#[derive(Default)]
struct Lane {
    queued: VecDeque<OutgoingPublish>,
    queued_bytes: usize,
    inflight: usize,
    inflight_bytes: usize,
}

pub struct SendQueue {
    lanes: [Lane; 2],
    /// Oldest first.
    inflight: VecDeque<InFlight>,
    last_packet_id: u16,
    bulk_window: f64,
    quickest_ack: Duration,
    /// When the latest PUBACK came, or the first publish after a pause was sent.
    last_progress: Duration,
}

impl SendQueue {
    pub fn new() -> SendQueue {
        SendQueue {
            lanes: Default::default(),
            inflight: VecDeque::new(),
            last_packet_id: 0,
            bulk_window: FIRST_BULK,
            quickest_ack: Duration::MAX,
            last_progress: Duration::ZERO,
        }
    }

    pub fn push(&mut self, priority: Priority, publish: OutgoingPublish) {
        let lane = &mut self.lanes[priority as usize];
        lane.queued_bytes += publish.topic.len() + publish.payload.len();
        lane.queued.push_back(publish);
    }

    pub fn queued_bytes(&self, priority: Priority) -> usize {
        self.lanes[priority as usize].queued_bytes
    }

    pub fn queued(&self, priority: Priority) -> usize {
        self.lanes[priority as usize].queued.len()
    }

    pub fn drop_bulk(&mut self) {
        let lane = &mut self.lanes[Priority::Bulk as usize];
        lane.queued.clear();
        lane.queued_bytes = 0;
    }

    /// Whether few publishes a second get through, as at a broker that limits their rate.
    pub fn is_slow(&self) -> bool {
        self.bulk_window <= LEAST_BULK + 2.0
    }

    pub fn is_idle(&self) -> bool {
        self.inflight.is_empty() && self.lanes.iter().all(|lane| lane.queued.is_empty())
    }

    /// The priority of the next publish, if the window has room for it.
    pub fn ready(&self) -> Option<Priority> {
        let [normal, bulk] = &self.lanes;
        if !normal.queued.is_empty() {
            let has_room =
                normal.inflight < WINDOW_PUBLISHES && normal.inflight_bytes < WINDOW_BYTES;
            return has_room.then_some(Priority::Normal);
        }
        let has_room =
            bulk.inflight < self.bulk_window as usize && bulk.inflight_bytes < BULK_BYTES;
        (has_room && !bulk.queued.is_empty()).then_some(Priority::Bulk)
    }

    pub fn pop(&mut self, now: Duration) -> Option<Publish> {
        let priority = self.ready()?;
        let packet_id = self.next_packet_id();
        let lane = &mut self.lanes[priority as usize];
        let OutgoingPublish { topic, payload, retain, echo } = lane.queued.pop_front()?;
        let bytes = payload.len();
        lane.queued_bytes -= topic.len() + bytes;
        lane.inflight += 1;
        lane.inflight_bytes += bytes;
        if self.inflight.is_empty() {
            self.last_progress = now;
        }
        self.inflight.push_back(InFlight { packet_id, priority, sent: now, bytes, echo });
        Some(Publish { dup: false, qos: QoS::AtLeastOnce, retain, topic, pkid: packet_id, payload })
    }

    pub fn next_packet_id(&mut self) -> u16 {
        self.last_packet_id = self.last_packet_id.checked_add(1).unwrap_or(1);
        self.last_packet_id
    }

    /// Returns the publishes that are no longer in flight. PUBACKs come in order, so those that
    /// were sent before this one will get none.
    pub fn handle_puback(&mut self, packet_id: u16, now: Duration) -> Vec<InFlight> {
        let Some(at) = self.inflight.iter().position(|it| it.packet_id == packet_id) else {
            return Vec::new();
        };
        self.last_progress = now;
        let done: Vec<_> = self.inflight.drain(..=at).collect();
        for publish in &done {
            let lane = &mut self.lanes[publish.priority as usize];
            lane.inflight -= 1;
            lane.inflight_bytes -= publish.bytes;
            if publish.priority == Priority::Bulk {
                self.adjust_bulk_window(now.saturating_sub(publish.sent), publish.bytes);
            }
        }
        done
    }

    fn adjust_bulk_window(&mut self, delay: Duration, bytes: usize) {
        // The short last chunk of a payload would set a time that no full one can meet.
        if bytes >= SMALL_CHUNK_BYTES {
            self.quickest_ack = self.quickest_ack.min(delay);
        }
        let step = if delay.saturating_sub(self.quickest_ack) < TARGET_DELAY { 1.0 } else { -0.5 };
        // A window that is not in use has not been tested, and must not grow.
        let in_use = self.lanes[Priority::Bulk as usize].inflight as f64 + 1.0;
        if step < 0.0 || 2.0 * in_use >= self.bulk_window {
            self.bulk_window = (self.bulk_window + step).clamp(LEAST_BULK, MOST_BULK);
        }
    }

    /// Since when a PUBACK has been awaited in vain.
    pub fn stalled_since(&self) -> Option<Duration> {
        (!self.inflight.is_empty()).then_some(self.last_progress)
    }

    /// The size of the largest publish in flight, if some brokers would not carry it.
    pub fn oversized_in_flight(&self) -> Option<usize> {
        self.inflight.iter().map(|it| it.bytes).max().filter(|bytes| *bytes > SAFE_BYTES)
    }
}
