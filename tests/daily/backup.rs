//! Backing up, and what a restore tells the user and the clients.

use std::{fs, path::Path};

use mship_harness::{Background, Credential, Site, WORKSPACE, topic};
use serde_json::{Value, json};

use crate::export;

fn copy_files(site: &Site, flags: &str, from: &Path, to: &Path) {
    Background::start(site.program("cp").arg(flags).arg(from.join(".")).arg(to)).finish().ok();
}

#[test]
fn a_backup_of_a_busy_serve_is_whole_and_works_as_a_home() {
    let site = Site::new();
    let password = site.home.join("password");
    let settings =
        format!("ntfy_token_file = \"secrets/token\"\nbroker_password_file = {password:?}");
    fs::write(site.home.join("config.toml"), settings).unwrap();
    fs::write(password, "hunter2").unwrap();
    fs::write(site.mkdir("state/secrets").join("token"), "tk_1").unwrap();
    let (serve, login) = (site.serve(), site.device("phone", "operator"));
    let mut phone = serve.connect(&login);
    for number in 0..3000 {
        phone.post(
            &topic("inbox"),
            json!({"id": format!("m{number}"), "text": "x"}).to_string(),
            false,
        );
    }
    assert!((0..500).all(|_| phone.acknowledged()));
    site.run(&["backup", "../backup"]).ok();
    site.run(&["backup", "../backup"]).fails(1, "not empty");
    serve.stop();

    let mut site = site;
    let whole = export(&site);
    site.home = site.root().join("backup");
    let copied = export(&site);
    assert!(copied.lines().count() >= 500 && whole.starts_with(&copied));
    assert_eq!(fs::read_to_string(site.home.join("secrets/token")).unwrap(), "tk_1");
    assert_eq!(fs::read_to_string(site.home.join("password")).unwrap(), "hunter2");
    let serve = site.serve();
    assert_eq!(serve.connect(&login).expect("state", |_| true)["threads"], copied.lines().count());
}

#[test]
fn however_a_store_is_restored_clients_start_again_and_the_user_is_told() {
    let ways =
        [(true, "-R", true), (true, "-R", false), (false, "-R", false), (false, "-Rp", true)];
    for (is_made_by_mship, flags, crashes) in ways {
        let site = Site::new();
        let (login, backup) = (site.device("phone", "operator"), site.mkdir("backup"));
        site.device("lost", "operator");
        site.send("before the backup");
        match is_made_by_mship {
            true => drop(site.run(&["backup", "../backup"]).ok()),
            false => copy_files(&site, flags, &site.home, &backup),
        }
        site.send("after the backup");
        site.run(&["device", "revoke", "lost"]).ok();
        let mut serve = site.serve();
        let before = serve.connect(&login).request("sync", json!({}))["result"].take();
        drop(if crashes { serve.process.kill() } else { serve.stop() });

        copy_files(&site, flags, &backup, &site.home);
        site.send("after the restore");
        let devices = site.json(&["device", "list"]);
        assert!(devices[0]["name"] == "phone" && devices[1].is_null(), "{devices}");
        let mut serve = site.serve();
        serve.process.expect_log("devices revoked since then are back");
        assert!(site.run(&["doctor"]).stdout.contains("devices revoked since then are back"));
        let after = serve.connect(&login).request("sync", json!({}))["result"].take();
        assert_ne!(after["epoch"], before["epoch"]);
        // A client that has stayed connected to an external broker syncs because of the gap.
        assert!(after["seq"].as_u64().unwrap() > before["seq"].as_u64().unwrap() + 1);
    }
}

#[test]
fn a_copy_that_was_taken_after_a_crash_is_noticed_too() {
    let site = Site::new();
    site.serve().process.kill();
    let backup = site.mkdir("backup");
    fs::copy(site.home.join("store.redb"), backup.join("store.redb")).unwrap();
    // The copy is an hour old.
    let mut mark: Value =
        serde_json::from_slice(&fs::read(site.home.join("store.mark")).unwrap()).unwrap();
    mark["written"] = json!(mark["written"].as_i64().unwrap() - 3600);
    fs::write(backup.join("store.mark"), mark.to_string()).unwrap();
    site.send("after the backup");

    copy_files(&site, "-R", &backup, &site.home);
    assert!(site.run(&["doctor"]).stdout.contains("devices revoked since then are back"));
}

#[test]
fn a_client_shows_the_host_that_its_whole_disk_was_rolled_back() {
    for (confined, is_taken_while_serving) in [(false, false), (false, true), (true, false)] {
        let (site, scope) = (Site::new(), ["--workspace", WORKSPACE]);
        let add = [
            &["device", "add", "phone", "--role", "operator"],
            &scope[..usize::from(confined) * 2],
        ];
        let login = Credential::from(&site.json(&add.concat()));
        let snapshot = site.root().join("snapshot");
        let mut serve = site.serve();
        site.send("before the snapshot");
        site.run(&["backup", "../snapshot"]).ok();
        if !is_taken_while_serving {
            serve.stop();
            serve = site.serve();
        }
        let mut phone = serve.connect(&login);
        let epoch = phone.request("sync", json!({}))["result"]["epoch"].take();
        phone.subscribe(&topic("change"));
        site.send("after the snapshot");
        let change = phone.expect("change", |_| true);
        let cursor = json!({"epoch": epoch, "since": change["seq"], "run": change["run"]});
        serve.stop();

        // A restart, and commands with no `serve`, are no rollback.
        site.send("between two runs");
        let serve = site.serve();
        site.send("in a later run");
        assert_eq!(serve.connect(&login).request("sync", cursor.clone())["result"]["epoch"], epoch);
        serve.stop();

        // The mark agrees with the store, as it does in a snapshot.
        fs::rename(snapshot.join("store.redb"), site.home.join("store.redb")).unwrap();
        fs::write(site.home.join("store.mark"), r#"{"commits":0,"written":99999999999}"#).unwrap();
        (0..3).for_each(|_| drop(site.send("after the rollback")));
        let serve = site.serve();
        let mut phone = serve.connect(&login);
        assert_eq!(phone.request("sync", json!({}))["result"]["epoch"], epoch);
        let after = phone.request("sync", cursor.clone())["result"].take();
        assert_ne!(after["epoch"], epoch);
        phone.expect("state", |state| state["seq"] == after["seq"]);
        assert_eq!(phone.request("sync", cursor.clone())["result"]["epoch"], after["epoch"]);
        let is_reported = || site.run(&["doctor"]).stdout.contains("found restored");
        assert_eq!(is_reported(), !confined);

        // A device with all rights can still show it, but only once.
        let mut other = serve.connect(&site.device("other", "operator"));
        let mut epoch_for = |cursor| other.request("sync", cursor)["result"]["epoch"].take();
        let latest = epoch_for(cursor.clone());
        assert!(is_reported() && (latest != after["epoch"]) == confined);
        assert_eq!(epoch_for(cursor), latest);
        // So can one that had followed the store through an earlier rollback.
        assert_ne!(
            epoch_for(json!({"epoch": "forgotten", "since": 9, "run": "forgotten"})),
            latest
        );
    }
}
