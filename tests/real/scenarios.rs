//! The parts of tests that are the same for every harness.

use serde_json::json;

use crate::rig::{Agent, Rig, Step, computed, held, mcp, say, shell};

/// Checks that mail sent during a turn's last text reaches the model, and that the model's answer
/// is stored. `reply` makes the step that answers, from a thread's id and a text.
pub fn answers_mail_after_a_turn(rig: &Rig, agent: &Agent, reply: fn(&str, &str) -> Step) {
    let (last_text, hold) = held(say("Tidied."));
    agent.model.script([last_text, reply_to_mail(reply, "Deployed")]);
    agent.enter("Tidy up");
    agent.model.next().has("Tidy up");
    let thread = rig.site.send("Deploy it");
    hold.release();
    agent.model.next().has("Deploy it");
    rig.expect_message(&thread, "Deployed");
}

/// Answers the last thread that its request hands over.
pub fn reply_to_mail(reply: fn(&str, &str) -> Step, text: &'static str) -> Step {
    computed(move |request| reply(&request.word_after("Thread "), text))
}

pub fn reply_by_shell(thread: &str, text: &str) -> Step {
    shell(format!("mship reply {thread} '{text}'"))
}

pub fn reply_by_mcp(thread: &str, text: &str) -> Step {
    mcp("reply", json!({"thread": thread, "text": text}))
}
