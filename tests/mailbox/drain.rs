//! The Stop hook with Claude Code's input.

use std::process::Command;

use mship_harness::{Background, Finished, Site, text};
use serde_json::json;

use crate::{WAIT, listening, pending, served};

fn drain(mut command: Command, continuing: bool) -> Finished {
    let input = json!({"hook_event_name": "Stop", "stop_hook_active": continuing}).to_string();
    Background::with_input(&mut command, input.as_bytes()).finish().ok()
}

/// The mail that the hook blocks with.
fn handed(command: Command, continuing: bool) -> Option<String> {
    let output = Some(drain(command, continuing)).filter(|it| !it.stdout.is_empty())?.json();
    assert_eq!(output["decision"], "block");
    Some(text(&output, "reason"))
}

#[test]
fn a_continuation_gets_new_mail_and_cannot_loop() {
    let (site, _serve, _operator) = served();
    let hook = |continuing| handed(site.command(&["_drain"]), continuing);
    assert_eq!(hook(false), None);
    let thread = site.send("first words");
    assert!(hook(false).unwrap().contains("> first words"));
    assert_eq!(hook(true), None);

    site.run(&["send", "--thread", &thread, "later words"]).ok();
    let continued = hook(true).unwrap();
    assert!(continued.contains("> later words") && !continued.contains("> first"), "{continued}");
    assert_eq!(hook(true), None);
    assert!(hook(false).unwrap().contains("> first words"));
}

#[test]
fn the_listeners_mail_goes_to_no_other_agent() {
    let (site, _serve, mut operator) = served();
    let (listener, other) = (site.agent(), site.agent());
    let waiter = Background::start(&mut site.command_of(&listener, WAIT));
    let mut waiter = listening(&mut operator, waiter);
    site.send("for the listener");
    assert_eq!(handed(site.command_of(&other, &["_drain"]), false), None);
    assert_eq!(pending(&waiter.finish().json()), ["for the listener"]);
    assert_eq!(handed(site.command_of(&other, &["_drain"]), false), None);
    assert!(handed(site.command_of(&listener, &["_drain"]), false).is_some());
}

#[test]
fn what_does_not_fit_is_cut_or_comes_next_time() {
    let (site, _serve, mut operator) = served();
    for number in 0..40 {
        operator.submit(format!("start of {number}.\n{}", "é".repeat(10_000)));
    }
    let mut all = String::new();
    while let Some(reason) = handed(site.command(&["_drain"]), !all.is_empty()) {
        assert!(reason.chars().count() <= 10_000 && reason.contains("mship messages"), "{reason}");
        all += &reason;
    }
    for number in 0..40 {
        assert_eq!(all.matches(&format!("> start of {number}.\n")).count(), 1, "{number}");
    }
}

#[test]
fn it_never_fails_a_turn() {
    let outside = drain(Site::bare().command(&["_drain"]), false);
    assert_eq!((outside.stdout.as_str(), outside.stderr.as_str()), ("", ""));

    let site = Site::new();
    assert_eq!(drain(site.command(&["_drain", "--no-such-flag"]), false).stdout, "");
    std::fs::write(site.home.join("store.redb"), "not a store").unwrap();
    let broken = drain(site.command(&["_drain"]), false);
    assert!(broken.stdout.is_empty() && broken.stderr.contains("store.redb"), "{broken:?}");
}
