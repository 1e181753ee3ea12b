//! A host, a broker and a way for an operator to reach the one through the other.

use std::collections::BTreeSet;

use mship_harness::{Background, Credential, Peer, Serve, Site, brokers::Broker, text};
use mship_protocol::seal::{Key, SecretKey};
use rumqttc::Publish;
use serde_json::Value;

use crate::operator::{Operator, invite};

pub const UP: &str = "the link is up";

/// Pairing needs an address to give to phones. The tests' own clients do not use it.
pub const PHONE_BROKER: [&str; 2] = ["--phone-broker", "wss://localhost/mqtt"];

pub struct Rig {
    // Dropped in this order, so that `serve` ends before its folder does.
    pub serve: Option<Serve>,
    pub site: Site,
    /// None stands for the embedded one.
    broker: Option<Broker>,
    flags: Vec<String>,
    credential: Option<Credential>,
    pub key: Option<Key>,
}

impl Rig {
    pub fn embedded() -> Rig {
        let mut rig = Rig::new(None, &[]);
        rig.credential = Some(rig.site.device("phone", "operator"));
        rig
    }

    pub fn plain(broker: Broker) -> Rig {
        let url = broker.url();
        Rig::new(Some(broker), &[&["--broker", &url, "--plain"], &PHONE_BROKER[..]].concat())
    }

    pub fn sealed(broker: Broker) -> Rig {
        let url = broker.url();
        Rig::sealed_with(broker, &["--broker", &url])
    }

    pub fn sealed_with(broker: Broker, flags: &[&str]) -> Rig {
        let mut rig = Rig::new(Some(broker), &[flags, &PHONE_BROKER].concat());
        rig.key = Some(rig.pair());
        rig
    }

    fn new(broker: Option<Broker>, flags: &[&str]) -> Rig {
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let mut rig =
            Rig { serve: None, site: Site::new(), broker, flags, credential: None, key: None };
        rig.start();
        rig
    }

    pub fn pair(&self) -> Key {
        Operator::pair(self.broker().connect(), &invite(&self.site), SecretKey::random()).unwrap()
    }

    /// Starts `serve`, and waits for its link.
    pub fn start(&mut self) {
        let flags: Vec<_> = self.flags.iter().map(String::as_str).collect();
        self.serve = Some(self.site.serve_with(&flags));
        if self.broker.is_some() {
            self.expect_log(UP);
        }
    }

    /// Registers another workspace, and waits for its link.
    pub fn add_workspace(&mut self, id: &str) {
        let mut init = self.site.command(&["init", "--id", id]);
        Background::start(init.current_dir(self.site.mkdir(id))).finish().ok();
        assert!(self.expect_log(UP).contains(id));
    }

    pub fn stop(&mut self) {
        self.serve.take().unwrap().stop();
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.serve = None;
    }

    #[track_caller]
    pub fn expect_log(&mut self, words: &str) -> String {
        self.serve.as_mut().unwrap().process.expect_log(words)
    }

    /// The most memory that `serve` has had, in bytes.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        let pid = self.serve.as_ref().unwrap().process.pid();
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let (_, peak) = status.split_once("VmHWM:").unwrap();
        peak.split_whitespace().next().unwrap().parse::<usize>().unwrap() * 1024
    }

    pub fn broker(&self) -> &Broker {
        self.broker.as_ref().unwrap()
    }

    pub fn broker_mut(&mut self) -> &mut Broker {
        self.broker.as_mut().unwrap()
    }

    pub fn operator(&self) -> Operator {
        let peer = match &self.credential {
            Some(credential) => self.serve.as_ref().unwrap().connect(credential),
            None => self.broker().connect(),
        };
        Operator::new(peer, self.key.clone())
    }

    pub fn reply(&self, thread: &str, text: &str) {
        let mut reply = self.site.command(&["reply", thread, "-"]);
        Background::with_input(&mut reply, text.as_bytes()).finish().ok();
    }

    /// The texts of a thread, in the order in which they were stored.
    pub fn texts(&self, thread: &str) -> Vec<String> {
        let read = self.site.json(&["messages", thread]);
        read["messages"].as_array().unwrap().iter().map(|it| text(it, "text")).collect()
    }

    /// The subject of every thread, oldest first.
    pub fn subjects(&self) -> Vec<String> {
        let threads = self.site.json(&["threads"]);
        threads.as_array().unwrap().iter().rev().map(|it| text(it, "subject")).collect()
    }
}

/// What `status` says of the workspace's link.
pub fn link(site: &Site) -> Value {
    site.json(&["status"])["broker"]["links"][0].take()
}

/// A client of the external broker that subscribes to everything.
pub fn spy(rig: &Rig) -> Peer {
    let mut spy = rig.broker().connect();
    spy.subscribe("#");
    spy
}

/// All that `spy` has been sent up to now.
pub fn overheard(spy: &mut Peer) -> Vec<Publish> {
    assert!(spy.publish("fence", "."));
    std::iter::from_fn(|| spy.receive("#").filter(|it| it.topic != "fence")).collect()
}

/// Waits until the broker retains nothing under `filter`.
pub fn expect_cleared(broker: &Broker, filter: &str) {
    let mut peer = broker.connect();
    peer.subscribe(filter);
    peer.subscribe("fence");
    assert!(peer.publish("fence", "."));
    let (mut retained, mut has_all) = (BTreeSet::new(), false);
    while !has_all || !retained.is_empty() {
        let publish = peer.receive("#").unwrap();
        has_all |= publish.topic == "fence";
        if publish.payload.is_empty() {
            retained.remove(&publish.topic);
        } else if publish.retain {
            retained.insert(publish.topic);
        }
    }
}
