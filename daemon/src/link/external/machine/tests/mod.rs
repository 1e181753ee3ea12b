//! The machine against a simulated broker. Each run is decided by its seed, and nothing sleeps.
//! `MSHIP_SEEDS=1000` tries more seeds.

mod broker;
mod device;
mod mailbox;
mod world;

use std::time::Duration;

use itertools::Itertools;
use mship_bridge::{Holder, Reader};
use mship_protocol::{
    limits::{BODY_BYTES, PACKET_BYTES},
    requests::link::Cause,
};
use serde_json::{Value, json};

use self::{
    broker::{Faults, retained},
    device::Phone,
    world::{SECOND, World},
};
use super::Closing;

fn running(faults: Faults) -> World {
    let mut world = World::new(0, faults);
    world.start_until_up();
    world
}

fn small_packets() -> Faults {
    Faults { packet_bytes: Some(16 * 1024), ..Faults::default() }
}

fn message(number: usize, text: &str) -> Value {
    let prev = number.checked_sub(1).map(|prev| format!("m{prev}"));
    json!({"id": format!("m{number}"), "prev": prev, "text": text})
}

/// The texts of the replies that the phone has had, each once, in the order of their first arrival.
fn replies(world: &World) -> Vec<&str> {
    world.phone.on("reply").map(|it| it.json["text"].as_str().unwrap()).unique().collect()
}

fn retained_mail(world: &World) -> usize {
    world.broker.retained.keys().filter(|topic| topic.contains("/inbox")).count()
}

#[test]
fn all_arrives_whole_and_once_whatever_the_broker_does() {
    for seed in 0..std::env::var("MSHIP_SEEDS").map_or(18, |count| count.parse().unwrap()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut chance = |most: f64| if rng.bool() { most * rng.f64() } else { 0.0 };
        let faults = Faults {
            drops: chance(0.15),
            repeats: chance(0.3),
            reorders: chance(0.3),
            lies: chance(0.3),
            disconnects: chance(0.02),
            hangs_up: seed % 2 == 0,
            drops_excess: seed % 3 == 0,
            ..small_packets()
        };
        let mut world = World::new(seed, faults);
        let text = |number: usize| format!("{number}").repeat([1, 15_900, 40_000][number % 3]);
        let texts: Vec<_> = (0..6).map(text).collect();
        world.start();

        for (number, text) in texts.iter().enumerate() {
            world.mailbox.reply(text);
            let id = format!("m{number}");
            let is_stored = (0..100).any(|_| {
                world.publish(world.phone.message(&message(number, text)));
                if rng.u8(..8) == 0 {
                    world.run_for(Duration::from_millis(rng.u64(..300)));
                    world.start();
                }
                world.run_until(5 * SECOND, |it| it.phone.find("receipt", &id).is_some())
            });
            assert!(is_stored, "seed {seed}: {:?}", world.mailbox.errors);
        }
        assert!(
            world.request("r", "upload", texts[2].as_bytes()) == texts[2].as_bytes(),
            "seed {seed}"
        );
        let is_sent = world.run_until(600 * SECOND, |it| it.mailbox.saved.last_sent.0 == 6);
        assert!(is_sent, "seed {seed}: {:?}", world.mailbox.errors);
        assert!(world.mailbox.texts() == texts, "seed {seed}");
        assert!(replies(&world).into_iter().sorted().eq(&texts), "seed {seed}");
    }
}

#[test]
fn a_replayed_request_is_applied_once_in_whatever_order_its_chunks_come() {
    let mut world = running(Faults::default());
    world.request("ticket", "hello", &[]);
    let mut chunks = world.phone.request("r", "upload", &[1; 50_000]);
    for _ in 0..8 {
        world.publish(chunks.clone());
        world.run_for(SECOND);
        chunks.rotate_left(1);
    }
    assert_eq!(world.mailbox.applied, ["ticket", "r"]);
}

#[test]
fn only_a_few_requests_that_read_are_taken_without_a_ticket() {
    let mut world = running(Faults::default());
    world.phone.is_early = true;
    let early = ["hello", "sync", "delete"].map(|op| world.phone.request(op, op, &[])).concat();
    let flood = (0..100).flat_map(|it| world.phone.request(&format!("s{it}"), "sync", &[]));
    let flood = flood.collect_vec();
    world.publish(world.phone.request("first", "hello", &[]));
    world.run_for(SECOND);
    world.publish(world.phone.request("ticketed", "stop", &[]));
    for _ in 0..2 {
        world.publish(early.clone());
        world.run_for(SECOND);
    }
    assert_eq!(world.mailbox.applied, ["first", "ticketed", "hello", "sync"]);
    world.publish(flood);
    world.run_for(30 * SECOND);
    assert_eq!(world.mailbox.applied.len(), 1 + super::replay_guard::EARLY_USES);
}

#[test]
fn a_repeated_request_is_applied_once_whatever_the_ticket_and_connection() {
    let mut world = running(Faults::default());
    world.request("ticket", "hello", &[]);
    let held_back = world.phone.request("r", "stop", &[]);
    world.request("r", "stop", b"Stopped");
    world.publish(held_back);
    world.run_for(150 * SECOND);

    world.broker.faults.disconnects = 1.0;
    world.mailbox.reply("One");
    assert!(world.run_until(10 * SECOND, |it| !it.mailbox.is_up));
    world.broker.faults.disconnects = 0.0;
    world.phone.received.clear();
    assert_eq!(world.request("r", "stop", &[]), b"Stopped");
    assert_eq!(world.mailbox.applied, ["ticket", "r"]);
}

#[test]
fn unsealed_junk_and_replays_hold_up_no_receipt_for_long() {
    let mut world = running(Faults::default());
    world.up.packet_time = SECOND / 10;
    let stale = world.phone.request("r", "hello", &[]);
    for _ in 0..450 {
        world.publish([retained("ws/w/request/junk", b"{}".into())]);
        world.publish(stale.clone());
    }
    world.run_for(10 * SECOND);
    world.publish(world.phone.message(&message(0, "Hello")));
    assert!(world.run_until(20 * SECOND, |it| it.phone.find("receipt", "m0").is_some()));
}

#[test]
fn a_link_whose_topic_is_denied_is_never_up_and_loses_no_reply() {
    for denied in ["ws/+/reply/#", "ws/+/reply", "ws/+/receipt/#", "ws/+/response/+", "ws/+/state"]
    {
        let mut world = World::new(0, Faults { denied: vec![denied], ..Faults::default() });
        world.plain = true;
        world.mailbox.reply("One");
        world.mailbox.reply("Two");
        world.start();
        assert!(!world.run_until(60 * SECOND, |it| it.mailbox.is_up), "{denied}");
        assert_eq!(world.mailbox.errors[0].cause, Cause::Denied);

        world.broker.faults.denied.clear();
        assert!(world.run_until(60 * SECOND, |it| it.mailbox.is_up));
        assert_eq!(replies(&world), ["One", "Two"]);
        assert_eq!(world.published.iter().filter(|it| it.topic == "ws/w/reply").count(), 2);
    }
}

#[test]
fn replies_wait_while_a_rule_that_came_later_denies_them() {
    let mut world = running(Faults::default());
    world.broker.faults.denied = vec!["ws/+/reply/#"];
    world.mailbox.reply("One");
    world.mailbox.reply("Two");
    assert!(world.run_until(10 * SECOND, |it| !it.mailbox.is_up));
    world.broker.faults.denied.clear();
    world.run_for(30 * SECOND);
    assert_eq!(replies(&world), ["One", "Two"]);
}

#[test]
fn a_reply_is_published_once_and_not_at_all_for_a_device_that_follows_changes() {
    let mut world = running(Faults::default());
    let topic = format!("ws/w/reply/{}", world.phone.key.id());
    world.mailbox.reply("One");
    world.run_for(60 * SECOND);
    assert!(world.broker.retained.contains_key(&topic));

    world.phone.preferences.replies = false;
    world.request("r", "hello", &[]);
    world.mailbox.reply("Two");
    world.run_for(60 * SECOND);
    assert_eq!(world.phone.on("reply").count(), 1);
    assert!(!world.broker.retained.contains_key(&topic));
}

#[test]
fn mail_that_waited_is_stored_in_order_and_cleared() {
    let mut world = World::new(0, small_packets());
    let text =
        |number: usize| format!("{number} ").repeat(if number % 300 == 7 { 20_000 } else { 1 });
    let texts: Vec<_> = (0..900).map(text).collect();
    for (number, text) in texts.iter().enumerate() {
        world.publish(world.phone.message(&message(number, text)));
    }
    world.start();
    world.run_for(30 * SECOND);
    assert!(world.mailbox.texts() == texts);
    assert_eq!(retained_mail(&world), 0);
}

#[test]
fn a_flood_under_an_unknown_key_is_cleared_but_for_a_few() {
    let (mut world, stranger) = (running(Faults::default()), Phone::new());
    world.kill();
    world.broker.forget_session();
    world.publish((0..3000).flat_map(|number| stranger.message(&message(number, "Foreign"))));
    world.publish(world.phone.message(&json!({"id": "real", "text": "Mine"})));
    world.start();
    world.run_for(120 * SECOND);
    assert_eq!((world.mailbox.texts(), retained_mail(&world)), (vec!["Mine"], 16));

    world.published.clear();
    world.run_for(600 * SECOND);
    assert_eq!(world.published, [], "an idle link publishes nothing");
}

#[test]
fn chunks_that_make_no_message_are_cleared() {
    let mut world = World::new(0, small_packets());
    world.publish(world.phone.message(&message(0, &"x".repeat(50_000))));
    world.publish(world.phone.message(&json!({"id": "m0", "withdraw": true})));
    world.start();
    world.run_for(180 * SECOND);
    assert_eq!(world.mailbox.stored[0].withdraw, Some(true));
    assert_eq!((world.mailbox.stored.len(), retained_mail(&world)), (1, 0));

    world.publish(world.phone.message(&message(1, &"x".repeat(PACKET_BYTES))));
    world.run_for(10 * SECOND);
    assert_eq!(world.phone.find("receipt", "m1").unwrap().json["code"], "too_large");
    assert_eq!(retained_mail(&world), 0);
}

#[test]
fn a_revoked_device_is_told_when_it_writes() {
    let mut world = running(Faults::default());
    let reader = Reader { key: world.phone.key.clone(), preferences: world.phone.preferences };
    world.mailbox.keyring.insert(reader, Holder::Revoked);
    world.publish(world.phone.message(&message(0, "Hello")));
    world.run_for(SECOND);
    assert_eq!(world.phone.on("response").next().unwrap().json["revoked"], true);
    assert_eq!((world.mailbox.stored.len(), retained_mail(&world)), (0, 0));
}

#[test]
fn an_unsealed_reply_that_does_not_fit_becomes_a_notice_and_blocks_no_other() {
    for hangs_up in [false, true] {
        let mut world = World::new(0, Faults { hangs_up, ..small_packets() });
        world.plain = true;
        world.start_until_up();
        let long = "x".repeat(30_000);
        world.mailbox.reply(&long);
        world.mailbox.reply("Short");
        world.run_for(30 * SECOND);
        let plain = world.published.iter().filter(|it| it.topic == "ws/w/reply");
        let plain = plain.map(|it| String::from_utf8_lossy(&it.payload)).collect_vec();
        assert!(plain.iter().any(|it| it.contains("too large for the broker")), "{plain:?}");
        assert!(plain.last().unwrap().contains("Short") && world.mailbox.is_up);
        assert!(replies(&world).contains(&long.as_str()));
    }
}

#[test]
fn a_retained_message_with_no_id_is_stored_once_although_its_clear_is_lost() {
    let mut world = World::new(0, Faults::default());
    world.plain = true;
    world.start_until_up();
    world.broker.faults.denied = vec!["ws/+/inbox"];
    world.publish([retained("ws/w/inbox", b"Once".into())]);
    world.run_for(3 * SECOND);
    world.broker.faults.denied.clear();
    world.start();
    world.run_for(10 * SECOND);
    assert_eq!((world.mailbox.texts(), retained_mail(&world)), (vec!["Once"], 0));
    assert!(world.mailbox.saved.redelivery_ids.is_empty());
}

/// Downloads `count` bodies, four at a time, and makes a small request half way. Returns the bytes
/// a second, and how long that request took.
fn download(world: &mut World, count: usize) -> (f64, Duration) {
    world.request("ticket", "hello", &[]);
    let began = world.time;
    let mut asked = began;
    for number in 0..count + 4 {
        if let Some(done) = number.checked_sub(4).map(|done| format!("d{done}")) {
            assert!(world.run_until(60 * SECOND, |it| it.phone.find("response", &done).is_some()));
        }
        if number < count {
            world.publish(world.phone.request(&format!("d{number}"), "download", &[]));
        }
        if number == count / 2 + 2 {
            asked = world.time;
            world.publish(world.phone.request("small", "stop", &[]));
        }
    }
    let rate = (count * BODY_BYTES) as f64 / (world.time - began).as_secs_f64();
    (rate, world.phone.find("response", "small").unwrap().at - asked)
}

#[test]
fn a_download_fills_the_network_and_holds_up_no_small_request() {
    let (rate, wait) = download(&mut running(small_packets()), 40);
    assert!(rate > 0.88 * 2.5e6 && wait < SECOND * 3 / 10, "{rate} bytes a second, {wait:?}");

    let mut slow = running(small_packets());
    slow.up.bytes_per_second = 125e3;
    let (rate, wait) = download(&mut slow, 8);
    assert!(rate > 0.9 * 125e3 && wait < SECOND * 6 / 10, "{rate} bytes a second, {wait:?}");

    let mut throttled = running(small_packets());
    throttled.up.packet_time = SECOND / 10;
    // The first bodies are already in small chunks when the link finds the broker slow.
    download(&mut throttled, 4);
    throttled.phone.received.clear();
    let (rate, wait) = download(&mut throttled, 8);
    assert!(rate > 140e3 && wait < SECOND * 6 / 10, "{rate} bytes a second, {wait:?}");
}

#[test]
fn the_link_keeps_to_ten_publishes_a_second_once_the_excess_is_dropped() {
    let mut world = running(Faults { drops_excess: true, ..small_packets() });
    assert_eq!(world.request("first", "download", &[]).len(), BODY_BYTES);
    let excess = world.broker.excess_publishes;
    for id in ["second", "third"] {
        assert_eq!(world.request(id, "download", &[]).len(), BODY_BYTES);
    }
    assert!(
        excess > 0 && world.broker.excess_publishes == excess && world.mailbox.errors.is_empty()
    );
}

#[test]
fn many_downloads_at_once_take_little_memory() {
    let mut world = running(small_packets());
    world.request("ticket", "hello", &[]);
    for number in 0..100 {
        world.publish(world.phone.request(&format!("d{number}"), "download", &[]));
    }
    for _ in 0..10 {
        world.run_for(SECOND / 10);
        let unsent = world.mailbox.applied.len() - world.phone.on("response").count();
        assert!(unsent <= 12, "{unsent} bodies");
    }
}

#[test]
fn a_silent_broker_is_given_up_and_a_removed_workspace_leaves_nothing() {
    let mut world = running(Faults::default());
    world.up.latency = 3600 * SECOND;
    assert!(world.run_until(41 * SECOND, |it| !it.mailbox.is_up));
    world.up.latency = Duration::ZERO;
    world.mailbox.reply("One");
    assert!(world.run_until(SECOND, |it| it.mailbox.is_up));

    let now = world.now();
    world.session.as_mut().unwrap().close(Closing::Removed, now);
    assert!(world.run_until(SECOND, |it| it.session.is_none()));
    assert!(world.broker.retained.is_empty() && world.mailbox.errors.len() == 1);
}
