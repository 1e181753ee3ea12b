//! Gemini CLI.

use crate::{
    desk,
    rig::{Agent, Gate, Gemini, Rig, computed, held, say, shell},
    scenarios::{answers_mail_after_a_turn, clears_and_resumes, reply_by_shell, reply_to_mail},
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
}

#[test]
fn a_desk_task_finishes_fails_blocks_and_is_interrupted() {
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
    agent.terminal.expect("Allow once");
    agent.terminal.press("Enter");
    desk::last_line(&rig, "finished: Written.");
    agent.terminal.press("C-y");

    desk::is_interrupted(&rig, &agent, &gate);
    desk::quits(&rig, &agent);
}

#[test]
fn a_conversation_is_cleared_and_resumed() {
    let rig = Rig::new();
    clears_and_resumes(&rig.start(&Gemini, "alice"));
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
