//! Claude Code's idle hook.

use mship_harness::{Background, Site};
use rustix::process::Signal;
use serde_json::json;

use crate::{Scene, player::Player, steps::ring};

impl Scene {
    fn listening(&mut self, hook: Background) -> Background {
        self.phone.expect_listener("listening", Some(hook.pid()));
        hook
    }
}

#[test]
fn new_mail_wakes_the_agent_and_an_unanswered_thanks_does_not() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let hook = scene.listening(agent.idle("Stop"));
    scene.phone.submit("thanks");
    assert!(agent.wakes(hook).contains("> thanks"));
    assert!(agent.says("").unwrap().contains("still unanswered:\n> thanks"));
    assert_eq!(agent.says(""), None);

    let hook = scene.listening(agent.idle("Stop"));
    scene.phone.submit("one more thing");
    let handed = agent.wakes(hook);
    assert!(handed.contains("> one more thing") && !handed.contains("thanks"), "{handed}");
}

#[test]
fn a_ring_holds_no_mail_so_one_that_is_dropped_loses_none() {
    let site = Site::new();
    let (mut scene, mut agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let thread = scene.write_to("api", "Deploy it");
    agent.wakes(agent.idle("Stop"));
    scene.write_in(&thread, "WAIT");
    assert!(!ring(agent.idle("UserPromptSubmit")).contains("WAIT"));
    agent.run(&["reply", &thread, "Deployed."]).fails(0, "not shown");

    agent.resumes();
    let handed = agent.wakes(agent.idle("SessionStart"));
    assert!(handed.contains("> WAIT") && !handed.contains("> Deploy"), "{handed}");
}

#[test]
fn a_ring_for_mail_that_another_hook_has_handed_over_starts_no_turn() {
    let site = Site::new();
    let (_scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    agent.types("a task");
    site.send("during a tool");
    let prompt = ring(agent.idle("UserPromptSubmit"));
    assert!(agent.uses_tool().unwrap().contains("> during a tool"));
    let output = agent.fire("UserPromptSubmit", json!({"prompt": prompt})).unwrap();
    assert_eq!(output["decision"], "block");
}

#[test]
fn the_end_of_a_turn_leaves_mail_to_the_ring_that_is_on_its_way() {
    let site = Site::new();
    let (_scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    agent.types("a task");
    site.send("during the last stream");
    let prompt = ring(agent.idle("UserPromptSubmit"));
    assert_eq!(agent.says("Done."), None);
    assert!(agent.types(&prompt).unwrap().contains("> during the last stream"));
}

#[test]
fn it_is_armed_at_the_start_and_for_turns_that_end_without_a_stop() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    site.send("from before the start");
    agent.context("SessionStart", json!({})).unwrap();
    assert!(agent.wakes(agent.idle("SessionStart")).contains("> from before the start"));
    for event in ["SessionStart", "UserPromptSubmit", "StopFailure", "Notification"] {
        let hook = scene.listening(agent.idle(event));
        site.send(event);
        assert!(agent.wakes(hook).contains(&format!("> {event}")));
    }
}

#[test]
fn it_is_renewed_before_its_timeout() {
    let site = Site::new();
    let agent = Player::new(&site, "claude");
    let command = agent.handler("Stop", true) + " --renew-after 0.1";
    agent.spawn(&command, "Stop", json!({})).finish().fails(2, "There is no mail");
}

#[test]
fn a_second_agent_queues_and_takes_over_when_the_first_ends() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let (mut first, second) = (Player::new(&site, "claude"), Player::new(&site, "claude"));
    let hook = scene.listening(first.idle("Stop"));
    let mut waiting = second.waits();

    site.send("for the first");
    assert!(first.wakes(hook).contains("> for the first"));
    assert_eq!(second.says(""), None);
    assert_eq!(second.context("SessionStart", json!({})), None);
    let mut hook = scene.listening(first.idle("Stop"));
    assert!(waiting.is_running());

    first.process.kill();
    hook.finish().ok();
    assert!(second.wakes(waiting).contains("> for the first"));
}

#[test]
fn a_laptop_that_sleeps_and_wakes_moves_no_mail() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let (first, second) = (Player::new(&site, "claude"), Player::new(&site, "claude"));
    let hook = scene.listening(first.idle("Stop"));
    let waiting = second.waits();
    let thread = site.send("deploy");
    first.wakes(hook);
    let hook = scene.listening(first.idle("UserPromptSubmit"));

    let all = [&scene.serve.process, &waiting, &hook];
    all.iter().for_each(|process| process.signal(Signal::STOP));
    // The length of the freeze is the fault: it outlasts the hooks' keep-alive.
    std::thread::sleep(std::time::Duration::from_secs(8));
    all.iter().for_each(|process| process.signal(Signal::CONT));

    scene.phone = scene.serve.connect(&scene.credential);
    scene.write_in(&thread, "and tag it");
    assert!(first.wakes(hook).contains("> and tag it"));
    assert_eq!(second.types("anything for me?"), None);
}

#[test]
fn it_waits_for_serve_and_rides_out_a_restart() {
    let site = Site::new();
    let agent = Player::new(&site, "claude");
    let hook = agent.waits();
    let mut scene = Scene::of(&site);
    let hook = scene.listening(hook);
    scene.serve.stop();
    let mut scene = Scene::with(&site, scene.credential);
    let hook = scene.listening(hook);
    let mut scene = scene.restart(&site, || ());
    scene.phone.submit("after two restarts");
    assert!(agent.wakes(hook).contains("> after two restarts"));
}

#[test]
fn it_ends_with_its_agent_also_with_no_serve() {
    let site = Site::new();
    let mut agent = Player::new(&site, "claude");
    let mut hook = agent.waits();
    agent.process.kill();
    assert_eq!(hook.finish().ok().stdout, "");
}
