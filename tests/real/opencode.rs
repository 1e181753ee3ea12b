//! opencode.

use serde_json::json;

use crate::{
    desk,
    rig::{FILE_TEXT, Gate, Opencode, Rig, call, held, say, shell, write},
    scenarios::{answers_mail_after_a_turn, reply_by_mcp, reply_by_shell, reply_to_mail},
    served::{is_stopped_at_once, is_woken, takes_mail_in_a_turn, takes_mail_with_a_prompt},
};

#[test]
fn it_gets_mail_reports_and_is_stopped() {
    let mut rig = Rig::new();
    // With both copies of the plugin, nothing happens twice.
    let agent = rig.agent(&Opencode, "alice");
    agent.install(&[]);
    agent.install(&["--global"]);
    let server = json!({"mcp": {"mship": {"type": "local", "command": ["mship", "mcp"]}}});
    write(&agent.folder.join("opencode.json"), server);
    agent.start();
    let gate = Gate::new(&agent);
    let thread = desk::finishes(&rig, &agent, &gate);
    is_woken(&rig, &agent, &thread);
    takes_mail_in_a_turn(&rig, &agent, &gate, reply_by_mcp);
    is_stopped_at_once(&rig, &agent, &gate);
    takes_mail_with_a_prompt(&mut rig, &agent, reply_by_shell);
    desk::fails(&rig, &agent, 402);
    is_woken(&rig, &agent, &thread);

    // A subagent's activity is its parent's, but its parent's mail and reports are not its own.
    let subagent = agent.model.subagent("Study the fox file");
    subagent.script([
        shell(Gate::COMMAND),
        shell("cat a.txt; mship notify Halfway"),
        say("A fox, says the subagent"),
    ]);
    let task = json!({"description": "Reader", "prompt": "Study the fox file", "subagent_type": "general"});
    agent.model.script([
        call("task", task),
        reply_to_mail(reply_by_shell, "Noted"),
        say("Delegated."),
    ]);
    agent.enter("Delegate");
    let command = gate.expect_command();
    assert_eq!(rig.expect_state("alice", "working")["activity"]["detail"], Gate::COMMAND);
    let mail = rig.site.send("For the parent");
    drop(command);
    let request = subagent.until(FILE_TEXT);
    assert!(!request.all.contains("For the parent"));
    let note = &rig.messages(&request.word_after(r#""thread_id":""#))[0];
    assert_eq!(note["agent"], rig.agents()[0]["id"]);
    agent.model.until("A fox, says the subagent").has("For the parent");
    agent.model.next();
    rig.expect_thread(&mail, &["answered: For the parent", "agent: Noted"]);
    rig.expect_state("alice", "idle");
    assert_eq!(rig.agents().len(), 1);
    assert!(!rig.transcript(&thread).concat().contains("says the subagent"));

    answers_mail_after_a_turn(&rig, &agent, reply_by_shell);
    agent.model.next();
    rig.expect_state("alice", "idle");
    desk::is_killed(&rig, &agent, &gate);
}

#[test]
fn mail_wakes_it_from_its_start_and_follows_its_conversations() {
    let rig = Rig::new();
    let agent = rig.agent(&Opencode, "alice");
    agent.install(&[]);

    // `opencode run` leaves the mail for the terminal, where nothing need be typed.
    let thread = rig.site.send("Deploy it");
    agent.model.script([say("A summary"), say("Deployed.")]);
    assert_eq!(agent.one_shot("Summarise a.txt").ok().stdout.trim(), "A summary");
    agent.model.next().lacks("Deploy it");
    assert!(rig.agents().is_empty());
    agent.start();
    agent.model.next().has("Deploy it");
    rig.expect_thread(&thread, &["answered: Deploy it", "agent: Deployed."]);

    // The new conversation takes the old one's threads, and mail leaves it in plan mode.
    let old_id = rig.expect_state("alice", "idle")["id"].clone();
    agent.clear("Deployed.");
    agent.terminal.press("Tab");
    agent.model.script([say("Planned."), say("Still planning.")]);
    agent.enter("Make a plan");
    agent.model.next().has("Plan Mode");
    let id =
        rig.expect_agent("alice", |it| it["id"] != old_id && it["state"] == "idle")["id"].clone();
    rig.send_in(&thread, "Who is there?");
    let request = agent.model.next();
    assert!(!request.has("Who is there?").has("Plan Mode").all.contains("> Deploy it"));
    rig.expect_message(&thread, "agent: Still planning.");

    // Esc ends a turn with no report.
    let (answer, _hold) = held(say("Never said"));
    agent.model.script([answer]);
    agent.enter("Think hard");
    agent.model.next();
    // The terminal ignores Esc until it has heard that the turn runs.
    agent.terminal.expect("esc interrupt");
    agent.terminal.press("Escape");
    agent.terminal.expect("again to interrupt");
    agent.terminal.press("Escape");
    rig.expect_state("alice", "idle");
    desk::last_line(&rig, "finished: Planned.");
    desk::quits(&rig, &agent);

    // A resumed conversation is the same agent, and gets the mail that has waited for it.
    let waiting = rig.send_to("alice", "Welcome back");
    agent.model.script([say("Back again.")]);
    agent.resume("Back again.");
    assert!(agent.model.next().has("Welcome back").all.contains("Make a plan"));
    rig.expect_message(&waiting, "agent: Back again.");
    assert_eq!(rig.expect_state("alice", "idle")["id"], id);
}
