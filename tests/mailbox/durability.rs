//! What was acknowledged stays, and what could not be stored is not acknowledged.

use std::{collections::HashSet, fs, net::TcpListener};

use mship_harness::{Site, topic};
use redb::TableDefinition;
use rustix::process::Signal;
use serde_json::json;

use crate::{LOOK, WAIT, each, pending, since};

#[test]
fn one_id_sent_101_times_across_a_restart_is_one_row_and_one_wake() {
    let site = Site::new();
    let phone = site.device("phone", "operator");
    let message = json!({"id": "once", "text": "only once"});
    let mut serve = site.serve();
    let mut operator = serve.connect(&phone);
    let receipt = operator.send(message.clone());
    assert_eq!(receipt, json!({"id": "once", "status": "stored", "thread_id": "once", "seq": 1}));
    let woken = site.json(WAIT);
    assert_eq!(pending(&woken), ["only once"]);

    (0..50).for_each(|_| assert_eq!(operator.send(message.clone()), receipt));
    serve.process.kill();
    let serve = site.serve();
    let mut operator = serve.connect(&phone);
    (0..50).for_each(|_| assert_eq!(operator.send(message.clone()), receipt));
    assert_eq!(each(&site.json(&["messages", "once"])["messages"], "text"), ["only once"]);
    assert_eq!(site.json(&since(LOOK, &woken))["timed_out"], true);
}

#[test]
fn a_burst_that_ends_in_a_crash_loses_nothing_acknowledged() {
    let site = Site::new();
    let mut serve = site.serve();
    let mut operator = serve.connect(&site.device("phone", "operator"));
    for number in 0..5200 {
        let message = json!({"id": format!("m{number}"), "text": "x".repeat(10_000)});
        operator.post(&topic("inbox"), message.to_string(), false);
    }
    assert!((0..5000).all(|_| operator.acknowledged()));
    serve.process.kill();

    let acknowledged = 5000 + (0..).take_while(|_| operator.acknowledged()).count();
    let stored: HashSet<_> = each(&site.json(&["threads"]), "id").into_iter().collect();
    assert_eq!((0..acknowledged).find(|number| !stored.contains(&format!("m{number}"))), None);
}

#[test]
fn a_reply_written_with_no_serve_is_published_when_it_starts() {
    let site = Site::new();
    let thread = site.send("anyone there?");
    site.run(&["reply", &thread, "written offline"]).ok();
    let serve = site.serve();
    let mut operator = serve.connect(&site.device("phone", "operator"));
    assert_eq!(operator.expect("reply", |_| true)["text"], "written offline");
}

#[test]
fn commands_that_race_for_the_store_all_get_their_turn() {
    let site = Site::new();
    let senders: Vec<_> = (0..8).map(|number| site.start(&["send", &number.to_string()])).collect();
    let _serve = site.serve();
    senders.into_iter().for_each(|mut sender| drop(sender.finish().ok()));
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 8);
}

#[test]
fn a_command_leaves_the_store_to_a_serve_that_is_starting() {
    let site = Site::new();
    let starting = fs::File::create(site.home.join("serve.lock")).unwrap();
    starting.lock().unwrap();
    site.run(&["inbox"]).fails(1, "does not answer");
    starting.unlock().unwrap();
    site.run(&["inbox"]).ok();
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_never_acknowledged_and_service_resumes_when_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let site = Site::new();
    let phone = site.device("phone", "operator");
    let serve = site.serve_as(site.program("sh").args(["-c", "trap '' XFSZ; exec mship serve"]));
    let allow = |bytes| {
        let limit = Rlimit { current: bytes, maximum: None };
        prlimit(Pid::from_raw(serve.process.pid().cast_signed()), Resource::Fsize, limit).unwrap();
    };
    let message = |number| json!({"id": format!("m{number}"), "text": "x".repeat(100_000)});
    let (mut operator, mut watcher) = (serve.connect(&phone), serve.connect(&phone));
    watcher.subscribe(&topic("receipt"));

    allow(Some(2 << 20));
    let is_stored = |number: &_| operator.publish(&topic("inbox"), message(*number).to_string());
    let refused = (0..100).take_while(is_stored).count();
    let receipt = watcher.expect("receipt", |receipt| receipt["id"] == message(refused)["id"]);
    assert_eq!((&receipt["status"], &receipt["retry"]), (&json!("rejected"), &json!(true)));
    assert!(
        mship_harness::text(&receipt, "error").contains("cannot be read or written"),
        "{receipt}"
    );

    allow(None);
    assert_eq!(watcher.send(message(refused))["status"], "stored");
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), refused + 1);
}

/// Checks that commands name the store and its fault, and leave it as it is.
#[track_caller]
fn assert_refused(site: &Site, fault: &str) {
    let path = site.home.join("store.redb");
    let before = fs::read(&path).unwrap();
    for args in [&["inbox"][..], &["serve", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0"]] {
        let failed = site.run(args).fails(1, fault).fails(1, path.to_str().unwrap());
        assert_eq!(failed.stdout, "");
    }
    assert!(fs::read(&path).unwrap() == before, "the store was written to");
}

#[test]
fn a_damaged_store_is_named_and_left_untouched() {
    let site = Site::new();
    site.send("a needle in the store");
    let path = site.home.join("store.redb");
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    for at in (0..whole.len()).filter(|at| whole[*at..].starts_with(b"needle")) {
        flipped[at] ^= 1;
    }
    for damaged in [&flipped, &whole[..whole.len() / 2], &whole[..100], b"", &[7; 8192]] {
        fs::write(&path, damaged).unwrap();
        assert_refused(&site, "is damaged");
    }
}

#[test]
fn a_newer_store_is_named_and_left_untouched() {
    let site = Site::new();
    let database = redb::Database::open(site.home.join("store.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let meta = TableDefinition::<&str, u64>::new("meta");
    transaction.open_table(meta).unwrap().insert("format", 999).unwrap();
    transaction.commit().unwrap();
    drop(database);
    assert_refused(&site, "has format 999");
}

#[test]
fn a_taken_port_is_a_clear_failure() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let serve = ["serve", "--http", "127.0.0.1:0", "--mqtt", &address];
    Site::new().run(&serve).fails(1, &address).fails(1, "--mqtt");
}

#[test]
fn either_signal_stops_serve_cleanly() {
    let site = Site::new();
    for signal in [Signal::INT, Signal::TERM] {
        let mut serve = site.serve();
        serve.process.signal(signal);
        serve.process.finish().ok();
        // redb opens a file for reading alone only if it was closed in good order.
        redb::ReadOnlyDatabase::open(site.home.join("store.redb")).unwrap();
        assert!(site.run(&["status"]).fails(1, "").stdout.contains(r#""running":false"#));
    }
}
