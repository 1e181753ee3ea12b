//! Store and forward: nothing is lost or doubled while the host, or the broker, is away.

use std::collections::BTreeSet;

use mship_harness::{
    Background,
    brokers::{Broker, program},
    text, topic,
};
use mship_protocol::seal::{Key, SecretKey};
use serde_json::{Value, json};

use crate::{
    operator::Operator,
    rig::{Rig, UP, expect_cleared, link},
};

/// One thread of `count` messages, each naming the one before.
fn chain(count: usize) -> Vec<Value> {
    let message = |n: usize| match n.checked_sub(1) {
        None => json!({"id": "m0", "text": "0"}),
        Some(prev) => {
            json!({"id": format!("m{n}"), "prev": format!("m{prev}"), "thread_id": "m0", "text": n.to_string()})
        }
    };
    (0..count).map(message).collect()
}

fn assert_stored_in_order(rig: &Rig, messages: &[Value]) {
    assert_eq!(rig.texts("m0"), messages.iter().map(|it| text(it, "text")).collect::<Vec<_>>());
}

/// Waits until `ids` has had this many distinct `stored` receipts.
fn collect_receipts(operator: &mut Operator, ids: &mut BTreeSet<String>, count: usize) {
    while ids.len() < count {
        let receipt = operator.expect("receipt", |_| true);
        assert_eq!(receipt["status"], "stored", "{receipt}");
        ids.insert(text(&receipt, "id"));
    }
}

fn five_hundred_wait_for_the_host(mut rig: Rig, forgets_the_session: bool) {
    rig.stop();
    let mut messages = chain(500);
    if forgets_the_session {
        rig.broker_mut().kill();
        rig.broker_mut().start();
        // Mosquitto gives them back as it got them.
        messages.reverse();
    }
    let mut operator = rig.operator();
    messages.iter().for_each(|message| operator.leave(message));
    rig.start();
    collect_receipts(&mut operator, &mut BTreeSet::new(), 500);
    assert_stored_in_order(&rig, &chain(500));

    expect_cleared(rig.broker(), &topic("inbox/+"));
}

#[test]
#[ignore = "needs mosquitto"]
fn five_hundred_left_while_the_host_is_down_arrive_once_and_in_order() {
    five_hundred_wait_for_the_host(Rig::sealed(Broker::mosquitto()), false);
}

#[test]
#[ignore = "needs mosquitto"]
fn so_they_do_when_only_retained_copies_are_left_in_reverse_order() {
    five_hundred_wait_for_the_host(Rig::sealed(Broker::mosquitto()), true);
}

#[test]
#[ignore = "needs nats-server"]
fn so_they_do_on_nats() {
    five_hundred_wait_for_the_host(Rig::sealed(Broker::nats()), false);
}

#[test]
fn so_they_do_on_rumqttd() {
    five_hundred_wait_for_the_host(Rig::sealed(Broker::rumqttd()), false);
}

#[test]
#[ignore = "needs nats-server"]
fn six_thousand_keep_their_order_on_nats() {
    let (mut rig, messages) = (Rig::sealed(Broker::nats()), chain(6000));
    rig.stop();
    let mut operator = rig.operator();
    messages.iter().for_each(|message| operator.post(message));
    assert!(messages.iter().all(|_| operator.peer.acknowledged()));
    drop(operator);
    rig.start();
    rig.broker().connect().expect("state", |state| state["seq"] == 6000);
    assert_stored_in_order(&rig, &messages);
}

#[test]
#[ignore = "needs mosquitto"]
fn messages_under_an_unknown_key_keep_no_real_one_away() {
    let mut rig = Rig::sealed(Broker::mosquitto());
    rig.stop();
    let mut stranger = Operator::new(rig.broker().connect(), Some(Key::new(&SecretKey::random())));
    chain(1500).iter().for_each(|message| stranger.leave(message));
    let mut operator = rig.operator();
    operator.leave(&json!({"id": "real", "text": "Mine"}));
    rig.start();
    assert_eq!(operator.expect("receipt", |it| it["id"] == "real")["status"], "stored");
}

#[test]
#[ignore = "needs mosquitto"]
fn more_retained_messages_than_the_brokers_queue_holds_all_arrive() {
    let mut rig = Rig::plain(Broker::mosquitto_with("max_queued_messages 100", ""));
    rig.stop();
    let mut operator = rig.operator();
    for n in 0..400 {
        operator.leave(&json!({"id": format!("m{n}"), "text": "Hello"}));
    }
    rig.start();
    // A watcher that came earlier would have its own queue overflow.
    rig.broker().connect().expect("state", |state| state["threads"] == 400);
}

/// Sends 300 messages, and after `interrupt` resends those that have no receipt.
fn survives_in_mid_stream(broker: Broker, interrupt: impl Fn(&mut Rig)) {
    let (mut rig, messages) = (Rig::sealed(broker), chain(300));
    let mut stored = BTreeSet::new();
    for (sent, awaited) in [(150, 20), (300, 170), (300, 300)] {
        let mut operator = rig.operator();
        let unconfirmed = messages[..sent].iter().filter(|it| !stored.contains(&text(it, "id")));
        unconfirmed.for_each(|message| operator.post(message));
        collect_receipts(&mut operator, &mut stored, awaited);
        interrupt(&mut rig);
    }
    assert_stored_in_order(&rig, &messages);
}

#[test]
#[ignore = "needs mosquitto"]
fn killing_serve_in_mid_stream_loses_and_doubles_nothing() {
    survives_in_mid_stream(Broker::mosquitto(), |rig| {
        rig.kill();
        rig.start();
    });
}

#[test]
fn killing_serve_in_mid_stream_loses_and_doubles_nothing_on_rumqttd() {
    survives_in_mid_stream(Broker::rumqttd(), |rig| {
        rig.kill();
        rig.start();
    });
}

#[test]
#[ignore = "needs mosquitto"]
fn killing_the_broker_in_mid_stream_loses_and_doubles_nothing() {
    survives_in_mid_stream(Broker::mosquitto(), |rig| {
        rig.broker_mut().kill();
        rig.broker_mut().start();
        rig.expect_log(UP);
    });
}

#[test]
#[ignore = "needs mosquitto and mosquitto_pub"]
fn the_session_keeps_plain_publishes_and_repeated_words_are_two_messages() {
    let mut rig = Rig::plain(Broker::mosquitto());
    rig.kill();
    let mut operator = rig.operator();
    for words in ["yes", "yes", "no"] {
        let port = rig.broker().port.to_string();
        let args = ["-h", "127.0.0.1", "-p", &port, "-q", "1", "-t", &topic("inbox"), "-m", words];
        Background::start(program("mosquitto_pub").args(args)).finish().ok();
    }
    rig.start();
    collect_receipts(&mut operator, &mut BTreeSet::new(), 3);
    assert_eq!(rig.subjects(), ["yes", "yes", "no"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_retained_message_with_no_id_is_stored_once() {
    let mut rig = Rig::plain(Broker::mosquitto());
    let (mut operator, mut stored) = (rig.operator(), BTreeSet::new());
    let mut expected = Vec::new();
    // Left while the host is down, it comes both from the session and as retained.
    for (round, is_down) in [true, false, true, false].into_iter().enumerate() {
        expected.push(format!("Round {round}"));
        if is_down {
            rig.kill();
        }
        operator.publish(&topic("inbox"), expected[round].as_bytes(), true);
        if is_down {
            rig.start();
        }
        collect_receipts(&mut operator, &mut stored, round + 1);
        rig.kill();
        rig.start();
    }
    operator.send(json!({"id": "last", "text": "Last"}));
    assert_eq!(rig.subjects(), [expected, vec!["Last".into()]].concat());
    expect_cleared(rig.broker(), &topic("inbox"));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_crash_between_commit_and_acknowledgement_doubles_nothing() {
    let mut rig = Rig::plain(Broker::mosquitto());
    let mut operator = rig.operator();
    // While this waits for its `prev`, nothing after it is acknowledged and the topic is not cleared.
    let held = json!({"id": "held", "prev": "never", "text": "Held"}).to_string();
    operator.publish(&topic("inbox"), held.as_bytes(), false);
    operator.publish(&topic("inbox"), b"No id", true);
    operator.expect("receipt", |receipt| receipt["id"] != "held");
    rig.kill();
    rig.start();
    operator.expect("receipt", |receipt| receipt["id"] == "held");
    let mut subjects = rig.subjects();
    subjects.sort();
    assert_eq!(subjects, ["Held", "No id"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs mosquitto"]
fn on_a_full_disk_mail_stays_at_the_broker_until_there_is_room() {
    use mship_harness::Site;
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let (broker, site) = (Broker::mosquitto(), Site::new());
    let script = format!("trap '' XFSZ; exec mship serve --plain --broker {}", broker.url());
    let mut serve = site.serve_as(site.program("sh").args(["-c", &script]));
    serve.process.expect_log(UP);
    let pid = Pid::from_raw(serve.process.pid().cast_signed());
    let allow = |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

    allow(Some(0));
    let mut operator = Operator::new(broker.connect(), None);
    operator.publish(&topic("inbox"), b"Sent once and forgotten", false);
    operator.leave(&json!({"id": "m1", "text": "Retained"}));
    serve.process.expect_log("the link is down: the mailbox cannot store messages");
    allow(None);
    operator.peer.expect("state", |state| state["threads"] == 2);
    operator.send(json!({"id": "m2", "text": "Last"}));
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "needs mosquitto"]
fn replies_written_while_the_broker_is_down_go_out_when_it_returns() {
    let mut rig = Rig::sealed(Broker::mosquitto());
    rig.broker_mut().kill();
    rig.expect_log("the link is down");
    assert_eq!(link(&rig.site)["trouble"]["cause"], "unreachable");

    let thread = rig.site.send("Local commands go on working");
    for words in ["One", "Two", "Three"] {
        rig.reply(&thread, words);
    }
    // It must not reconnect before the operator has.
    rig.stop();
    rig.broker_mut().start();
    let mut operator = rig.operator();
    rig.start();
    assert_eq!(
        [(); 3].map(|()| text(&operator.expect("reply", |_| true), "text")),
        ["One", "Two", "Three"]
    );
}

#[test]
#[ignore = "needs mosquitto"]
fn what_is_retained_is_published_again_after_a_reconnect() {
    let broker = Broker::mosquitto();
    let url = broker.url();
    let mut rig = Rig::sealed_with(broker, &["--broker", &url, "--home-assistant"]);
    rig.reply(&rig.site.send("Go"), "Done");
    rig.operator().expect("reply", |_| true);
    rig.broker_mut().kill();
    rig.broker_mut().start();

    let mut operator = rig.operator();
    operator.expect("reply", |reply| reply["text"] == "Done");
    operator.peer.expect("state", |state| state["threads"] == 1);
    operator.peer.expect_listener("free", None);
    operator.peer.subscribe("homeassistant/#");
    assert!(operator.peer.receive("homeassistant/device/mship/work/config").is_some());
}

#[test]
#[ignore = "needs mosquitto"]
fn the_listener_is_offline_exactly_while_the_host_is() {
    let mut rig = Rig::plain(Broker::mosquitto());
    let mut watcher = rig.broker().connect();
    watcher.expect_listener("free", None);
    rig.kill();
    let will = watcher.expect("listener", |it| it["state"] == "offline");
    rig.start();
    watcher.expect_listener("free", None);

    // A broker may send the will of an old connection long after the new one began.
    assert!(watcher.post(&topic("listener"), will.to_string(), true));
    watcher.expect_listener("offline", None);
    watcher.expect_listener("free", None);
    rig.stop();
    watcher.expect_listener("offline", None);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_workspace_is_linked_from_when_it_is_added_until_it_is_removed() {
    let mut rig = Rig::plain(Broker::mosquitto());
    rig.add_workspace("later");
    let mut peer = rig.broker().connect();
    peer.subscribe("ws/later/receipt");
    assert!(peer.publish("ws/later/inbox", "Hello") && peer.receive("ws/later/receipt").is_some());
    assert_eq!(rig.site.json(&["inbox", "--workspace", "later"])[0]["pending"], "Hello");
    assert_eq!(rig.subjects(), [""; 0]);

    peer.subscribe("ws/later/listener");
    rig.site.run(&["workspace", "remove", "later"]).ok();
    while !peer.receive("ws/later/listener").unwrap().payload.is_empty() {}
    expect_cleared(rig.broker(), "ws/later/#");
}
