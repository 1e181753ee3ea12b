//! What counts as shown, and what answers it.

use mship_harness::Site;
use serde_json::json;

use crate::{Scene, player::Player, steps::ring};

#[test]
fn the_last_text_of_a_turn_that_mail_began_is_the_reply() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let thread = site.send("why is CI red?");
    let shown =
        agent.fire("UserPromptSubmit", json!({"prompt": ring(agent.idle("Stop"))})).unwrap();
    assert!(shown["systemMessage"].as_str().unwrap().contains("> why is CI red?"));
    agent.uses_tool();
    assert_eq!(agent.says("A flaky test."), None);
    let reply = scene.phone.expect("reply", |_| true);
    assert_eq!((&reply["text"], reply.get("report")), (&json!("A flaky test."), None));
    assert!(scene.is_answered(&thread));
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 1);
}

#[test]
fn in_any_other_turn_the_model_is_reminded_once_and_then_its_text_is_a_report() {
    for harness in ["claude", "codex", "gemini"] {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::new(&site, harness));
        let thread = site.send("why is CI red?");
        assert!(agent.types("rename the module").unwrap().contains("> why is CI red?"));
        assert!(agent.says("Renamed.").unwrap().contains("You have not answered it"));
        assert_eq!(agent.says("A flaky test."), None);
        let report = scene.next_message(|it| it["report"] == "finished");
        assert_eq!(
            (&report["text"], &report["thread_id"]),
            (&json!("A flaky test."), &json!(thread))
        );
        assert!(!scene.is_answered(&thread));
    }
}

#[test]
fn plain_text_answers_neither_of_two_threads() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let threads = ["one", "two"].map(|words| site.send(words));
    agent.wakes(agent.idle("Stop"));
    assert!(agent.says("Yes.").is_some());
    assert!(!scene.is_answered(&threads[0]) && !scene.is_answered(&threads[1]));
}

#[test]
fn a_turn_that_will_report_back_is_continued_by_its_background_task() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let thread = site.send("run the tests");
    agent.wakes(agent.idle("Stop"));
    let tasks = json!([{"id": "b1", "type": "shell", "status": "running", "command": "npm test"}]);
    let end = json!({"last_assistant_message": "I'll report back.", "background_tasks": tasks});
    assert_eq!(agent.fire("Stop", end), None);
    assert!(!scene.is_answered(&thread));

    agent.types("<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>");
    assert_eq!(agent.says("All green."), None);
    assert_eq!(scene.texts(&thread), ["run the tests", "I'll report back.", "All green."]);
    assert!(scene.is_answered(&thread));
}

#[test]
fn what_a_command_printed_behind_earlier_mail_is_not_answered_unread() {
    for reader in [&["inbox", "wait"][..], &["inbox"], &["messages", "t"]] {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
        scene.phone.send(json!({"id": "t", "text": "deploy"}));
        agent.wakes(agent.idle("Stop"));
        scene.write_in("t", "stop");
        assert!(agent.run(reader).ok().stdout.contains("stop"));

        agent.run(&["reply", "t", "Deployed."]).fails(0, "> stop");
        assert!(!scene.is_answered("t"));
        assert_eq!(agent.run(&["reply", "t", "Rolled back."]).ok().stderr, "");
        assert!(scene.is_answered("t"));
    }
}

#[test]
fn a_message_that_was_cut_keeps_its_end_and_is_not_answered_unread() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let half = "0123456789".repeat(800);
    let thread = site.send(&format!("deploy {half} THE MIDDLE {half} no, stop"));
    let handed = agent.wakes(agent.idle("Stop"));
    assert!(
        handed.contains("> deploy")
            && handed.ends_with("no, stop")
            && !handed.contains("THE MIDDLE")
    );

    agent.run(&["ack", &thread]).fails(0, "THE MIDDLE");
    assert!(!scene.is_answered(&thread));
    agent.run(&["ack", &thread]).ok();
    assert!(scene.is_answered(&thread));
}

#[test]
fn what_a_command_printed_after_an_early_reply_is_still_handed_over() {
    for reader in [&["inbox", "wait"][..], &["inbox"], &["messages", "t"]] {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
        scene.phone.send(json!({"id": "t", "text": "deploy"}));
        agent.wakes(agent.idle("Stop"));
        agent.run(&["reply", "t", "On it."]).ok();
        scene.write_in("t", "stop");
        assert!(agent.run(reader).ok().stdout.contains("stop"));
        assert!(agent.uses_tool().unwrap().contains("> stop"));
    }
}

#[test]
fn an_agent_that_lives_on_waits_answers_each_message_with_one_reply() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "gemini"));
    agent.types("Listen for messages");
    let thread = site.send("one");
    for next in ["two", "three"] {
        agent.run(&["inbox", "wait"]).ok();
        agent.run(&["reply", &thread, "Done."]).ok();
        assert!(scene.is_answered(&thread));
        scene.write_in(&thread, next);
    }
}

#[test]
fn an_inbox_that_a_harness_may_cut_is_not_answered_unread() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let thread = site.send(&"a long paste ".repeat(2400));
    scene.write_in(&thread, "stop");
    for _ in 0..2 {
        agent.run(&["inbox"]).ok();
    }
    agent.run(&["reply", &thread, "Deployed."]).fails(0, "not answered yet");
    assert!(agent.uses_tool().unwrap().contains("> stop"));

    // Nothing cuts what a script reads.
    let site = Site::new();
    let thread = site.send(&"a long paste ".repeat(2400));
    site.run(&["inbox"]).ok();
    assert_eq!(site.json(&["ack", &thread])["waiting"], false);
}

#[test]
fn a_typed_prompt_that_quotes_the_ring_is_no_ring() {
    let site = Site::new();
    let (_scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    site.send("hello");
    let rung = ring(agent.idle("Stop"));
    agent.types(&rung).unwrap();
    agent.says("Hi.");
    assert_eq!(agent.types(&format!("What does this mean? {rung}")), None);
    assert_eq!(agent.listed()["state"], "working");
}
