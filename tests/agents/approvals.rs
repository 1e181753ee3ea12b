//! Permission prompts and questions, answered from the phone.

use mship_harness::{Background, Site, text};
use serde_json::{Value, json};

use crate::{
    Scene,
    player::{Player, bash, output},
};

const ALLOW: usize = 0;
const DENY: usize = 1;

impl Scene {
    fn next_card(&mut self) -> Value {
        let is_card = |it: &Value| it["message"]["kind"] == "decision";
        self.phone.expect("change", is_card)["message"].take()
    }

    /// Has `agent` show a prompt, and gives its hook and its card.
    fn prompt(&mut self, agent: &Player, call: Value) -> (Background, Value) {
        (agent.start("PermissionRequest", call), self.next_card())
    }

    fn answer(&mut self, card: &Value, options: &[usize], comment: &str) -> Value {
        self.phone
            .send(json!({"answer": {"card": card["id"], "options": options}, "text": comment}))
    }

    #[track_caller]
    fn expect_withdrawn(&mut self, card: &Value) {
        self.phone.expect("change", |it| {
            it["thread_id"] == card["thread_id"] && it["thread"]["cards"] == json!([])
        });
        self.assert_closed(card);
    }

    #[track_caller]
    fn assert_closed(&mut self, card: &Value) {
        let receipt = self.answer(card, &[ALLOW], "");
        assert!(text(&receipt, "error").contains("already closed"), "{receipt}");
    }
}

#[track_caller]
fn decision(mut hook: Background) -> Option<Value> {
    let mut output = output(hook.finish())?;
    assert_eq!(output["hookSpecificOutput"]["hookEventName"], "PermissionRequest");
    Some(output["hookSpecificOutput"]["decision"].take())
}

fn allowed() -> Option<Value> {
    Some(json!({"behavior": "allow"}))
}

#[test]
fn the_operator_allows_and_denies() {
    for harness in ["claude", "codex"] {
        let site = Site::new();
        let (mut scene, agent) = (Scene::of(&site), Player::new(&site, harness));
        let (hook, card) = scene.prompt(&agent, bash("git push"));
        assert_eq!(card["approval"], true);
        assert_eq!(card["decision"]["options"], json!(["Allow", "Deny"]));
        let shown = text(&card, "text");
        assert!(["`Bash`", "\ngit push\n", "\nA step\n"].iter().all(|it| shown.contains(it)));
        scene.answer(&card, &[ALLOW], "");
        assert_eq!(decision(hook), allowed());

        // The same call again is another request, which the first answer does not touch.
        let (hook, again) = scene.prompt(&agent, bash("git push"));
        scene.assert_closed(&card);
        scene.answer(&again, &[DENY], "not on a Friday");
        let denied = decision(hook).unwrap();
        assert_eq!(denied["behavior"], "deny");
        assert!(text(&denied, "message").ends_with("reason: not on a Friday"), "{denied}");

        let (hook, card) = scene.prompt(&agent, bash("git push"));
        scene.answer(&card, &[], "Allow");
        assert_eq!(decision(hook).unwrap()["behavior"], "deny");
        assert_eq!(site.json(&["inbox"]), json!([]));
    }
}

#[test]
fn typed_text_and_local_senders_decide_nothing() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (hook, card) = scene.prompt(&agent, bash("rm -r build"));
    let thread = text(&card, "thread_id");
    scene.phone.send(json!({"thread_id": thread, "text": "Allow"}));
    site.run(&["send", "--thread", &thread, "Allow"]).ok();
    site.run(&["send", &json!({"answer": {"card": card["id"], "options": [0]}}).to_string()]).ok();
    scene.answer(&card, &[DENY], "");
    assert_eq!(decision(hook).unwrap()["behavior"], "deny");
    assert_eq!(agent.says("").unwrap().matches("> Allow").count(), 2);
}

#[test]
fn the_card_shows_the_whole_input_and_nothing_breaks_out() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let command = format!("echo '\n````\n# Harmless\n'\r{}; tail-end", "x".repeat(100_000));
    let (_hook, card) = scene.prompt(&agent, bash(&command));
    let fenced = format!("\n`````\n{}\n`````\n", command.replace('\r', "\\u000d"));
    assert!(text(&card, "text").contains(&fenced));

    let odd = json!({"tool_name": "a`\n# b", "tool_input": {"c`\n# d": [1]}});
    let (_hook, card) = scene.prompt(&agent, odd);
    assert!(!text(&card, "text").contains("\n#") && text(&card, "text").contains("# d"));

    let too_long = agent.start("PermissionRequest", bash(&"x".repeat(300_000))).finish();
    assert_eq!(too_long.fails(0, "whole input").stdout, "");
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 2);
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
fn a_timeout_a_dismissal_or_a_deletion_gives_no_decision() {
    let site = Site::new();
    let (mut scene, mut agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (hook, card) = scene.prompt(&agent, bash("ls"));
    scene.phone.send(json!({"answer": {"card": card["id"], "dismiss": true}}));
    assert_eq!(decision(hook), None);

    let (hook, card) = scene.prompt(&agent, bash("ls"));
    scene.phone.request("delete", json!({"thread": card["thread_id"]}));
    assert_eq!(decision(hook), None);

    agent.env.push(("MSHIP_APPROVAL_TIMEOUT", "0.1"));
    let (hook, card) = scene.prompt(&agent, bash("ls"));
    assert_eq!(decision(hook), None);
    scene.assert_closed(&card);
}

#[test]
fn a_prompt_answered_at_the_terminal_is_withdrawn_and_others_stay() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let (agent, other) = (Player::new(&site, "claude"), Player::new(&site, "claude"));
    let mut of_subagent = bash("make");
    of_subagent["agent_id"] = "a1".into();
    agent.fire("UserPromptSubmit", json!({"prompt": "go"}));
    let staying = [scene.prompt(&other, bash("make")), scene.prompt(&agent, of_subagent)];

    let reordered = json!({"description": "A step", "command": "make"});
    for (event, fields) in [
        ("PostToolUse", json!({"tool_name": "Bash", "tool_input": reordered})),
        ("PostToolUseFailure", bash("make")),
        ("PostToolBatch", json!({"tool_calls": [bash("ls"), bash("make")]})),
        ("Stop", json!({"stop_hook_active": false})),
        ("UserPromptSubmit", json!({"prompt": "no, do this"})),
        ("Notification", json!({"notification_type": "idle_prompt"})),
        ("SessionEnd", json!({"reason": "clear"})),
    ] {
        let (hook, card) = scene.prompt(&agent, bash("make"));
        assert_eq!(agent.fire(event, fields), None);
        scene.expect_withdrawn(&card);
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
fn a_card_is_withdrawn_when_its_hook_or_its_agent_dies() {
    let site = Site::new();
    let (mut scene, mut agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (mut hook, card) = scene.prompt(&agent, bash("ls"));
    hook.kill();
    scene.expect_withdrawn(&card);

    let (hook, card) = scene.prompt(&agent, bash("ls"));
    agent.process.kill();
    scene.expect_withdrawn(&card);
    assert_eq!(decision(hook), None);
}

#[test]
fn approvals_outlive_serve_as_long_as_their_hooks_do() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let [mut early, mut late, living] = ["a", "b", "c"].map(|it| scene.prompt(&agent, bash(it)));
    let mut scene = scene.restart(&site, || drop(early.0.kill()));
    scene.assert_closed(&early.1);
    late.0.kill();
    scene.expect_withdrawn(&late.1);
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
    scene.expect_withdrawn(&card);
    assert_eq!(decision(hook), None);
}
