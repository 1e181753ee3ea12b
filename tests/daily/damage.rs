//! A damaged store never passes for a good one, and what is intact in it can be got out.

use std::{fs, os::unix::fs::FileExt};

use mship_harness::{Site, text};
use serde_json::json;

use crate::{export, fill, find, fixture, import};

/// Flips one bit in each place where the store has `words`.
fn damage(site: &Site, words: &str) {
    let path = site.home.join("store.redb");
    let (bytes, file) =
        (fs::read(&path).unwrap(), fs::File::options().write(true).open(&path).unwrap());
    let places = find(&bytes, words);
    assert!(!places.is_empty());
    for at in places.into_iter().map(|start| start + words.len() - 1) {
        file.write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
    }
}

#[test]
fn a_flipped_bit_in_a_large_store_is_never_served_and_costs_one_message() {
    let site = Site::new();
    let (serve, login) = (site.serve(), site.device("phone", "operator"));
    let mut phone = serve.connect(&login);
    phone.send(json!({"id": "sql", "text": "Tidy up"}));
    for words in ["drop orders_2019", "thanks"] {
        phone.send(json!({"thread_id": "sql", "text": words}));
    }
    site.run(&["delete", &site.send("deleted on purpose")]).ok();
    let other = site.send("another thread");
    site.run(&["messages", &other]).ok();
    fill(&mut phone, 34 << 20);
    let whole = export(&site);
    serve.stop();
    damage(&site, "orders_2019");

    let mut serve = site.serve();
    assert_eq!(site.run(&["messages", "sql"]).fails(1, "is damaged").stdout, "");
    site.run(&["messages", &other]).ok();
    assert!(site.run(&["doctor"]).fails(1, "").stdout.contains("is damaged"));
    serve.process.kill();

    site.run(&["export"]).fails(1, "--salvage");
    let salvaged =
        site.run(&["export", "--salvage"]).fails(1, r#"message 2 in thread sql ("Tidy up")"#);
    assert!(salvaged.stdout.lines().eq(whole.lines().filter(|line| !line.contains("orders_"))));
    assert_eq!(salvaged.stderr.matches("lost:").count(), 1, "{}", salvaged.stderr);

    site.run(&["init", "--new-store"]).fails(1, "move it away");
    fs::rename(site.home.join("store.redb"), site.root().join("damaged")).unwrap();
    site.run(&["init", "--new-store"]).ok();
    import(&site, &salvaged.stdout.lines().take(3).collect::<Vec<_>>().join("\n")).ok();
    assert_eq!(site.json(&["inbox"])[1]["pending"], "Tidy up\n\nthanks");
}

#[test]
fn an_acknowledged_commit_that_has_to_be_dropped_is_reported_and_clients_start_again() {
    let site = Site::new();
    let (mut serve, login) = (site.serve(), site.device("phone", "operator"));
    let mut phone = serve.connect(&login);
    phone.send(json!({"text": "an earlier one"}));
    phone.send(json!({"text": "the very last words"}));
    let before = phone.request("sync", json!({}))["result"].take();
    serve.process.kill();
    damage(&site, "very last words");

    let mut serve = site.serve();
    serve.process.expect_log("may have been lost");
    let after = serve.connect(&login).request("sync", json!({}))["result"].take();
    assert_ne!(after["epoch"], before["epoch"]);
    let subjects =
        after["changes"].as_array().unwrap().iter().map(|it| text(&it["thread"], "subject"));
    assert!(subjects.eq(["A message may have been lost", "an earlier one"]));
    assert!(site.run(&["doctor"]).stdout.contains("may have been lost"));
}

#[test]
fn a_crash_alone_is_no_incident() {
    let site = Site::new();
    let login = site.device("phone", "operator");
    let epochs = [true, false, true, false].map(|crashes| {
        let mut serve = site.serve();
        site.run(&["delete", &site.send("hello")]).ok();
        let epoch = serve.connect(&login).request("sync", json!({}))["result"]["epoch"].take();
        drop(if crashes { serve.process.kill() } else { serve.stop() });
        site.send("with no serve");
        epoch
    });
    assert!(epochs.iter().all(|epoch| *epoch == epochs[0]), "{epochs:?}");
}

#[test]
fn a_damaged_store_of_format_1_is_salvaged_with_a_warning() {
    let (site, format) = (Site::new(), fixture("store-1"));
    fs::write(site.home.join("store.redb"), fs::read(format.join("store.redb")).unwrap()).unwrap();
    damage(&site, "Rotate the keys");
    site.run(&["export"]).fails(1, "--salvage");
    let salvaged = site.run(&["export", "--salvage"]).fails(1, "kept no checksums");
    let whole = fs::read_to_string(format.join("export.jsonl")).unwrap();
    assert!(salvaged.stdout == whole.replace("the keys", "the keyr"), "{}", salvaged.stderr);
}
