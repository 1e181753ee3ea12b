//! Codex.

use std::fs;

use serde_json::json;

use crate::{
    desk,
    rig::{Agent, Codex, Gate, Rig, call, say, write},
    scenarios::{answers_mail_after_a_turn, reply_by_mcp, reply_to_mail},
    served::{is_stopped_at_once, is_woken, takes_mail_in_a_turn, takes_mail_with_a_prompt},
};

#[test]
fn it_gets_mail_reports_and_is_stopped() {
    let mut rig = Rig::new();
    let agent = rig.start(&Codex, "alice");
    let gate = Gate::new(&agent);
    let thread = desk::finishes(&rig, &agent, &gate);
    is_woken(&rig, &agent, &thread);
    takes_mail_in_a_turn(&rig, &agent, &gate, reply_by_mcp);
    is_stopped_at_once(&rig, &agent, &gate);
    takes_mail_with_a_prompt(&mut rig, &agent, reply_by_mcp);
    desk::fails(&rig, &agent, 400);
    is_woken(&rig, &agent, &thread);
    answers_mail_after_a_turn(&rig, &agent, reply_by_mcp);
    agent.model.next();
    rig.expect_state("alice", "idle");
    desk::is_interrupted(&rig, &agent, &gate);
}

#[test]
fn conversations_in_one_daemon_have_their_own_mail() {
    let rig = Rig::new();
    // A conversation ends this long after its terminal has gone, which is a minute by default.
    let config = rig.site.root().join(".codex/config.toml");
    write(
        &config,
        format!("thread_unload_delay_secs = 4\n{}", fs::read_to_string(&config).unwrap()),
    );
    let [alice, bob] = ["alice", "bob"].map(|name| {
        let agent = rig.start(&Codex, name);
        desk::runs_a_command(&agent, "Begin");
        rig.expect_state(name, "idle");
        agent
    });

    // The first holds the lease, and each answers as itself.
    alice.model.script([reply_to_mail(reply_by_mcp, "From Alice"), say("Sent.")]);
    bob.model.script([reply_to_mail(reply_by_mcp, "From Bob"), say("Sent.")]);
    let (for_any, for_bob) = (rig.site.send("For anyone"), rig.send_to("bob", "For Bob"));
    rig.expect_thread(&for_any, &["answered: For anyone", "agent: From Alice"]);
    rig.expect_thread(&for_bob, &["answered: For Bob", "agent: From Bob"]);
    let has_read =
        |agent: &Agent, words| agent.model.requests().iter().any(|it| it.all.contains(words));
    assert!(!has_read(&alice, "For Bob") && !has_read(&bob, "For anyone"));

    // A cleared conversation's threads go to the one in its place.
    let old_id = rig.expect_state("bob", "idle")["id"].clone();
    bob.clear("Sent.");
    bob.model.script([say("Fresh."), say("Still Bob")]);
    bob.enter("Begin again");
    bob.model.until("Begin again");
    rig.expect_agent("bob", |it| it["id"] != old_id && it["state"] == "idle");
    rig.send_in(&for_bob, "Who is there?");
    assert!(!bob.model.until("Who is there?").all.contains("> For Bob"));
    rig.expect_message(&for_bob, "agent: Still Bob");

    // Alice leaves mail unanswered, also after the reminder, and quits.
    alice.model.script([say(""), say("Not now.")]);
    let unanswered = rig.site.send("Deploy it");
    rig.expect_message(&unanswered, "finished: Not now.");
    bob.model.script([say("Bob has deployed it")]);
    alice.quit();
    rig.expect_message(&unanswered, "ended: mship: alice has ended without answering.");
    rig.expect_message(&unanswered, "agent: Bob has deployed it");
    rig.expect_agent("bob", |it| it["holds_lease"] == true);

    // Her own mail waits until she is resumed.
    let waiting = rig.send_to("alice", "Welcome back");
    rig.expect_message(&waiting, "ended: mship: alice has ended.");
    alice.resume("Not now.");
    alice.model.script([reply_to_mail(reply_by_mcp, "Back again")]);
    alice.enter("Go on");
    alice.model.until("Go on").has("Welcome back");
    rig.expect_message(&waiting, "agent: Back again");
}

#[test]
fn without_the_daemon_a_terminal_is_woken_and_exec_is_no_agent() {
    let rig = Rig::new();
    let _phone = rig.phone();
    let agent = rig.agent(&Codex, "alice");
    agent.install(&[]);
    agent.start_with(&["-c", "model_verbosity=low"]);
    desk::runs_a_command(&agent, "Begin");
    is_woken(&rig, &agent, &rig.own_thread("alice"));
    desk::quits(&rig, &agent);

    let thread = rig.site.send("Deploy it");
    let export = || rig.site.run(&["export"]).ok().stdout;
    let before = export();
    let request = json!({"cmd": "touch b.txt", "sandbox_permissions": "require_escalated"});
    let asks = call("exec", format!("await tools.exec_command({request})").into());
    agent.model.script([asks, say("A summary")]);
    assert_eq!(agent.one_shot("Summarise a.txt").ok().stdout.trim(), "A summary");
    assert!(!agent.model.until("approval request failed").all.contains("Deploy it"));
    rig.expect_thread(&thread, &["stored: Deploy it"]);
    assert_eq!((export(), rig.agents().len()), (before, 1));
}
