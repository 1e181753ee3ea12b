//! Ends of turns that only the harness's own files show.

use std::fs;

use itertools::Itertools;
use jiff::Timestamp;
use mship_harness::Site;
use serde_json::{Value, json};

use crate::{Scene, player::Player};

#[test]
fn claude_codes_status_file_ends_an_interrupted_turn_but_no_later_one() {
    let site = Site::new();
    let (_scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let file = site.mkdir(".claude/sessions").join(format!("{}.json", agent.process.pid()));
    let input = json!({"transcript_path": site.root().join(".claude/projects/project/1.jsonl")});
    for event in ["SessionStart", "CwdChanged"] {
        let output = json!({"hookEventName": event, "watchPaths": [file]});
        assert_eq!(agent.fire(event, input.clone()).unwrap()["hookSpecificOutput"], output);
    }
    let state_after = |status: &str, session: &str, time: i64| {
        let content = json!({"status": status, "sessionId": session, "statusUpdatedAt": time});
        fs::write(&file, content.to_string()).unwrap();
        assert_eq!(agent.fire("FileChanged", input.clone()), None);
        agent.listed()["state"].take()
    };

    let before = Timestamp::now().as_millisecond();
    agent.types("Tidy up");
    let after = Timestamp::now().as_millisecond() + 1;
    assert_eq!(state_after("idle", &agent.session, before), "working");
    assert_eq!(state_after("busy", &agent.session, after), "working");
    assert_eq!(state_after("idle", "another", after), "working");
    assert_eq!(state_after("idle", &agent.session, after), "idle");
}

#[test]
fn a_turn_that_fails_in_gemini_cli_does_not_answer_its_mail() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "gemini", "api"));
    let transcript = site.root().join("transcript.jsonl");
    let end_turn = |records: &[Value]| {
        fs::write(&transcript, records.iter().join("\n")).unwrap();
        let input = json!({"transcript_path": transcript, "prompt_response": "[no response text]"});
        agent.fire("AfterAgent", input)
    };
    agent.types("Tidy up");
    let thread = scene.write_to("api", "Deploy it");
    assert!(agent.says("Tidied.").unwrap().contains("> Deploy it"));

    assert_eq!(end_turn(&[json!({"type": "gemini", "content": []})]), None);
    assert_eq!(agent.listed()["state"], "working");
    let error = json!({"type": "error", "content": "[API Error: over quota]"});
    assert_eq!(end_turn(&[error, json!({"$set": {}}), json!({"type": "info"})]), None);
    let report = scene.next_message(|it| it["report"] == "failed");
    assert!(report["text"].as_str().unwrap().contains("over quota"));
    assert_eq!(scene.texts(&thread).len(), 2);
    assert!(!scene.is_answered(&thread));
}
