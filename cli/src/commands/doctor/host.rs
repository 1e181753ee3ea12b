//! Checks of this machine: settings, store, `serve` and the workspace.

use mship_config::{ConfigError, Home, Settings, Workspace};
use mship_protocol::{
    Device,
    requests::{
        host::Devices,
        store::{IncidentKind, Verify},
    },
};

use super::{Check, Finding};
use crate::{
    client::{Client, Running},
    orphans,
};

pub fn settings(home: &Home, running: Option<&Running>) -> Finding {
    let (check, file) = (Check("settings"), home.settings());
    let saved = match Settings::load(home) {
        Ok(saved) => saved,
        Err(error) => {
            return check
                .failure(error, "correct that line; 'mship serve --help' lists the settings");
        }
    };
    match running.map(|it| saved.flags_not_in(&[&it.settings])).filter(|it| !it.is_empty()) {
        Some(flags) => check.warning(
            format!("serve runs with another {} than {} has", flags.join(", "), file.display()),
            "restart 'mship serve' if you changed the file",
        ),
        None if file.exists() => check.ok(file.display()),
        None => check.ok(format!("the defaults; {} would change them", file.display())),
    }
}

/// Reads every row. Also returns the devices, if the store can be read.
pub fn store(home: &Home, client: &mut Client) -> (Finding, Option<Vec<Device>>) {
    let check = Check("store");
    let finding = match client.call(&Verify {}) {
        Ok(None) => check.ok(home.store().display()),
        Ok(Some(incident)) => check.warning(
            incident,
            match incident.kind {
                IncidentKind::LostCommit => "look through your latest threads, and check the disk",
                IncidentKind::Restored => "revoke what should not be in 'mship device list'",
            },
        ),
        Err(error) => {
            let next =
                "mend that; if a 'mship serve' is stuck, end it; if the disk is full, make room";
            return (check.failure(error, next), None);
        }
    };
    (finding, client.call(&Devices {}).ok())
}

pub fn orphans(home: &Home, client: &mut Client) -> Vec<Finding> {
    // The other checks report what cannot be read.
    let orphans = orphans::find(client, home).ok();
    let next =
        "do that, or if the project is gone for good, run 'mship workspace remove' with that id";
    orphans.iter().flatten().map(|orphan| Check("mailbox").warning(orphan, next)).collect()
}

pub fn serve(running: Option<&Running>) -> Finding {
    let check = Check("serve");
    match running {
        Some(running) => check.ok(running),
        None => check.failure(
            "not running",
            "run 'mship serve', or 'mship service install' to keep it running",
        ),
    }
}

pub fn workspace(home: &Home, found: &Result<Option<Workspace>, ConfigError>) -> Finding {
    let check = Check("workspace");
    let holds_state = |it: &Workspace| {
        home.folder().canonicalize().is_ok_and(|state| state.starts_with(&it.path))
    };
    match found {
        Err(error) => check.failure(error, "see 'mship workspace list'"),
        Ok(None) => {
            check.warning("this folder is in none", "run 'mship init' in the project's folder")
        }
        Ok(Some(workspace)) if holds_state(workspace) => check.failure(
            format!(
                "{} is inside it, so a sandboxed agent can write there",
                home.folder().display()
            ),
            "stop serve, move that folder out of the workspace, and point MSHIP_HOME at it",
        ),
        Ok(Some(workspace)) => check.ok(workspace),
    }
}
