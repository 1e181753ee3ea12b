//! What every command starts from: the home folder, the workspace and the form of output.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::Result;
use mship_config::{ConfigError, Home, Registry, Workspace};
use mship_protocol::Identity;
use serde::Serialize;

use crate::{client::Client, identity, output};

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

#[derive(Clone)]
pub struct Context {
    pub home: Home,
    /// What `--workspace` says.
    pub named: Option<String>,
    pub json: bool,
    /// `--json` was given. Any output that is not a terminal is JSON too.
    pub has_json_flag: bool,
}

impl Context {
    pub fn new(globals: Globals) -> Result<Context> {
        Ok(Context {
            home: Home::locate()?,
            named: globals.workspace.filter(|name| !name.is_empty()),
            json: globals.json || !io::stdout().is_terminal(),
            has_json_flag: globals.json,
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
        let registry = Registry::load_for(&self.home, folder)?;
        match &self.named {
            Some(name) => registry.named(name).cloned(),
            None => registry.around(folder).cloned(),
        }
    }

    /// A client of this command's workspace.
    pub fn client(&self) -> Result<Client> {
        self.client_of(Some(&self.workspace()?))
    }

    /// A client for one of the agent's commands. It uses the calling agent's workspace, wherever
    /// the command runs.
    pub fn agent_client(&self) -> Result<Client> {
        self.agent_client_as(identity::of_command())
    }

    pub fn agent_client_as(&self, identity: Identity) -> Result<Client> {
        let found = self.workspace();
        let mut client = Client::new(
            self.home.clone(),
            found.as_ref().ok().map(|it| it.id.clone()),
            Some(identity),
        )?;
        client.is_pinned = self.named.is_some();
        match found {
            Err(ConfigError::Outside(_))
                if self.home.store().exists() && client.follow_agent()? =>
            {
                Ok(client)
            }
            found => Ok(found.map(|_| client)?),
        }
    }

    /// A client of `workspace`, or with none, of the host as a whole.
    pub fn client_of(&self, workspace: Option<&Workspace>) -> Result<Client> {
        Client::new(self.home.clone(), workspace.map(|it| it.id.clone()), None)
    }

    /// Prints a result: as `text` on a terminal, else as JSON.
    pub fn print<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { output::json(result) } else { output::text(&text(result)) }
    }
}
