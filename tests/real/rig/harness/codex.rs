//! Codex. All conversations of one user run in one daemon, which the first terminal starts.

use std::process::Command;

use mship_harness::Site;
use serde_json::json;

use super::{Controls, DUMMY_KEY, Harness, Terminal};
use crate::rig::{eventually, write};

const HOOKS_DIALOG: &str = "Trust all and continue";

pub struct Codex;

impl Harness for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn controls(&self) -> Controls {
        Controls {
            start: &[],
            resume: &["resume", "--last"],
            one_shot: &["exec"],
            clear: "/clear",
            quit: "/quit",
        }
    }

    fn configure(&self, site: &Site, origin: &str) {
        let home = site.root();
        let config = include_str!("codex.toml").replace("ORIGIN", origin);
        let config = config.replace("WORKSPACE", site.folder.to_str().unwrap());
        write(&home.join(".codex/config.toml"), config);
        let daemon = json!({"updater": {"autoUpdateEnabled": false}});
        write(&home.join(".codex/app-server-daemon/settings.json"), daemon);

        // Commands run in a login shell, where /etc/profile replaces the PATH.
        let shell = site.program("bash");
        let path = shell.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
        write(&home.join(".bash_profile"), format!("export PATH='{}'", path.unwrap().display()));
    }

    /// The model's address is in the shared settings. With `-c`, Codex would not use its daemon.
    fn set_variables(&self, command: &mut Command, _url: &str) {
        command.env("SCRIPT_API_KEY", DUMMY_KEY);
    }

    fn get_ready(&self, screen: &str, terminal: &Terminal) -> bool {
        if screen.contains(HOOKS_DIALOG) {
            // The dialog loses the keys that come too soon.
            if screen.contains(&format!("› 2. {HOOKS_DIALOG}")) {
                terminal.press("Enter");
                let is_closed = eventually(|| !terminal.screen().contains(HOOKS_DIALOG));
                assert!(is_closed, "hooks not trusted");
            } else {
                terminal.press("2");
            }
            return false;
        }
        screen.contains("GPT-6-Sol")
    }
}
