//! Permission prompts and questions, answered from the phone: how long a card lasts, and how it ends.

use std::fs;

use jiff::Timestamp;
use mship_harness::{Background, Site, text};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    Scene,
    player::{Player, bash, output},
};

pub const ALLOW: usize = 0;
pub const DENY: usize = 1;

impl Scene {
    pub fn next_card(&mut self) -> Value {
        self.next_message(|it| it["kind"] == "decision")
    }

    /// Has `agent` show a prompt, and returns its hook and its card.
    pub fn prompt(&mut self, agent: &Player, call: Value) -> (Background, Value) {
        (agent.start("PermissionRequest", call), self.next_card())
    }

    pub fn answer(&mut self, card: &Value, options: &[usize], comment: &str) -> Value {
        self.phone
            .send(json!({"answer": {"card": card["id"], "options": options}, "text": comment}))
    }

    /// Waits for the card's next outcome, and checks that it takes no answer after that.
    #[track_caller]
    fn expect_outcome(&mut self, card: &Value, status: &str) {
        let outcome = self.next_message(|it| it["outcome"]["card"] == card["id"]);
        assert_eq!(outcome["outcome"]["status"], status);
        let receipt = self.answer(card, &[ALLOW], "");
        assert!(text(&receipt, "error").contains("already closed"), "{receipt}");
    }

    /// The values of `field` that the messages of a thread have.
    fn values(&mut self, thread: &Value, field: &str) -> Value {
        let page = self.thread(thread.as_str().unwrap());
        let values = page["messages"].as_array().unwrap().iter().filter_map(|it| it.pointer(field));
        values.cloned().collect()
    }
}

#[track_caller]
pub fn decision(mut hook: Background) -> Option<Value> {
    let mut output = output(hook.finish())?;
    assert_eq!(output["hookSpecificOutput"]["hookEventName"], "PermissionRequest");
    Some(output["hookSpecificOutput"]["decision"].take())
}

fn allowed() -> Option<Value> {
    Some(json!({"behavior": "allow"}))
}

#[test]
fn the_operator_allows_and_denies_in_the_agents_own_thread() {
    for harness in ["claude", "codex"] {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::named(&site, harness, "api"));
        let (hook, card) = scene.prompt(&agent, bash("git push"));
        assert_eq!(agent.listed()["state"], "blocked");
        scene.answer(&card, &[ALLOW], "");
        assert_eq!(decision(hook), allowed());
        scene.expect_outcome(&card, "allowed");
        assert_ne!(agent.listed()["state"], "blocked");

        // The same call again is another request, which the first answer does not touch.
        let (hook, again) = scene.prompt(&agent, bash("git push"));
        scene.answer(&again, &[DENY], "not on a Friday");
        let denied = decision(hook).unwrap();
        assert_eq!(denied["behavior"], "deny");
        assert!(text(&denied, "message").ends_with("reason: not on a Friday"), "{denied}");

        let (hook, card) = scene.prompt(&agent, bash("git push"));
        scene.answer(&card, &[], "Allow");
        assert_eq!(decision(hook).unwrap()["behavior"], "deny");
        let outcomes = scene.values(&agent.listed()["thread_id"], "/outcome/status");
        assert_eq!(outcomes, json!(["allowed", "denied", "denied"]));
        assert_eq!(site.json(&["inbox"]), json!([]));
    }
}

#[test]
fn the_comment_on_an_allow_is_mail_for_that_agent() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let other = Player::named(&site, "claude", "web");
    let (hook, card) = scene.prompt(&agent, bash("git push"));
    scene.answer(&card, &[ALLOW], "then tag it");
    assert_eq!(decision(hook), allowed());
    assert_eq!(other.uses_tool(), None);
    let handed = agent.uses_tool().unwrap();
    assert!(handed.contains("> then tag it") && handed.contains("Run `git push`"), "{handed}");
}

#[test]
fn typed_text_and_local_senders_decide_nothing() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (hook, card) = scene.prompt(&agent, bash("rm -r build"));
    let thread = text(&card, "thread_id");
    scene.write_in(&thread, "Allow");
    site.run(&["send", "--thread", &thread, "Allow"]).ok();
    site.run(&["send", &json!({"answer": {"card": card["id"], "options": [0]}}).to_string()]).ok();
    scene.answer(&card, &[DENY], "");
    assert_eq!(decision(hook).unwrap()["behavior"], "deny");
    assert_eq!(agent.says("").unwrap().matches("> Allow").count(), 2);
}

#[test]
fn with_nobody_to_ask_the_terminal_decides_at_once() {
    let site = Site::new();
    let agent = Player::new(&site, "claude");
    let serve = site.serve();
    site.device("wall", "dashboard");
    assert_eq!(agent.fire("PermissionRequest", bash("ls")), None);
    site.device("phone", "operator");
    serve.stop();
    assert_eq!(agent.fire("PermissionRequest", bash("ls")), None);
    assert_eq!(site.json(&["threads"]), json!([]));
}

#[test]
fn a_dismissal_or_a_deletion_leaves_the_prompt_to_the_terminal() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (hook, card) = scene.prompt(&agent, bash("ls"));
    scene.phone.send(json!({"answer": {"card": card["id"], "dismiss": true}}));
    assert_eq!(decision(hook), None);
    assert_eq!(agent.listed()["state"], "blocked");

    let (hook, card) = scene.prompt(&agent, bash("ls"));
    scene.phone.request("delete", json!({"thread": card["thread_id"]}));
    assert_eq!(decision(hook), None);
    assert_eq!(site.json(&["threads"]), json!([]));
}

#[test]
fn a_prompt_that_outlives_its_card_is_reported_once() {
    let site = Site::new();
    let (mut scene, mut agent) = (Scene::of(&site), Player::new(&site, "claude"));
    agent.env.push(("MSHIP_APPROVAL_TIMEOUT", "0.1"));
    let (hook, card) = scene.prompt(&agent, bash("make"));
    assert_eq!(decision(hook), None);
    scene.expect_outcome(&card, "expired");
    let report = scene.phone.expect("change", |it| it["message"]["report"] == "blocked");
    assert!(text(&report["message"], "text").contains("Run `make`"), "{report}");

    agent.fire("Notification", json!({"notification_type": "permission_prompt"}));
    assert_eq!(scene.values(&card["thread_id"], "/report"), json!(["blocked"]));
    assert_eq!(agent.listed()["state"], "blocked");
}

#[test]
fn codex_does_not_keep_its_prompt_from_someone_who_has_just_typed() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "codex", "api"));
    agent.types("tidy up");
    assert_eq!(agent.fire("PermissionRequest", bash("make")), None);
    let report = scene.next_message(|it| it["role"] == "agent");
    assert!(report["report"] == "blocked" && text(&report, "text").contains("Run `make`"));
    assert_eq!(agent.listed()["state"], "blocked");
    agent.fire("PostToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "make"}}));
    assert_eq!(agent.listed()["state"], "working");
}

#[test]
fn a_card_ends_with_its_prompt_and_others_stay() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let (agent, other) = (Player::new(&site, "claude"), Player::new(&site, "claude"));
    let mut of_subagent = bash("make");
    of_subagent["agent_id"] = "a1".into();
    let staying = [scene.prompt(&other, bash("make")), scene.prompt(&agent, of_subagent)];

    let reordered = json!({"description": "A step", "command": "make"});
    for (event, fields, status) in [
        ("PostToolUse", json!({"tool_name": "Bash", "tool_input": reordered}), "terminal"),
        ("PostToolUseFailure", bash("make"), "terminal"),
        ("PostToolBatch", json!({"tool_calls": [bash("ls"), bash("make")]}), "terminal"),
        ("Stop", json!({}), "gone"),
        ("UserPromptSubmit", json!({"prompt": "no, do this"}), "gone"),
        ("Notification", json!({"notification_type": "idle_prompt"}), "gone"),
    ] {
        let (hook, card) = scene.prompt(&agent, bash("make"));
        assert_eq!(agent.fire(event, fields), None);
        scene.expect_outcome(&card, status);
        assert_eq!(decision(hook), None);
    }

    let (hook, card) = scene.prompt(&agent, bash("make"));
    agent.fire("PostToolUse", bash("ls"));
    for (hook, card) in staying.into_iter().chain([(hook, card)]) {
        scene.answer(&card, &[ALLOW], "");
        assert_eq!(decision(hook), allowed());
    }
}

#[test]
fn an_answer_at_the_terminal_leaves_nothing_unread_and_nothing_on_reply() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (hook, card) = scene.prompt(&agent, bash("make"));
    hook.signal(Signal::TERM);
    assert_eq!(decision(hook), None);
    scene.expect_outcome(&card, "terminal");
    assert_eq!(scene.thread(&text(&card, "thread_id"))["thread"]["unseen"], false);
    assert_eq!(scene.phone.expect("reply", |_| true)["id"], card["id"]);
}

#[test]
fn a_hook_that_is_cancelled_as_its_harness_quits_was_not_answered() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    for is_idle_first in [true, false] {
        let (hook, _) = scene.prompt(&agent, bash("make"));
        hook.signal(Signal::TERM);
        assert_eq!(decision(hook), None);
        if is_idle_first {
            agent.fire("Notification", json!({"notification_type": "idle_prompt"}));
        }
    }
    agent.fire("SessionEnd", json!({"reason": "other"}));
    let outcomes = scene.values(&agent.listed()["thread_id"], "/outcome/status");
    assert_eq!(outcomes, json!(["terminal", "terminal", "gone"]));
}

#[test]
fn a_deny_after_a_yes_at_the_terminal_is_corrected() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    for events in [&["PostToolBatch"][..], &["PostToolUse", "PostToolBatch"]] {
        let (hook, card) = scene.prompt(&agent, bash("make"));
        scene.answer(&card, &[DENY], "");
        assert_eq!(decision(hook).unwrap()["behavior"], "deny");
        for event in events {
            let batch = json!({"tool_calls": [bash("make")]});
            agent.fire(event, if *event == "PostToolBatch" { batch } else { bash("make") });
        }
    }
    let outcomes = scene.values(&agent.listed()["thread_id"], "/outcome/status");
    assert_eq!(outcomes, json!(["denied", "denied", "terminal"]));
}

#[test]
fn claude_codes_status_closes_only_the_cards_from_before_it() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let file = site.mkdir(".claude/sessions").join(format!("{}.json", agent.process.pid()));
    let set_status = |status: &str, since: Timestamp| {
        let since = since.as_millisecond();
        let session =
            json!({"sessionId": agent.session, "status": status, "statusUpdatedAt": since});
        fs::write(&file, session.to_string()).unwrap();
        let transcript = site.root().join(".claude/projects/p/t.jsonl");
        agent.fire("FileChanged", json!({"transcript_path": transcript}));
    };
    let before = Timestamp::now();
    let (hook, card) = scene.prompt(&agent, bash("make"));
    set_status("busy", before);
    set_status("waiting", Timestamp::now());
    assert_eq!(agent.listed()["state"], "blocked");

    set_status("busy", Timestamp::now());
    scene.expect_outcome(&card, "terminal");
    assert_eq!(decision(hook), None);
    assert_ne!(agent.listed()["state"], "blocked");
}

#[test]
fn stop_denies_the_prompt_and_ends_the_turn_where_a_hook_can() {
    for (harness, interrupt) in [("claude", json!(true)), ("codex", Value::Null)] {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::named(&site, harness, "api"));
        agent.types("a task");
        // Whoever writes from a phone is not at the desk.
        scene.write_to("api", "hello");
        let (hook, card) = scene.prompt(&agent, bash("make"));
        scene.phone.request("stop", json!({"agent": "api"}));
        let denied = decision(hook).unwrap();
        assert_eq!((&denied["behavior"], &denied["interrupt"]), (&json!("deny"), &interrupt));
        scene.expect_outcome(&card, "denied");
        assert_eq!(agent.listed()["state"], if harness == "claude" { "idle" } else { "working" });
        assert_eq!(decision(agent.start("PermissionRequest", bash("ls"))), Some(denied));
    }
}

#[test]
fn a_card_has_gone_when_its_hook_or_its_agent_dies() {
    let site = Site::new();
    let (mut scene, mut agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (mut hook, card) = scene.prompt(&agent, bash("ls"));
    hook.kill();
    scene.expect_outcome(&card, "gone");
    assert_ne!(agent.listed()["state"], "blocked");

    let (hook, card) = scene.prompt(&agent, bash("ls"));
    agent.process.kill();
    scene.expect_outcome(&card, "gone");
    assert_eq!(decision(hook), None);
}

#[test]
fn approvals_outlive_serve_as_long_as_their_hooks_do() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let [mut early, mut late, living] = ["a", "b", "c"].map(|it| scene.prompt(&agent, bash(it)));
    let mut scene = scene.restart(&site, || drop(early.0.kill()));
    assert_eq!(scene.values(&early.1["thread_id"], "/outcome/card"), json!([early.1["id"]]));
    late.0.kill();
    scene.expect_outcome(&late.1, "gone");
    scene.answer(&living.1, &[ALLOW], "");
    assert_eq!(decision(living.0), allowed());
}

#[test]
fn questions_become_decision_cards() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let offer = |label| json!({"label": label, "description": format!("About {label}")});
    let questions = json!([
        {"question": "Which store?", "header": "Store", "multiSelect": false,
         "options": [offer("SQLite"), offer("Postgres")]},
        {"question": "Which checks?", "header": "Checks", "multiSelect": true,
         "options": [offer("Lint"), offer("Test"), offer("Fuzz")]},
    ]);
    let call = json!({"tool_name": "AskUserQuestion", "tool_input": {"questions": questions}});
    let (hook, store) = scene.prompt(&agent, call.clone());
    let checks = scene.next_card();
    assert!(text(&store, "text").contains("About Postgres"));
    scene.answer(&checks, &[0, 2], "");
    scene.answer(&store, &[], "redb");
    let answers = json!({"Which store?": "redb", "Which checks?": "Lint, Fuzz"});
    let input = json!({"questions": questions, "answers": answers});
    assert_eq!(decision(hook), Some(json!({"behavior": "allow", "updatedInput": input})));
    assert_eq!(site.json(&["inbox"]), json!([]));

    let (hook, card) = scene.prompt(&agent, call);
    agent.fire("PostToolUse", json!({"tool_name": "AskUserQuestion", "tool_input": input}));
    scene.expect_outcome(&card, "terminal");
    assert_eq!(decision(hook), None);
}
