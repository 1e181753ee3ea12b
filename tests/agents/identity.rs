//! Who is an agent, which one is calling, and in which workspace.

use mship_harness::{Background, Site, text};
use serde_json::json;

use crate::{Scene, player::Player, steps::ends_quietly};

#[test]
fn a_one_shot_run_gets_no_mail_waits_on_nothing_and_reports_nothing() {
    let site = Site::new();
    let (_scene, mut agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let thread = site.send("hello");
    agent.env = vec![("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"), ("CLAUDE_CODE_SESSION_ATTENDED", "0")];
    for (event, handler) in agent.handlers() {
        ends_quietly(agent.spawn(&text(&handler, "command"), &event, json!({})));
    }
    agent.run(&["reply", &thread, "It can still run commands."]).ok();
    assert_eq!(site.json(&["agents"]), json!([]));
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_background_session_is_an_agent() {
    let site = Site::new();
    let (_scene, mut agent) = (Scene::of(&site), Player::new(&site, "claude"));
    agent.env = vec![("CLAUDE_CODE_SESSION_ATTENDED", "0")];
    site.send("hello");
    assert!(agent.wakes(agent.idle("SessionStart")).contains("> hello"));
}

#[test]
fn an_agent_started_from_anothers_shell_does_not_act_as_its_parent() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let parent = Player::named(&site, "claude", "parent");
    let mut child = Player::new(&site, "codex");
    child.env.push(("CLAUDE_PID", parent.process.pid().to_string().leak()));
    child.env.push(("CLAUDE_CODE_SESSION_ID", parent.session.clone().leak()));
    let thread = scene.write_to("parent", "for the parent");
    parent.wakes(parent.idle("Stop"));

    assert_eq!(child.types("a task"), None);
    assert_eq!(child.run(&["inbox"]).json(), json!([]));
    child.run(&["ack", &thread]).ok();
    assert!(!scene.is_answered(&thread));
}

#[test]
fn an_agent_keeps_to_the_workspace_in_which_it_began() {
    let site = Site::new();
    let other = site.mkdir("other");
    Background::start(site.command(&["init", "--id", "other"]).current_dir(&other)).finish().ok();
    let (mut scene, mut agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    site.run(&["--workspace", "other", "send", "not yours"]).ok();
    agent.run(&["--workspace", "other", "inbox"]).fails(1, "belongs to");

    for folder in [other, site.mkdir("no-workspace")] {
        agent.folder = folder;
        let thread = scene.write_to("api", "stop");
        // Outside any workspace a hook waits only a moment for `serve`, and leaves the mail to the next.
        let handed = (0..20).find_map(|_| agent.uses_tool()).unwrap();
        assert!(handed.contains("> stop") && !handed.contains("not yours"), "{handed}");
        assert_eq!(agent.run(&["inbox"]).json()[0]["pending"], "stop");
        agent.run(&["ack", &thread]).ok();
        assert!(scene.is_answered(&thread));
    }
    assert_eq!(site.json(&["--workspace", "other", "agents"]), json!([]));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn the_pid_of_an_agent_in_another_namespace_is_not_believed() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    site.send("hello");
    // The shell is the namespace's first process, and lives until the file `go` exists.
    let script = "CLAUDE_PID=1 mship inbox wait && until [ -e go ]; do sleep 0.02; done";
    let mut unshare = site.program("unshare");
    unshare.args(["--user", "--map-current-user", "--pid", "--kill-child", "sh", "-c", script]);
    let mut agent = Background::start(&mut unshare);
    let holder = scene.phone.expect("listener", |it| it["state"] == "working");
    assert_ne!(holder["pid"], 1);
    std::fs::write(site.folder.join("go"), "").unwrap();
    assert!(agent.finish().ok().stdout.contains("hello"));
    scene.phone.expect_listener("free", None);
}

#[test]
fn hooks_of_the_last_release_still_bring_mail() {
    let site = Site::new();
    let (_scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let hook = agent.spawn("mship _idle --runtime claude", "Stop", json!({}));
    let thread = site.send("hello");
    crate::steps::ring(hook);
    assert_eq!(agent.run(&["inbox"]).json()[0]["pending"], "hello");
    agent.run(&["reply", &thread, "Hi."]).ok();
    ends_quietly(agent.spawn("mship _drain --runtime claude", "Stop", json!({})));
    assert_eq!(
        site.json(&["threads"]).as_array().unwrap().len(),
        1,
        "a lone _drain reports nothing"
    );
}

#[test]
fn a_command_is_not_taken_for_one_of_several_conversations_in_its_process() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let chats = ["api", "web"].map(|name| Player::named(&site, "cursor", name));
    let threads = ["api", "web"].map(|name| scene.write_to(name, "only for you"));
    assert!(chats[0].says("").unwrap().contains("> only for you"));

    assert_eq!(chats[1].run(&["inbox"]).json(), json!([]));
    chats[1].run(&["ack", &threads[0]]).ok();
    assert!(!scene.is_answered(&threads[0]));
    assert_eq!(site.json(&["agents"]).as_array().unwrap().len(), 2);

    chats[1].spawn("mship _end --runtime cursor", "sessionEnd", json!({})).finish().ok();
    chats[0].run(&["ack", &threads[0]]).ok();
    assert!(scene.is_answered(&threads[0]));
}
