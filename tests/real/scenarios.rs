//! The parts of tests that are the same for every harness.

use serde_json::json;

use crate::rig::{Agent, FILE_TEXT, Rig, Step, computed, held, mcp, say, shell};

/// Checks that a typed prompt reaches the model, and then the output of its command.
pub fn reads_a_file(agent: &Agent) {
    agent.model.script([shell("cat a.txt"), say("It is about a fox.")]);
    agent.enter("Summarise a.txt");
    agent.model.next().has("Summarise a.txt");
    agent.model.next().has(FILE_TEXT).lacks("Summarise a.txt");
    agent.terminal.expect("It is about a fox.");
}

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

/// Checks that clearing forgets the conversation, and that quitting and a crash do not.
/// Ends with a one-shot run.
pub fn clears_and_resumes(agent: &Agent) {
    let ask = |prompt: &str| {
        let answer = format!("Noted: {}", prompt.to_uppercase());
        agent.model.script([say(&answer)]);
        agent.enter(prompt);
        let request = agent.model.next();
        agent.terminal.expect(&answer);
        request.has(prompt).all.clone()
    };
    ask("Remember apples");
    agent.clear("APPLES");
    assert!(!ask("Remember pears").contains("apples"));
    agent.quit();
    agent.resume("PEARS");
    assert!(ask("Remember plums").contains("pears"));
    agent.kill();
    agent.resume("PEARS");
    assert!(ask("Remember figs").contains("pears"));

    agent.terminal.close();
    agent.model.script([say("A summary")]);
    assert_eq!(agent.one_shot("Summarise").ok().stdout.trim(), "A summary");
}
