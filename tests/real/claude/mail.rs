//! How mail reaches Claude Code's model, and what counts as its answer.
//!
//! Each check takes every request that it causes, so a stray request fails the next one.

use std::fs;

use super::{delegate, in_background, start};
use crate::{
    rig::{Agent, Gate, Rig, Step, eventually, held, say, shell},
    scenarios::{reply_by_shell, reply_to_mail},
};

#[test]
fn mail_comes_once_and_plain_text_answers_it() {
    let mut rig = Rig::new();
    let agent = start(&rig);
    plain_text_is_the_reply(&rig, &agent);
    mail_during_the_last_stream_comes_once(&rig, &agent);
    a_background_task_continues_the_turn(&rig, &agent);
    mail_during_an_interrupted_stream_wakes_it(&rig, &agent);
    a_typed_prompt_brings_mail_with_no_serve(&mut rig, &agent);
    a_mixed_turn_is_reminded_once(&rig, &agent);
}

fn plain_text_is_the_reply(rig: &Rig, agent: &Agent) {
    agent.model.script([say("A flaky test.")]);
    let thread = rig.site.send("Why is it red?");
    agent.model.next().has("through mship").has_once("> Why is it red?");
    agent.terminal.expect("> Why is it red?");
    rig.expect_thread(&thread, &["answered: Why is it red?", "agent: A flaky test."]);
    rig.expect_state("alice", "idle");
}

fn mail_during_the_last_stream_comes_once(rig: &Rig, agent: &Agent) {
    let (last_text, hold) = held(say("Tidied."));
    agent.model.script([last_text, reply_to_mail(reply_by_shell, "Deployed"), say("Replied.")]);
    agent.enter("Tidy up");
    agent.model.next().has("Tidy up");
    let thread = rig.site.send("Deploy it");
    hold.release();
    agent.model.next().has("> Deploy it");
    agent.model.next().has("replied to").has_once("> Deploy it");
    rig.expect_state("alice", "idle");
    rig.expect_thread(&thread, &["answered: Deploy it", "agent: Deployed"]);
    rig.expect_thread(&rig.own_thread("alice"), &["finished: Tidied."]);
}

fn a_background_task_continues_the_turn(rig: &Rig, agent: &Agent) {
    let gate = Gate::new(agent);
    agent.model.script([in_background(Gate::COMMAND), say("I'll report back."), say("All pass.")]);
    let thread = rig.site.send("Run the tests");
    agent.model.next().has("> Run the tests").has_once("> Deploy it");
    let task = gate.expect_command();
    agent.model.next();
    rig.expect_thread(&thread, &["shown: Run the tests", "agent: I'll report back."]);

    drop(task);
    agent.model.next().has("completed").has_once("> Run the tests");
    let whole = ["answered: Run the tests", "agent: I'll report back.", "agent: All pass."];
    rig.expect_thread(&thread, &whole);
    rig.expect_state("alice", "idle");
}

fn mail_during_an_interrupted_stream_wakes_it(rig: &Rig, agent: &Agent) {
    let (text, _never) = held(say("Never sent."));
    agent.model.script([shell("cat a.txt"), text, say("Yes.")]);
    agent.enter("Think hard");
    agent.model.next().has("Think hard");
    agent.model.next();
    let thread = rig.site.send("Still there?");
    agent.terminal.press("Escape");
    agent.model.next().has_once("> Still there?");
    rig.expect_thread(&thread, &["answered: Still there?", "agent: Yes."]);
    rig.expect_state("alice", "idle");
}

fn a_typed_prompt_brings_mail_with_no_serve(rig: &mut Rig, agent: &Agent) {
    rig.serve.process.kill();
    let thread = rig.site.send("Lunch?");
    agent.model.script([reply_to_mail(reply_by_shell, "At noon"), say("Replied.")]);
    agent.enter("Carry on");
    agent.model.next().has("Carry on").has("> Lunch?");
    agent.model.next().has("replied to");
    rig.expect_state("alice", "idle");
    rig.serve = rig.site.serve();
    rig.expect_thread(&thread, &["answered: Lunch?", "agent: At noon"]);
}

fn a_mixed_turn_is_reminded_once(rig: &Rig, agent: &Agent) {
    let (command, hold) = held(shell("cat a.txt"));
    agent.model.script([command, say("Read it."), say("It is a fox.")]);
    agent.enter("Read a.txt");
    agent.model.next().has("Read a.txt");
    let thread = rig.site.send("What animal?");
    hold.release();
    agent.model.next().has_once("> What animal?");
    agent.model.next().has("You have not answered it").has("> What animal?");
    rig.expect_thread(&thread, &["shown: What animal?", "finished: It is a fox."]);
    rig.expect_state("alice", "idle");

    agent.enter("Thank you");
    agent.model.next().has("Thank you").lacks("What animal?");
}

/// Claude Code takes more than eight quick wakes or continuations with no tool call for a loop.
#[test]
fn mail_that_meets_the_wake_limit_comes_with_the_next_prompt() {
    let rig = Rig::new();
    let agent = start(&rig);
    let mut running = None;
    for number in 0..12 {
        let (text, hold) = held(say("Noted."));
        agent.model.script([text]);
        let words = format!("Point {number}");
        let thread = rig.site.send(&words);
        // This ends the stream during which the mail came.
        drop(running.replace(hold));
        let has_arrived = || agent.model.requests().len() > number;
        assert!(eventually(|| has_arrived() || agent.terminal.screen().contains("wake limit")));
        if !has_arrived() {
            rig.expect_thread(&thread, &["stored: "]);
            agent.enter("Go on");
            agent.model.next().has_once(&format!("> {words}"));
            break;
        }
        agent.model.next().has_once(&format!("> {words}"));
    }
}

#[test]
fn mail_during_a_reply_outlives_the_terminal() {
    let rig = Rig::new();
    let agent = start(&rig);
    let (reply, writing) = held(reply_to_mail(reply_by_shell, "Deploying"));
    let (next, _never) = held(say("Never sent."));
    agent.model.script([reply, next]);
    let thread = rig.send_to("alice", "Deploy it");
    agent.model.next().has("> Deploy it");
    rig.send_in(&thread, "WAIT");
    writing.release();
    agent.model.next().has("> WAIT");
    // This one rings, but the terminal closes before the ring is delivered.
    rig.send_in(&thread, "Roll back");
    agent.terminal.close();
    let mut lines = ["answered: Deploy it", "shown: WAIT", "agent: Deploying", "stored: Roll back"];
    rig.expect_thread(&thread, &[&lines[..], &["ended: mship: alice has ended."]].concat());

    agent.model.script([say("Rolled back.")]);
    agent.resume("Rolled back.");
    agent.model.next().has("> WAIT").has("> Roll back");
    lines[1] = "answered: WAIT";
    lines[3] = "answered: Roll back";
    rig.expect_thread(&thread, &[&lines[..], &["ended: ", "agent: Rolled back."]].concat());
}

#[test]
fn what_a_subagent_or_a_background_wait_prints_is_not_shown() {
    let rig = Rig::new();
    let agent = start(&rig);

    // Each time, "stop" is printed elsewhere while the model writes its reply to "deploy".
    let subagent = agent.model.subagent("Study the thread");
    let (print, printing) = held(shell("mship inbox"));
    let (last_text, subagent_ends) = held(say("Studied."));
    subagent.script([print, last_text]);
    let thread = replies_past_stop(&rig, &agent, delegate("Study the thread"), || {
        subagent.next();
        printing.release();
        subagent.next().has("stop, please");
    });
    agent.model.script([say("Noted.")]);
    subagent_ends.release();
    agent.model.next().has("Studied.");
    rig.expect_message(&thread, "Noted.");
    rig.expect_state("alice", "idle");

    let gate = Gate::new(&agent);
    let wait = format!("{}; mship inbox wait --mine > out; {0}", Gate::COMMAND);
    replies_past_stop(&rig, &agent, in_background(&wait), || {
        drop(gate.expect_command());
        let printed = || fs::read_to_string(agent.folder.join("out")).unwrap_or_default();
        assert!(eventually(|| printed().contains("stop, please")));
    });
}

/// Checks that a reply to "deploy" leaves "stop" unanswered and says so, although what `first_step`
/// began has printed "stop" during `print`. Returns the thread.
fn replies_past_stop(rig: &Rig, agent: &Agent, first_step: Step, print: impl FnOnce()) -> String {
    let (first_step, first_hold) = held(first_step);
    agent.model.script([first_step]);
    let thread = rig.site.send("deploy");
    agent.model.next().has("> deploy");
    let (reply, writing) = held(reply_by_shell(&thread, "Deployed"));
    let (second_reply, reading) = held(reply_by_shell(&thread, "Stopped"));
    agent.model.script([reply, second_reply, say("Replied twice.")]);
    first_hold.release();
    agent.model.next();

    rig.send_in(&thread, "stop, please");
    print();
    writing.release();
    agent.model.next().has("is not answered yet").has("> stop, please");
    rig.expect_thread(&thread, &["answered: deploy", "shown: stop, please", "agent: Deployed"]);
    reading.release();
    agent.model.next().has("replied to");
    rig.expect_message(&thread, "answered: stop, please");
    rig.expect_state("alice", "idle");
    thread
}
