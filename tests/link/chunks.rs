//! Payloads that are longer than the broker's packets.

use mship_harness::{Background, brokers::Broker, text, topic};
use serde_json::json;

use crate::{
    operator::Operator,
    rig::{Rig, expect_cleared, link},
};

#[test]
#[ignore = "needs mosquitto"]
fn long_payloads_arrive_whole_where_larger_publishes_are_dropped() {
    let mut rig = Rig::sealed(Broker::mosquitto_with("message_size_limit 16384", ""));
    let (mut operator, long) = (rig.operator(), "é".repeat(50_000));
    rig.stop();
    operator.leave(&json!({"id": "m1", "text": long}));
    rig.start();
    assert_eq!(operator.expect("receipt", |it| it["id"] == "m1")["status"], "stored");
    assert!(operator.expect("change", |_| true)["message"]["text"] == long.as_str());
    expect_cleared(rig.broker(), &topic("inbox/+"));

    for number in 0..110 {
        operator.send(json!({"id": format!("t{number}"), "text": "word ".repeat(100)}));
    }
    let page = operator.request("sync", json!({}))["result"].take();
    assert!(page["changes"].as_array().unwrap().len() > 50 && page.to_string().len() > 50_000);

    let command = format!("echo {}; rm -rf /", "x".repeat(60_000));
    let prompt = json!({
        "hook_event_name": "PermissionRequest", "cwd": rig.site.folder,
        "tool_name": "Bash", "tool_input": {"command": command},
    });
    let mut hook = rig.site.command(&["_approve"]);
    let _hook = Background::with_input(&mut hook, prompt.to_string().as_bytes());
    let card = operator.expect("reply", |reply| reply["approval"] == true);
    assert!(text(&card, "text").contains(&command));
    assert!(link(&rig.site)["trouble"].is_null());
}

#[test]
fn a_client_that_reads_no_chunks_gets_whole_payloads_where_they_fit() {
    let (mut rig, long) = (Rig::sealed(Broker::rumqttd()), "x".repeat(100_000));
    let mut operator = rig.operator();
    operator.preferences.chunks = false;
    operator.request("hello", json!({}));
    rig.stop();
    rig.start();
    operator.send(json!({"id": "m1", "text": long}));
    rig.reply("m1", &long);
    assert!(operator.expect("reply", |_| true)["text"] == long.as_str());
    let page = operator.request("messages", json!({"thread": "m1"}));
    assert!(page["result"]["messages"][0]["text"] == long.as_str());
}

#[test]
fn an_unsealed_reader_gets_a_notice_in_place_of_a_reply_that_does_not_fit() {
    let rig = Rig::plain(Broker::rumqttd_with(20_480));
    let mut plain = rig.operator();
    let mut sealed = Operator::new(rig.broker().connect(), Some(rig.pair()));
    plain.send(json!({"id": "m1", "text": "Go"}));
    let long = "x".repeat(100_000);
    rig.site.run(&["ask", "m1", &long, "--option", "Yes", "--option", "No"]).ok();

    let notice = plain.expect("reply", |_| true);
    assert!(text(&notice, "text").contains("too large for the broker"));
    assert!(notice["seq"] == 2 && notice["decision"].is_null(), "{notice}");
    assert!(sealed.expect("reply", |_| true)["text"] == long.as_str());
    assert_eq!(plain.request("messages", json!({"thread": "m1"}))["code"], "too_large");
    assert_eq!(link(&rig.site)["trouble"]["cause"], "too_large");
}
