//! A plain MQTT app with a persistent session gets every reply, once and in order.

use mship_harness::{Site, topic};
use serde_json::json;

use crate::{
    Hub,
    raw::{
        Client, Connect, PUBREC, Publish, VERSIONS,
        Version::{self, V3, V5},
    },
};

fn app(hub: &Hub, version: Version) -> Client {
    Connect::new(version, &hub.operator).persistent("app").open(hub.serve.mqtt)
}

fn reply(site: &Site, thread: &str, text: &str) {
    site.run(&["reply", thread, text]).ok();
}

#[track_caller]
fn expect_replies(app: &mut Client, texts: &[&str]) {
    texts.iter().for_each(|text| assert_eq!(app.receive().json()["text"], *text));
    assert_eq!(app.drain(), []);
}

#[test]
fn missed_replies_come_also_across_a_restart() {
    for version in VERSIONS {
        let mut hub = Hub::new();
        let thread = hub.site.send("hello");
        reply(&hub.site, &thread, "long ago");
        reply(&hub.site, &thread, "retained");
        let mut first = app(&hub, version);
        first.subscribe("ws/+/reply", 1);
        reply(&hub.site, &thread, "seen");
        expect_replies(&mut first, &["retained", "seen"]);
        first.acknowledges = false;
        reply(&hub.site, &thread, "unacknowledged");
        first.receive();
        first.disconnect();

        reply(&hub.site, &thread, "while away");
        hub.restart(|site| reply(site, &thread, "while down"));
        reply(&hub.site, &thread, "after");
        let mut back = app(&hub, version);
        assert!(back.session_present());
        // Most apps subscribe at every connection.
        back.subscribe("ws/+/reply", 1);
        expect_replies(&mut back, &["unacknowledged", "while away", "while down", "after"]);

        hub.restart(|_| {});
        let again = app(&hub, version).drain();
        assert!(again.iter().all(|it| it.retain), "only the retained one may repeat: {again:?}");
    }
}

#[test]
fn many_pages_of_missed_replies_stay_in_order_with_live_ones() {
    let hub = Hub::new();
    let thread = hub.site.send("hello");
    let mut first = app(&hub, V3);
    first.subscribe(&topic("reply"), 2);
    first.disconnect();
    let text = |number| format!("{number}{}", "x".repeat(40_000));
    (0..20).for_each(|number| reply(&hub.site, &thread, &text(number)));
    let mut back = app(&hub, V3);
    (20..25).for_each(|number| reply(&hub.site, &thread, &text(number)));
    (0..25).for_each(|number| assert_eq!(back.receive().json()["text"], text(number)));
    assert_eq!(back.drain(), []);
}

#[test]
fn a_workspace_added_while_the_app_was_away_is_caught_up_too() {
    let mut hub = Hub::new();
    let mut first = app(&hub, V3);
    first.subscribe("ws/+/reply", 1);
    first.disconnect();
    hub.add_workspace("new");
    let thread = hub.site.json(&["send", "--workspace", "new", "hello"])["thread_id"].clone();
    for text in ["one", "two"] {
        hub.site.run(&["reply", "--workspace", "new", thread.as_str().unwrap(), text]).ok();
    }
    hub.restart(|_| {});
    expect_replies(&mut app(&hub, V3), &["one", "two"]);
}

#[test]
fn deleting_the_latest_reply_hides_it_and_no_other() {
    let mut hub = Hub::new();
    let (kept, deleted) = (hub.site.send("kept"), hub.site.send("deleted"));
    let mut first = app(&hub, V3);
    first.subscribe(&topic("reply"), 1);
    first.disconnect();
    reply(&hub.site, &kept, "kept");
    reply(&hub.site, &deleted, "deleted");
    hub.serve.connect(&hub.operator).request("delete", json!({"thread": deleted}));
    hub.restart(|_| {});
    expect_replies(&mut app(&hub, V3), &["kept"]);
}

#[test]
fn a_resumed_dashboard_is_current_after_a_restart_and_gets_no_replies() {
    let mut hub = Hub::new();
    let connect = Connect::new(V3, &hub.dashboard).persistent("wall");
    let mut wall = connect.open(hub.serve.mqtt);
    wall.subscribe("#", 1);
    hub.restart(|site| reply(site, &site.send("hello"), "private"));
    let received = connect.open(hub.serve.mqtt).drain();
    let topics: Vec<_> = received.iter().map(|it| it.topic.clone()).collect();
    assert_eq!(topics, ["agents", "listener", "presence", "state"].map(topic));
    assert_eq!(received[3].json()["unseen"], 1);
}

#[test]
fn a_clean_start_or_an_unsubscribe_outlasts_a_restart() {
    let mut hub = Hub::new();
    app(&hub, V3).subscribe(&topic("reply"), 1);
    Connect::new(V3, &hub.operator).id("app").open(hub.serve.mqtt).disconnect();
    hub.restart(|_| {});
    let mut second = app(&hub, V3);
    assert!(!second.session_present());

    second.subscribe(&topic("reply"), 1);
    second.unsubscribe(&[&topic("reply")]);
    hub.restart(|site| reply(site, &site.send("hello"), "unwanted"));
    expect_replies(&mut app(&hub, V3), &[]);
}

#[test]
fn a_subscriber_that_falls_too_far_behind_is_told_and_still_gets_its_replies() {
    let mut hub = Hub::new();
    let thread = hub.site.send("hello");
    let connect = Connect::new(V5, &hub.admin).persistent("slow");
    let mut slow = connect.open(hub.serve.mqtt);
    slow.subscribe("bulk", 1);
    slow.subscribe(&topic("reply"), 1);
    slow.acknowledges = false;
    let again = Publish::new(&topic("inbox"), "again", 2);
    slow.write(&again.encode(V5));
    slow.expect(PUBREC);
    reply(&hub.site, &thread, "one");

    let mut sender = hub.connect(V3, &hub.admin);
    let payload = |number: u8| vec![number; 1_000_000];
    (0..40).for_each(|number| sender.publish("bulk", payload(number), 1));
    hub.serve.process.expect_log("reads too slowly");
    let (received, _) = slow.closed();
    assert!(received.iter().skip(1).zip(0..).all(|(it, number)| it.payload == payload(number)));
    reply(&hub.site, &thread, "two");

    let mut back = connect.open(hub.serve.mqtt);
    assert!(!back.session_present(), "that is how it learns of the gap");
    back.subscribe(&topic("reply"), 1);
    expect_replies(&mut back, &["one", "two"]);
    back.post(again);
    let stored = hub.site.json(&["threads", "--search", "again"]);
    assert_eq!(stored.as_array().unwrap().len(), 2, "its packet ids have started afresh too");
}
