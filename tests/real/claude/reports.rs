//! What the operator is told about Claude Code's tasks, and stopping them.

use serde_json::json;

use super::{delegate, start};
use crate::{
    desk,
    rig::{Agent, Gate, Rig, call, held, say, shell},
};

#[test]
fn a_desk_task_finishes_fails_blocks_and_is_killed() {
    let rig = Rig::new();
    let agent = start(&rig);
    let gate = Gate::new(&agent);
    let thread = desk::finishes(&rig, &agent, &gate);

    agent.model.script([say("Committed.")]);
    rig.send_in(&thread, "Now commit");
    agent.model.next().has("> Now commit").has_once("Tidy up\n");
    rig.expect_thread(&thread, &["finished: ", "answered: Now commit", "agent: Committed."]);

    desk::fails(&rig, &agent, 402);
    agent.model.script([say("It works again.")]);
    rig.send_in(&thread, "Try again");
    agent.model.next().has("> Try again");
    desk::last_line(&rig, "agent: It works again.");

    // With no phone, no card stands for the prompt.
    let file = json!({"file_path": agent.folder.join("b.txt"), "content": "b"});
    agent.model.script([call("Write", file), say("Written.")]);
    agent.enter("Write b.txt");
    agent.model.next().has("Write b.txt");
    rig.expect_state("alice", "blocked");
    desk::last_line(&rig, "blocked: mship: alice is waiting at its terminal.");
    agent.terminal.answer("Do you want to", "Enter");
    agent.model.next();
    desk::last_line(&rig, "finished: Written.");

    desk::is_killed(&rig, &agent, &gate);
}

#[test]
fn it_works_without_serve_is_interrupted_and_quits() {
    let mut rig = Rig::new();
    let agent = start(&rig);
    desk::works_without_serve(&mut rig, &agent);

    let (text, _never) = held(say("Never sent."));
    agent.model.script([shell("mkdir sub; cd sub"), text, say("Awake.")]);
    agent.enter("Think hard");
    agent.model.next().has("Think hard");
    agent.model.next();
    rig.expect_state("alice", "working");
    agent.terminal.press("Escape");
    rig.expect_state("alice", "idle");
    let thread = rig.site.send("Wake up");
    rig.expect_thread(&thread, &["answered: Wake up", "agent: Awake."]);

    agent.model.next().has("> Wake up");

    let gate = Gate::new(&agent);
    agent.model.script([shell("cd ..")]);
    desk::is_interrupted(&rig, &agent, &gate);
    desk::quits(&rig, &agent);
}

#[test]
fn stop_ends_the_turn_and_refuses_tools() {
    let rig = Rig::new();
    let agent = start(&rig);
    let gate = Gate::new(&agent);
    desk::is_stopped(&rig, &agent, &gate);
    a_tool_is_refused_until_new_mail(&rig, &agent);
    a_subagent_is_stopped(&rig, &agent);
}

fn a_tool_is_refused_until_new_mail(rig: &Rig, agent: &Agent) {
    let (command, hold) = held(shell("touch dropped"));
    agent.model.script([command]);
    let thread = rig.site.send("Drop the table");
    agent.model.next().has("> Drop the table");
    assert_eq!(rig.site.json(&["stop", "alice"])["status"], "after_step");
    hold.release();
    rig.expect_state("alice", "idle");
    assert!(!agent.folder.join("dropped").exists());

    agent.model.script([shell("touch kept"), say("Kept it.")]);
    rig.send_in(&thread, "Keep it");
    agent.model.next().has("> Keep it").has_once("> Drop the table");
    agent.model.next();
    rig.expect_thread(&thread, &["answered: Drop", "answered: Keep it", "agent: Kept it."]);
    assert!(agent.folder.join("kept").exists());
}

fn a_subagent_is_stopped(rig: &Rig, agent: &Agent) {
    let subagent = agent.model.subagent("Wipe the disk");
    let (command, hold) = held(shell("touch wiped"));
    subagent.script([command]);
    agent.model.script([delegate("Wipe the disk"), say("Delegated.")]);
    agent.enter("Delegate");
    agent.model.next().has("Delegate");
    agent.model.next();
    subagent.next();
    desk::last_line(rig, "finished: Delegated.");

    rig.site.run(&["stop", "alice"]).ok();
    hold.release();
    // The subagent's end would wake its parent.
    agent.terminal.expect("blocked by hook");
    assert!(!agent.folder.join("wiped").exists());
    assert_eq!(subagent.requests().len(), 1);
    desk::runs_a_command(agent, "Go on");
}
