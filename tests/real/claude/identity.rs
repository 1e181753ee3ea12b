//! Which runs of Claude Code are agents, and whose commands they run.

use std::fs;

use mship_harness::{Background, text};

use super::{start, start_with};
use crate::{
    rig::{Claude, Gemini, Rig, computed, held, say, shell},
    scenarios::reply_by_shell,
};

#[test]
fn a_one_shot_run_is_no_agent_and_a_background_conversation_is() {
    let rig = Rig::new();
    let agent = rig.agent(&Claude, "alice");
    agent.install(&[]);
    let thread = rig.site.send("Deploy it");
    agent.model.script([shell("cat a.txt"), say("A summary")]);
    assert_eq!(agent.one_shot("Summarise a.txt").ok().stdout.trim(), "A summary");
    agent.model.next().has("Summarise a.txt").lacks("Deploy it").lacks("unanswered mail");
    agent.model.next().lacks("Deploy it");
    assert_eq!(rig.transcript(&thread), ["stored: Deploy it"]);
    assert_eq!(rig.agents().len(), 0);
    assert_eq!(rig.site.json(&["threads"]).as_array().unwrap().len(), 1);

    // Waiting mail would wake it before or after its first prompt, as it happens.
    rig.site.run(&["reply", &thread, "Deployed by hand"]).ok();
    agent.model.script([say("Ready.")]);
    agent.start_in_background("Get ready");
    agent.model.next().has("Get ready");
    rig.expect_thread(&rig.own_thread("alice"), &["finished: Ready."]);

    agent.model.script([say("Still here.")]);
    let thread = rig.send_to("alice", "Are you there?");
    agent.model.next().has("> Are you there?");
    rig.expect_thread(&thread, &["answered: Are you there?", "agent: Still here."]);
}

#[test]
fn an_agent_stays_in_the_workspace_where_it_began() {
    let rig = Rig::new();
    let other = rig.site.mkdir("other");
    let in_other =
        |args: &[&str]| Background::start(rig.site.command(args).current_dir(&other)).finish().ok();
    in_other(&["init", "--id", "other"]);
    in_other(&["send", "A secret of the other"]);
    let agent = start_with(&rig, &[&format!("--add-dir={}", other.display())]);

    let (look, hold) = held(shell("pwd; mship inbox"));
    let pinned = shell("mship inbox --workspace other");
    let reply =
        computed(|request| reply_by_shell(&request.word_after(r#""thread_id":""#), "Stopping"));
    agent.model.script([shell("cd ../other"), look, reply, pinned, say("Done.")]);
    agent.enter("Look around");
    agent.model.next().has("Look around");
    agent.model.next();
    let thread = rig.site.send("stop");
    hold.release();
    agent.model.next().has(other.to_str().unwrap()).has(r#""pending":"stop""#);
    agent.model.next().has("replied to");
    let last = agent.model.next();
    assert!(!last.has("belongs to workspace 'work'").all.contains("A secret"));
    rig.expect_thread(&thread, &["answered: stop", "agent: Stopping"]);

    assert_eq!(rig.expect_state("alice", "idle")["holds_lease"], true);
    agent.model.script([say("Awake.")]);
    let thread = rig.site.send("Wake up");
    rig.expect_thread(&thread, &["answered: Wake up", "agent: Awake."]);
    assert_eq!(in_other(&["agents"]).stdout.trim(), "[]");
    assert_eq!(in_other(&["export"]).json()["progress"], "stored");
}

#[test]
fn an_agent_started_from_its_shell_does_not_act_as_it() {
    let rig = Rig::new();
    let parent = start(&rig);
    let (bob, carol) = (rig.agent(&Claude, "bob"), rig.agent(&Gemini, "carol"));
    parent.model.script([shell("env -0 > variables")]);
    let (child, hold) = held(shell(bob.one_shot_line("Check the mail")));
    let (last_text, ending) = held(say("Deployed."));
    parent.model.script([child, last_text]);
    let thread = rig.send_to("alice", "Deploy it");
    parent.model.next().has("> Deploy it");
    parent.model.next();

    // A one-shot run below the parent's process.
    let ack = format!("mship ack {thread}");
    bob.install(&[]);
    bob.model.script([shell(&ack), say("Checked.")]);
    hold.release();
    bob.model.until("it is for the agent alice");
    parent.model.next().has("Checked.");

    // Another harness in a window of its own, which has only the parent's variables.
    let inherited = fs::read_to_string(parent.folder.join("variables")).unwrap();
    let inherited = inherited.split('\0').filter(|it| it.starts_with("CLAUDE"));
    let mut command = carol.command(&["--yolo"]);
    command.envs(inherited.filter_map(|it| it.split_once('=')));
    assert!(command.get_envs().any(|(name, _)| name == "CLAUDE_PID"));
    carol.install(&[]);
    carol.start_as(&command);
    carol.model.script([shell(&ack), reply_by_shell(&thread, "From carol"), say("Checked.")]);
    carol.enter("Check the mail");
    carol.model.next().lacks("Deploy it");
    carol.model.next().has("it is for the agent alice");
    rig.expect_thread(&thread, &["shown: Deploy it", "agent: From carol"]);
    let carol_id = text(&rig.expect_state("carol", "idle"), "id");
    assert_eq!(rig.messages(&thread)[1]["agent"], carol_id);

    ending.release();
    rig.expect_thread(&thread, &["answered: Deploy it", "agent: From carol", "agent: Deployed."]);
}
