//! What the operator is told of an agent's turns. The bridge's own tests cover when it is pushed.

use std::fs;

use mship_harness::{Site, text};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    Scene,
    player::{Player, bash},
};

impl Scene {
    fn next_report(&mut self) -> (String, String) {
        let message = self.next_message(|it| it["report"].is_string());
        (text(&message, "report"), text(&message, "text"))
    }
}

#[test]
fn a_desk_task_reports_in_the_agents_own_thread_where_an_answer_continues_it() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let holder = Player::named(&site, "claude", "holder");
    let _holds = holder.waits();
    agent.types("Add a login page");
    assert_eq!(agent.listed()["state"], "working");
    assert_eq!(site.json(&["threads"]), json!([]));
    agent.says("Which font?");
    assert_eq!(scene.next_report(), ("finished".into(), "Which font?".into()));
    let thread = text(&agent.listed(), "thread_id");
    assert_eq!(scene.thread(&thread)["thread"]["subject"], "Add a login page");

    scene.write_in(&thread, "Inter");
    assert!(agent.wakes(agent.idle("Stop")).contains("> Inter"));
    agent.says("Done.");
    assert_eq!(scene.texts(&thread), ["Which font?", "Inter", "Done."]);
}

#[test]
fn typing_marks_reports_as_read_and_a_quit_while_idle_only_archives_the_thread() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    agent.types("one");
    agent.says("First.");
    let thread = text(&agent.listed(), "thread_id");
    assert_eq!(scene.thread(&thread)["thread"]["unseen"], true);
    agent.types("two");
    assert_eq!(scene.thread(&thread)["thread"]["unseen"], false);

    agent.fire("Notification", json!({"notification_type": "idle_prompt"}));
    assert_eq!(agent.listed()["state"], "idle");
    agent.fire("SessionEnd", json!({"reason": "prompt_input_exit"}));
    assert_eq!(scene.texts(&thread), ["First."]);
    assert_eq!(scene.thread(&thread)["thread"]["archived"], true);
}

#[test]
fn a_turn_that_fails_blocks_or_dies_is_reported_once() {
    let site = Site::new();
    let (mut scene, mut agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    agent.types("one");
    agent.fire("StopFailure", json!({}));
    let (report, words) = scene.next_report();
    assert!(report == "failed" && words.contains("402") && !words.contains("unknown"), "{words}");

    agent.types("two");
    for _ in 0..2 {
        agent.fire("Notification", json!({}));
    }
    let (report, words) = scene.next_report();
    assert!(report == "blocked" && words.contains("needs your choice"), "{words}");
    let mut of_subagent = bash("ls");
    of_subagent["agent_id"] = "a1".into();
    agent.fire("PostToolUse", of_subagent);
    assert_eq!(agent.listed()["state"], "blocked");
    agent.uses_tool();
    assert_eq!(agent.listed()["state"], "working");

    let scene = &mut scene.restart(&site, || drop(agent.process.kill()));
    let thread = scene.thread(&text(&agent.listed(), "thread_id"));
    let reports: Vec<_> =
        thread["messages"].as_array().unwrap().iter().map(|it| text(it, "report")).collect();
    assert_eq!(reports, ["failed", "blocked", "ended"]);
}

#[test]
fn a_turn_that_dies_on_mail_is_reported_once_in_that_thread() {
    let deaths = [
        ("claude", "StopFailure", json!({"error": "rate_limit"}), "rate_limit"),
        ("cursor", "stop", json!({"status": "error"}), "an error"),
    ];
    for (harness, event, fields, words) in deaths {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::new(&site, harness));
        let thread = site.send("are you there?");
        agent.says("").unwrap();
        for _ in 0..2 {
            assert_eq!(agent.fire(event, fields.clone()), None);
        }
        let texts = scene.texts(&thread);
        assert!(texts.len() == 2 && texts[1].contains(words), "{texts:?}");
        assert!(!scene.is_answered(&thread));
    }
}

#[test]
fn a_failure_is_reported_though_earlier_mail_has_failed_too() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let first = site.send("one");
    agent.wakes(agent.idle("Stop"));
    agent.fire("StopFailure", json!({}));

    let second = site.send("two");
    agent.wakes(agent.idle("Stop"));
    agent.run(&["reply", &second, "On it."]).ok();
    agent.fire("StopFailure", json!({}));
    assert!(scene.texts(&second).last().unwrap().contains("ended on an error"));

    site.run(&["assign", &first, "api"]).ok();
    agent.wakes(agent.idle("Stop"));
    agent.fire("StopFailure", json!({}));
    assert_eq!(scene.texts(&first).len(), 3);
}

#[test]
fn a_prompt_of_opencode_is_reported_where_no_device_could_answer_a_card() {
    let site = Site::new();
    let (_serve, agent) = (site.serve(), Player::new(&site, "opencode"));
    let run = |hook: &str, input: Value| {
        agent.spawn(&format!("mship {hook} --runtime opencode"), hook, input).finish().ok();
        agent.listed()["state"].take()
    };
    run("_prompt", json!({"prompt": "Build it"}));
    let call = json!({"tool_name": "bash", "tool_input": {"command": "make"}});
    assert_eq!(run("_approve", call), "blocked");
    assert!(text(&site.json(&["threads"])[0], "preview").contains("waiting at its terminal"));
    let later = jiff::Timestamp::now().as_millisecond() + 1;
    assert_eq!(run("_notice", json!({"prompts_answered_at": later})), "working");
}

#[test]
fn deleting_the_history_leaves_no_prompt_in_the_store() {
    let site = Site::new();
    let [live, ended] = ["api", "web"].map(|name| Player::named(&site, "claude", name));
    ended.types("a rare prompt");
    ended.fire("SessionEnd", json!({"reason": "other"}));
    live.types("<a-tag>");
    live.fire("Stop", json!({"session_crons": [{"prompt": "a rare prompt on a schedule"}]}));
    live.types("a rare prompt too");

    site.run(&["workspace", "remove", ".", "--delete-history"]).ok();
    let store = fs::read(site.home.join("store.redb")).unwrap();
    assert!(!String::from_utf8_lossy(&store).contains("a rare prompt"));
}

#[test]
fn a_turn_that_ends_on_its_answer_reports_nothing_more() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let thread = site.send("deploy");
    agent.wakes(agent.idle("Stop"));
    agent.fire("PreToolUse", bash("mship reply"));
    agent.run(&["reply", &thread, "Deployed."]).ok();
    assert_eq!(agent.says("I have replied."), None);
    assert_eq!(scene.texts(&thread), ["deploy", "Deployed."]);
    assert_eq!(agent.listed()["thread_id"], Value::Null);
}

#[test]
fn reports_can_be_turned_off() {
    let site = Site::new();
    fs::write(site.home.join("config.toml"), "reports = false\n").unwrap();
    let (_scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    agent.types("a task");
    agent.says("A secret.");
    assert_eq!(site.json(&["threads"]), json!([]));
}

#[test]
fn activity_is_listed_and_never_stored() {
    let site = Site::new();
    let (scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    agent.types("a task");
    agent.fire("PreToolUse", bash("make a-rare-target"));
    let activity = &agent.listed()["activity"];
    assert_eq!(
        (&activity["tool"], &activity["detail"]),
        (&json!("Bash"), &json!("make a-rare-target"))
    );
    site.send("a commit");
    scene.serve.stop();
    for file in fs::read_dir(&site.home).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("a-rare-target"));
    }
}

#[test]
fn the_agent_works_on_while_serve_is_frozen() {
    let site = Site::new();
    let (scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    scene.serve.process.signal(Signal::STOP);
    for event in ["PreToolUse", "PostToolUse", "PostToolBatch", "Stop", "UserPromptSubmit"] {
        assert_eq!(agent.start(event, json!({})).finish().fails(0, "does not answer").stdout, "");
    }
    scene.serve.process.signal(Signal::CONT);
}
