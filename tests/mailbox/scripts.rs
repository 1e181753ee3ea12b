//! `notify`, `ask --new`, `ask --wait` and `confirm`: an agent or a script speaks first.

use mship_harness::{
    Background, Credential, Finished, HookedAgent, Peer, Serve, Site, text, topic,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{LOOK, WAIT, listening, pending, served};

const CONFIRM: &[&str] = &["confirm", "Deploy?"];
const CHOICE: &[&str] = &["--option", "staging", "--option", "production"];

/// Returns the process once its card is out, and the card.
fn asking(operator: &mut Peer, process: Background) -> (Background, Value) {
    let is_card = |change: &Value| change["message"]["kind"] == "decision";
    (process, operator.expect("change", is_card)["message"].take())
}

/// A site that is being served, with an operator that follows its changes.
fn followed() -> (Site, Serve, Peer) {
    let (site, serve, mut operator) = served();
    operator.subscribe(&topic("change"));
    (site, serve, operator)
}

fn answer(operator: &mut Peer, card: &Value, option: usize) -> Value {
    operator.send(json!({"answer": {"card": card["id"], "options": [option]}}))
}

fn open_cards(site: &Site) -> usize {
    site.json(&["threads"])[0]["cards"].as_array().unwrap().len()
}

fn run_as(site: &Site, agent: &Background, args: &[&str]) -> Finished {
    Background::start(&mut site.command_of(agent, args)).finish()
}

#[test]
fn a_scripts_thread_wakes_nobody_and_its_answer_goes_to_the_lease_with_a_quote() {
    let (site, _serve, mut operator) = served();
    let mut waiter = listening(&mut operator, site.start(WAIT));
    let told = site.json(&["notify", "--from", "cron", "--needs-you", "Disk full\nFree some."]);
    let card = operator.expect("reply", |it| it["thread_id"] == told["thread_id"]);
    assert!(card["subject"] == "cron: Disk full" && card["kind"] == "needs_you", "{card}");

    operator.send(json!({"thread_id": told["thread_id"], "text": "Clean /tmp"}));
    let woken = waiter.finish().json();
    assert_eq!(pending(&woken), ["Clean /tmp"]);
    assert_eq!(woken["threads"][0]["messages"][0]["quote"], "Disk full\nFree some.");
}

#[test]
fn a_thread_that_an_agent_opens_is_that_agents_unless_it_names_a_script() {
    let (site, _serve, mut operator) = served();
    let (holder, other) = (site.agent(), site.agent());
    run_as(&site, &holder, LOOK).ok();
    let open = |args: &[&str]| run_as(&site, &other, args).json()["thread_id"].take();
    let told = open(&["notify", "--subject", "Migration", "Half done"]);
    let asked = open(&[&["ask", "--new", "Where?"], CHOICE].concat());
    let scripted = open(&["notify", "--from", "build", "Red"]);
    for (thread, words) in [(told, "Go on"), (asked, "Staging"), (scripted, "Why?")] {
        operator.send(json!({"thread_id": thread, "text": words}));
    }
    assert_eq!(pending(&run_as(&site, &holder, LOOK).json()), ["Why?"]);
    let own = run_as(&site, &other, LOOK).json();
    assert_eq!(pending(&own), ["staging", "Go on"]);
    assert_eq!(own["threads"][0]["messages"][0]["quote"], "Where?");
    assert_eq!(own["threads"][1]["subject"], "Migration");
}

#[test]
fn confirm_succeeds_only_for_yes_and_its_answer_is_no_mail() {
    let (site, _serve, mut operator) = followed();
    for (option, word, code) in [(0, "Yes", 0), (1, "No", 1)] {
        let (mut confirm, card) = asking(&mut operator, site.start(CONFIRM));
        assert_eq!(site.json(&["status"])["listener"]["state"], "free");
        answer(&mut operator, &card, option);
        let done = confirm.finish();
        let printed = json!({"thread_id": card["thread_id"], "options": [option], "text": word});
        assert_eq!((done.code, done.stdout), (Some(code), format!("{printed}\n")));
    }
    assert_eq!(site.json(&["inbox"]), json!([]));
}

#[test]
fn no_stays_a_failure_when_nobody_reads_the_output() {
    let (site, _serve, mut operator) = followed();
    let script = "{ mship confirm 'Deploy?'; echo \"exit $?\" >&2; } | true";
    let shell = Background::start(site.program("sh").args(["-c", script]));
    let (mut shell, card) = asking(&mut operator, shell);
    answer(&mut operator, &card, 1);
    assert_eq!(shell.finish().stderr, "exit 1\n");
}

#[test]
fn a_dismissal_a_deletion_and_a_timeout_each_fail_and_say_so() {
    let (site, _serve, mut operator) = followed();
    let (mut confirm, card) = asking(&mut operator, site.start(CONFIRM));
    operator.send(json!({"answer": {"card": card["id"], "dismiss": true}}));
    assert_eq!(confirm.finish().fails(1, "dismissed").stdout, "");

    let (mut confirm, card) = asking(&mut operator, site.start(CONFIRM));
    operator.request("delete", json!({"thread": card["thread_id"]}));
    confirm.finish().fails(1, "deleted");

    let brief = site.start(&["confirm", "Deploy?", "--timeout", "0.2"]);
    let (mut confirm, card) = asking(&mut operator, brief);
    confirm.finish().fails(1, "timed out");
    assert_eq!(answer(&mut operator, &card, 0)["code"], "card_closed");
}

#[test]
fn text_never_closes_a_card_that_a_process_waits_on() {
    let (site, _serve, mut operator) = followed();
    let ask = site.start(&[&["ask", "--new", "--wait", "Where?"], CHOICE].concat());
    let (mut ask, card) = asking(&mut operator, ask);
    let thread = text(&card, "thread_id");
    site.run(&["send", "--thread", &thread, "production"]).ok();
    operator.send(json!({"thread_id": thread, "text": "production"}));
    assert_eq!(open_cards(&site), 1);

    operator.send(json!({"answer": {"card": card["id"], "options": [0]}, "text": "Slowly"}));
    let printed = json!({"thread_id": thread, "options": [0], "text": "staging\n\nSlowly"});
    assert_eq!(ask.finish().json(), printed);
    assert_eq!(site.json(&["inbox"])[0]["pending"], "production\n\nproduction");
}

#[test]
fn an_agent_that_waits_in_a_thread_answers_its_mail_and_is_blocked_meanwhile() {
    let (site, _serve, mut operator) = followed();
    let (agent, thread) = (site.agent(), site.send("Deploy it"));
    run_as(&site, &agent, LOOK).ok();
    let args = [&["ask", &thread, "Where?", "--wait"], CHOICE].concat();
    let ask = Background::start(&mut site.command_of(&agent, &args));
    let (mut ask, card) = asking(&mut operator, ask);
    assert_eq!(site.json(&["status"])["agents"], json!({"working": 0, "blocked": 1, "idle": 0}));

    answer(&mut operator, &card, 1);
    assert_eq!(ask.finish().json()["text"], "production");
    assert_eq!(site.json(&["agents"])[0]["state"], "working");
    assert_eq!(site.json(&["inbox"]), json!([]));
}

#[test]
fn each_process_gets_its_own_answer_even_after_its_agent_has_ended() {
    let (site, _serve, mut operator) = followed();
    let mut agent = site.agent();
    let first = Background::start(&mut site.command_of(&agent, CONFIRM));
    let (mut first, first_card) = asking(&mut operator, first);
    let (mut second, second_card) = asking(&mut operator, site.start(CONFIRM));
    operator.expect("state", |state| state["blocked"] == 1);
    agent.kill();
    operator.expect("state", |state| state["blocked"] == 0);

    answer(&mut operator, &second_card, 1);
    assert_eq!(second.finish().code, Some(1));
    answer(&mut operator, &first_card, 0);
    first.finish().ok();
}

#[test]
fn stopping_an_agent_fails_the_command_that_it_waits_in() {
    let (site, _serve, mut operator) = followed();
    let agent = HookedAgent::start(&site, "api");
    agent.types("Deploy it");
    let confirm = Background::start(&mut site.command_of(&agent.process, CONFIRM));
    let (mut confirm, _) = asking(&mut operator, confirm);
    operator.request("stop", json!({"agent": "api"}));
    confirm.finish().fails(1, "withdrawn");
    assert_eq!(open_cards(&site), 0);
}

#[test]
fn a_turn_that_ends_on_a_new_question_is_not_reported_unless_it_waited_for_the_answer() {
    let (site, _serve, mut operator) = followed();
    let agent = HookedAgent::start(&site, "api");
    agent.types("Deploy it");
    run_as(&site, &agent.process, &[&["ask", "--new", "Where?"], CHOICE].concat()).ok();
    agent.finishes("I have asked.");
    agent.types("Deploy it anyway");
    run_as(&site, &agent.process, &["confirm", "Sure?", "--timeout", "0"]).fails(1, "timed out");
    agent.finishes("Not deployed.");
    let report = operator.expect("change", |change| change["message"]["report"] == "finished");
    assert_eq!(report["message"]["text"], "Not deployed.");
}

#[test]
fn a_one_shot_run_writes_as_a_script() {
    let site = Site::new();
    let (run, mut notify) = (site.agent(), site.command(&["notify", "Reviewed"]));
    notify.env("CLAUDE_PID", run.pid().to_string()).env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli");
    Background::start(&mut notify).finish().ok();
    assert_eq!(site.json(&["threads"])[0]["agent"], Value::Null);
}

#[test]
fn a_wait_fails_at_once_if_no_operator_could_answer() {
    let site = Site::new();
    let _serve = site.serve();
    site.device("wall", "dashboard");
    Background::start(site.command(&["init", "--id", "other"]).current_dir(site.mkdir("other")))
        .finish()
        .ok();
    site.run(&["device", "add", "guest", "--role", "operator", "--workspace", "other"]).ok();
    site.run(CONFIRM).fails(1, "mship pair");
    site.run(&[&["ask", "--new", "Where?", "--wait"], CHOICE].concat()).fails(1, "mship pair");
    assert_eq!(site.json(&["threads"]), json!([]));
}

/// Starts `confirm` with no `serve`, and returns it with its card.
fn asked_offline(site: &Site) -> (Background, Value, Credential) {
    let credential = site.device("phone", "operator");
    let mut confirm = site.start(CONFIRM);
    confirm.expect_log("not running");
    (confirm, site.json(&["threads"])[0]["cards"][0].take(), credential)
}

#[test]
fn a_wait_rides_out_restarts_of_serve() {
    let site = Site::new();
    let (mut confirm, card, credential) = asked_offline(&site);
    site.serve().stop();
    site.serve().process.kill();
    let serve = site.serve();
    assert_eq!(answer(&mut serve.connect(&credential), &card, 0)["status"], "stored");
    confirm.finish().ok();
}

#[test]
fn an_answer_that_was_stored_before_serve_died_still_counts() {
    let site = Site::new();
    let (mut confirm, card, credential) = asked_offline(&site);
    confirm.signal(Signal::STOP);
    let mut serve = site.serve();
    answer(&mut serve.connect(&credential), &card, 0);
    serve.process.kill();
    confirm.signal(Signal::CONT);
    let _serve = site.serve();
    confirm.finish().ok();
}

#[test]
fn the_card_is_withdrawn_when_its_process_is_killed() {
    let (site, _serve, mut operator) = followed();
    let (mut confirm, card) = asking(&mut operator, site.start(CONFIRM));
    confirm.kill();
    operator.expect("change", |change| change["thread"]["cards"] == json!([]));
    assert_eq!(answer(&mut operator, &card, 0)["code"], "card_closed");
}

#[test]
fn a_later_serve_withdraws_it_too_whether_the_process_died_before_or_after_its_start() {
    for dies_first in [true, false] {
        let site = Site::new();
        let (mut confirm, card, credential) = asked_offline(&site);
        let early = (!dies_first).then(|| site.serve());
        confirm.kill();
        let serve = early.unwrap_or_else(|| site.serve());
        let mut operator = serve.connect(&credential);
        operator.expect("state", |state| state["needs_decision"] == 0);
        assert_eq!(answer(&mut operator, &card, 0)["code"], "card_closed");
    }
}

#[test]
fn bad_usage_opens_no_thread() {
    let site = Site::new();
    for (args, cause) in [
        (&["ask", "Where?"][..], "QUESTION"),
        (&["ask", "--new", "t", "Where?"], "--new"),
        (&["ask", "t", "Where?", "--from", "cron"], "--from"),
        (&["ask", "--new", "Where?", "--timeout", "5"], "--wait"),
    ] {
        site.run(&[args, CHOICE].concat()).fails(2, cause);
    }
    site.run(&["notify", " "]).fails(1, "empty");
    site.run(&["notify", "--subject", &"x".repeat(501), "Hello"]).fails(1, "subject");
    assert_eq!(site.json(&["threads"]), json!([]));

    site.run(&[&["ask", "--new", "- a list?"], CHOICE].concat()).ok();
    assert_eq!(site.json(&["threads"])[0]["subject"], "- a list?");
}
