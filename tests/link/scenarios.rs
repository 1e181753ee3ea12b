//! The mailbox's core promises, from one source, on every kind of broker.

use mship_harness::{
    brokers::{Broker, MUTUAL, TLS},
    topic,
};
use serde_json::json;

use crate::rig::Rig;

macro_rules! on {
    ($name:ident, $rig:expr $(, $needs:literal)?) => {
        on!(@each $name, $rig, [$($needs)?],
            a_message_wakes_the_agent_and_its_reply_comes_back
            a_reply_never_buries_what_was_not_shown
            a_resend_across_a_restart_is_stored_once
            an_answer_closes_its_own_card_once
            bad_input_is_rejected_and_harms_nothing
            a_reply_written_with_no_serve_goes_out_when_it_starts
            messages_are_stored_in_the_order_written
            the_largest_text_travels_both_ways
            dashboards_follow_the_counts_and_the_listener
        );
    };
    (@each $name:ident, $rig:expr, $needs:tt, $($scenario:ident)*) => {
        mod $name {
            use super::*;
            $(on!(@one $scenario, $rig, $needs);)*
        }
    };
    (@one $scenario:ident, $rig:expr, [$($needs:literal)?]) => {
        #[test]
        $(#[ignore = $needs])?
        fn $scenario() {
            super::$scenario($rig);
        }
    };
}

on!(embedded, Rig::embedded());
on!(mosquitto_plain, Rig::plain(Broker::mosquitto()), "needs mosquitto");
on!(mosquitto_sealed, Rig::sealed(Broker::mosquitto()), "needs mosquitto");
on!(mosquitto_tls, mutual_tls(), "needs mosquitto");
on!(mosquitto_websocket, websocket(), "needs mosquitto");
on!(
    mosquitto_16_kib,
    Rig::sealed(Broker::mosquitto_with("max_packet_size 16384", "")),
    "needs mosquitto"
);
on!(nats, Rig::sealed(Broker::nats()), "needs nats-server");
on!(rumqttd_plain, Rig::plain(Broker::rumqttd()));
on!(rumqttd_sealed, Rig::sealed(Broker::rumqttd()));

fn mutual_tls() -> Rig {
    let broker = Broker::mosquitto_with(&format!("{TLS}{MUTUAL}"), "");
    let url = format!("mqtts://127.0.0.1:{}", broker.second_port);
    let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"].map(|name| broker.path(name));
    let flags =
        ["--broker", &url, "--broker-ca", &ca, "--broker-cert", &cert, "--broker-key", &key];
    Rig::sealed_with(broker, &flags)
}

pub fn websocket() -> Rig {
    let broker = Broker::mosquitto_with("listener {port} 127.0.0.1\nprotocol websockets", "");
    let url = format!("ws://127.0.0.1:{}/mqtt", broker.second_port);
    Rig::sealed_with(broker, &["--broker", &url])
}

fn a_message_wakes_the_agent_and_its_reply_comes_back(rig: Rig) {
    let mut operator = rig.operator();
    let mut waiter = rig.site.start(&["inbox", "wait"]);
    operator.peer.expect_listener("listening", Some(waiter.pid()));

    let receipt = operator.send(json!({"id": "m1", "text": "Deploy it"}));
    assert_eq!(receipt, json!({"id": "m1", "status": "stored", "thread_id": "m1", "seq": 1}));
    assert_eq!(waiter.finish().json()["threads"][0]["pending"], "Deploy it");

    rig.site.run(&["reply", "m1", "Deployed"]).ok();
    let reply = operator.expect("reply", |_| true);
    assert_eq!((&reply["text"], &reply["subject"]), (&json!("Deployed"), &json!("Deploy it")));
    operator.expect("change", |change| change["message"]["text"] == "Deployed");
    let synced = operator.request("sync", json!({"since": 0}));
    assert_eq!(synced["result"]["changes"][0]["thread"]["preview"], "Deployed");
}

fn a_reply_never_buries_what_was_not_shown(rig: Rig) {
    let mut operator = rig.operator();
    operator.send(json!({"id": "m1", "text": "Deploy it"}));
    let woken = rig.site.json(&["inbox", "wait"]);
    operator.send(json!({"id": "m2", "thread_id": "m1", "text": "Stop, do not deploy"}));
    rig.site.run(&["reply", "m1", "Deploying"]).ok();

    let again = rig.site.json(&["inbox", "wait", "--since", woken["cursor"].as_str().unwrap()]);
    assert_eq!(again["threads"][0]["pending"], "Stop, do not deploy");
}

fn a_resend_across_a_restart_is_stored_once(mut rig: Rig) {
    let message = json!({"id": "m1", "text": "Once"});
    let first = rig.operator().send(message.clone());
    rig.kill();
    rig.start();
    let mut operator = rig.operator();
    for _ in 0..10 {
        assert_eq!(operator.send(message.clone()), first);
    }
    assert_eq!(rig.texts("m1"), ["Once"]);
}

fn an_answer_closes_its_own_card_once(rig: Rig) {
    let mut operator = rig.operator();
    operator.send(json!({"id": "m1", "text": "Go"}));
    let cards = ["Tests?", "Deploy?"].map(|question| {
        rig.site.run(&["ask", "m1", question, "--option", "Yes", "--option", "No"]).ok();
        operator.expect("reply", |reply| reply["text"] == question)["id"].take()
    });

    let answer = json!({"card": cards[1], "options": [1]});
    assert_eq!(operator.send(json!({"id": "a1", "answer": answer}))["status"], "stored");
    assert_eq!(operator.send(json!({"id": "a2", "answer": answer}))["status"], "rejected");
    assert_eq!(rig.site.json(&["inbox"])[0]["pending"], "No");
    let thread = operator.request("messages", json!({"thread": "m1"}))["result"]["thread"].take();
    assert_eq!(thread["cards"], json!([{"id": cards[0], "seq": 2, "kind": "decision"}]));
}

fn bad_input_is_rejected_and_harms_nothing(rig: Rig) {
    let mut operator = rig.operator();
    let large = json!({"text": "x".repeat(300_000)}).to_string();
    let cases: [(&[u8], &str); 4] = [
        (b"\xc3\x28", "not UTF-8"),
        (br#"{"text": 7}"#, "text: invalid type"),
        (br#"{"text": "Hi", "thread_id": "nowhere"}"#, "no thread 'nowhere'"),
        (large.as_bytes(), "too large"),
    ];
    for (number, (payload, cause)) in cases.into_iter().enumerate() {
        operator.publish(&topic(&format!("inbox/bad{number}")), payload, true);
        let receipt = operator.expect("receipt", |it| it["id"] == format!("bad{number}"));
        assert!(receipt["error"].as_str().is_some_and(|it| it.contains(cause)), "{receipt}");
    }
    assert_eq!(operator.request("serve", json!({}))["error"], "this credential may not do that");
    assert_eq!(operator.send(json!({"id": "good", "text": "Fine"}))["seq"], 1);
}

fn a_reply_written_with_no_serve_goes_out_when_it_starts(mut rig: Rig) {
    rig.operator().send(json!({"id": "m1", "text": "Go"}));
    rig.stop();
    rig.site.run(&["reply", "m1", "Done"]).ok();
    rig.start();
    rig.operator().expect("reply", |reply| reply["text"] == "Done");
}

fn messages_are_stored_in_the_order_written(rig: Rig) {
    let mut operator = rig.operator();
    let second = json!({"id": "m2", "prev": "m1", "thread_id": "m1", "text": "Second"});
    operator.post(&second);
    operator.post(&json!({"id": "m1", "text": "First"}));
    operator.expect("receipt", |receipt| receipt["id"] == "m2");
    assert_eq!(rig.texts("m1"), ["First", "Second"]);
}

fn the_largest_text_travels_both_ways(rig: Rig) {
    let (mut operator, large) = (rig.operator(), "x".repeat(256 * 1024));
    assert_eq!(operator.send(json!({"id": "m1", "text": large}))["status"], "stored");
    rig.reply("m1", &large);
    assert!(operator.expect("reply", |_| true)["text"] == large.as_str());
}

fn dashboards_follow_the_counts_and_the_listener(rig: Rig) {
    let mut operator = rig.operator();
    operator.send(json!({"id": "m1", "text": "Go"}));
    operator.peer.expect("state", |state| state["awaiting_reply"] == 1);
    rig.site.run(&["reply", "--needs-you", "m1", "Log in"]).ok();
    operator.peer.expect("state", |it| it["needs_you"] == 1 && it["awaiting_reply"] == 0);
    operator.peer.expect_listener("free", None);
}
