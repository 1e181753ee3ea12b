//! Gemini CLI.

use serde_json::json;

use crate::{
    desk,
    rig::{Agent, Gate, Gemini, Rig, call, computed, held, say, shell},
    scenarios::{answers_mail_after_a_turn, reply_by_shell, reply_to_mail},
};

/// An agent called "alice" that may run any command.
fn start(rig: &Rig) -> Agent {
    let agent = rig.agent(&Gemini, "alice");
    agent.install(&[]);
    agent.start_with(&["--yolo"]);
    agent
}

#[test]
fn mail_comes_after_a_turn_or_through_a_wait() {
    let rig = Rig::new();
    let agent = start(&rig);
    answers_mail_after_a_turn(&rig, &agent, reply_by_shell);
    agent.model.next().has("replied to").has_once("> Deploy it");
    rig.expect_state("alice", "idle");

    // Plain text answers mail that began a turn.
    let (last_text, hold) = held(say("Swept."));
    agent.model.script([last_text, say("A flaky test.")]);
    agent.enter("Sweep up");
    agent.model.next().has("Sweep up");
    let thread = rig.send_to("alice", "Why is it red?");
    hold.release();
    agent.model.next().has("> Why is it red?");
    rig.expect_thread(&thread, &["answered: Why is it red?", "agent: A flaky test."]);
    rig.expect_state("alice", "idle");

    // Gemini CLI asks again after an empty response, which is no new turn and so no news.
    let reply = computed(|it| reply_by_shell(&it.word_after(r#""thread_id":""#), "Here"));
    agent.model.script([shell("mship inbox wait --mine"), reply, say(""), say("I replied.")]);
    agent.enter("Listen");
    agent.model.next().has("Listen");
    rig.expect_agent("alice", |it| it["activity"]["detail"] == "mship inbox wait --mine");
    let thread = rig.send_to("alice", "Are you there?");
    agent.model.next().has("Are you there?");
    agent.terminal.expect("I replied.");
    rig.expect_state("alice", "idle");
    rig.expect_thread(&thread, &["answered: Are you there?", "agent: Here"]);
    rig.expect_thread(&rig.own_thread("alice"), &["finished: Tidied.", "finished: Swept."]);

    // A one-shot run leaves waiting mail alone.
    let thread = rig.site.send("What animal?");
    agent.model.script([say("A summary")]);
    assert_eq!(agent.one_shot("Summarise").ok().stdout.trim(), "A summary");
    agent.model.until("Summarise").lacks("What animal?");
    assert_eq!(rig.transcript(&thread), ["stored: What animal?"]);
    assert_eq!(rig.agents().len(), 1);

    // After the one reminder, only the text that follows it is reported.
    agent.model.script([say("Looked."), say("It is a fox.")]);
    agent.enter("Look again");
    agent.model.next().has("What animal?");
    agent.model.next().has("You have not answered it");
    rig.expect_thread(&thread, &["shown: What animal?", "finished: It is a fox."]);
}

#[test]
fn a_desk_task_finishes_fails_blocks_is_interrupted_and_is_stopped() {
    let rig = Rig::new();
    let agent = start(&rig);
    let gate = Gate::new(&agent);
    let thread = desk::finishes(&rig, &agent, &gate);

    // Nothing wakes it, so the answer to its report comes with its next prompt.
    rig.send_in(&thread, "Now commit");
    agent.model.script([reply_to_mail(reply_by_shell, "Committed."), say("Replied.")]);
    agent.enter("Go on");
    agent.model.next().has("Now commit").has_once("Tidy up\n");
    agent.model.next().has("replied to");
    rig.expect_state("alice", "idle");
    rig.expect_thread(&thread, &["finished: ", "answered: Now commit", "agent: Committed."]);

    desk::fails(&rig, &agent, 400);

    // This key switches `--yolo` off.
    agent.terminal.press("C-y");
    agent.model.script([shell("touch b.txt"), say("Written.")]);
    agent.enter("Write b.txt");
    rig.expect_state("alice", "blocked");
    assert!(desk::last_line(&rig, "blocked: ").contains("touch b.txt"));
    agent.terminal.answer("Allow once", "Enter");
    desk::last_line(&rig, "finished: Written.");

    // A refusal fires no hook.
    agent.model.script([shell("touch c.txt")]);
    agent.enter("Write c.txt");
    rig.expect_state("alice", "blocked");
    agent.terminal.answer("Allow once", "Escape");
    assert!(rig.expect_state("alice", "idle")["activity"].is_null());
    agent.terminal.press("C-y");

    desk::is_interrupted(&rig, &agent, &gate);
    a_subagent_is_stopped(&rig, &agent);
    desk::quits(&rig, &agent);
}

fn a_subagent_is_stopped(rig: &Rig, agent: &Agent) {
    let subagent = agent.model.subagent("Wipe the disk");
    let (command, hold) = held(shell("touch wiped"));
    subagent.script([command]);
    let task = json!({"agent_name": "generalist", "prompt": "Wipe the disk"});
    agent.model.script([call("invoke_agent", task)]);
    agent.enter("Delegate");
    subagent.next();
    assert_eq!(rig.site.json(&["stop", "alice"])["status"], "after_step");
    hold.release();
    agent.terminal.expect("Agent execution stopped");
    assert!(!agent.folder.join("wiped").exists());
    agent.model.requests().last().unwrap().has("Delegate");
}

#[test]
fn it_is_stopped_works_without_serve_and_is_killed() {
    let mut rig = Rig::new();
    let agent = start(&rig);
    let gate = Gate::new(&agent);
    desk::is_stopped(&rig, &agent, &gate);
    desk::works_without_serve(&mut rig, &agent);
    desk::is_killed(&rig, &agent, &gate);
}
