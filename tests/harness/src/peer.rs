//! An MQTT 3.1.1 client that plays an operator or a dashboard.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    process,
    sync::{
        atomic::{AtomicU64, Ordering},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Instant,
};

use rumqttc::{Client, Event, MqttOptions, Packet, Publish, QoS};
use serde_json::{Value, json};

use crate::{PATIENCE, text, topic};

#[derive(Clone, Debug)]
pub struct Credential {
    pub username: String,
    pub password: String,
}

impl From<&Value> for Credential {
    fn from(added: &Value) -> Credential {
        Credential { username: text(added, "username"), password: text(added, "password") }
    }
}

/// One connection, which is not made again once it breaks.
pub struct Peer {
    client: Client,
    incoming: Receiver<Packet>,
    /// Packets that came while another was waited for.
    passed: VecDeque<Packet>,
    filters: Vec<String>,
}

impl Peer {
    #[track_caller]
    pub fn connect(broker: SocketAddr, credential: Option<&Credential>) -> Peer {
        let mut options = MqttOptions::new(fresh_id(), broker.ip().to_string(), broker.port());
        if let Some(Credential { username, password }) = credential {
            options.set_credentials(username, password);
        }
        Peer::with_options(options)
    }

    #[track_caller]
    pub fn with_options(mut options: MqttOptions) -> Peer {
        let most = options.max_packet_size().max(4 << 20);
        options.set_max_packet_size(most, most);
        let (client, mut connection) = Client::new(options, 64);
        connection.eventloop.network_options.set_tcp_nodelay(true);
        connection.eventloop.network_options.set_connection_timeout(PATIENCE.as_secs());
        let (packets, incoming) = mpsc::channel();
        thread::spawn(move || {
            for event in connection.iter().map_while(Result::ok) {
                if let Event::Incoming(packet) = event {
                    packets.send(packet).ok();
                }
            }
        });
        let mut peer = Peer { client, incoming, passed: VecDeque::new(), filters: Vec::new() };
        peer.packet(|it| matches!(it, Packet::ConnAck(_))).expect("the broker refused us");
        peer
    }

    /// Returns once the broker has confirmed it. Asking twice subscribes once.
    #[track_caller]
    pub fn subscribe(&mut self, filter: &str) {
        if !self.filters.iter().any(|known| known == filter) {
            self.filters.push(filter.to_owned());
            self.client.subscribe(filter, QoS::AtLeastOnce).unwrap();
            self.packet(|it| matches!(it, Packet::SubAck(_))).expect("closed before the SUBACK");
        }
    }

    /// Publishes at QoS 1 without waiting. Gives false if the connection has ended.
    pub fn post(&self, topic: &str, payload: impl Into<Vec<u8>>, retain: bool) -> bool {
        self.client.publish(topic, QoS::AtLeastOnce, retain, payload).is_ok()
    }

    /// Waits for the next PUBACK. Gives false if the connection ends first.
    #[track_caller]
    pub fn acknowledged(&mut self) -> bool {
        self.packet(|it| matches!(it, Packet::PubAck(_))).is_some()
    }

    /// Publishes at QoS 1, and says whether a PUBACK came.
    #[track_caller]
    pub fn publish(&mut self, topic: &str, payload: impl Into<Vec<u8>>) -> bool {
        self.post(topic, payload, false) && self.acknowledged()
    }

    /// The next publish on a topic that matches `filter`, or none if the connection ends first.
    #[track_caller]
    pub fn receive(&mut self, filter: &str) -> Option<Publish> {
        match self
            .packet(|it| matches!(it, Packet::Publish(it) if rumqttc::matches(&it.topic, filter)))?
        {
            Packet::Publish(publish) => Some(publish),
            _ => None,
        }
    }

    /// Subscribes to a channel of the workspace, and skips to the next payload that `wanted` takes.
    #[track_caller]
    pub fn expect(&mut self, channel: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.subscribe(&topic(channel));
        loop {
            let publish = self.receive(&topic(channel)).expect("the connection ended");
            let payload = serde_json::from_slice(&publish.payload).unwrap_or_default();
            if wanted(&payload) {
                return payload;
            }
        }
    }

    /// Skips to the next `listener` with this state and PID.
    #[track_caller]
    pub fn expect_listener(&mut self, state: &str, pid: Option<u32>) {
        self.expect("listener", |it| it["state"] == state && it["pid"] == json!(pid));
    }

    /// Publishes to the workspace's inbox, and gives the next receipt.
    #[track_caller]
    pub fn submit(&mut self, payload: impl Into<Vec<u8>>) -> Value {
        self.subscribe(&topic("receipt"));
        assert!(self.publish(&topic("inbox"), payload), "the connection ended");
        self.expect("receipt", |_| true)
    }

    /// Sends a message, and gives its receipt. One with no id is given one.
    #[track_caller]
    pub fn send(&mut self, mut message: Value) -> Value {
        if message["id"].is_null() {
            message["id"] = fresh_id().into();
        }
        self.subscribe(&topic("receipt"));
        assert!(self.publish(&topic("inbox"), message.to_string()), "the connection ended");
        self.expect("receipt", |receipt| receipt["id"] == message["id"])
    }

    /// Makes a request in the workspace, and gives the whole response.
    #[track_caller]
    pub fn request(&mut self, op: &str, args: Value) -> Value {
        let id = fresh_id();
        self.subscribe(&topic("response/peer"));
        let request = json!({"id": id, "op": op, "args": args}).to_string();
        assert!(self.publish(&topic("request/peer"), request), "the connection ended");
        self.expect("response/peer", |response| response["id"] == id.as_str())
    }

    /// Drops the packets that came while others were waited for, so that later waits do not search them.
    pub fn forget_passed(&mut self) {
        self.passed.clear();
    }

    /// The first packet that `wanted` takes, or none if the connection ends first.
    #[track_caller]
    pub fn packet(&mut self, wanted: impl Fn(&Packet) -> bool) -> Option<Packet> {
        if let Some(at) = self.passed.iter().position(&wanted) {
            return self.passed.remove(at);
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.incoming.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(packet) if wanted(&packet) => return Some(packet),
                Ok(packet) => self.passed.push_back(packet),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {
                    panic!("nothing came but {:.4000}", format!("{:?}", self.passed))
                }
            }
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.client.try_disconnect().ok();
    }
}

fn fresh_id() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("p{}-{}-x", process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}
