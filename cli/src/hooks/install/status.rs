//! Which harnesses have mship's hooks, and whether those are current.

use anyhow::Result;
use mship_config::{Home, Workspace};
use serde::Serialize;

use super::{
    plan::{Found, Plan},
    targets,
};
use crate::harness::{self, Harness, setup::Target};

/// The state of one harness's hooks, in a workspace or in the user's own settings.
#[derive(Serialize)]
pub struct Installation {
    pub agent: &'static str,
    #[serde(flatten)]
    pub state: State,
    pub global: bool,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    Absent,
    Current,
    /// `mship hooks install` would change something.
    Outdated,
    Unreadable {
        error: String,
    },
}

/// For each harness, the installs that hold in `workspace`, or one entry that says it has none.
pub fn installations(home: &Home, workspace: Option<&Workspace>) -> Result<Vec<Installation>> {
    let mut targets = Vec::from_iter(workspace.map(targets::current).transpose()?);
    targets.push(targets::global(home)?);
    let mut all = Vec::new();
    for &harness in harness::ALL {
        let (agent, count) = (harness.profile().name, all.len());
        for target in &targets {
            let state = state(harness, target)
                .unwrap_or_else(|error| State::Unreadable { error: format!("{error:#}") });
            if state != State::Absent {
                all.push(Installation { agent, state, global: target.project.is_none() });
            }
        }
        if all.len() == count {
            all.push(Installation { agent, state: State::Absent, global: false });
        }
    }
    Ok(all)
}

fn state(harness: &'static dyn Harness, target: &Target) -> Result<State> {
    Ok(match Found::hooks_of(harness, target)?.has_hooks()? {
        false => State::Absent,
        true if Plan::install(harness, target)?.edits.is_empty() => State::Current,
        true => State::Outdated,
    })
}

/// Whether the user's own settings have the hooks of a global install.
pub fn has_global_hooks(harness: &'static dyn Harness) -> bool {
    let hooks = targets::user().and_then(|target| Found::hooks_of(harness, &target)?.hooks());
    hooks.is_ok_and(|hooks| hooks.iter().any(|hook| hook.contains("--global")))
}

impl Installation {
    /// The command that installs it again.
    pub fn command(&self) -> String {
        let global = if self.global { " --global" } else { "" };
        format!("mship hooks install{global} --agent {}", self.agent)
    }

    /// The state in words, with its remedy.
    pub fn text(&self) -> String {
        match &self.state {
            State::Absent => "not installed".to_owned(),
            State::Current if self.global => "installed for every workspace".to_owned(),
            State::Current => "installed".to_owned(),
            State::Outdated => format!("outdated; run '{}'", self.command()),
            State::Unreadable { error } => error.clone(),
        }
    }
}
