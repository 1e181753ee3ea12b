//! The packets that MQTT says to refuse.

use mship_broker::limits::USER_PROPERTIES;
use mship_harness::topic;

use crate::{
    Hub,
    raw::{
        CONNACK, Client, Connect, DISCONNECT, PINGREQ, PINGRESP, PUBACK, PUBCOMP, PUBREC, PUBREL,
        Publish, VERSIONS,
        Version::{self, V3, V5},
        packet, string, tcp,
    },
};

const MALFORMED: u8 = 0x81;
const PROTOCOL_ERROR: u8 = 0x82;
const TOO_LARGE: u8 = 0x95;

const USER_PROPERTY: &[u8] = b"\x26\0\x01k\0\x01v";
const WILDCARD_RESPONSE_TOPIC: &[u8] = b"\x08\0\x03a/#";

/// The code of the CONNACK that `bytes` get, or none if the connection ends without one.
fn connack(hub: &Hub, version: Version, bytes: &[u8]) -> Option<u8> {
    let mut client = Client::on(version, tcp(hub.serve.mqtt));
    client.write(bytes);
    client.next(CONNACK).map(|body| body[1])
}

#[test]
fn a_malformed_connect_is_refused() {
    let hub = Hub::new();
    for version in VERSIONS {
        let good = Connect::new(version, &hub.admin);
        let with_flag = |flag: u8| {
            let mut bytes = good.encode();
            bytes[9] |= flag;
            bytes
        };
        for (why, bytes) in [
            ("the reserved flag", with_flag(1)),
            ("a will's QoS and no will", with_flag(8)),
            ("NUL in the client id", good.clone().id("a\0b").encode()),
            ("a byte after the password", packet(0x10, &[&good.encode()[2..], &[0]].concat())),
        ] {
            assert_eq!(
                connack(&hub, version, &bytes),
                (version == V5).then_some(MALFORMED),
                "{why}"
            );
        }
        assert_eq!(connack(&hub, version, &good.encode()), Some(0));
    }
    let only_password = packet(0x10, b"\0\x04MQTT\x04\x42\0\0\0\0\0\x01p");
    assert_eq!(connack(&hub, V3, &only_password), None);
    assert_eq!(connack(&hub, V3, &[PINGREQ, 0]), None);
}

#[test]
fn a_connect_with_forbidden_properties_is_refused() {
    let hub = Hub::new();
    let connect = || Connect::new(V5, &hub.admin);
    let will = Publish::new("a", "x", 0).with(WILDCARD_RESPONSE_TOPIC);
    for (why, connect) in [
        ("a maximum packet size of 0", connect().with(&[0x27, 0, 0, 0, 0])),
        ("a receive maximum of 0", connect().with(&[0x21, 0, 0])),
        ("a repeated property", connect().with(&[0x21, 0, 1, 0x21, 0, 1])),
        ("a flag of 2", connect().with(&[0x17, 2])),
        ("authentication data alone", connect().with(&[0x16, 0, 0])),
        ("a wildcard in the will's response topic", connect().will(will)),
    ] {
        assert_eq!(connect.code(hub.serve.mqtt), PROTOCOL_ERROR, "{why}");
    }
    let code = |count| connect().with(&USER_PROPERTY.repeat(count)).code(hub.serve.mqtt);
    assert_eq!([USER_PROPERTIES, USER_PROPERTIES + 1].map(code), [0, TOO_LARGE]);
}

/// Checks that `bytes` end a connection unanswered, with `reason` on MQTT 5.
#[track_caller]
fn assert_refused(hub: &Hub, version: Version, why: &str, bytes: &[u8], reason: u8) {
    let open = || hub.connect(version, &hub.admin);
    let mut client = open();
    client.write(&[bytes, &[PINGREQ, 0]].concat());
    assert_eq!(client.next(PINGRESP), None, "{why}");
    let mut client = open();
    client.write(bytes);
    assert_eq!(client.closed().1, (version == V5).then_some(reason), "{why}");
}

#[test]
fn a_forbidden_packet_ends_the_connection() {
    let hub = Hub::new();
    for version in VERSIONS {
        let with_id = |first, id: u8, rest: &[u8]| {
            packet(first, &[&[0, id], &version.block(&[])[..], rest].concat())
        };
        let reserved_option = if version == V5 { 0x40 } else { 0x04 };
        let repeat = Publish { repeat: true, ..Publish::new("a", "x", 0) };
        for (why, bytes, reason) in [
            ("a reserved option", with_id(0x82, 1, &[0, 1, b'a', reserved_option]), MALFORMED),
            ("SUBSCRIBE with id 0", with_id(0x82, 0, b"\0\x01a\0"), MALFORMED),
            ("NUL in a filter", with_id(0x82, 1, b"\0\x01\0\0"), MALFORMED),
            ("SUBSCRIBE with no filter", with_id(0x82, 1, &[]), PROTOCOL_ERROR),
            ("UNSUBSCRIBE with id 0", with_id(0xa2, 0, &string("a")), MALFORMED),
            ("UNSUBSCRIBE with no filter", with_id(0xa2, 1, &[]), PROTOCOL_ERROR),
            ("DUP at QoS 0", repeat.encode(version), MALFORMED),
            ("PINGREQ with a body", packet(PINGREQ, &[0]), MALFORMED),
        ] {
            assert_refused(&hub, version, why, &bytes, reason);
        }
        for first in [PUBACK, PUBREC, PUBREL, PUBCOMP] {
            assert_refused(&hub, version, "id 0", &packet(first, &[0, 0]), MALFORMED);
            assert_refused(&hub, version, "too long", &packet(first, &[0, 1, 0, 0, 0]), MALFORMED);
        }
    }
}

#[test]
fn a_packet_with_forbidden_properties_ends_the_connection() {
    let hub = Hub::new();
    let publish = |properties: &[u8]| Publish::new("a", "x", 0).with(properties).encode(V5);
    for (why, bytes, reason) in [
        ("a wildcard in the response topic", publish(WILDCARD_RESPONSE_TOPIC), PROTOCOL_ERROR),
        ("a payload format of 2", publish(&[0x01, 2]), PROTOCOL_ERROR),
        ("a repeated property", publish(&[0x01, 0, 0x01, 0]), PROTOCOL_ERROR),
        ("NUL in a user property", publish(b"\x26\0\x01\0\0\0"), MALFORMED),
        ("a property that runs into the payload", publish(&[0x01]), MALFORMED),
        ("subscription identifier 0", packet(0x82, b"\0\x01\x02\x0b\0\0\x01a\0"), PROTOCOL_ERROR),
        ("a padded length", vec![PINGREQ, 0x80, 0], MALFORMED),
        ("a late session expiry", packet(DISCONNECT, &[0, 5, 0x11, 0, 0, 0, 1]), PROTOCOL_ERROR),
    ] {
        assert_refused(&hub, V5, why, &bytes, reason);
    }
}

#[test]
fn a_reply_that_is_too_large_for_the_client_is_skipped_and_logged() {
    let mut hub = Hub::new();
    let connect = Connect::new(V5, &hub.operator).with(&[0x27, 0, 0, 4, 0]);
    let mut client = connect.open(hub.serve.mqtt);
    client.subscribe(&topic("reply"), 1);
    let thread = hub.site.send("hello");
    for text in ["secret ".repeat(500).as_str(), "short"] {
        hub.site.run(&["reply", &thread, text]).ok();
    }
    assert_eq!(client.receive().json()["text"], "short");
    let line = hub.serve.process.expect_log("skipped a message");
    assert!(line.contains(&topic("reply")) && line.contains("'operator'"), "{line}");
    assert!(!line.contains("secret"), "{line}");
}
