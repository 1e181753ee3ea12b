//! Pictures, to and from the harnesses that ask before they read outside their project.

use std::fs;

use data_encoding::BASE64;
use mship_harness::Background;
use serde_json::json;

use crate::rig::{Claude, Gemini, Rig, Step, call, computed, say, shell};

/// One pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

fn picture() -> Vec<u8> {
    BASE64.decode(PNG.as_bytes()).unwrap()
}

/// Sends the picture to alice, and returns the thread's id.
fn send_picture(rig: &Rig) -> String {
    fs::write(rig.site.root().join("bug.png"), picture()).unwrap();
    let receipt = rig.site.json(&["send", "--to", "alice", "--file", "../bug.png", "See this"]);
    mship_harness::text(&receipt, "thread_id")
}

/// Calls `tool` on the path that the mail names.
fn read_attached(tool: &'static str) -> Step {
    computed(move |request| {
        let (_, rest) = request.new.split_once("[Attached file: ").unwrap_or_default();
        call(tool, json!({"file_path": rest.split(']').next()}))
    })
}

/// No tool is allowed beyond what the install allows, so a prompt would stop the turn.
#[test]
fn claude_code_reads_a_picture_unasked_and_attaches_one() {
    let rig = Rig::new();
    let agent = rig.start(&Claude, "alice");
    rig.expect_agent("alice", |it| it["holds_lease"] == true);
    fs::write(rig.site.root().join("alice/fixed.png"), picture()).unwrap();
    let reply = computed(|request| {
        let (_, rest) = request.all.rsplit_once("Thread ").unwrap_or_default();
        let thread = rest.split(',').next().unwrap_or_default();
        shell(format!("mship reply {thread} --file fixed.png 'Fixed'"))
    });
    agent.model.script([read_attached("Read"), reply, say("Replied.")]);

    let thread = send_picture(&rig);
    agent.model.next().has("> See this").has("/alice/.mship/files/");
    assert!(agent.model.next().body.to_string().contains(PNG));
    agent.model.next().has("replied to");
    let reply = rig.messages(&thread).pop().unwrap();
    assert_eq!(reply["files"][0]["type"], "image/png");
    assert_eq!(rig.phone().download(&reply["files"][0]), Ok(picture()));
}

#[test]
fn gemini_cli_reads_a_picture_unasked() {
    let rig = Rig::new();
    let agent = rig.start(&Gemini, "alice");
    rig.expect_state("alice", "idle");
    send_picture(&rig);
    agent.model.script([read_attached("read_file"), say("A red dot.")]);
    agent.enter("Look at the mail");
    agent.model.next().has("/alice/.mship/files/");
    let request = agent.model.next();
    assert!(request.body.to_string().contains(PNG), "{}", request.new);
    let status = Background::start(agent.program("git").args(["status", "--porcelain"])).finish();
    assert!(!status.ok().stdout.contains(".mship"));
}
