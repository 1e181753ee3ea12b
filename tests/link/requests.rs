//! Requests through an external broker.

use mship_harness::brokers::Broker;
use serde_json::json;

use crate::rig::Rig;

/// More than the bridge reads at once.
const BURST: usize = 16;

#[test]
#[ignore = "needs mosquitto"]
fn reads_in_flight_do_not_block_the_link_that_forwards_a_reply() {
    let rig = Rig::plain(Broker::mosquitto());
    let mut operator = rig.operator();
    operator.send(json!({"id": "m1", "text": "Go"}));
    let request = json!({"id": "r", "op": "messages", "args": {"thread": "m1"}}).to_string();

    std::thread::scope(|scope| {
        let site = &rig.site;
        let agent =
            scope.spawn(|| (0..30).for_each(|_| drop(site.run(&["reply", "m1", "A"]).ok())));
        while !agent.is_finished() {
            for _ in 0..BURST {
                assert!(operator.peer.post(&operator.topic("request"), request.clone(), false));
            }
            for _ in 0..BURST {
                operator.expect("response", |response| response["result"].is_object());
            }
        }
    });
    rig.reply("m1", "Last");
    operator.expect("reply", |reply| reply["text"] == "Last");
}
