//! Arguments, output and exit codes.

use mship_harness::{Background, Site};
use serde_json::json;

use crate::{each, served};

#[test]
fn a_unique_prefix_names_a_thread_and_an_exact_id_wins() {
    let (site, _serve, mut operator) = served();
    for id in ["ab", "abc1", "abd1"] {
        operator.send(json!({"id": id, "text": id}));
    }
    assert_eq!(site.run(&["reply", "ab", "x"]).ok().stdout, "replied to ab\n");
    assert_eq!(site.run(&["reply", "abc", "x"]).ok().stdout, "replied to abc1\n");
    site.run(&["reply", "a", "x"]).fails(1, "more than one");
    for unknown in ["zz", "", "../x"] {
        site.run(&["reply", unknown, "x"]).fails(1, &format!("no thread '{unknown}'"));
    }
}

#[test]
fn a_deleted_threads_id_is_not_taken_for_a_prefix() {
    let (site, _serve, mut operator) = served();
    operator.send(json!({"id": "m1", "text": "never mind"}));
    operator.send(json!({"id": "m12", "text": "unread"}));
    site.run(&["delete", "m1"]).ok();
    for args in [&["reply", "m1", "done"][..], &["delete", "m1"]] {
        site.run(args).fails(1, "no thread 'm1'");
    }
    assert_eq!(each(&site.json(&["inbox"]), "pending"), ["unread"]);
}

#[test]
fn text_may_start_with_a_dash_or_come_from_standard_input() {
    let site = Site::new();
    let thread = site.send("--not-a-flag");
    site.run(&["reply", &thread, "- a list", "--json"]).ok();
    let reply = |input| Background::with_input(&mut site.command(&["reply", &thread, "-"]), input);
    reply("\u{feff}café\n  indented\r\n".as_bytes()).finish().ok();
    reply(b"\xff").finish().fails(1, "not UTF-8");
    reply(b"\n").finish().fails(1, "empty");
    reply(&vec![b'x'; 3 << 20]).finish().fails(1, "too large");
    let texts = each(&site.json(&["--json", "messages", &thread])["messages"], "text");
    assert_eq!(texts, ["--not-a-flag", "- a list", "café\n  indented"]);
}

#[test]
fn ask_checks_its_options() {
    let site = Site::new();
    let thread = site.send("choose");
    let ask =
        |rest: &[&str]| site.run(&[&["ask", &thread, "Which?", "--option", "A"], rest].concat());
    ask(&[]).fails(2, "2 to 32 options");
    ask(&["--option", " "]).fails(2, "blank");
    ask(&["--option", "A"]).fails(2, "twice");
    ask(&["--option", "B", "--recommend", "2"]).fails(2, "from 0 to 1");
    assert_eq!(ask(&["--option", "-B"]).ok().stdout, format!("asked {thread}: 2 options\n"));
}

#[test]
fn threads_are_newest_first_with_a_limit_and_a_search() {
    let site = Site::new();
    let oldest = site.send("oldest");
    site.run(&["send", "--subject", "The CAFÉ build", "no such word here"]).ok();
    site.send("newest");
    site.run(&["reply", &oldest, "see the café"]).ok();
    let subjects = |flags: &[&str]| each(&site.json(&[&["threads"], flags].concat()), "subject");
    assert_eq!(subjects(&[]), ["oldest", "newest", "The CAFÉ build"]);
    assert_eq!(subjects(&["--limit", "2"]), ["oldest", "newest"]);
    assert_eq!(subjects(&["--search", "Café"]), ["oldest", "The CAFÉ build"]);
    assert_eq!(subjects(&["--search", "café", "--limit", "1"]), ["oldest"]);
}

#[test]
fn control_characters_are_escaped_and_read_back_the_same() {
    let site = Site::new();
    let hostile = "a\u{1b}[2J\u{7f}\u{9b}\u{202e}\rb";
    site.send(hostile);
    let printed = site.run(&["inbox"]);
    assert!(printed.stdout.trim_end().chars().all(|c| (' '..='~').contains(&c)), "{printed:?}");
    assert_eq!(printed.json()[0]["pending"], hostile);
    assert!(!site.run(&["messages", hostile]).fails(1, "no thread").stderr.contains('\u{1b}'));
}

#[test]
fn a_closed_pipe_is_no_failure_and_hides_none() {
    let site = Site::new();
    let subject = "x".repeat(501);
    let rejected = ["send", "--subject", &subject, "text"];
    for (args, code) in [(&["threads"][..], 0), (&["status"], 1), (&["doctor"], 1), (&rejected, 1)]
    {
        let (_, unread) = std::io::pipe().unwrap();
        let ended = site.command(args).stdout(unread).output().unwrap();
        assert_eq!(ended.status.code(), Some(code), "{args:?}");
    }
}

#[test]
fn devices_are_listed_without_secrets_and_names_are_unique() {
    let site = Site::new();
    let phone = site.device("phone", "operator");
    site.run(&["device", "add", "phone", "--role", "admin"]).fails(1, "exists already");
    site.run(&["device", "add", "wall", "--role", "king"]).fails(2, "dashboard");
    assert_eq!(each(&site.json(&["device", "list"]), "role"), ["operator"]);
    let store = std::fs::read(site.home.join("store.redb")).unwrap();
    assert!(!String::from_utf8_lossy(&store).contains(&phone.password));

    site.run(&["device", "revoke", "phone"]).ok();
    site.run(&["device", "revoke", "phone"]).ok();
    site.run(&["device", "revoke", "phome"]).fails(1, "no device 'phome'");
}
