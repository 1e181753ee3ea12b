//! A broker with one client, the host. Devices publish and listen without a connection.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use rumqttc::{
    ConnAck, ConnectReturnCode, Packet, PubAck, Publish, QoS, SubAck, SubscribeReasonCode, matches,
};

/// Mosquitto's defaults, for QoS 1 publishes to one client.
const IN_FLIGHT: usize = 20;
const QUEUED: usize = 1000;

/// How a broker misbehaves. Fractions are chances for each publish.
#[derive(Clone, Default)]
pub struct Faults {
    pub drops: f64,
    pub repeats: f64,
    pub reorders: f64,
    /// It publishes an earlier publish again, as it was, changed or on another topic.
    pub lies: f64,
    pub disconnects: f64,
    /// A larger packet is dropped, or with `hangs_up`, ends the connection.
    pub packet_bytes: Option<usize>,
    pub hangs_up: bool,
    /// It acknowledges and drops what the host publishes past ten in a second.
    pub drops_excess: bool,
    /// It acknowledges and drops what the host publishes to these filters.
    pub denied: Vec<&'static str>,
}

#[derive(Default)]
pub struct Broker {
    pub faults: Faults,
    pub rng: fastrand::Rng,
    pub retained: BTreeMap<String, Publish>,
    pub filters: BTreeMap<String, QoS>,
    pub is_connected: bool,
    pub to_host: VecDeque<Packet>,
    pub to_devices: Vec<Publish>,
    pub excess_publishes: usize,
    will: Option<Publish>,
    queued: VecDeque<Publish>,
    in_flight: Vec<Publish>,
    last_packet_id: u16,
    accepted: VecDeque<Duration>,
    delayed: Vec<Publish>,
    recording: Vec<Publish>,
}

impl Broker {
    pub fn handle_packet(&mut self, packet: Packet, now: Duration) {
        match packet {
            Packet::Connect(connect) => {
                let will = connect.last_will.unwrap();
                self.will = Some(retained(&will.topic, will.message.to_vec()));
                self.is_connected = true;
                self.to_host
                    .push_back(Packet::ConnAck(ConnAck::new(ConnectReturnCode::Success, true)));
                let again = self.in_flight.iter().map(|it| Publish { dup: true, ..it.clone() });
                self.to_host.extend(again.map(Packet::Publish));
            }
            Packet::Subscribe(subscribe) => {
                let codes = subscribe.filters.iter().map(|it| SubscribeReasonCode::Success(it.qos));
                self.to_host
                    .push_back(Packet::SubAck(SubAck::new(subscribe.pkid, codes.collect())));
                for filter in subscribe.filters {
                    let matching =
                        self.retained.values().filter(|it| matches(&it.topic, &filter.path));
                    let mut matching: Vec<_> = matching.cloned().collect();
                    self.rng.shuffle(&mut matching);
                    matching.into_iter().for_each(|it| self.deliver(it, filter.qos));
                    self.filters.insert(filter.path, filter.qos);
                }
                assert!(self.filters.len() <= 10, "hosted brokers allow ten subscriptions");
            }
            Packet::Publish(publish) => self.handle_host_publish(publish, now),
            Packet::PubAck(ack) => {
                assert_eq!(self.in_flight.remove(0).pkid, ack.pkid, "PUBACKs are in order");
            }
            Packet::PingReq => self.to_host.push_back(Packet::PingResp),
            Packet::Disconnect => {
                self.will = None;
                self.disconnect();
            }
            other => panic!("unexpected {other:?}"),
        }
        self.send_queued();
    }

    fn handle_host_publish(&mut self, publish: Publish, now: Duration) {
        if self.is_too_large(&publish) && self.faults.hangs_up
            || self.chance(self.faults.disconnects)
        {
            return self.disconnect();
        }
        self.to_host.push_back(Packet::PubAck(PubAck::new(publish.pkid)));
        self.accepted.retain(|time| now < *time + Duration::from_secs(1));
        if self.faults.drops_excess && self.accepted.len() >= 10 {
            self.excess_publishes += 1;
        } else if !self.faults.denied.iter().any(|filter| matches(&publish.topic, filter)) {
            self.accepted.push_back(now);
            self.publish(publish);
        }
    }

    pub fn disconnect(&mut self) {
        self.is_connected = false;
        self.to_host.clear();
        if let Some(will) = self.will.take() {
            self.route(will);
        }
    }

    /// Takes a publish from anyone.
    pub fn publish(&mut self, publish: Publish) {
        if self.is_too_large(&publish) || self.chance(self.faults.drops) {
            return;
        }
        if self.chance(self.faults.reorders) {
            return self.delayed.push(publish);
        }
        let repeat = self.chance(self.faults.repeats).then(|| publish.clone());
        let delayed = std::mem::take(&mut self.delayed);
        self.recording.push(Publish { retain: false, ..publish.clone() });
        let lie = self.chance(self.faults.lies).then(|| self.make_up());
        for publish in [publish].into_iter().chain(repeat).chain(delayed).chain(lie) {
            self.route(publish);
        }
        self.send_queued();
    }

    fn make_up(&mut self) -> Publish {
        let [mut lie, other] = [(); 2].map(|()| self.rng.choice(&self.recording).unwrap().clone());
        match self.rng.u8(..3) {
            0 => lie.topic = other.topic,
            1 => lie.payload.truncate(self.rng.usize(..=lie.payload.len())),
            _ => {}
        }
        lie
    }

    fn route(&mut self, publish: Publish) {
        if publish.retain && publish.payload.is_empty() {
            self.retained.remove(&publish.topic);
        } else if publish.retain {
            self.retained.insert(publish.topic.clone(), publish.clone());
        }
        let publish = Publish { retain: false, ..publish };
        let matching = self.filters.iter().filter(|(filter, _)| matches(&publish.topic, filter));
        for qos in matching.map(|(_, qos)| *qos).collect::<Vec<_>>() {
            self.deliver(publish.clone(), qos);
        }
        self.to_devices.push(publish);
    }

    fn deliver(&mut self, publish: Publish, qos: QoS) {
        let publish = Publish { qos, ..publish };
        if qos == QoS::AtLeastOnce && self.queued.len() < QUEUED {
            self.queued.push_back(publish);
        } else if qos == QoS::AtMostOnce && self.is_connected {
            self.to_host.push_back(Packet::Publish(publish));
        }
    }

    fn send_queued(&mut self) {
        while self.is_connected
            && self.in_flight.len() < IN_FLIGHT
            && let Some(mut publish) = self.queued.pop_front()
        {
            self.last_packet_id = self.last_packet_id % u16::MAX + 1;
            publish.pkid = self.last_packet_id;
            self.in_flight.push(publish.clone());
            self.to_host.push_back(Packet::Publish(publish));
        }
    }

    /// As when the host has been away for longer than the broker keeps a session.
    pub fn forget_session(&mut self) {
        self.filters.clear();
        self.queued.clear();
        self.in_flight.clear();
    }

    fn is_too_large(&self, publish: &Publish) -> bool {
        self.faults.packet_bytes.is_some_and(|limit| publish.size() > limit)
    }

    fn chance(&mut self, fraction: f64) -> bool {
        self.rng.f64() < fraction
    }
}

pub fn retained(topic: &str, payload: Vec<u8>) -> Publish {
    Publish { retain: true, ..Publish::new(topic, QoS::AtLeastOnce, payload) }
}
