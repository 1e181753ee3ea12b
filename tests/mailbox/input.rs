//! Bad and untidy input at the inbox and in requests.

use mship_harness::{text, topic};
use serde_json::json;

use crate::{each, served};

#[test]
fn bad_input_is_rejected_with_its_cause_and_harms_nothing() {
    let (site, mut serve, mut operator) = served();
    operator.send(json!({"id": "taken", "text": "original"}));
    let huge = "x".repeat(256 * 1024 + 1);
    let cases: [(&[u8], &str); 11] = [
        (b"\xff\xfe", "not UTF-8"),
        (b"", "empty"),
        (b" \r\n", "empty"),
        (br#"{"text":""}"#, "empty"),
        (huge.as_bytes(), "too large"),
        (br#"{"text":5}"#, "text: invalid type"),
        (br#"{"text":"x","after":-1}"#, "after: invalid value"),
        (br#"{"text":"x","id":"../up"}"#, "id: a message id must be"),
        (br#"{"text":"x","thread_id":"nope"}"#, "no thread 'nope'"),
        (br#"{"answer":{"card":"nope","options":[0]}}"#, "no card 'nope'"),
        (br#"{"text":"other","id":"taken"}"#, "other content"),
    ];
    for (payload, cause) in cases {
        let receipt = operator.submit(payload);
        assert_eq!(receipt["status"], "rejected", "{cause}");
        assert!(text(&receipt, "error").contains(cause), "{receipt}");
        serve.process.expect_log(cause);
    }
    assert_eq!(each(&site.json(&["inbox"]), "pending"), ["original"]);
}

#[test]
fn a_publish_to_a_workspace_that_nobody_serves_is_not_acknowledged() {
    let (_site, mut serve, mut operator) = served();
    assert!(!operator.publish("ws/elsewhere/inbox", "lost?"));
    serve.process.expect_log("elsewhere");
}

#[test]
fn a_retained_message_is_stored_once_and_not_kept() {
    let (site, serve, mut operator) = served();
    assert!(operator.post(&topic("inbox/m1"), "left retained", true) && operator.acknowledged());
    assert_eq!(each(&site.json(&["inbox"]), "id"), ["m1"]);

    let mut latecomer = serve.connect(&site.device("late", "operator"));
    latecomer.subscribe(&topic("inbox/#"));
    latecomer.subscribe(&topic("state"));
    assert_eq!(latecomer.receive("#").unwrap().topic, topic("state"));
}

#[test]
fn messages_that_overtook_each_other_are_stored_in_the_order_written() {
    let (site, _serve, mut operator) = served();
    for message in [
        json!({"id": "c", "prev": "b", "thread_id": "a", "text": "third"}),
        json!({"id": "b", "prev": "a", "thread_id": "a", "text": "second"}),
        json!({"id": "a", "text": "first"}),
        json!({"id": "e", "prev": "never-sent", "thread_id": "a", "text": "after a gap"}),
    ] {
        operator.post(&topic("inbox"), message.to_string(), false);
    }
    assert!((0..4).all(|_| operator.acknowledged()));
    let texts = each(&site.json(&["messages", "a"])["messages"], "text");
    assert_eq!(texts, ["first", "second", "third", "after a gap"]);
}

#[test]
fn an_operator_cannot_act_as_the_agent_or_the_host() {
    let (site, _serve, mut operator) = served();
    let thread = site.send("hello");
    for (op, args) in [
        ("respond", json!({"thread": thread, "text": "forged", "kind": "note"})),
        ("ack", json!({"thread": thread})),
        ("add_device", json!({"name": "mine", "role": "admin", "secret": "00"})),
        ("about", json!({})),
    ] {
        assert_eq!(operator.request(op, args)["error"], "this credential may not do that");
    }
    assert_eq!(operator.request("nonsense", json!({}))["error"], "no operation 'nonsense'");
    assert!(text(&operator.request("sync", json!({"since": "x"})), "error").contains("since"));
}

#[test]
fn sync_brings_each_threads_latest_change_deletions_too() {
    let (site, _serve, mut operator) = served();
    let (kept, deleted) = (site.send("kept"), site.send("deleted"));
    site.run(&["reply", &deleted, "a secret"]).ok();
    operator.request("archive", json!({"thread": kept, "archived": true}));
    operator.request("delete", json!({"thread": deleted}));

    let page = &operator.request("sync", json!({"since": 1}))["result"];
    assert_eq!(each(&page["changes"], "thread_id"), [deleted.as_str(), kept.as_str()]);
    assert_eq!(page["changes"][0]["thread"], json!(null));
    assert_eq!(page["changes"][1]["thread"]["archived"], true);
    let backwards = operator.request("sync", json!({"since": u64::MAX, "through": 0}));
    assert_eq!(backwards["result"]["changes"], json!([]));
    assert_eq!(site.json(&["threads", "--search", "secret"]), json!([]));
}
