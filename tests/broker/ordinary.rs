//! Ordinary MQTT with an `admin` credential. The same scenarios must pass on Mosquitto.

use std::net::SocketAddr;

use mship_harness::{Credential, brokers};

use crate::{
    Hub,
    raw::{
        Client, Connect, DISCONNECT, PUBACK, PUBCOMP, PUBREC, PUBREL, Publish, VERSIONS, Version,
    },
};

#[test]
fn ordinary_mqtt_works() {
    for version in VERSIONS {
        let hub = Hub::new();
        Broker { address: hub.serve.mqtt, version, credential: hub.admin.clone() }.check();
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn ordinary_mqtt_works_the_same_on_mosquitto() {
    for version in VERSIONS {
        let mosquitto = brokers::Broker::mosquitto();
        let credential = Credential { username: "any".into(), password: "any".into() };
        Broker { address: mosquitto.address(), version, credential }.check();
    }
}

struct Broker {
    address: SocketAddr,
    version: Version,
    credential: Credential,
}

impl Broker {
    fn check(&self) {
        self.retained();
        self.wildcards();
        self.qualities_of_service();
        self.exactly_once();
        self.wills();
        self.keep_alive();
        self.takeover();
        self.offline_queueing();
        self.unsubscribe();
        if self.version == Version::V5 {
            self.subscription_options();
            self.properties();
            self.flow_control();
        }
    }

    fn connect(&self) -> Connect {
        Connect::new(self.version, &self.credential)
    }

    fn open(&self, connect: Connect) -> Client {
        connect.open(self.address)
    }

    fn client(&self) -> Client {
        self.open(self.connect())
    }

    fn subscriber(&self, filter: &str, options: u8) -> Client {
        let mut client = self.client();
        assert_eq!(client.subscribe(filter, options), options & 3);
        client
    }

    fn retained(&self) {
        let (mut live, mut sender) = (self.subscriber("r/#", 1), self.client());
        sender.post(Publish::new("r/a", "old", 1).retained());
        sender.post(Publish::new("r/a", "new", 0).retained());
        assert_eq!(live.lines(), ["r/a=old q1", "r/a=new q0"]);
        live.subscribe("r/#", 1);
        assert_eq!(live.lines(), ["r/a=new q0 retained"], "a repeated SUBSCRIBE sends it again");

        sender.publish("r/a", "", 1);
        assert_eq!(self.subscriber("r/+", 1).lines(), ["r/a=new q0 retained"]);
        sender.post(Publish::new("r/a", "", 1).retained());
        assert_eq!(live.lines(), ["r/a= q1", "r/a= q1"]);
        assert_eq!(self.subscriber("r/#", 1).lines(), [""; 0]);

        for number in 0..300 {
            sender.post(Publish::new(&format!("r/{number}"), "x", 1).retained());
        }
        let mut late = self.subscriber("r/#", 1);
        assert!((0..300).all(|_| late.receive().retain));
    }

    fn wildcards(&self) {
        let topics = ["w", "w/", "w/a", "w/a/b", "w//b", "/w", "wé/a", "é", "$w/a"];
        let mut sender = self.client();
        for (filter, expected) in [
            ("w/#", &["w", "w/", "w/a", "w/a/b", "w//b"][..]),
            ("w/+", &["w/", "w/a"]),
            ("w/+/b", &["w/a/b", "w//b"]),
            ("+/a", &["w/a", "wé/a"]),
            ("+", &["w", "é"]),
            ("/+", &["/w"]),
            ("$w/#", &["$w/a"]),
        ] {
            let mut subscriber = self.subscriber(filter, 0);
            topics.iter().for_each(|topic| sender.publish(topic, "", 1));
            let received: Vec<_> = subscriber.drain().into_iter().map(|it| it.topic).collect();
            assert_eq!(received, expected, "{filter}");
        }
    }

    fn qualities_of_service(&self) {
        for granted in 0..=2 {
            let mut subscriber = self.subscriber("q", granted);
            for sent in 0..=2 {
                self.client().publish("q", "x", sent);
                assert_eq!(subscriber.lines(), [format!("q=x q{}", sent.min(granted))]);
            }
        }
    }

    fn exactly_once(&self) {
        let connect = self.connect().persistent("once");
        let (mut subscriber, mut sender) = (self.open(connect.clone()), self.client());
        subscriber.subscribe("once", 2);
        subscriber.acknowledges = false;
        for repeat in [false, true] {
            sender.write(&Publish { repeat, ..Publish::new("once", "x", 2) }.encode(self.version));
            sender.expect(PUBREC);
        }
        sender.send(PUBREL, &[0, 1]);
        sender.expect(PUBCOMP);

        let [received] = &subscriber.drain()[..] else { panic!("not exactly one") };
        subscriber.send(PUBREC, &received.id.to_be_bytes());
        subscriber.expect(PUBREL);
        subscriber.disconnect();
        let mut subscriber = self.open(connect);
        assert_eq!(subscriber.expect(PUBREL)[..2], received.id.to_be_bytes());
        assert_eq!(subscriber.lines(), [""; 0]);
    }

    fn wills(&self) {
        let mut heir = self.subscriber("will/#", 2);
        let will = |topic| self.connect().id("mortal").will(Publish::new(topic, "x", 1).retained());
        self.open(will("will/polite")).disconnect();
        drop(self.open(will("will/dropped")));
        assert_eq!(heir.receive().to_string(), "will/dropped=x q1");
        assert_eq!(self.subscriber("will/#", 2).lines(), ["will/dropped=x q1 retained"]);

        if self.version == Version::V5 {
            for (topic, reason) in [("will/short", 0x00), ("will/asked", 0x04)] {
                let mut mortal = self.open(will(topic));
                mortal.send(DISCONNECT, &[reason]);
                mortal.closed();
            }
            assert_eq!(heir.receive().topic, "will/asked");
        }
    }

    fn keep_alive(&self) {
        let mut heir = self.subscriber("silent", 0);
        let connect = self.connect().will(Publish::new("silent", "x", 0));
        self.open(Connect { keep_alive: 1, ..connect }).closed();
        assert_eq!(heir.receive().topic, "silent");
    }

    fn takeover(&self) {
        let mut heir = self.subscriber("twin/#", 0);
        let twin = |connect: Connect, topic| self.open(connect.will(Publish::new(topic, "x", 0)));
        let first = twin(self.connect().id("twin"), "twin/first");
        let second = twin(self.connect().persistent("twin"), "twin/second");
        first.closed();
        assert_eq!(heir.receive().topic, "twin/first");

        let third = twin(self.connect().persistent("twin"), "twin/third");
        second.closed();
        assert!(third.session_present());
        assert_eq!(heir.lines(), [""; 0], "a session that goes on sends no will");
    }

    fn offline_queueing(&self) {
        let (connect, mut sender) = (self.connect().persistent("away"), self.client());
        let mut away = self.open(connect.clone());
        assert!(!away.session_present());
        away.subscribe("o/#", 2);
        away.acknowledges = false;
        sender.publish("o/unacknowledged", "x", 1);
        away.receive();
        away.disconnect();
        for qos in 0..=2 {
            sender.publish("o/queued", "x", qos);
        }

        let mut back = self.open(connect.clone());
        assert!(back.session_present());
        let expected = ["o/unacknowledged=x q1 repeat", "o/queued=x q1", "o/queued=x q2"];
        assert_eq!(back.lines(), expected);
        back.disconnect();

        sender.publish("o/queued", "x", 1);
        let mut anew = self.open(Connect { clean: true, ..connect });
        assert!(!anew.session_present());
        assert_eq!(anew.lines(), [""; 0]);
    }

    fn unsubscribe(&self) {
        let connect = self.connect().persistent("leaver");
        let mut leaver = self.open(connect.clone());
        for filter in ["u/a", "u/b", "u/c"] {
            leaver.subscribe(filter, 1);
        }
        leaver.disconnect();
        let mut leaver = self.open(connect);
        let codes = leaver.unsubscribe(&["u/a", "u/unknown", "u/b"]);
        assert_eq!(codes, if self.version == Version::V5 { &[0, 0x11, 0][..] } else { &[] });
        ["u/a", "u/b", "u/c"].iter().for_each(|topic| self.client().publish(topic, "x", 1));
        assert_eq!(leaver.lines(), ["u/c=x q1"]);
    }

    fn subscription_options(&self) {
        let (no_local, as_published, if_new, never) = (0x04, 0x08, 0x10, 0x20);
        let mut own = self.subscriber("s", no_local);
        let mut faithful = self.subscriber("s", as_published);
        own.post(Publish::new("s", "x", 1).retained());
        assert_eq!(own.lines(), [""; 0]);
        assert_eq!(faithful.lines(), ["s=x q0 retained"]);

        assert_eq!(self.subscriber("s", never).lines(), [""; 0]);
        let mut twice = self.subscriber("s", if_new);
        twice.subscribe("s", if_new);
        assert_eq!(twice.lines(), ["s=x q0 retained"]);
    }

    fn properties(&self) {
        let (content_type, subscription_id) = (b"\x03\0\x04text", [0x0b, 42]);
        let mut subscriber = self.client();
        subscriber.subscribe_with("p", 0, &subscription_id);
        self.client().post(Publish::new("p", "x", 1).with(content_type));
        let properties = subscriber.receive().properties;
        assert_eq!(properties, [&subscription_id[..], content_type].concat());
    }

    fn flow_control(&self) {
        let (receive_two, small_packets) = ([0x21, 0, 2], [0x27, 0, 0, 0, 100]);
        let mut subscriber = self.open(self.connect().with(&receive_two).with(&small_packets));
        subscriber.subscribe("f", 1);
        subscriber.acknowledges = false;
        for payload in ["1", "2", "3"] {
            self.client().publish("f", payload, 1);
        }
        let first = subscriber.drain();
        assert_eq!(first.len(), 2);
        first.iter().for_each(|it| subscriber.send(PUBACK, &it.id.to_be_bytes()));
        assert_eq!(subscriber.lines(), ["f=3 q1"]);

        self.client().publish("f", [b'x'; 200], 0);
        self.client().publish("f", "small", 0);
        assert_eq!(subscriber.lines(), ["f=small q0"]);
    }
}
