//! The agent's loop: wait, read, answer, wait again.

use std::process::Stdio;

use mship_harness::{Background, Site, text};
use serde_json::json;

use crate::{LOOK, WAIT, each, listening, pending, served, since};

#[test]
fn a_message_wakes_the_agent_and_its_reply_goes_back() {
    let (site, _serve, mut operator) = served();
    let mut waiter = listening(&mut operator, site.start(WAIT));
    let receipt = operator.submit("Why is the build red?\nIt was green at noon.");
    let woken = waiter.finish().json();
    let thread = text(&receipt, "thread_id");
    assert_eq!(woken["timed_out"], false);
    assert_eq!(each(&woken["threads"], "id"), [thread.as_str()]);
    assert_eq!(each(&woken["threads"], "subject"), ["Why is the build red?"]);

    let replied = site.run(&["reply", &thread, "A flaky test."]).ok();
    assert_eq!((replied.stdout, replied.stderr), (format!("replied to {thread}\n"), String::new()));
    let reply = operator.expect("reply", |_| true);
    assert_eq!((&reply["text"], &reply["role"]), (&json!("A flaky test."), &json!("agent")));
    assert_eq!(reply["subject"], "Why is the build red?");
    let state = operator.expect("state", |state| state["seq"] == reply["seq"]);
    assert_eq!((&state["awaiting_reply"], &state["unseen"]), (&json!(0), &json!(1)));

    let again = site.json(&since(LOOK, &woken));
    assert_eq!((&again["timed_out"], &again["threads"]), (&json!(true), &json!([])));
}

#[test]
fn its_own_reply_does_not_wake_an_agent() {
    let (site, _serve, mut operator) = served();
    let thread = site.send("first");
    let woken = site.json(WAIT);
    let mut waiter = listening(&mut operator, site.start(&since(WAIT, &woken)));
    site.run(&["reply", &thread, "on it"]).ok();
    site.send("second");
    assert_eq!(pending(&waiter.finish().json()), ["second"]);
}

#[test]
fn a_reply_does_not_bury_a_message_that_came_after_the_wake() {
    let (site, _serve, mut operator) = served();
    operator.send(json!({"id": "deploy", "text": "Deploy it"}));
    let woken = site.json(WAIT);
    operator.send(json!({"thread_id": "deploy", "text": "stop, do not deploy"}));
    assert!(site.run(&["reply", "deploy", "Deploying"]).ok().stderr.contains("is waiting"));
    assert!(site.run(&["ack", "deploy"]).ok().stderr.contains("is waiting"));
    assert_eq!(pending(&site.json(&since(WAIT, &woken))), ["stop, do not deploy"]);
}

#[test]
fn every_message_from_before_the_first_wait_is_shown() {
    let (site, _serve, mut operator) = served();
    operator.send(json!({"id": "t", "text": "one"}));
    operator.send(json!({"thread_id": "t", "text": "two"}));
    operator.send(json!({"text": "newer thread"}));
    assert_eq!(pending(&site.json(WAIT)), ["newer thread", "one\n\ntwo"]);
}

#[test]
fn mail_comes_again_to_the_successor_of_an_agent_that_crashed() {
    let (site, _serve, _operator) = served();
    site.send("important");
    let wait_of =
        |agent, args: &[&str]| Background::start(&mut site.command_of(agent, args)).finish();
    let (mut first, second) = (site.agent(), site.agent());
    let woken = Background::start(&mut site.command_of(&first, WAIT)).finish().json();
    first.kill();
    assert_eq!(pending(&wait_of(&second, &since(WAIT, &woken)).json()), ["important"]);
    assert_eq!(wait_of(&second, &since(LOOK, &woken)).json()["timed_out"], true);
    assert_eq!(pending(&wait_of(&second, WAIT).json()), ["important"]);
}

#[test]
fn a_waiter_whose_output_has_closed_marks_nothing() {
    let (site, _serve, mut operator) = served();
    let mut deaf = site.command(WAIT).stdout(Stdio::piped()).spawn().unwrap();
    drop(deaf.stdout.take());
    operator.expect_listener("listening", Some(deaf.id()));
    site.send("unread");
    deaf.wait().unwrap();
    let far_ahead = [WAIT, &["--since", "2999-01-01T00:00:00Z"]].concat();
    assert_eq!(pending(&site.json(&far_ahead)), ["unread"]);
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_step_hides_no_mail() {
    let site = Site::new();
    let thread = site.send("today");
    let woken = site.json(WAIT);
    let send = ["-f", "-2d", "mship", "send", "--thread", &thread, "two days earlier"];
    Background::start(site.program("faketime").args(send)).finish().ok();
    let again = site.json(&since(WAIT, &woken));
    let times = each(&again["threads"][0]["messages"], "created_at");
    assert!(times[1] < times[0], "{times:?}");
    assert_eq!(pending(&again), ["today\n\ntwo days earlier"]);
}

#[test]
fn a_cursor_that_is_not_of_this_store_counts_as_none() {
    let (site, _serve, _operator) = served();
    site.send("shown and unanswered");
    let cursor = text(&site.json(WAIT), "cursor");
    let look = |since: &str| site.run(&[LOOK, &["--since", since]].concat());
    let other = Site::new();
    (0..5).for_each(|_| drop(other.send("elsewhere")));

    for behind in [&cursor, "2999-01-01T00:00:00+02:00", "2999-01-01 00:00:00"] {
        assert_eq!(look(behind).json()["timed_out"], true, "{behind}");
    }
    for none in [&text(&other.json(WAIT), "cursor"), &format!("{cursor}000"), "2001-01-01", ""] {
        assert_eq!(pending(&look(none).json()), ["shown and unanswered"], "{none}");
    }
    look("yesterday").fails(2, "cursor");
}

#[test]
fn with_no_serve_a_wait_gives_mail_or_fails_but_never_looks_empty() {
    let site = Site::new();
    let failed = site.run(&["inbox", "wait", "--timeout", "0.2"]).fails(1, "mship serve");
    assert_eq!(failed.stdout, "");
    site.send("left in the store");
    assert_eq!(pending(&site.json(WAIT)), ["left in the store"]);
}

#[test]
fn a_waiter_outlasts_a_late_start_and_a_crash_of_serve() {
    let site = Site::new();
    let phone = site.device("phone", "operator");
    let mut waiter = site.start(WAIT);
    let mut serve = site.serve();
    serve.connect(&phone).expect_listener("listening", Some(waiter.pid()));
    serve.process.kill();

    let serve = site.serve();
    let mut operator = serve.connect(&phone);
    operator.expect_listener("listening", Some(waiter.pid()));
    operator.submit("after the restart");
    assert_eq!(pending(&waiter.finish().json()), ["after the restart"]);
}

#[test]
fn mail_larger_than_a_packet_comes_whole() {
    let (site, _serve, mut operator) = served();
    let texts: Vec<_> = (0..6).map(|digit| digit.to_string().repeat(250_000)).collect();
    operator.send(json!({"id": "big", "text": texts[0]}));
    for text in &texts[1..] {
        operator.send(json!({"thread_id": "big", "text": text}));
        operator.send(json!({"text": text}));
    }
    assert!(matches!(&pending(&site.json(WAIT))[..], [one] if texts.contains(one)));
    let all = each(&site.json(&["inbox"]), "pending");
    assert!(all.len() == 6 && all.contains(&texts.join("\n\n")));
    assert!(each(&site.json(&["messages", "big"])["messages"], "text") == texts);
}

#[test]
fn a_wait_prints_its_cursor_first_and_leaves_what_a_harness_would_cut_for_the_next() {
    let (site, _serve, _operator) = served();
    let paste = "0123456789".repeat(1_600);
    for text in ["stop", &paste, "after it"] {
        site.send(text);
    }
    let first = site.run(WAIT).ok();
    assert!(first.stdout.starts_with(r#"{"cursor":"#) && first.stdout.len() < 24_000);
    let mut woken = first.json();
    for text in ["stop", &paste] {
        assert!(pending(&woken) == [text] && woken["more"] == true);
        woken = site.json(&since(WAIT, &woken));
    }
    assert_eq!((pending(&woken), woken.get("more")), (vec!["after it".to_owned()], None));
    assert_eq!(site.json(&since(LOOK, &woken))["timed_out"], true);
}

#[test]
fn a_frozen_serve_does_not_look_like_an_empty_inbox() {
    let (site, serve, mut operator) = served();
    let mut early = listening(&mut operator, site.start(&["inbox", "wait", "--timeout", "4"]));
    serve.process.signal(rustix::process::Signal::STOP);
    let mut late = site.start(&["inbox", "wait", "--timeout", "2"]);
    for wait in [&mut early, &mut late] {
        assert_eq!(wait.finish().fails(1, "does not answer").stdout, "");
    }
}
