//! Claude Code's idle hook.

use std::{fs, thread, time::Instant};

use mship_harness::{Background, PATIENCE, Site};
use serde_json::json;

use crate::{
    Scene,
    player::{Player, bash},
};

impl Scene {
    fn listening(&mut self, hook: Background) -> Background {
        self.phone.expect_listener("listening", Some(hook.pid()));
        hook
    }
}

/// Waits until a hook that does not hold the lease has begun its wait, of which no event tells.
fn queued(site: &Site, hook: Background) -> Background {
    let (began, entry) = (Instant::now(), format!("\"pid\":{},", hook.pid()));
    while !fs::read_to_string(site.home.join("idle.lock")).is_ok_and(|it| it.contains(&entry)) {
        assert!(began.elapsed() < PATIENCE);
        thread::sleep(PATIENCE / 6000);
    }
    hook
}

#[track_caller]
fn woken(mut hook: Background, words: &str) -> String {
    hook.finish().fails(2, words).stderr
}

#[track_caller]
fn ends_quietly(mut hook: Background) {
    let done = hook.finish().ok();
    assert_eq!(done.stdout + &done.stderr, "");
}

#[test]
fn new_mail_wakes_the_agent_and_an_unanswered_thanks_does_not() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let hook = scene.listening(agent.idle("Stop"));
    scene.phone.submit("thanks");
    woken(hook, "> thanks");
    scene.phone.expect_listener("working", Some(agent.process.pid()));
    assert!(agent.stop(false).unwrap().contains("still unanswered:\n> thanks"));

    let hook = scene.listening(agent.idle("Stop"));
    scene.phone.submit("one more thing");
    assert!(!woken(hook, "> one more thing").contains("thanks"));
}

#[test]
fn it_is_armed_at_the_start_and_for_turns_that_end_without_a_stop() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    site.send("from before the start");
    agent.context("SessionStart", json!({"source": "startup"})).unwrap();
    woken(agent.idle("SessionStart"), "> from before the start");
    for event in ["SessionStart", "UserPromptSubmit", "StopFailure", "Notification"] {
        let hook = scene.listening(agent.idle(event));
        site.send(event);
        woken(hook, &format!("> {event}"));
    }
}

#[test]
fn it_is_renewed_before_its_timeout() {
    let site = Site::new();
    let agent = Player::new(&site, "claude");
    let command = agent.handler("Stop", true) + " --renew-after 0.1";
    woken(agent.spawn(&command, "Stop", json!({})), "There is no mail");
}

#[test]
fn a_newer_hook_replaces_the_older_one() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let older = scene.listening(agent.idle("UserPromptSubmit"));
    let newer = scene.listening(agent.idle("Stop"));
    ends_quietly(older);
    site.send("hello");
    woken(newer, "> hello");
}

#[test]
fn a_second_agent_queues_and_takes_over_when_the_first_ends() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let (mut first, second) = (Player::new(&site, "claude"), Player::new(&site, "claude"));
    let hook = scene.listening(first.idle("Stop"));
    let older = queued(&site, second.idle("SessionStart"));
    let mut waiting = queued(&site, second.idle("Stop"));
    ends_quietly(older);

    site.send("for the first");
    woken(hook, "> for the first");
    assert_eq!(second.stop(false), None);
    assert_eq!(second.context("SessionStart", json!({})), None);
    let mut hook = scene.listening(first.idle("Stop"));
    assert!(waiting.is_running());

    first.process.kill();
    hook.finish().ok();
    woken(waiting, "> for the first");
}

#[test]
fn it_waits_for_serve_and_rides_out_a_restart() {
    let site = Site::new();
    let agent = Player::new(&site, "claude");
    let older = queued(&site, agent.idle("SessionStart"));
    let hook = queued(&site, agent.idle("Stop"));
    ends_quietly(older);
    let mut scene = Scene::of(&site);
    let hook = scene.listening(hook);
    scene.serve.stop();
    let mut scene = Scene::with(&site, scene.credential);
    let hook = scene.listening(hook);
    let mut scene = scene.restart(&site, || ());
    scene.phone.submit("after two restarts");
    woken(hook, "> after two restarts");
}

#[test]
fn it_ends_with_its_agent_also_with_no_serve() {
    let site = Site::new();
    let mut agent = Player::new(&site, "claude");
    let mut hook = queued(&site, agent.idle("Stop"));
    agent.process.kill();
    assert_eq!(hook.finish().ok().stdout, "");
}

#[test]
fn no_two_hooks_hand_over_the_same_new_message() {
    let site = Site::new();
    let (_scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    for round in 0..12 {
        let words = format!("message {round}.");
        let thread = site.send(&words);
        let mut idle = agent.idle("Stop");
        // Each gets to be first: the idle hook for certain, or whichever is quicker.
        let early = (round % 3 == 0).then(|| idle.finish());
        let mut other = match round % 2 {
            0 => agent.start("Stop", json!({"stop_hook_active": false})),
            _ => agent.start("PostToolBatch", json!({"tool_calls": [bash("ls")]})),
        };
        let mut handed = other.finish().ok().stdout;
        let last = site.send("the end of the round");
        handed += &early.unwrap_or_else(|| idle.finish()).stderr;
        assert_eq!(handed.matches(&format!("> {words}")).count(), 1, "{handed}");
        agent.run(&["inbox"]).ok();
        for thread in [thread, last] {
            agent.run(&["ack", &thread]).ok();
        }
    }
}

#[test]
fn no_hook_waits_in_a_run_that_is_not_interactive() {
    let site = Site::new();
    let (_scene, mut agent) = (Scene::of(&site), Player::new(&site, "claude"));
    for variable in [("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"), ("CLAUDE_CODE_SESSION_ATTENDED", "0")] {
        agent.env = vec![variable];
        ends_quietly(agent.idle("SessionStart"));
        ends_quietly(agent.start("PermissionRequest", bash("ls")));
    }
}
