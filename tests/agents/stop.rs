//! `mship stop`

use mship_harness::Site;
use serde_json::{Value, json};

use crate::{
    Scene,
    player::{Player, bash},
    steps::ring,
};

fn is_refused(agent: &Player, call: Value) -> bool {
    let output = agent.fire("PreToolUse", call).unwrap_or_default();
    output["hookSpecificOutput"]["permissionDecision"] == "deny"
}

#[test]
fn it_refuses_tools_until_a_prompt_is_typed() {
    for harness in ["claude", "codex"] {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::named(&site, harness, "api"));
        let other = Player::named(&site, harness, "web");
        agent.types("a task");
        let stopped = scene.phone.request("stop", json!({"agent": "api"}));
        assert_eq!(stopped["result"]["status"], "after_step");

        let mut of_subagent = bash("ls");
        of_subagent["agent_id"] = "a1".into();
        assert!(is_refused(&agent, bash("ls")) && is_refused(&agent, of_subagent));
        assert!(!is_refused(&other, bash("ls")));
        agent.types("go on");
        assert!(!is_refused(&agent, bash("ls")));
    }
}

#[test]
fn mail_shown_before_it_is_not_handed_over_again_and_new_mail_ends_it() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let thread = site.send("delete everything");
    agent.wakes(agent.idle("Stop"));
    scene.phone.request("stop", json!({"agent": "api"}));
    let output = agent.fire("PostToolBatch", json!({})).unwrap();
    assert_eq!(output["continue"], false);
    assert_eq!(site.json(&["stop", "api"])["status"], "not_running");

    let hook = agent.waits();
    scene.write_in(&thread, "only the logs");
    let handed = agent.wakes(hook);
    assert!(handed.contains("> only the logs") && !handed.contains("> delete"), "{handed}");
    assert!(!is_refused(&agent, bash("ls")));
}

#[test]
fn mail_that_was_sent_before_it_does_not_end_it_and_comes_with_the_next_turn() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    agent.types("a task");
    let thread = scene.write_to("api", "drop the db");
    let queued_ring = ring(agent.idle("Stop"));
    scene.phone.request("stop", json!({"agent": "api"}));
    assert_eq!(agent.says("Stopped."), None);
    let prompt = agent.fire("UserPromptSubmit", json!({"prompt": queued_ring}));
    assert_eq!(prompt.unwrap()["decision"], "block");
    let hook = agent.waits();
    agent.run(&["inbox"]).ok();
    assert!(is_refused(&agent, bash("ls")));

    scene.write_in(&thread, "no, keep it");
    assert!(agent.wakes(hook).contains("> no, keep it"));
    assert!(!is_refused(&agent, bash("ls")));
}

#[test]
fn an_agent_that_cannot_be_stopped_is_not_said_to_be() {
    let site = Site::new();
    let (_scene, process) = (Scene::of(&site), site.agent());
    site.send("hello");
    mship_harness::Background::start(&mut site.command_of(&process, &["inbox", "wait"]))
        .finish()
        .ok();
    site.run(&["stop", "project"]).fails(1, "hooks");
    site.run(&["stop", "nobody"]).fails(1, "nobody");
}
