//! The parts of tests about a task begun at the desk that are the same for every harness. Each
//! begins and ends with an idle agent called "alice", which may run any command.

use rustix::process::Signal;

use crate::rig::{Agent, FILE_TEXT, Gate, Rig, fail, say, shell};

/// Checks the activity during the agent's first turn, and its report. Returns the agent's thread.
pub fn finishes(rig: &Rig, agent: &Agent, gate: &Gate) -> String {
    agent.model.script([shell(Gate::COMMAND), say("All tidy.")]);
    agent.enter("Tidy up");
    let command = gate.expect_command();
    let working = rig.expect_state("alice", "working");
    assert_eq!(working["activity"]["detail"], Gate::COMMAND);
    assert!(working["thread_id"].is_null());
    drop(command);

    let thread = rig.own_thread("alice");
    rig.expect_thread(&thread, &["finished: All tidy."]);
    assert_eq!(rig.messages(&thread)[0]["subject"], "Tidy up");
    assert!(rig.expect_state("alice", "idle")["activity"].is_null());
    agent.model.next().has("Tidy up");
    agent.model.next();
    thread
}

/// Checks that a turn on which the model's API gives up with `status` is reported with its cause.
pub fn fails(rig: &Rig, agent: &Agent, status: u16) {
    agent.model.script([fail(status)]);
    agent.enter("Try the API");
    agent.model.next().has("Try the API");
    let report = last_line(rig, "failed: ");
    assert!(report.contains("Scripted failure") && !report.contains("unknown"), "{report}");
    rig.expect_state("alice", "idle");
}

/// Checks that Stop during a command ends the turn after it, and lasts until a typed prompt.
pub fn is_stopped(rig: &Rig, agent: &Agent, gate: &Gate) {
    agent.model.script([shell(Gate::COMMAND)]);
    agent.enter("Build everything");
    agent.model.next().has("Build everything");
    let command = gate.expect_command();
    assert_eq!(rig.site.json(&["stop", "alice"])["status"], "after_step");
    drop(command);
    rig.expect_state("alice", "idle");
    agent.terminal.expect("The operator has stopped this agent");
    runs_a_command(agent, "Carry on");
    last_line(rig, "finished: Done: Carry on");
}

/// Presses Esc during a command, and checks that the agent becomes idle.
pub fn is_interrupted(rig: &Rig, agent: &Agent, gate: &Gate) {
    agent.model.script([shell(Gate::COMMAND)]);
    agent.enter("Take your time");
    let _command = gate.expect_command();
    rig.expect_state("alice", "working");
    // A terminal may ignore Esc until it shows this hint.
    agent.terminal.expect("esc to ");
    agent.terminal.press("Escape");
    assert!(rig.expect_state("alice", "idle")["activity"].is_null());
}

/// Checks that tools run and turns end with `serve` frozen, and with none.
pub fn works_without_serve(rig: &mut Rig, agent: &Agent) {
    rig.serve.process.signal(Signal::STOP);
    runs_a_command(agent, "Work while it is frozen");
    rig.serve.process.kill();
    runs_a_command(agent, "Work while it is down");
    last_line(rig, "finished: Done: Work while it is down");
    rig.serve = rig.site.serve();
    rig.expect_state("alice", "idle");
}

/// Kills the agent during a command, and checks the report.
pub fn is_killed(rig: &Rig, agent: &Agent, gate: &Gate) {
    agent.model.script([shell(Gate::COMMAND)]);
    agent.enter("Run the long job");
    agent.model.next().has("Run the long job");
    let _command = gate.expect_command();
    agent.kill();
    last_line(rig, "ended: mship: alice has ended in the middle of a turn.");
    rig.expect_state("alice", "ended");
}

/// Quits the idle agent, and checks that nothing is reported.
pub fn quits(rig: &Rig, agent: &Agent) {
    rig.expect_state("alice", "idle");
    let export = || rig.site.run(&["export"]).ok().stdout.lines().count();
    let before = export();
    agent.quit();
    rig.expect_state("alice", "ended");
    assert_eq!(export(), before);
}

/// Types `prompt`, and checks that it is the next to reach the model and that a command runs.
pub fn runs_a_command(agent: &Agent, prompt: &str) {
    let last_text = format!("Done: {prompt}");
    agent.model.script([shell("cat a.txt"), say(&last_text)]);
    agent.enter(prompt);
    agent.model.next().has(prompt);
    agent.model.next().has(FILE_TEXT);
    agent.terminal.expect(&last_text);
}

/// Waits until the last message of the agent's own thread has this beginning, and returns it.
#[track_caller]
pub fn last_line(rig: &Rig, beginning: &str) -> String {
    let thread = rig.own_thread("alice");
    rig.expect_message(&thread, beginning);
    let lines = rig.transcript(&thread);
    let last = lines.last().filter(|line| line.starts_with(beginning));
    last.unwrap_or_else(|| panic!("{beginning:?} is not the last of {lines:#?}")).clone()
}
