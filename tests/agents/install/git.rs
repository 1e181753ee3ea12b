//! What an install does to a git repository and its linked worktrees.

use std::{
    fs,
    path::{Path, PathBuf},
};

use mship_harness::{Background, Site};

use super::{every_harness, put};

fn run_in(site: &Site, folder: &Path, program: &str, args: &[&str]) -> String {
    Background::start(site.program(program).args(args).current_dir(folder)).finish().ok().stdout
}

fn hooks(site: &Site, folder: &Path, action: &str, harness: &str) {
    run_in(site, folder, "mship", &["hooks", action, "--agent", harness]);
}

fn status(site: &Site, folder: &Path) -> String {
    run_in(site, folder, "git", &["status", "--porcelain", "--untracked-files=all"])
}

/// A repository whose workspace is its folder `within`, and that folder in a linked worktree.
fn repository(within: &str) -> (Site, PathBuf, PathBuf) {
    let site = Site::bare();
    let main = site.folder.join(within);
    put(&site.root().join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    put(&main.join("src/a.txt"), "a");
    for command in ["init", "add .", "commit -m Begin", "worktree add ../side"] {
        run_in(&site, &site.folder, "git", &command.split(' ').collect::<Vec<_>>());
    }
    run_in(&site, &main, "mship", &["init"]);
    let side = site.root().join("side").join(within);
    (site, main, side)
}

#[test]
#[ignore = "needs git"]
fn git_status_stays_clean_until_the_last_uninstall_restores_the_exclusions() {
    for within in ["", "odd [name]*"] {
        let (site, main, side) = repository(within);
        let exclude = put(&site.folder.join(".git/info/exclude"), "*.log\n");
        let is_clean = || status(&site, &main).is_empty() && status(&site, &side).is_empty();
        for harness in every_harness() {
            for (folder, action) in
                [(&side, "install"), (&main, "install"), (&side, "uninstall"), (&main, "uninstall")]
            {
                hooks(&site, &folder.join("src"), action, harness);
                assert!(is_clean(), "{action} {harness} in {folder:?}");
            }
            assert_eq!(fs::read_to_string(&exclude).unwrap(), "*.log\n");
            assert_eq!(fs::read_dir(&side).unwrap().filter(is_not_git).count(), 1, "{harness}");
        }
    }
}

fn is_not_git(entry: &std::io::Result<fs::DirEntry>) -> bool {
    entry.as_ref().unwrap().file_name() != ".git"
}

#[test]
#[ignore = "needs git"]
fn a_users_own_settings_are_hidden_from_git_only_if_they_are_private() {
    let (site, main, _) = repository("");
    put(&main.join(".gemini/settings.json"), r#"{"theme": "dark"}"#);
    put(&main.join(".claude/settings.local.json"), r#"{"theme": "dark"}"#);
    for action in ["install", "uninstall"] {
        hooks(&site, &main, action, "gemini");
        hooks(&site, &main, action, "claude");
        assert_eq!(status(&site, &main), "?? .gemini/settings.json\n", "{action}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_linked_worktree_gets_files_of_its_own_but_for_the_hooks_of_codex() {
    let (site, main, side) = repository("");
    hooks(&site, &side.join("src"), "install", "claude");
    assert!(side.join(".claude/settings.local.json").exists() && !main.join(".claude").exists());

    hooks(&site, &side, "install", "codex");
    let has = |file| (main.join(file).exists(), side.join(file).exists());
    assert_eq!(has(".codex/hooks.json"), (true, false));
    assert_eq!(has(".codex/config.toml"), (false, true));
}

#[test]
#[ignore = "needs git"]
fn geminis_policy_goes_with_the_last_install_that_uses_it() {
    let (site, main, side) = repository("");
    let policy = site.root().join(".gemini/policies/mship.toml");
    let global = |action| site.run(&["hooks", action, "--global", "--agent", "gemini"]).ok();
    hooks(&site, &main, "install", "gemini");
    hooks(&site, &side, "install", "gemini");
    global("install");

    global("uninstall");
    hooks(&site, &main, "uninstall", "gemini");
    assert!(policy.exists());
    hooks(&site, &side, "uninstall", "gemini");
    assert!(!policy.exists());
}

#[test]
fn a_worktree_whose_repository_has_gone_gets_no_exclusions() {
    let site = Site::new();
    put(&site.folder.join(".git"), "gitdir: ../gone/.git/worktrees/project\n");
    hooks(&site, &site.folder, "install", "claude");
    assert!(!site.root().join("gone").exists());
}
