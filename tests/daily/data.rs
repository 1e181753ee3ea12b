//! Export, import, and stores of earlier releases.

use std::{fs, io::Write, process::Stdio};

use mship_harness::{Background, Site, text, topic};
use serde_json::{Value, json};

use crate::{export, fixture, import};

/// A mailbox with threads in every condition, exported while it is served.
fn varied_export() -> String {
    let site = Site::new();
    let serve = site.serve();
    let mut phone = serve.connect(&site.device("phone", "operator"));
    for id in ["answered", "asked", "waiting", "archived"] {
        phone.send(json!({"id": id, "text": format!("café {id}\n\u{1b}")}));
    }
    site.run(&["reply", "answered", &"long ".repeat(20_000)]).ok();
    site.run(&["ask", "asked", "First?", "--option", "A", "--option", "B"]).ok();
    phone.send(json!({"thread_id": "asked", "text": "b"}));
    site.run(&["reply", "--needs-you", "asked", "Still open"]).ok();
    site.run(&["messages", "waiting"]).ok();
    phone.send(json!({"thread_id": "waiting", "text": "not shown yet"}));
    phone.request("archive", json!({"thread": "archived", "archived": true}));
    export(&site)
}

#[test]
fn an_import_gives_back_the_same_mailbox_and_a_second_changes_nothing() {
    let (exported, site) = (varied_export(), Site::new());
    assert_eq!(import(&site, &exported).json(), json!({"added": 9, "known": 0, "failed": 0}));
    assert!(export(&site) == exported);

    let serve = site.serve();
    let mut phone = serve.connect(&site.device("phone", "operator"));
    let state = phone.expect("state", |_| true);
    let counts = ["threads", "awaiting_reply", "needs_you", "needs_decision", "unseen"];
    assert_eq!(counts.map(|count| state[count].as_u64().unwrap()), [4, 3, 1, 0, 2]);
    assert_eq!(import(&site, &exported).json(), json!({"added": 0, "known": 9, "failed": 0}));
    let resent = phone.send(json!({"id": "waiting", "text": "café waiting\n\u{1b}"}));
    assert_eq!(resent["seq"], 3);
    assert_eq!(phone.request("sync", json!({}))["result"]["seq"], state["seq"]);
}

#[test]
fn imported_history_is_not_sent_as_a_reply_and_answers_no_waiting_mail() {
    let (exported, site) = (varied_export(), Site::new());
    let serve = site.serve();
    let mut phone = serve.connect(&site.device("phone", "operator"));
    phone.subscribe(&topic("reply"));
    import(&site, &exported).ok();
    site.run(&["reply", "archived", "live"]).ok();
    assert_eq!(phone.expect("reply", |_| true)["text"], "live");

    let mut late: Value = serde_json::from_str(exported.lines().next().unwrap()).unwrap();
    (late["id"], late["thread_id"]) = (json!("late"), json!("waiting"));
    assert_eq!(late["progress"], "answered");
    import(&site, &late.to_string()).ok();
    assert!(text(&site.json(&["inbox"])[0], "pending").contains("not shown yet"));
}

#[test]
fn an_untidy_export_goes_in_and_a_bad_line_is_named() {
    let (exported, site) = (varied_export(), Site::new());
    let untidy = format!("\u{feff}{}{{\"cut", exported.replace('\n', "\r\n\r\n"));
    let result = import(&site, &untidy).fails(1, "line 19");
    assert!(result.stdout.contains(r#""added":9"#), "{result:?}");
    assert!(export(&site) == exported);

    import(&site, &exported.replace("Still open", "Altered")).fails(1, "other content");
    import(&site, &"prose\n".repeat(1000)).fails(1, "is not an export");
}

#[test]
fn an_import_that_waits_for_its_input_leaves_the_store_to_other_commands() {
    let (source, site) = (Site::new(), Site::new());
    for _ in 0..12 {
        source.send(&"x".repeat(100_000));
    }
    let mut command = site.command(&["import", "-"]);
    let mut import = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    // This returns once all but a pipe's worth is read, which is past the first batch.
    import.stdin.as_ref().unwrap().write_all(export(&source).as_bytes()).unwrap();
    site.send("meanwhile");
    assert!(import.wait().unwrap().success());
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 13);
}

/// Each format has a folder with a store and any files, its export, and a credential that it knows.
#[test]
fn a_store_of_every_format_opens_whole() {
    for format in ["store-1", "store-2"].map(fixture) {
        let site = Site::new();
        Background::start(site.program("cp").arg("-R").arg(format.join(".")).arg(&site.home))
            .finish()
            .ok();
        let read = |name| fs::read_to_string(format.join(name)).unwrap();
        assert!(export(&site) == read("export.jsonl"));

        let serve = site.serve();
        let login: Value = serde_json::from_str(&read("device.json")).unwrap();
        let mut phone = serve.connect(&(&login).into());
        assert_eq!(phone.expect("reply", |_| true)["text"], "Which database?");
        assert_eq!(phone.send(json!({"id": "first", "text": "Fix the café build"}))["seq"], 1);
        assert_eq!(phone.send(json!({"thread_id": "first", "text": "SQLite"}))["status"], "stored");
        assert_eq!(site.json(&["inbox"])[0]["messages"][0]["answer"]["options"], json!([0]));
    }
}
