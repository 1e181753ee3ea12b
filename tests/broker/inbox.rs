//! How publishes to an inbox, and requests, are handed to the bridge and answered.

use mship_harness::topic;
use serde_json::json;

use crate::{
    Hub,
    raw::{
        Connect, DISCONNECT, PUBACK, PUBCOMP, PUBREC, PUBREL, Publish, VERSIONS,
        Version::{V3, V5},
        packet,
    },
};

#[test]
fn a_pipelined_burst_is_stored_and_acknowledged_in_order() {
    let hub = Hub::new();
    let (mut sender, mut follower) = (hub.connect(V3, &hub.operator), hub.connect(V3, &hub.admin));
    follower.subscribe(&topic("change"), 0);
    // More than the bridge's queue holds, with a rejection now and then.
    let text = |id: u16| if id.is_multiple_of(100) { String::new() } else { id.to_string() };
    let publish = |id| Publish { id, ..Publish::new(&topic("inbox"), text(id), 1) }.encode(V3);
    sender.write(&(1..=5000).flat_map(publish).collect::<Vec<_>>());
    for id in 1..=5000_u16 {
        assert_eq!(sender.expect(PUBACK), id.to_be_bytes());
        if !text(id).is_empty() {
            assert_eq!(follower.receive().json()["message"]["text"], text(id));
        }
    }
}

#[test]
fn what_a_client_sent_is_stored_though_it_leaves_at_once() {
    let hub = Hub::new();
    let mut follower = hub.serve.connect(&hub.operator);
    follower.subscribe(&topic("state"));
    let mut sender = hub.connect(V3, &hub.operator);
    let burst = Publish::new(&topic("inbox"), "hello", 0).encode(V3).repeat(500);
    sender.write(&[burst, packet(DISCONNECT, &[])].concat());
    drop(sender);
    follower.expect("state", |state| state["threads"] == 500);
}

#[test]
fn a_rejection_is_a_receipt_and_on_mqtt_5_a_reason_code() {
    let hub = Hub::new();
    for (version, code) in VERSIONS.into_iter().zip([0, 0x99]) {
        let mut client = hub.connect(version, &hub.operator);
        client.subscribe(&topic("receipt"), 1);
        for (payload, cause) in [(vec![0xff], "UTF-8"), (vec![b'x'; 3 << 20], "too large")] {
            assert_eq!(client.try_publish(Publish::new(&topic("inbox/m"), payload, 1)), Some(code));
            let receipt = client.receive().json();
            assert_eq!((&receipt["id"], &receipt["status"]), (&json!("m"), &json!("rejected")));
            assert!(receipt["error"].as_str().unwrap().contains(cause), "{receipt}");
        }
        client.publish(&topic("inbox"), "still here", 1);
    }
}

#[test]
fn an_unserved_inbox_is_never_acknowledged_as_a_success() {
    let mut hub = Hub::new();
    let publish = Publish::new("ws/nobody/inbox", "x", 1);
    assert_eq!(hub.connect(V3, &hub.operator).try_publish(publish.clone()), None);
    assert_eq!(hub.connect(V5, &hub.operator).try_publish(publish), Some(0x80));
    hub.serve.process.expect_log("no workspace 'nobody'");
}

#[test]
fn bare_text_at_qos_2_is_stored_once_however_often_it_is_repeated() {
    let hub = Hub::new();
    let publish = Publish::new(&topic("inbox"), "once", 2);
    for repeat in [false, true, true] {
        let mut client = Connect::new(V3, &hub.operator).persistent("app").open(hub.serve.mqtt);
        client.write(&Publish { repeat, ..publish.clone() }.encode(V3));
        client.expect(PUBREC);
    }
    assert_eq!(hub.site.json(&["inbox"]).as_array().unwrap().len(), 1);
}

#[test]
fn qos_2_is_exactly_once_across_crashes_of_serve() {
    let mut hub = Hub::new();
    let publish = Publish::new(&topic("inbox"), "yes", 2);
    // After its PUBREL, the same packet id and text are another message.
    for stored in [1, 2] {
        for repeat in [false, true] {
            let mut client = Connect::new(V3, &hub.operator).persistent("app").open(hub.serve.mqtt);
            client.write(&Publish { repeat, ..publish.clone() }.encode(V3));
            let packet_id = client.expect(PUBREC);
            if repeat {
                client.send(PUBREL, &packet_id);
                client.expect(PUBCOMP);
            }
            hub.restart(|_| {});
        }
        assert_eq!(hub.site.json(&["threads"]).as_array().unwrap().len(), stored);
    }

    // A restarted `serve` may have missed a PUBREL, so there only DUP marks a repeat.
    for stored in [3, 4] {
        let mut client = Connect::new(V3, &hub.operator).persistent("app").open(hub.serve.mqtt);
        client.write(&publish.encode(V3));
        client.expect(PUBREC);
        hub.restart(|_| {});
        assert_eq!(hub.site.json(&["threads"]).as_array().unwrap().len(), stored);
    }
}

#[test]
fn a_new_message_under_an_unreleased_packet_id_is_stored() {
    let hub = Hub::new();
    for text in ["before the crash", "after it"] {
        let mut client = Connect::new(V3, &hub.operator).persistent("app").open(hub.serve.mqtt);
        client.write(&Publish::new(&topic("inbox"), text, 2).encode(V3));
        client.expect(PUBREC);
        assert_eq!(hub.site.json(&["inbox"])[0]["pending"], text);
    }
}

#[test]
fn a_retained_message_is_stored_once_and_not_kept() {
    let hub = Hub::new();
    let mut client = hub.connect(V5, &hub.admin);
    client.post(Publish::new(&topic("inbox/m"), "hello", 1).retained());
    client.post(Publish::new(&topic("inbox/m"), "", 1).retained());
    client.subscribe(&topic("inbox/#"), 1);
    assert_eq!(client.drain(), []);
    assert_eq!(hub.site.json(&["inbox"])[0]["id"], "m");
}

#[test]
fn a_will_can_write_to_the_inbox() {
    let hub = Hub::new();
    let mut waiter = hub.site.start(&["inbox", "wait"]);
    let will = Publish::new(&topic("inbox"), "my battery died", 1);
    drop(Connect::new(V3, &hub.operator).will(will).open(hub.serve.mqtt));
    assert_eq!(waiter.finish().json()["threads"][0]["pending"], "my battery died");
}

#[test]
fn stopping_sends_no_will_and_says_why() {
    let hub = Hub::new();
    let will = Publish::new(&topic("inbox"), "last words", 1);
    let client = Connect::new(V5, &hub.operator).will(will).open(hub.serve.mqtt);
    hub.serve.stop();
    assert_eq!(client.closed().1, Some(0x8b));
    assert_eq!(hub.site.json(&["inbox"]), json!([]));
}

#[test]
fn a_response_goes_to_the_asking_connection_alone() {
    let hub = Hub::new();
    let (mut asker, mut other) = (hub.connect(V3, &hub.operator), hub.connect(V3, &hub.operator));
    other.subscribe("ws/+/response/#", 1);
    asker.publish("ws/_/request/me", json!({"id": "r", "op": "hello"}).to_string(), 1);
    let response = asker.receive();
    assert_eq!(response.topic, "ws/_/response/me");
    assert_eq!(response.json()["result"]["workspaces"], json!(["work"]));
    assert_eq!(other.drain(), []);
}
