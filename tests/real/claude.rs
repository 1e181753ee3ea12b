//! Claude Code.

use serde_json::json;

use crate::{
    rig::{Claude, FILE_TEXT, Rig, call, fail, say, shell},
    scenarios::{answers_mail_after_a_turn, clears_and_resumes, reads_a_file, reply_by_shell},
};

#[test]
fn mail_reaches_the_model_at_the_end_of_a_turn() {
    let rig = Rig::new();
    let agent = rig.start(&Claude, "alice");
    reads_a_file(&agent);
    answers_mail_after_a_turn(&rig, &agent, reply_by_shell);
}

#[test]
fn mail_wakes_it_after_a_failed_turn_and_a_restart_of_serve() {
    let mut rig = Rig::new();
    let agent = rig.start(&Claude, "alice");
    agent.model.script([fail(402)]);
    agent.enter("Tidy up");
    agent.terminal.expect("Scripted failure");

    rig.restart_serve();
    rig.site.send("Try again");
    agent.model.until("Try again");
}

#[test]
fn a_conversation_is_cleared_and_resumed() {
    let rig = Rig::new();
    clears_and_resumes(&rig.start(&Claude, "alice"));
}

#[test]
fn a_subagent_reports_to_its_parent() {
    let rig = Rig::new();
    let agent = rig.start(&Claude, "alice");
    let subagent = agent.model.subagent("Study the fox file");
    subagent.script([shell("cat a.txt"), say("A fox, says the subagent")]);
    let task = json!({"description": "Reader", "prompt": "Study the fox file"});
    agent.model.script([call("Agent", task)]);

    agent.enter("Delegate");
    subagent.until(FILE_TEXT);
    agent.model.until("A fox, says the subagent").lacks(FILE_TEXT);
}

#[test]
fn a_background_conversation_runs_a_command() {
    let rig = Rig::new();
    let agent = rig.agent(&Claude, "alice");
    agent.install(&[]);
    agent.model.script([shell("cat a.txt")]);
    agent.start_in_background("Summarise a.txt");
    agent.model.next().has("Summarise a.txt");
    agent.model.next().has(FILE_TEXT);
}
