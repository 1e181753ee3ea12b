//! Taking a message back.

use mship_harness::brokers::Broker;
use serde_json::json;

use crate::rig::Rig;

#[test]
fn a_withdrawal_rejects_a_later_copy_and_leaves_a_stored_message() {
    let rig = Rig::embedded();
    let mut operator = rig.operator();
    let stored = operator.send(json!({"id": "m1", "text": "Stored"}));
    assert_eq!(operator.send(json!({"id": "m1", "withdraw": true})), stored);

    assert_eq!(operator.send(json!({"id": "m2", "withdraw": true}))["code"], "withdrawn");
    assert_eq!(operator.send(json!({"id": "m2", "text": "Late"}))["code"], "rejected_before");
    assert_eq!(rig.subjects(), ["Stored"]);
}

#[test]
fn an_unsealed_sender_cannot_withdraw() {
    let rig = Rig::plain(Broker::rumqttd());
    assert_eq!(rig.operator().send(json!({"id": "m1", "withdraw": true}))["code"], "forbidden");
}

#[test]
fn a_message_is_withdrawn_from_rumqttd() {
    withdraw_while_the_host_is_off(Broker::rumqttd());
}

#[test]
#[ignore = "needs mosquitto"]
fn a_message_is_withdrawn_from_mosquitto() {
    withdraw_while_the_host_is_off(Broker::mosquitto());
}

#[test]
#[ignore = "needs nats-server"]
fn a_message_is_withdrawn_from_nats() {
    withdraw_while_the_host_is_off(Broker::nats());
}

fn withdraw_while_the_host_is_off(broker: Broker) {
    let mut rig = Rig::sealed(broker);
    let mut operator = rig.operator();
    rig.stop();
    operator.leave(&json!({"id": "m1", "text": "First"}));
    operator.leave(&json!({"id": "m2", "prev": "m1", "thread_id": "m1", "text": "Mistake"}));
    operator.leave(&json!({"id": "m3", "prev": "m2", "thread_id": "m1", "text": "Last"}));
    operator.leave(&json!({"id": "m2", "prev": "m1", "withdraw": true}));
    rig.start();
    operator.expect("receipt", |receipt| receipt["id"] == "m3");
    assert_eq!(rig.texts("m1"), ["First", "Last"]);
}
