//! What every command starts from: the home folder, the workspace and the form of output.

use std::{
    env,
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::Result;
use mship_config::{ConfigError, Home, Registry, Workspace};
use serde::Serialize;

use crate::{client::Client, output};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The workspace, by id or path [default: the one that this folder is in]
    #[arg(long, global = true, env = "MSHIP_WORKSPACE", value_name = "ID|PATH")]
    workspace: Option<String>,

    /// Print JSON, also on a terminal
    #[arg(long, global = true)]
    json: bool,
}

/// The variable that names the agent's process in any harness.
pub const AGENT_PID: &str = "MSHIP_AGENT_PID";

pub fn pid_in(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.trim().parse().ok()
}

#[derive(Clone)]
pub struct Context {
    pub home: Home,
    /// What `--workspace` says.
    pub named: Option<String>,
    /// The process that this command says is its agent.
    pub agent_pid: Option<u32>,
    pub json: bool,
}

impl Context {
    pub fn new(globals: Globals) -> Result<Context> {
        Ok(Context {
            home: Home::locate()?,
            named: globals.workspace.filter(|name| !name.is_empty()),
            agent_pid: pid_in(AGENT_PID).or_else(|| pid_in("CLAUDE_PID")),
            json: globals.json || !io::stdout().is_terminal(),
        })
    }

    pub fn workspace(&self) -> Result<Workspace, ConfigError> {
        self.workspace_around(Path::new("."))
    }

    /// The named workspace, else the one that `folder` is in, if it is in one.
    pub fn workspace_if_any(&self, folder: &Path) -> Result<Option<Workspace>, ConfigError> {
        match self.workspace_around(folder) {
            Err(ConfigError::Outside(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    fn workspace_around(&self, folder: &Path) -> Result<Workspace, ConfigError> {
        let registry = Registry::load(&self.home)?;
        match &self.named {
            Some(name) => registry.named(name).cloned(),
            None => registry.around(folder).cloned(),
        }
    }

    /// A client of this command's workspace.
    pub fn client(&self) -> Result<Client> {
        self.client_of(Some(&self.workspace()?))
    }

    /// A client of `workspace`, or with none, of the host as a whole.
    pub fn client_of(&self, workspace: Option<&Workspace>) -> Result<Client> {
        Client::new(self.home.clone(), workspace.map(|it| it.id.clone()), self.agent_pid)
    }

    /// Prints a result: as `text` on a terminal, else as JSON.
    pub fn print<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { output::json(result) } else { output::text(&text(result)) }
    }
}
