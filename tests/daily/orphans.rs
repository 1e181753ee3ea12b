//! A lost file or a moved project never gives an empty inbox.

use std::fs;

use mship_harness::{Site, WORKSPACE, topic};
use serde_json::json;

const SERVE: &[&str] = &["serve", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0"];

#[test]
fn a_project_that_was_renamed_is_recognised() {
    let mut site = Site::new();
    site.send("history");
    let renamed = site.root().join("renamed");
    fs::rename(&site.folder, &renamed).unwrap();
    site.folder = site.mkdir("renamed/src");
    assert_eq!(site.json(&["inbox"])[0]["pending"], "history");
    assert_eq!(site.json(&["workspace", "list"]), json!([{"id": WORKSPACE, "path": renamed}]));
}

#[test]
fn one_whose_old_path_is_there_again_is_told_of_its_mailbox() {
    let mut site = Site::new();
    fs::rename(&site.folder, site.root().join("renamed")).unwrap();
    site.mkdir("project");
    site.folder = site.root().join("renamed");
    site.run(&["init"]).fails(1, "mship init --id work");
}

#[test]
fn a_project_that_was_copied_elsewhere_is_told_of_its_mailbox() {
    let mut site = Site::new();
    site.send("history");
    let gone = site.folder.clone();
    site.folder = site.mkdir("unrelated");
    fs::remove_dir(gone).unwrap();
    site.run(&["init"]).fails(0, "mship init --id work");
    assert!(site.run(&["doctor"]).stdout.contains("mship init --id work"));

    site.folder = site.mkdir("disk/project");
    for command in [&["init"], SERVE] {
        site.run(command).fails(1, "mship init --id work");
    }
    assert_eq!(site.init().json(&["inbox"])[0]["pending"], "history");
}

#[test]
fn without_the_list_of_workspaces_the_mailbox_is_named() {
    let site = Site::new();
    site.send("history");
    let lose_list = |site: &Site| fs::remove_file(site.home.join("workspaces.json")).unwrap();
    lose_list(&site);
    site.run(&["inbox"]).fails(1, "mship init");
    for command in [&["init"], SERVE] {
        site.run(command).fails(1, "'work', with 1 threads").fails(1, "mship init --id work");
    }
    let site = site.init();
    assert_eq!(site.json(&["inbox"])[0]["pending"], "history");

    lose_list(&site);
    site.run(&["workspace", "remove", WORKSPACE]).ok();
    assert_eq!(site.run(&["init"]).ok().stderr, "");
}

#[test]
fn nothing_is_acknowledged_into_a_store_that_has_gone() {
    let site = Site::new();
    let (mut serve, login) = (site.serve(), site.device("phone", "operator"));
    let mut phone = serve.connect(&login);
    fs::remove_file(site.home.join("store.redb")).unwrap();
    assert!(!phone.publish(&topic("inbox"), "into the void"));
    site.run(&["inbox"]).fails(1, "has gone");
    serve.process.kill();

    for command in [&["inbox"], &["init"], SERVE] {
        site.run(command).fails(1, "mship init --new-store");
    }
    site.run(&["init", "--new-store"]).ok();
    assert_eq!(site.json(&["inbox"]), json!([]));
}
