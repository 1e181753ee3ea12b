//! The parts of tests that Codex and opencode share: both run in a server that mship can call.

use crate::{
    rig::{Agent, Gate, Rig, Step, say, shell},
    scenarios::reply_to_mail,
};

/// Checks that mail in `thread` wakes the idle agent "alice" with one request, shows at its
/// terminal, and has the model's plain text for its reply.
pub fn is_woken(rig: &Rig, agent: &Agent, thread: &str) {
    rig.expect_state("alice", "idle");
    let number = rig.transcript(thread).len();
    let (mail, answer) = (format!("Question {number}?"), format!("Answer {number}."));
    agent.model.script([say(&answer)]);
    rig.send_in(thread, &mail);
    agent.model.next().has("through mship").has_once(&mail);
    rig.expect_message(thread, &format!("agent: {answer}"));
    agent.terminal.expect(&mail);
    rig.expect_state("alice", "idle");
}

/// Checks that mail sent during a command comes with its result, and that a model which leaves it
/// unanswered is reminded.
pub fn takes_mail_in_a_turn(rig: &Rig, agent: &Agent, gate: &Gate, reply: fn(&str, &str) -> Step) {
    agent.model.script([
        shell(Gate::COMMAND),
        say("Built."),
        reply_to_mail(reply, "Will do"),
        say("Sent."),
    ]);
    agent.enter("Build it");
    agent.model.next().has("Build it");
    let command = gate.expect_command();
    let thread = rig.site.send("Use the new flags");
    drop(command);
    agent.model.next().has_once("> Use the new flags");
    agent.model.next().has("You have not answered it");
    agent.model.next();
    rig.expect_thread(&thread, &["answered: Use the new flags", "agent: Will do"]);
    rig.expect_state("alice", "idle");
}

/// Checks that Stop ends the turn of "alice" while its command still runs, and that later mail
/// wakes it. Earlier mail that it had not been shown waits for that.
pub fn is_stopped_at_once(rig: &Rig, agent: &Agent, gate: &Gate) {
    let stop = |prompt: &str, mail: Option<&str>| {
        agent.model.script([shell(Gate::COMMAND)]);
        agent.enter(prompt);
        agent.model.next().has(prompt);
        let command = gate.expect_command();
        let thread = mail.map(|mail| rig.send_to("alice", mail));
        rig.site.run(&["stop", "alice"]).ok();
        (command, thread)
    };
    let (command, _) = stop("Build everything", None);
    is_woken(rig, agent, &rig.own_thread("alice"));
    drop(command);

    let (_command, thread) = stop("Build it all again", Some("Only the docs"));
    rig.expect_state("alice", "idle");
    rig.send_in(&thread.unwrap(), "And the index");
    agent.model.next().has("Only the docs").has("And the index");
    rig.expect_state("alice", "idle");
}

/// Checks that a typed prompt brings the mail that came while no `serve` ran, and restarts `serve`.
pub fn takes_mail_with_a_prompt(rig: &mut Rig, agent: &Agent, reply: fn(&str, &str) -> Step) {
    rig.serve.process.kill();
    let thread = rig.send_to("alice", "While you were out");
    agent.model.script([reply_to_mail(reply, "Noted"), say("Hello.")]);
    agent.enter("Good morning");
    agent.model.next().has("Good morning").has_once("> While you were out");
    agent.model.next();
    rig.expect_thread(&thread, &["answered: While you were out", "agent: Noted"]);
    rig.expect_state("alice", "idle");
    rig.serve = rig.site.serve();
}
