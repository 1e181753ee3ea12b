//! `mship hooks install --global`

use std::fs;

use mship_harness::{Background, Site, text};
use serde_json::{Value, json};

use super::{changes, read_json};
use crate::player::{HARNESSES, Player, handlers_in, output};

/// The event and the command of each of a harness's global hooks.
fn install_globally(site: &Site, harness: &str) -> Vec<(String, String)> {
    let changes = changes(site, &["install", "--global", "--agent", harness]);
    let handlers = handlers_in(&read_json(text(&changes[0], "path").as_ref()));
    handlers.into_iter().map(|(event, handler)| (event, text(&handler, "command"))).collect()
}

#[test]
fn a_projects_hooks_yield_to_global_ones() {
    let site = Site::new();
    site.send("Deploy it");
    for harness in HARNESSES {
        let player = Player::new(&site, harness);
        let global = install_globally(&site, harness);
        let (event, command) = global.iter().find(|it| it.1.contains(" _start ")).unwrap();
        assert_eq!(player.fire(event, json!({})), None, "{harness}");
        let said = output(player.spawn(command, event, json!({})).finish()).unwrap();
        assert!(said.to_string().contains("unanswered mail"), "{said}");

        let uninstall = ["hooks", "uninstall", "--agent", harness, "--dry-run"];
        site.run(&uninstall).fails(0, "--global");
        changes(&site, &["uninstall", "--global", "--agent", harness]);
        assert!(player.context(event, json!({})).unwrap().contains("unanswered mail"));
    }
}

#[test]
fn a_hook_that_was_set_up_by_hand_does_not_yield() {
    let site = Site::new();
    install_globally(&site, "claude");
    site.send("Deploy it");
    let drained = Background::with_input(&mut site.command(&["_drain"]), b"{}").finish();
    assert!(drained.ok().stdout.contains("Deploy it"));
}

#[test]
fn global_hooks_are_silent_outside_a_workspace() {
    let site = Site::new();
    site.send("Deploy it");
    let hooks = HARNESSES.map(|harness| {
        let player = Player { folder: site.mkdir("elsewhere"), ..Player::new(&site, harness) };
        (player, install_globally(&site, harness))
    });
    let fire_all = || {
        for (player, hooks) in &hooks {
            for (event, command) in hooks {
                let done = player.spawn(command, event, json!({})).finish().ok();
                assert_eq!(done.stdout + &done.stderr, "", "{command}");
            }
        }
    };
    fire_all();
    let _serve = site.serve();
    fire_all();
    assert_eq!(site.json(&["agents"]), json!([]));
}

#[test]
fn it_needs_no_workspace_and_follows_each_harnesss_variable() {
    let site = Site::bare();
    for (harness, variable, file) in [
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ] {
        let moved = site.mkdir(harness);
        let run = |args: &[&str]| {
            let mut command = site.command(args);
            Background::start(command.env(variable, &moved)).finish().json()
        };
        run(&["hooks", "install", "--global", "--agent", harness]);
        assert!(moved.join(file).exists(), "{harness}");
        let states: Vec<Value> = serde_json::from_value(run(&["hooks", "status"])).unwrap();
        assert!(states.contains(&json!({"agent": harness, "state": "current", "global": true})));

        run(&["hooks", "uninstall", "--global", "--agent", harness]);
        assert_eq!(fs::read_dir(&moved).unwrap().count(), 0);
    }
}
