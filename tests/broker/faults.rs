//! What kills or misleads a stock rumqttd, beyond what `ordinary` covers.

use crate::{
    Hub,
    raw::{
        CONNACK, Client, Connect, PINGREQ, PINGRESP, PUBACK, Publish, VERSIONS,
        Version::{V3, V5},
        packet, string, tcp,
    },
};

#[test]
fn a_stalled_subscriber_is_replaced_under_its_id_and_then_drains() {
    let hub = Hub::new();
    let connect = Connect::new(V3, &hub.admin).id("stalled");
    let mut stalled = connect.open(hub.serve.mqtt);
    stalled.subscribe("bulk", 0);
    let mut sender = hub.connect(V3, &hub.admin);
    (0..300).for_each(|_| sender.publish("bulk", vec![0; 50_000], 1));
    connect.open(hub.serve.mqtt).disconnect();
    stalled.closed();
    hub.assert_alive();
}

#[test]
fn shared_subscriptions_and_aliases_are_advertised_as_missing_and_refused() {
    let hub = Hub::new();
    let mut client = Connect::new(V5, &hub.admin).persistent("x").open(hub.serve.mqtt);
    let (largest_packet, no_sharing) = ([0x27, 0, 0x10, 0, 0], [0x2a, 0]);
    assert_eq!(client.connack[3..], [&largest_packet[..], &no_sharing].concat());
    assert_eq!(client.subscribe("$share/group/a", 1), 0x9e);
    assert_eq!(hub.connect(V3, &hub.admin).subscribe("$share/group/a", 1), 0x80);
    client.write(&Publish::new("a", "x", 0).with(&[0x23, 0, 1]).encode(V5));
    assert_eq!(client.closed().1, Some(0x94));
}

#[test]
fn a_subscriber_that_allows_aliases_gets_whole_topics() {
    let hub = Hub::new();
    let mut client = Connect::new(V5, &hub.admin).with(&[0x22, 0, 10]).open(hub.serve.mqtt);
    client.subscribe("a/#", 0);
    ["a/1", "a/2"].iter().for_each(|topic| client.publish(topic, "x", 1));
    assert_eq!(client.lines(), ["a/1=x q0", "a/2=x q0"]);
}

#[test]
fn properties_are_left_out_for_an_older_subscriber() {
    let hub = Hub::new();
    let mut older = hub.connect(V3, &hub.admin);
    older.subscribe("a", 1);
    hub.connect(V5, &hub.admin).post(Publish::new("a", "x", 1).with(b"\x03\0\x04text"));
    assert_eq!(older.lines(), ["a=x q1"]);
}

#[test]
fn any_client_id_may_connect_twice() {
    let hub = Hub::new();
    for id in ["a/b", "a+", "#", "$a", "é"] {
        let connect = Connect::new(V5, &hub.admin).id(id);
        let (first, _second) = (connect.open(hub.serve.mqtt), connect.open(hub.serve.mqtt));
        assert_eq!(first.closed().1, Some(0x8e));
    }
    hub.assert_alive();
}

#[test]
fn overlapping_filters_deliver_once_at_the_best_qos_with_every_identifier() {
    let hub = Hub::new();
    let mut client = hub.connect(V5, &hub.admin);
    client.subscribe_with("a/#", 0, &[0x0b, 1]);
    client.subscribe_with("a/+", 1, &[0x0b, 2]);
    client.publish("a/b", "x", 2);
    let [received] = &client.drain()[..] else { panic!("not exactly one") };
    assert_eq!(received.qos, 1);
    assert!([[0x0b, 1, 0x0b, 2], [0x0b, 2, 0x0b, 1]].iter().any(|it| *it == *received.properties));
}

#[test]
fn order_holds_across_hundreds_of_filters_and_thousands_of_topics() {
    let hub = Hub::new();
    let (mut subscriber, mut sender) = (hub.connect(V3, &hub.admin), hub.connect(V3, &hub.admin));
    (0..400).for_each(|filter| assert_eq!(subscriber.subscribe(&format!("{filter}/+"), 0), 0));
    let topics: Vec<_> = (0..6000).map(|number| format!("{}/{number}", number % 400)).collect();
    let burst = topics.iter().flat_map(|topic| Publish::new(topic, "x", 0).encode(V3));
    sender.write(&burst.collect::<Vec<_>>());
    topics.iter().for_each(|topic| assert_eq!(subscriber.receive().topic, *topic));
}

#[test]
fn acknowledgements_may_come_in_any_order_or_unasked() {
    let hub = Hub::new();
    let connect = Connect::new(V3, &hub.admin).persistent("x");
    let mut client = connect.open(hub.serve.mqtt);
    client.subscribe("a", 1);
    client.acknowledges = false;
    ["1", "2", "3"].into_iter().for_each(|payload| client.publish("a", payload, 1));
    let ids: Vec<_> = client.drain().iter().map(|it| it.id).collect();
    [ids[2], 999, ids[0]].iter().for_each(|id| client.send(PUBACK, &id.to_be_bytes()));
    client.disconnect();
    assert_eq!(connect.open(hub.serve.mqtt).lines(), ["a=2 q1 repeat"]);
}

#[test]
fn a_slow_reader_within_its_limit_loses_nothing() {
    let hub = Hub::new();
    let (mut slow, mut sender) = (hub.connect(V3, &hub.admin), hub.connect(V3, &hub.admin));
    slow.subscribe("a", 1);
    let payload = |number: u32| format!("{number:10000}");
    (0..2000).for_each(|number| sender.write(&Publish::new("a", payload(number), 1).encode(V3)));
    (0..2000).for_each(|_| drop(sender.expect(PUBACK)));
    (0..2000).for_each(|number| assert_eq!(slow.receive().text(), payload(number)));
}

#[test]
fn a_message_lives_as_long_as_its_expiry_says() {
    let hub = Hub::new();
    let mut client = hub.connect(V5, &hub.admin);
    client.post(Publish::new("e/long", "x", 1).retained().with(&[0x02, 0, 0, 0x0e, 0x10]));
    client.post(Publish::new("e/gone", "x", 1).retained().with(&[0x02, 0, 0, 0, 0]));
    client.subscribe("e/#", 1);
    let [kept] = &client.drain()[..] else { panic!("not exactly one") };
    let left = u32::from_be_bytes(kept.properties[1..].try_into().unwrap());
    assert!(kept.topic == "e/long" && (3000..=3600).contains(&left), "{kept:?}");
}

#[test]
fn a_bad_packet_ends_its_own_connection_with_the_reason() {
    let hub = Hub::new();
    for (bytes, reason) in [
        (packet(CONNACK, &[0, 0, 0]), 0x82),
        (packet(0xb0, &[0, 1, 0]), 0x82),
        (Connect::new(V5, &hub.admin).encode(), 0x82),
        (Publish::new("a/+", "x", 0).encode(V5), 0x90),
        (packet(0x30, &[string([0xff]), vec![0]].concat()), 0x90),
        (packet(0x30, &[0, 9, b'a']), 0x81),
        (Publish { id: 0, ..Publish::new("a", "x", 1) }.encode(V5), 0x81),
        (vec![0x30, 0xff, 0xff, 0xff, 0xff, 0x01], 0x81),
        (vec![0x30, 0xff, 0xff, 0x7f, 0, 1, b'a'], 0x95),
    ] {
        let mut client = hub.connect(V5, &hub.admin);
        client.write(&bytes);
        assert_eq!(client.closed().1, Some(reason), "{bytes:x?}");
    }
    hub.assert_alive();
}

#[test]
fn a_bad_filter_is_refused_and_the_connection_stays() {
    let hub = Hub::new();
    for (version, code) in VERSIONS.into_iter().zip([0x80, 0x8f]) {
        let mut client = hub.connect(version, &hub.admin);
        for filter in ["", "a/#/b", "a+", &"a".repeat(2000)] {
            assert_eq!(client.subscribe(filter, 0), code);
        }
    }
}

#[test]
fn an_older_protocol_is_told_so() {
    let hub = Hub::new();
    let mut client = Client::on(V3, tcp(hub.serve.mqtt));
    client.send(0x10, &[string("MQIsdp"), vec![3, 2, 0, 60], string("old")].concat());
    assert_eq!(client.expect(CONNACK), [0, 1]);
}

#[test]
fn of_many_connections_that_race_for_one_id_one_is_left() {
    let hub = Hub::new();
    let connect = Connect::new(V5, &hub.admin).persistent("contested");
    let mut rivals: Vec<_> = (0..50).map(|_| Client::on(V5, tcp(hub.serve.mqtt))).collect();
    rivals.iter_mut().for_each(|rival| rival.write(&connect.encode()));
    rivals.iter_mut().for_each(|rival| drop(rival.expect(CONNACK)));
    rivals.retain_mut(|rival| {
        rival.send(PINGREQ, &[]);
        rival.next(PINGRESP).is_some()
    });
    assert_eq!(rivals.len(), 1);
}
