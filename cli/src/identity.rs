//! What a command or a hook can find out about who runs it. The bridge decides what that means.

use std::{env, path::Path, process};

use mship_config::{checkout_root, current_branch};
use mship_protocol::{Conversation, Identity, Place};

use crate::harness::{self, Harness};

pub fn pid_in(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.trim().parse().ok()
}

fn base() -> Identity {
    Identity { pid: process::id(), agent_pid: pid_in("MSHIP_AGENT_PID"), ..Identity::default() }
}

pub fn of_command() -> Identity {
    let inherited = harness::ALL.iter().filter_map(|harness| in_environment(*harness)).collect();
    Identity { inherited, place: env::current_dir().ok().as_deref().map(place), ..base() }
}

pub fn of_hook(hook: Conversation, folder: Option<&Path>) -> Identity {
    Identity { hook: Some(hook), place: folder.map(place), ..base() }
}

/// A conversation of `harness`, as far as the harness and the environment say.
pub fn conversation(harness: &dyn Harness, session: Option<String>) -> Conversation {
    let profile = harness.profile();
    Conversation {
        harness: profile.name.into(),
        session: session.filter(|session| !session.is_empty()),
        pid: profile.pid_variable.and_then(pid_in),
        variable: profile.marker_variable.into(),
        shares_process: profile.shares_process,
        is_one_shot: false,
    }
}

fn in_environment(harness: &dyn Harness) -> Option<Conversation> {
    let session = harness.profile().session_variables.iter().find_map(|name| env::var(name).ok());
    let found = conversation(harness, session);
    let is_there = found.session.is_some()
        || found.pid.is_some()
        || (!found.variable.is_empty() && env::var_os(&found.variable).is_some());
    is_there.then(|| Conversation { is_one_shot: harness.is_one_shot(None), ..found })
}

/// The process whose exit surely ends the caller's agent.
pub fn agent_pid(identity: &Identity) -> Option<u32> {
    let only = identity.inherited.first().filter(|_| identity.inherited.len() == 1);
    identity.agent_pid.or(identity.hook.as_ref().or(only)?.pid)
}

fn place(folder: &Path) -> Place {
    let top = checkout_root(folder);
    Place {
        folder: top.unwrap_or(folder).to_string_lossy().into_owned(),
        branch: top.and_then(current_branch),
    }
}
