//! Export, import, deletion, and stores of earlier releases.

use std::{fs, io::Write, process::Stdio};

use mship_harness::{Background, Finished, Site, WORKSPACE, text, topic};
use serde_json::{Value, json};

use crate::fixture;

fn import(site: &Site, lines: &str) -> Finished {
    Background::with_input(&mut site.command(&["import", "-"]), lines.as_bytes()).finish()
}

fn export(site: &Site) -> String {
    site.run(&["export"]).ok().stdout
}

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

fn store_has(site: &Site, words: &str) -> bool {
    String::from_utf8_lossy(&fs::read(site.home.join("store.redb")).unwrap()).contains(words)
}

#[test]
fn a_deleted_thread_leaves_the_file_and_the_retained_reply_and_stays_deleted() {
    let site = Site::new();
    let serve = site.serve();
    let mut phone = serve.connect(&site.device("phone", "operator"));
    let message = json!({"id": "oops", "text": "my password is hunter2"});
    phone.send(message.clone());
    site.run(&["reply", "oops", "do not send me hunter2"]).ok();
    let (kept, backup) = (site.send("an innocent thread"), export(&site));
    assert!(store_has(&site, "hunter2"));

    assert_eq!(site.json(&["delete", "oo"]), json!({"deleted": "oops"}));
    assert_eq!(phone.send(message)["status"], "stored");
    assert!(!store_has(&site, "hunter2"));
    assert_eq!(import(&site, &backup).json()["added"], 0);
    phone.subscribe(&topic("reply"));
    site.run(&["reply", &kept, "the only reply"]).ok();
    assert_eq!(phone.expect("reply", |_| true)["text"], "the only reply");
    serve.stop();
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 1);
}

#[test]
fn the_retained_reply_goes_with_its_thread_also_if_history_was_imported_after_it() {
    let site = Site::new();
    let thread = site.send("hello");
    site.run(&["reply", &thread, "written here"]).ok();
    let mut later: Value = serde_json::from_str(export(&site).lines().last().unwrap()).unwrap();
    later["id"] = json!("written-elsewhere");
    import(&site, &later.to_string()).ok();
    site.run(&["delete", &thread]).ok();
    assert_eq!(site.json(&["threads"]), json!([]));
}

#[test]
fn a_deleted_thread_stays_deleted_also_if_its_id_was_no_messages() {
    let (source, site) = (Site::new(), Site::new());
    source.send("hello");
    let mut record: Value = serde_json::from_str(&export(&source)).unwrap();
    record["thread_id"] = json!("old");
    import(&site, &record.to_string()).ok();
    site.run(&["delete", "old"]).ok();
    record["id"] = json!("later");
    assert_eq!(import(&site, &record.to_string()).json()["added"], 0);
}

#[test]
fn removing_a_workspace_keeps_its_history_unless_asked() {
    let site = Site::new();
    let serve = site.serve();
    let phone = site.device("phone", "operator");
    site.send("precious words");
    assert_eq!(site.json(&["workspace", "list"])[0]["id"], WORKSPACE);
    site.run(&["workspace", "remove", WORKSPACE]).ok();
    assert_eq!(site.json(&["workspace", "list"]), json!([]));
    assert!(!serve.connect(&phone).publish(&topic("inbox"), "to nobody"));

    let site = site.init();
    assert_eq!(site.json(&["inbox"])[0]["pending"], "precious words");
    site.run(&["workspace", "remove", ".", "--delete-history"]).ok();
    assert!(!store_has(&site, "precious"));
    assert_eq!(site.init().json(&["threads"]), json!([]));
}

#[test]
fn a_folder_inside_a_workspace_does_not_name_it_for_removal() {
    let site = Site::new();
    site.send("precious words");
    let inner = site.mkdir("project/inner");
    let remove = || site.run(&["workspace", "remove", "inner", "--delete-history"]);
    site.run(&["init", "--workspace", "inner"]).ok();
    remove().ok();
    remove().fails(1, "no workspace 'inner'");
    assert_eq!(site.json(&["inbox"])[0]["pending"], "precious words");

    site.run(&["init", "--workspace", "inner"]).ok();
    fs::remove_dir(inner).unwrap();
    remove().ok();
}

/// Each released format has a folder with a store, its export, and a credential that it knows.
#[test]
fn a_store_of_every_released_format_opens_whole() {
    for format in ["store-1"].map(fixture) {
        let site = Site::new();
        fs::copy(format.join("store.redb"), site.home.join("store.redb")).unwrap();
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
