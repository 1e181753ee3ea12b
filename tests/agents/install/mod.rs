//! `mship hooks`

mod git;
mod global;
mod servers;
mod upgrade;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use mship_harness::{Background, Site};
use serde_json::{Value, json};

use crate::player::{HARNESSES, settings, settings_path};

const AGENT_COMMANDS: [&str; 7] = ["inbox", "reply", "ask", "ack", "notify", "messages", "threads"];

/// opencode has a plugin in place of settings, so it is not among those that a player stands in for.
fn every_harness() -> impl Iterator<Item = &'static str> {
    HARNESSES.into_iter().chain(["opencode"])
}

/// Writes a file, and makes its folder if need be.
fn put(path: &Path, text: &str) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    path.to_owned()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn write_settings(site: &Site, harness: &str, text: &str) -> PathBuf {
    put(&settings_path(site, harness), text)
}

fn changes(site: &Site, args: &[&str]) -> Vec<Value> {
    site.json(&[&["hooks"], args].concat())["changes"].as_array().unwrap().clone()
}

fn state(site: &Site, harness: &str) -> Value {
    let all = site.json(&["hooks", "status"]);
    all.as_array().unwrap().iter().find(|it| it["agent"] == harness).unwrap()["state"].clone()
}

/// Every file and folder in the user's home, but for mship's own state.
fn tree(site: &Site) -> Vec<String> {
    let mut find = site.program("find");
    find.arg(site.root()).args(["-path".as_ref(), site.home.as_os_str()]);
    let found = Background::start(find.args(["-prune", "-o", "-print"])).finish().ok().stdout;
    found.lines().map(String::from).sorted().collect()
}

#[test]
fn a_second_install_changes_nothing_and_uninstall_leaves_nothing() {
    let site = Site::new();
    let before = tree(&site);
    for (harness, scope) in every_harness().cartesian_product([&[][..], &["--global"]]) {
        let run = |args: &[&str]| changes(&site, &[args, &["--agent", harness], scope].concat());
        let planned = run(&["install", "--dry-run"]);
        assert_eq!(tree(&site), before);
        assert_eq!(state(&site, harness), "absent");

        let made = run(&["install"]);
        assert!(made.len() >= 2 && made.len() == planned.len(), "{made:?}");
        for (made, planned) in made.iter().zip(&planned) {
            assert_eq!(*made, json!({"path": planned["path"], "removed": false}));
            let written = fs::read_to_string(made["path"].as_str().unwrap()).unwrap();
            assert_eq!(planned["content"], written);
            assert!(!written.contains(site.root().to_str().unwrap()), "{written}");
        }
        assert_eq!(fs::read_dir(&site.folder).unwrap().count() == 0, scope == ["--global"]);
        assert_eq!(run(&["install"]), [] as [Value; 0]);
        assert_eq!(state(&site, harness), "current");

        run(&["uninstall"]);
        assert_eq!(tree(&site), before);
    }
}

#[test]
fn all_else_in_the_settings_is_kept_to_the_byte() {
    let site = Site::new();
    let theirs = r#"{
    "zeta": 123456789012345678901234567890,
    "hooks": {
        "Stop": [
            { "hooks": [{ "type": "command", "command": "mship _drain && say done" }] }
        ],
        "PreCompact": []
    },
    "permissions": {
        "allow": [
            "Bash(ls *)"
        ]
    },
    "alpha": "\u00e9"
}
"#;
    let commented = theirs.replace("\"hooks\": {", "// mine\n    \"hooks\": {");
    for (harness, theirs) in [("claude", theirs), ("gemini", &commented)] {
        let path = write_settings(&site, harness, theirs);
        changes(&site, &["install", "--agent", harness]);
        let installed = fs::read_to_string(&path).unwrap();
        let mut rest = installed.as_str();
        for line in theirs.lines() {
            rest = rest.split_once(line).unwrap_or_else(|| panic!("{line} in {installed}")).1;
        }
        changes(&site, &["uninstall", "--agent", harness]);
        assert_eq!(fs::read_to_string(&path).unwrap(), theirs);
    }
}

#[test]
fn older_hooks_of_ours_are_replaced() {
    let site = Site::new();
    let other = json!({"type": "command", "command": "lint"});
    let old = json!({"hooks": {
        "Stop": [{"hooks": [{"type": "command", "command": "/opt/mship _drain"}, other]}],
        "SubagentStop": [{"hooks": [{"type": "command", "command": "mship", "args": ["_drain"]}]}],
    }});
    write_settings(&site, "claude", &old.to_string());
    assert_eq!(state(&site, "claude"), "outdated");
    changes(&site, &["install"]);
    let hooks = &settings(&site, "claude")["hooks"];
    assert_eq!(hooks["Stop"][0], json!({"hooks": [other]}));
    assert!(!hooks.to_string().contains("_drain"), "{hooks}");
    assert_eq!(state(&site, "claude"), "current");
}

#[test]
fn settings_that_cannot_be_understood_are_left_alone() {
    let site = Site::new();
    for (text, fault) in [
        ("{\n  \"a\": 1\n  \"b\": 2\n}", "line 2"),
        ("{\"a\": 1,}", "line 1 column 8"),
        ("[]", "not a JSON object"),
        ("{\"hooks\": {\"Stop\": {}}}", "'hooks.Stop' is not a list"),
        ("{\"permissions\": 1}", "'permissions' is not an object"),
    ] {
        let path = write_settings(&site, "claude", text);
        site.run(&["hooks", "install"]).fails(1, fault).fails(1, "settings.local.json");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
        assert!(!site.folder.join(".claude/skills").exists());
    }
}

#[test]
fn only_the_agents_own_commands_are_allowed() {
    let site = Site::new();
    changes(&site, &["install"]);
    let claude = AGENT_COMMANDS.map(|it| format!("Bash(mship {it} *)"));
    assert_eq!(settings(&site, "claude")["permissions"], json!({"allow": claude}));
}

/// With `tools.allowed` set, Gemini CLI denies every shell command that is not in it.
#[test]
fn gemini_gets_no_allow_list_and_loses_our_rules_from_an_existing_one() {
    let site = Site::new();
    changes(&site, &["install", "--agent", "gemini"]);
    let mut current = settings(&site, "gemini");
    assert_eq!(current.get("tools"), None);
    // A setting of the user's own keeps the file in place after an uninstall.
    current["theme"] = "dark".into();

    let ours = AGENT_COMMANDS.map(|it| format!("run_shell_command(mship {it})"));
    let mixed = [&ours[..], &["run_shell_command(git)".to_owned()]].concat();
    for (before, after) in [
        (json!({"allowed": ours}), None),
        (json!({"allowed": ours, "sandbox": true}), Some(json!({"sandbox": true}))),
        (json!({"allowed": mixed}), Some(json!({"allowed": ["run_shell_command(git)"]}))),
    ] {
        current["tools"] = before;
        for action in ["install", "uninstall"] {
            write_settings(&site, "gemini", &format!("{current:#}"));
            assert_eq!(state(&site, "gemini"), "outdated");
            changes(&site, &[action, "--agent", "gemini"]);
            assert_eq!(settings(&site, "gemini").get("tools"), after.as_ref(), "{action}");
        }
    }
}

#[test]
fn a_binary_off_the_path_is_named_only_in_a_private_file() {
    let site = Site::new();
    for harness in HARNESSES {
        let mut install = site.command(&["hooks", "install", "--agent", harness]);
        Background::start(install.env("PATH", "/nowhere")).finish().fails(0, "PATH");
        let is_named = settings(&site, harness).to_string().contains("/mship _finish");
        assert_eq!(is_named, harness == "claude");
    }
}

#[test]
fn linked_settings_stay_a_link_and_a_users_own_skill_stays() {
    let site = Site::new();
    let (real, link) = (site.root().join("dotfile.json"), write_settings(&site, "claude", "{}"));
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    let skill = site.mkdir("project/.claude/skills/receiving-messages").join("SKILL.md");
    fs::write(&skill, "my own").unwrap();

    site.run(&["hooks", "install"]).fails(0, "not ours");
    assert!(link.is_symlink() && fs::read_to_string(&real).unwrap().contains("_finish"));
    changes(&site, &["uninstall"]);
    assert!(link.is_symlink() && !fs::read_to_string(&real).unwrap().contains("_finish"));
    assert_eq!(fs::read_to_string(skill).unwrap(), "my own");
}
