//! Pictures, to and from the harnesses that ask before they read outside their project.

use std::fs;

use data_encoding::BASE64;
use mship_harness::{Background, brokers::Broker, text};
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
    text(&receipt, "thread_id")
}

/// Calls `tool` on the path that the mail names.
fn read_attached(tool: &'static str) -> Step {
    computed(move |request| {
        let (_, rest) = request.new.split_once("[Attached file: ").unwrap_or_default();
        call(tool, json!({"file_path": rest.split(']').next()}))
    })
}

/// Sends a picture from the app to Claude Code, which reads it and replies with one. No tool is
/// allowed beyond what the install allows, so a prompt would stop the turn.
fn exchange_pictures_with_the_app(rig: &Rig) {
    let agent = rig.start(&Claude, "alice");
    rig.expect_agent("alice", |it| it["holds_lease"] == true);
    for path in ["bug.png", "alice/fixed.png"] {
        fs::write(rig.site.root().join(path), picture()).unwrap();
    }
    let reply = computed(|request| {
        let (_, rest) = request.all.rsplit_once("Thread ").unwrap_or_default();
        let thread = rest.split(',').next().unwrap_or_default();
        shell(format!("mship reply {thread} --file fixed.png 'Fixed'"))
    });
    agent.model.script([read_attached("Read"), reply, say("Replied.")]);

    let link = text(&rig.site.json(&["pair"]), "link");
    let link = format!("http://{}/#{}", rig.serve.http, link.split_once('#').unwrap().1);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/real/phone.mjs");
    let mut phone = Background::start(rig.site.program("node").args([script, &link, "../bug.png"]));
    phone.expect_output("sent");
    agent.model.next().has("> See this").has("/alice/.mship/files/");
    assert!(agent.model.next().body.to_string().contains(r#""type":"image""#));
    agent.model.next().has("replied to");
    phone.expect_output("shown 1x1");
}

#[test]
fn the_app_and_claude_code_exchange_pictures() {
    let mut rig = Rig::new();
    rig.restart_serve_with(&["--public-url", "https://app.test"]);
    exchange_pictures_with_the_app(&rig);
}

#[test]
fn the_app_and_claude_code_exchange_pictures_through_a_broker() {
    let broker = Broker::mosquitto_with(
        "message_size_limit 16384\nlistener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4",
        "",
    );
    let (url, for_phones) = (broker.url(), format!("ws://127.0.0.1:{}/mqtt", broker.second_port));
    let mut rig = Rig::new();
    rig.restart_serve_with(&[
        "--public-url",
        "https://app.test",
        "--broker",
        &url,
        "--phone-broker",
        &for_phones,
    ]);
    rig.serve.process.expect_log("the link is up");
    exchange_pictures_with_the_app(&rig);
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
