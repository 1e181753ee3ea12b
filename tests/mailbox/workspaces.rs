//! Which mailbox a folder has, and one `serve` for all of them.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use mship_harness::{Background, Finished, Site, WORKSPACE, text};

use crate::{WAIT, each, pending};

fn run_in(site: &Site, folder: &Path, args: &[&str]) -> Finished {
    Background::start(site.command(args).current_dir(folder)).finish()
}

/// A repository in the site's folder, with the worktree `linked` beside it.
fn with_worktree() -> Site {
    let site = Site::bare();
    let script = "git init -q && git -c user.name=t -c user.email=t@example.com commit -qm t \
        --allow-empty && git worktree add -q ../linked";
    Background::start(site.program("sh").args(["-c", script])).finish().ok();
    site
}

#[test]
#[ignore = "needs git"]
fn init_in_a_folder_that_only_a_worktree_has_registers_one_that_exists() {
    let site = with_worktree();
    let folder = site.mkdir("linked/new");
    run_in(&site, &folder, &["init"]).ok();
    let registered = text(&site.json(&["workspace", "list"])[0], "path");
    assert!(Path::new(&registered).is_dir(), "{registered}");
    run_in(&site, &folder, &["send", "hello"]).ok();
}

#[test]
#[ignore = "needs git"]
fn serve_in_a_linked_worktree_shares_the_main_checkouts_mailbox() {
    let site = with_worktree();
    let deep = site.mkdir("linked/src/deep");
    let _serve = site.serve_as(site.command(&["serve"]).current_dir(&deep));
    run_in(&site, &deep, &["send", "from the worktree"]).ok();
    assert_eq!(site.json(&["status"])["workspace"]["path"], site.folder.to_str().unwrap());
    assert_eq!(pending(&site.json(WAIT)), ["from the worktree"]);
}

#[test]
fn a_second_serve_adds_its_folder_to_the_first() {
    let site = Site::new();
    let serve = site.serve();
    let other = site.mkdir("Café Tools");
    assert!(run_in(&site, &other, &["serve"]).ok().stdout.contains("already running"));
    let id = text(&run_in(&site, &other, &["status"]).json()["workspace"], "id");
    assert!(id.starts_with("cafe-tools-"), "{id}");

    let mut operator = serve.connect(&site.device("phone", "operator"));
    assert!(operator.publish(&format!("ws/{id}/inbox"), "for the second"));
    for name in [&id, other.to_str().unwrap()] {
        assert_eq!(
            each(&site.json(&["inbox", "--workspace", name]), "pending"),
            ["for the second"]
        );
    }
    assert_eq!(site.run(&["inbox"]).ok().stdout, "[]\n");

    site.run(&["serve", "--mqtt", &serve.mqtt.to_string()]).ok();
    site.run(&["serve", "--http", "127.0.0.1:1"]).fails(1, "--http");
}

#[test]
fn the_home_folder_and_the_root_are_never_workspaces() {
    let site = Site::bare();
    let serve = ["serve", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0"];
    run_in(&site, &site.root(), &serve).fails(1, "cannot be a workspace");
    run_in(&site, Path::new("/"), &["init"]).fails(1, "cannot be a workspace");
    site.run(&["inbox"]).fails(1, "mship init");

    site.mkdir(".git");
    let _serve = site.serve();
    assert_eq!(site.json(&["status"])["workspace"]["path"], site.folder.to_str().unwrap());
}

#[test]
fn a_moved_project_takes_its_mailbox_along_by_its_id() {
    let site = Site::new();
    site.send("history");
    let moved = site.mkdir("moved");
    run_in(&site, &moved, &["init", "--id", WORKSPACE]).fails(1, "belongs to");
    fs::remove_dir(&site.folder).unwrap();
    run_in(&site, &moved, &["init", "--id", WORKSPACE]).ok();
    assert_eq!(each(&run_in(&site, &moved, &["inbox"]).json(), "pending"), ["history"]);
}

#[test]
fn a_long_home_works_and_is_private() {
    let mut site = Site::bare();
    site.home = site.mkdir(&["a-long-folder-name"; 10].join("/"));
    let site = site.init();
    let _serve = site.serve();
    site.send("through the socket");
    assert_eq!(site.json(&["status"])["running"], true);
    for path in [site.home.clone(), site.home.join("store.redb")] {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 0);
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let site = Site::new();
    let file = "\u{feff}http = \"127.0.0.1:1\"\r\n\r\nmqtt = \"127.0.0.1:1\"\r\n";
    fs::write(site.home.join("config.toml"), file).unwrap();
    let mut command = site.command(&["serve", "--http", "127.0.0.1:0"]);
    command.env("MSHIP_HTTP", "127.0.0.1:2").env("MSHIP_MQTT", "127.0.0.1:0");
    let mut serve = Background::start(&mut command);
    serve.expect_output("mship is serving");
    let status = site.json(&["status"]);
    for address in [text(&status, "http"), text(&status, "mqtt")] {
        assert!(!address.ends_with(":1") && !address.ends_with(":2"), "{status}");
    }
}

#[test]
fn a_bad_setting_names_the_file_the_line_and_what_is_expected() {
    let site = Site::new();
    for (line, expected) in [("htpp = \"x\"", "`http`"), ("mqtt = \"47183\"", "host:port")] {
        fs::write(site.home.join("config.toml"), format!("# mine\n{line}\n")).unwrap();
        site.run(&["serve"]).fails(1, "config.toml").fails(1, "line 2").fails(1, expected);
    }
}

#[test]
fn a_path_in_the_settings_file_starts_from_its_folder_or_from_home() {
    let site = Site::new();
    for (written, folder) in [("cert.pem", &site.home), ("~/cert.pem", &site.root())] {
        let file = format!("tls_cert = '{written}'\ntls_key = '{written}'");
        fs::write(site.home.join("config.toml"), file).unwrap();
        let serve = ["serve", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0"];
        site.run(&serve).fails(1, folder.join("cert.pem").to_str().unwrap());
    }
}
