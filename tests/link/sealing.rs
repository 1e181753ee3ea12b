//! What a broker, or anyone who may use it, can do to a sealed conversation: nothing.

use mship_harness::{Background, brokers::Broker, text, topic};
use mship_protocol::seal::{Direction, Key, SecretKey};
use rumqttc::Publish;
use serde_json::json;

use crate::{
    operator::{Operator, invitation, invite, parse_key},
    rig::{Rig, link, overheard, spy},
};

#[test]
#[ignore = "needs mosquitto"]
fn a_subscriber_to_everything_sees_no_text_subject_or_name() {
    let rig = Rig::sealed(Broker::mosquitto());
    let mut spy = spy(&rig);
    let mut operator = Operator::new(rig.broker().connect(), Some(rig.pair()));
    operator.send(json!({"id": "m1", "subject": "secret subject", "text": "secret text"}));
    rig.site.run(&["ask", "m1", "secret?", "--option", "secret a", "--option", "secret b"]).ok();
    let card = operator.expect("reply", |_| true)["id"].take();
    operator.send(json!({"id": "m2", "text": "secret", "answer": {"card": card, "options": [0]}}));
    operator.send(json!({"id": "m3", "text": "rejected", "thread_id": "secret"}));
    operator.request("threads", json!({"search": "secret"}));
    operator.request("hello", json!({}));
    operator.peer.expect("state", |state| state["awaiting_reply"] == 1);

    let heard = overheard(&mut spy);
    assert!(heard.len() > 20);
    for Publish { topic: name, payload, .. } in heard {
        let words = format!("{name} {}", String::from_utf8_lossy(&payload));
        assert!(!words.contains("secret") && !words.contains("phone"), "{words}");
        let may_be_plain = ["state", "listener", "link"].map(topic).contains(&name);
        assert!(may_be_plain || payload.first().is_none_or(|first| *first == 0xff), "{words}");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn what_is_not_sealed_is_rejected_naming_the_flag() {
    let mut rig = Rig::sealed(Broker::mosquitto());
    let mut stranger = Operator::new(rig.broker().connect(), None);
    let receipt = stranger.send(json!({"id": "m1", "text": "rm -rf"}));
    assert!(receipt["status"] == "rejected" && text(&receipt, "error").contains("--plain"));
    rig.expect_log("--plain");
    assert!(text(&stranger.request("threads", json!({})), "error").contains("--plain"));
    // The id is not used up.
    assert_eq!(rig.operator().send(json!({"id": "m1", "text": "Mine"}))["seq"], 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn replaying_all_that_was_said_changes_nothing() {
    let mut rig = Rig::sealed(Broker::mosquitto());
    let (mut spy, mut operator) = (spy(&rig), rig.operator());
    let early = operator.send(json!({"id": "early", "thread_id": "m1", "text": "Too early"}));
    assert_eq!(early["status"], "rejected");
    operator.send(json!({"id": "m1", "text": "Deploy it"}));
    operator.send(json!({"id": "gone", "text": "Deleted"}));
    operator.request("delete", json!({"thread": "gone"}));
    operator.request("archive", json!({"thread": "m1", "archived": true}));
    let recording = overheard(&mut spy);
    operator.request("archive", json!({"thread": "m1", "archived": false}));
    operator.publish(&topic("inbox"), br#"{"text": "No id"}"#, false);
    operator.expect("receipt", |it| it["error"] == "id: a sealed message needs one");
    let before = operator.request("sync", json!({}))["result"].take();

    for _ in ["while the ticket lasts", "after a restart"] {
        for publish in &recording {
            assert!(spy.publish(&publish.topic, publish.payload.to_vec()));
        }
        assert_eq!(operator.request("sync", json!({}))["result"], before);
        rig.kill();
        rig.start();
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn forged_and_moved_messages_change_nothing() {
    let mut rig = Rig::sealed(Broker::mosquitto());
    rig.add_workspace("other");

    let (key, inbox) = (rig.key.clone().unwrap(), topic("inbox"));
    let message = br#"{"id": "m1", "text": "Deploy it"}"#;
    let genuine = key.seal(Direction::ToHost, &inbox, message);
    let mut changed = genuine.clone();
    changed[40] ^= 1;
    let mut impostor = Key::new(&SecretKey::random()).seal(Direction::ToHost, &inbox, message);
    impostor[..10].copy_from_slice(&genuine[..10]);
    let invitation = Key::new(&parse_key(&invite(&rig.site)["secret"]));

    let mut peer = rig.broker().connect();
    for (to, payload) in [
        (inbox.as_str(), changed),
        (&inbox, impostor),
        (&inbox, key.seal(Direction::ToDevice, &inbox, message)),
        (&inbox, invitation.seal(Direction::ToHost, &inbox, message)),
        (&topic("inbox/m1"), genuine.clone()),
        ("ws/other/inbox", genuine.clone()),
    ] {
        assert!(peer.publish(to, payload));
        rig.expect_log("dropped a forged, moved or revoked");
    }
    assert!(
        peer.publish(
            &inbox,
            Key::new(&SecretKey::random()).seal(Direction::ToHost, &inbox, message)
        )
    );
    rig.expect_log("unknown key");
    assert_eq!(rig.subjects(), [""; 0]);
    assert_eq!(rig.site.json(&["threads", "--workspace", "other"]), json!([]));

    let mut operator = rig.operator();
    assert!(peer.publish(&inbox, genuine));
    assert_eq!(operator.expect("receipt", |_| true)["status"], "stored");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_revoked_device_neither_writes_nor_reads_what_follows() {
    for is_served in [true, false] {
        let mut rig = Rig::sealed(Broker::mosquitto());
        let mut revoked = rig.operator();
        let mut other = Operator::new(rig.broker().connect(), Some(rig.pair()));
        if !is_served {
            rig.stop();
        }
        rig.site.run(&["device", "revoke", "phone"]).ok();
        // A new device of the same name does not bring the key back.
        rig.site.device("phone", "operator");
        if is_served {
            revoked.expect("response", |notice| notice["revoked"] == true);
        } else {
            rig.start();
        }

        let mut spy = spy(&rig);
        revoked.leave(&json!({"id": "m1", "text": "From the lost phone"}));
        revoked.expect("response", |notice| notice["revoked"] == true);
        assert_eq!(other.send(json!({"id": "m2", "text": "From the other"}))["seq"], 1);
        rig.reply("m2", "For the other alone");
        other.expect("reply", |_| true);
        let id = revoked.key.as_ref().unwrap().id().to_string();
        let is_for_it = |it: &Publish| it.topic.ends_with(&id) && !it.payload.is_empty();
        let notices = revoked.topic("response");
        assert!(overheard(&mut spy).iter().all(|it| !is_for_it(it) || it.topic == notices));

        let response = revoked.request("threads", json!({}));
        assert!(response["revoked"] == true && response["result"].is_null(), "{response}");
    }
}

#[test]
fn a_message_that_waits_for_its_prev_is_dropped_when_its_device_is_revoked() {
    let rig = Rig::sealed(Broker::rumqttd());
    let mut revoked = rig.operator();
    let mut other = Operator::new(rig.broker().connect(), Some(rig.pair()));
    revoked.request("hello", json!({}));
    revoked.post(&json!({"id": "m2", "prev": "m1", "text": "From the lost phone"}));
    revoked.request("unpair", json!({}));
    other.send(json!({"id": "m1", "text": "From the other"}));
    assert_eq!(rig.subjects(), ["From the other"]);
    assert_eq!(link(&rig.site)["state"], "up");
}

#[test]
fn a_restored_store_takes_no_replay_of_a_message_that_it_has_forgotten() {
    let mut rig = Rig::sealed(Broker::rumqttd());
    let mut operator = rig.operator();
    let mut generation = || operator.request("hello", json!({}))["result"]["generation"].take();
    let before = generation();
    rig.site.run(&["backup", "../backup"]).ok();
    let forgotten = json!({"id": "m1", "text": "Deploy it", "generation": before});
    assert_eq!(rig.operator().send(forgotten.clone())["status"], "stored");
    rig.stop();
    rig.start();
    assert_eq!(generation(), before);

    rig.stop();
    rig.site.home = rig.site.root().join("backup");
    rig.start();
    let receipt = rig.operator().send(forgotten);
    assert!(receipt["code"] == "stale_generation" && receipt["retry"] == true, "{receipt}");
    let undated = json!({"id": "m2", "text": "From an app that names no generation"});
    assert_eq!(rig.operator().send(undated.clone())["code"], "stale_generation");
    assert_eq!(rig.subjects(), [""; 0]);
    let mut paired_since = Operator::new(rig.broker().connect(), Some(rig.pair()));
    assert_eq!(paired_since.send(undated)["status"], "stored");
    let resealed = json!({"id": "m1", "text": "Still wanted", "generation": generation()});
    assert_eq!(rig.operator().send(resealed)["status"], "stored");
}

#[test]
#[ignore = "needs mosquitto"]
fn an_invitation_pairs_one_device_and_does_nothing_else() {
    let rig = Rig::sealed(Broker::mosquitto());
    let (invitation, private) = (invite(&rig.site), SecretKey::random());
    let pair = |private| Operator::pair(rig.broker().connect(), &invitation, private);
    let holder = Key::new(&parse_key(&invitation["secret"]));
    let peek = Operator::new(rig.broker().connect(), Some(holder)).request("threads", json!({}));
    assert!(text(&peek, "error").contains("can only pair"));

    let key = pair(private.clone()).unwrap();
    assert_eq!(pair(private).unwrap().id(), key.id(), "a lost response can be asked for again");
    assert!(pair(SecretKey::random()).err().unwrap().contains("used or expired"));
    let hello = Operator::new(rig.broker().connect(), Some(key)).request("hello", json!({}));
    assert_eq!(hello["result"]["device"], "phone-2");
    assert_eq!(rig.site.json(&["device", "list"]).as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_confined_device_gets_nothing_of_another_workspace() {
    let mut rig = Rig::sealed(Broker::mosquitto());
    rig.add_workspace("other");
    let invitation = invitation(&rig.site.json(&["pair", "--workspace", "work"]));
    let key = Operator::pair(rig.broker().connect(), &invitation, SecretKey::random()).unwrap();
    let (id, mut spy) = (key.id().to_string(), spy(&rig));
    let mut confined = Operator::new(rig.broker().connect(), Some(key));

    confined.publish("ws/other/inbox/m1", br#"{"text": "Not mine"}"#, true);
    rig.expect_log("dropped");
    assert_eq!(rig.site.json(&["send", "--workspace", "other", "Private"])["seq"], 1);
    let mut is_changed = || spy.receive("ws/other/state").unwrap().payload.ends_with(b":1}");
    while !is_changed() {}
    assert!(!overheard(&mut spy).iter().any(|it| it.topic.ends_with(&id)));
    assert_eq!(confined.request("hello", json!({}))["result"]["workspaces"], json!(["work"]));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_paired_device_also_works_under_plain() {
    let rig = Rig::plain(Broker::mosquitto());
    let (mut plain, mut sealed) =
        (rig.operator(), Operator::new(rig.broker().connect(), Some(rig.pair())));
    assert_eq!(sealed.send(json!({"id": "m1", "text": "Hello"}))["status"], "stored");
    rig.reply("m1", "To both");
    for operator in [&mut plain, &mut sealed] {
        operator.expect("reply", |reply| reply["text"] == "To both");
    }
    assert_eq!(sealed.request("hello", json!({}))["result"]["device"], "phone");
    assert_eq!(plain.request("hello", json!({}))["result"]["device"], json!(null));
}

#[test]
#[ignore = "needs mosquitto"]
fn only_a_sealed_answer_approves() {
    let rig = Rig::plain(Broker::mosquitto());
    let mut sealed = Operator::new(rig.broker().connect(), Some(rig.pair()));
    let prompt = json!({
        "hook_event_name": "PermissionRequest", "cwd": rig.site.folder,
        "tool_name": "Bash", "tool_input": {"command": "git push"},
    });
    let mut hook = rig.site.command(&["_approve"]);
    let mut hook = Background::with_input(&mut hook, prompt.to_string().as_bytes());
    let card = sealed.expect("reply", |reply| reply["approval"] == true)["id"].take();

    let allow = |id| json!({"id": id, "answer": {"card": card, "options": [0]}});
    assert!(text(&rig.operator().send(allow("a1")), "error").contains("operator's credential"));
    assert_eq!(sealed.send(allow("a2"))["status"], "stored");
    assert_eq!(hook.finish().json()["hookSpecificOutput"]["decision"]["behavior"], "allow");
}

#[test]
fn a_rejection_is_remembered_without_any_of_its_text() {
    let mut rig = Rig::sealed(Broker::rumqttd());
    let (mut operator, message) =
        (rig.operator(), json!({"id": "m1", "to": "hunter2", "text": "hunter2"}));
    assert!(text(&operator.send(message.clone()), "error").contains("hunter2"));
    assert_eq!(operator.send(message)["code"], "rejected_before");
    rig.stop();
    let store = std::fs::read(rig.site.home.join("store.redb")).unwrap();
    assert!(memchr::memmem::find(&store, b"hunter2").is_none());
}
