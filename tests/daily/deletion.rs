//! What is deleted goes from everywhere, and stays deleted unless the user says otherwise.

use std::{fs, os::unix::fs::symlink, time::Instant};

use mship_harness::{PATIENCE, Peer, Site, WORKSPACE, topic};
use rumqttc::MqttOptions;
use serde_json::{Value, json};

use crate::{export, fill, find, import};

fn store_has(site: &Site, words: &str) -> bool {
    !find(&fs::read(site.home.join("store.redb")).unwrap(), words).is_empty()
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
    for message in [message, json!({"id": "oops", "text": "something new"})] {
        assert_eq!(phone.send(message)["code"], "deleted");
    }
    assert!(!store_has(&site, "hunter2"));
    import(&site, &backup).fails(1, "2 messages were left out");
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
    import(&site, &record.to_string()).fails(1, "deleted here");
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
    let exported = export(&site);
    site.run(&["workspace", "remove", ".", "--delete-history"]).ok();
    assert!(!store_has(&site, "precious"));
    let site = site.init();
    import(&site, &exported).fails(1, "--deleted brings them back");
    assert_eq!(site.json(&["threads"]), json!([]));
    fs::write(site.root().join("export"), exported).unwrap();
    site.run(&["import", "--deleted", "../export"]).ok();
    assert_eq!(site.json(&["inbox"])[0]["pending"], "precious words");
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

#[test]
fn a_deletion_that_cannot_rewrite_the_file_fails_and_serve_finishes_it() {
    let site = Site::new();
    let thread = site.send("my password is hunter2");
    let obstacle = site.home.join("store.redb.new");
    fs::create_dir(&obstacle).unwrap();
    site.run(&["delete", &thread]).fails(1, "still has deleted text");
    assert_eq!(site.json(&["threads"]), json!([]));

    fs::remove_dir(obstacle).unwrap();
    site.serve().stop();
    assert!(!store_has(&site, "hunter2"));
}

#[test]
fn a_large_store_is_rewritten_behind_its_link_while_mail_flows() {
    let site = Site::new();
    let (link, target) = (site.home.join("store.redb"), site.mkdir("disk").join("mail.redb"));
    fs::rename(&link, &target).unwrap();
    symlink(&target, &link).unwrap();
    let serve = site.serve();
    let mut phone = serve.connect(&site.device("phone", "operator"));
    phone.send(json!({"id": "oops", "text": "my password is hunter2"}));
    let mut threads = fill(&mut phone, 20 << 20);

    site.run(&["delete", "oops"]).ok();
    let began = Instant::now();
    while store_has(&site, "hunter2") {
        assert!(began.elapsed() < PATIENCE);
        assert_eq!(phone.submit("meanwhile")["status"], "stored");
        threads += 1;
    }
    serve.stop();
    assert!(link.is_symlink() && fs::read_dir(site.root().join("disk")).unwrap().count() == 1);
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), threads);
}

#[test]
fn a_session_that_was_offline_is_not_sent_what_was_deleted() {
    let site = Site::new();
    let (serve, login) = (site.serve(), site.device("tablet", "operator"));
    let connect = |acknowledges: bool| {
        let mut options =
            MqttOptions::new("tablet", serve.mqtt.ip().to_string(), serve.mqtt.port());
        options.set_credentials(&login.username, &login.password).set_clean_session(false);
        options.set_manual_acks(!acknowledges);
        Peer::with_options(options)
    };
    connect(true).subscribe(&topic("#"));
    let thread = site.send("my password is hunter2");
    site.run(&["reply", &thread, "hunter2 is no good"]).ok();
    // The reply is in flight when the session goes offline again.
    connect(false).expect("reply", |reply| reply["text"] == "hunter2 is no good");
    site.run(&["delete", &thread]).ok();
    site.send("the end");

    let mut tablet = connect(true);
    let mut seen = String::new();
    while !seen.contains("the end") {
        seen += &String::from_utf8_lossy(&tablet.receive(&topic("#")).unwrap().payload);
    }
    assert!(!seen.contains("hunter2") && seen.contains(r#""thread":null"#), "{seen}");
}
