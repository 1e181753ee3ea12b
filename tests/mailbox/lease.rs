//! One agent answers, and a dead or absent one never blocks the mailbox.

use mship_harness::{Background, Site};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{LOOK, WAIT, listening, pending, served, since};

fn start_as(site: &Site, agent: &Background, args: &[&str]) -> Background {
    Background::start(&mut site.command_of(agent, args))
}

#[track_caller]
fn assert_stood_down(result: &Value, holder: u32) {
    assert_eq!(result["skipped_duplicate_listener"], true, "{result}");
    assert_eq!((&result["holder_pid"], &result["threads"]), (&json!(holder), &json!([])));
}

#[test]
fn of_twenty_waiters_one_holds_and_the_losers_leave_its_claim_standing() {
    let (site, serve, mut operator) = served();
    let mut waiters: Vec<_> = (0..20).map(|_| site.start(WAIT)).collect();
    let claim = operator.expect("listener", |listener| listener["state"] == "listening");
    let holder = waiters.iter().position(|waiter| claim["pid"] == waiter.pid()).unwrap();
    let mut holder = waiters.swap_remove(holder);
    for mut loser in waiters {
        assert_stood_down(&loser.finish().json(), holder.pid());
    }

    let mut latecomer = serve.connect(&site.device("wall", "dashboard"));
    assert_eq!(latecomer.expect("listener", |_| true), claim);
    site.send("for the holder");
    assert_eq!(pending(&holder.finish().json()), ["for the holder"]);
}

#[test]
fn killing_the_holder_frees_the_lease_by_its_will() {
    let (site, _serve, mut operator) = served();
    let agent = site.agent();
    let mut holder = listening(&mut operator, start_as(&site, &agent, WAIT));
    assert_stood_down(&site.json(WAIT), holder.pid());
    holder.kill();
    operator.expect_listener("free", None);
    listening(&mut operator, site.start(WAIT));
}

#[test]
fn a_second_agent_cannot_slip_in_between_a_wake_and_the_next_wait() {
    let (site, mut serve, _operator) = served();
    let (mut first, second) = (site.agent(), site.agent());
    let thread = site.send("for the first");
    let woken = start_as(&site, &first, WAIT).finish().json();
    assert_stood_down(&start_as(&site, &second, WAIT).finish().json(), first.pid());

    serve.process.kill();
    assert_stood_down(&start_as(&site, &second, WAIT).finish().json(), first.pid());
    let serve = site.serve();
    let mut wall = serve.connect(&site.device("wall", "dashboard"));
    wall.expect_listener("working", Some(first.pid()));

    // Others may write, but that marks nothing.
    let replied = start_as(&site, &second, &["reply", &thread, "not mine"]).finish().ok();
    assert!(replied.stderr.contains("it is for the agent"), "{replied:?}");
    assert_eq!(site.json(&["inbox"])[0]["pending"], "for the first");

    first.kill();
    wall.expect_listener("free", None);
    let inherited = start_as(&site, &second, &since(WAIT, &woken)).finish().json();
    assert_eq!(pending(&inherited), ["for the first"]);
}

#[test]
fn a_frozen_waiter_loses_the_lease_and_delivers_nothing_when_it_thaws() {
    let (site, _serve, mut operator) = served();
    let mut frozen = listening(&mut operator, site.start(WAIT));
    frozen.signal(Signal::STOP);
    site.send("while frozen");
    operator.expect_listener("free", None);

    let mut successor = site.start(WAIT);
    assert_eq!(pending(&successor.finish().json()), ["while frozen"]);
    frozen.signal(Signal::CONT);
    assert_stood_down(&frozen.finish().json(), successor.pid());
}

#[test]
fn a_takeover_makes_the_holder_stand_down() {
    let (site, _serve, mut operator) = served();
    let mut old = listening(&mut operator, site.start(WAIT));
    let mut new = listening(&mut operator, site.start(&[WAIT, &["--takeover"]].concat()));
    assert_stood_down(&old.finish().json(), new.pid());
    site.send("for the new one");
    assert_eq!(pending(&new.finish().json()), ["for the new one"]);
}

#[test]
fn an_agent_is_told_when_the_holder_is_its_own_waiter() {
    let (site, _serve, mut operator) = served();
    let agent = site.agent();
    let _holder = listening(&mut operator, start_as(&site, &agent, WAIT));
    assert_eq!(start_as(&site, &agent, WAIT).finish().json()["holder_is_you"], true);
    assert_eq!(site.json(WAIT).get("holder_is_you"), None);
}

#[test]
fn a_waiter_ends_with_its_agent() {
    let (site, _serve, mut operator) = served();
    let mut agent = site.agent();
    let mut waiter = listening(&mut operator, start_as(&site, &agent, WAIT));
    agent.kill();
    waiter.finish().fails(1, "has ended");
    assert_eq!(site.json(LOOK)["timed_out"], true);
}

#[test]
fn a_command_that_descends_from_a_known_agent_is_that_agents() {
    let (site, _serve, _operator) = served();
    let thread = site.send("hello");
    let script = format!("CLAUDE_PID=$$ mship inbox wait && mship ack {thread}; mship inbox; true");
    let session = Background::start(site.program("sh").args(["-c", &script])).finish().ok();
    assert_eq!((session.stdout.lines().last(), session.stderr.as_str()), (Some("[]"), ""));
}
