//! A host, a broker and a phone, with a simulated clock and network.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;
use mship_bridge::{Now, Reader};
use mship_protocol::requests::link::Cause;
use rumqttc::{Packet, Publish};

use super::{
    super::{Config, Incoming, Link, Session, link_error},
    broker::{Broker, Faults},
    device::Phone,
    mailbox::Mailbox,
};

pub const SECOND: Duration = Duration::from_secs(1);

/// One direction of the host's connection.
pub struct Pipe {
    pub latency: Duration,
    pub bytes_per_second: f64,
    /// The least time for a packet, as at a broker that limits a rate by reading slowly.
    pub packet_time: Duration,
    busy_until: Duration,
    packets: VecDeque<(Duration, Packet)>,
}

impl Pipe {
    /// 20 Mbit/s, and 100 ms there and back.
    fn new() -> Pipe {
        Pipe {
            latency: Duration::from_millis(50),
            bytes_per_second: 2.5e6,
            packet_time: Duration::ZERO,
            busy_until: Duration::ZERO,
            packets: VecDeque::new(),
        }
    }

    fn push(&mut self, packet: Packet, now: Duration) {
        let mut time = Duration::from_secs_f64(packet.size() as f64 / self.bytes_per_second);
        if matches!(packet, Packet::Publish(_)) {
            time = time.max(self.packet_time);
        }
        self.busy_until = self.busy_until.max(now) + time;
        self.packets.push_back((self.busy_until + self.latency, packet));
    }

    fn next_arrival(&self) -> Option<Duration> {
        self.packets.front().map(|(at, _)| *at)
    }

    fn pop(&mut self, now: Duration) -> Option<Packet> {
        self.packets.pop_front_if(|(at, _)| *at <= now).map(|(_, packet)| packet)
    }

    fn clear(&mut self) {
        self.packets.clear();
        self.busy_until = Duration::ZERO;
    }
}

pub struct World {
    pub time: Duration,
    pub broker: Broker,
    pub mailbox: Mailbox,
    pub phone: Phone,
    pub up: Pipe,
    down: Pipe,
    pub plain: bool,
    pub session: Option<Session>,
    /// The link while it has no connection, and when it makes the next.
    waiting: Option<(Link, Duration)>,
    /// All that was published, but for what the broker dropped.
    pub published: Vec<Publish>,
}

impl World {
    /// The host is not running yet.
    pub fn new(seed: u64, faults: Faults) -> World {
        let (mailbox, phone) = (Mailbox::new(), Phone::new());
        mailbox.pair(Reader { key: phone.key.clone(), preferences: phone.preferences });
        let mut broker = Broker::default();
        broker.faults = faults;
        broker.rng = fastrand::Rng::with_seed(seed);
        World {
            time: SECOND,
            broker,
            mailbox,
            phone,
            up: Pipe::new(),
            down: Pipe::new(),
            plain: false,
            session: None,
            waiting: None,
            published: Vec::new(),
        }
    }

    pub fn now(&self) -> Now {
        Now { wall: Timestamp::UNIX_EPOCH + self.time, uptime: self.time }
    }

    /// Starts the host, after killing it if it runs.
    pub fn start(&mut self) {
        self.kill();
        let config = Config {
            workspace: "w".parse().unwrap(),
            host: "h".parse().unwrap(),
            login: None,
            keyring: self.mailbox.keyring.clone(),
            plain: self.plain,
            discovery: false,
        };
        self.waiting = Some((Link::new(config, self.now(), self.broker.rng.u64(..)), self.time));
    }

    pub fn start_until_up(&mut self) {
        self.start();
        assert!(self.run_until(60 * SECOND, |it| it.mailbox.is_up), "{:?}", self.mailbox.errors);
    }

    pub fn kill(&mut self) {
        self.session = None;
        self.waiting = None;
        self.drop_connection();
    }

    fn drop_connection(&mut self) {
        self.broker.disconnect();
        self.up.clear();
        self.down.clear();
        self.mailbox.events.set_connected(false);
        self.mailbox.is_up = false;
    }

    pub fn publish(&mut self, publishes: impl IntoIterator<Item = Publish>) {
        publishes.into_iter().for_each(|publish| self.broker.publish(publish));
    }

    /// Repeats a request every three seconds, as the app does, and returns its response's body.
    pub fn request(&mut self, id: &str, op: &str, body: &[u8]) -> Vec<u8> {
        for _ in 0..100 {
            self.publish(self.phone.request(id, op, body));
            self.run_until(3 * SECOND, |it| it.phone.find("response", id).is_some());
            if let Some(response) = self.phone.find("response", id) {
                return response.body.clone();
            }
        }
        panic!("no response to {id}: {:?}", self.mailbox.errors);
    }

    pub fn run_for(&mut self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Returns whether `is_done` came true within `time`.
    pub fn run_until(&mut self, time: Duration, is_done: impl Fn(&World) -> bool) -> bool {
        let end = self.time + time;
        loop {
            self.poll_session();
            self.poll_broker();
            if is_done(self) || self.time >= end {
                return is_done(self);
            }
            let wakes = [
                self.up.next_arrival(),
                self.down.next_arrival(),
                self.session.as_ref().map(Session::poll_timeout),
                self.waiting.as_ref().map(|(_, at)| *at),
            ];
            self.time = wakes.into_iter().flatten().fold(end, Duration::min).max(self.time);
            self.handle_next_input();
        }
    }

    fn handle_next_input(&mut self) {
        let now = self.now();
        let Some(session) = &mut self.session else {
            if let Some((link, _)) = self.waiting.take_if(|(_, at)| *at <= now.uptime) {
                self.mailbox.events.set_connected(true);
                self.session = Some(link.connect(self.mailbox.saved.clone(), now));
            }
            return;
        };
        if let Some(packet) = self.up.pop(self.time) {
            self.broker.handle_packet(packet, self.time);
            if !self.broker.is_connected {
                session.handle_disconnect(link_error(Cause::Unreachable, "closed", now));
            }
        } else if let Some(packet) = self.down.pop(self.time) {
            session.handle_packet(Incoming::Packet(packet), now);
        } else if session.poll_timeout() <= self.time {
            session.handle_timeout(now);
        }
    }

    fn poll_broker(&mut self) {
        for packet in self.broker.to_host.drain(..) {
            self.down.push(packet, self.time);
        }
        for publish in self.broker.to_devices.drain(..) {
            self.phone.handle_publish(&publish, self.time);
            self.published.push(publish);
        }
    }

    /// Follows the order of calls that the machine asks for.
    fn poll_session(&mut self) {
        let now = self.now();
        let Some(session) = &mut self.session else { return };
        loop {
            if session.wants_event()
                && let Some(event) = self.mailbox.events.pop()
            {
                session.handle_event(event, now);
            } else if let Some(packet) = session.poll_transmit(now) {
                self.up.push(packet, self.time);
            } else if let Some(action) = session.poll_action() {
                if let Some(completion) = self.mailbox.perform(action, &self.phone.key) {
                    session.handle_completion(completion, now);
                }
            } else {
                break;
            }
        }
        let Some(outcome) = session.poll_end() else { return };
        let mut link = self.session.take().unwrap().into_link();
        self.drop_connection();
        if let Err(error) = outcome {
            let (error, pause) = link.handle_failure(error, now);
            self.mailbox.errors.push(error);
            self.waiting = Some((link, self.time + pause));
        }
    }
}
