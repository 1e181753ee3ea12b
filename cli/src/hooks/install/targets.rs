//! The places that an install can be for.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Result;
use mship_config::{ConfigError, Home, Registry, Workspace, in_every_checkout, in_main_checkout};

use crate::harness::setup::{Location, Target};

/// The user's own settings, with no regard to where they will be used.
pub fn user() -> Result<Target> {
    let home = Location::new(&env::home_dir().ok_or(ConfigError::NoHome)?);
    Ok(Target { project: None, home, folders: Vec::new(), is_removal: false })
}

/// The user's own settings, for all of their workspaces.
pub fn global(home: &Home) -> Result<Target> {
    Ok(Target { folders: folders(home)?, ..user()? })
}

/// The workspace's folder, or the same folder in the current linked worktree, which has its own
/// settings.
pub fn current(workspace: &Workspace) -> Result<Target> {
    let here = env::current_dir().unwrap_or_default();
    let in_worktree = here.ancestors().find(|folder| in_main_checkout(folder) == workspace.path);
    project(in_worktree.unwrap_or(&workspace.path))
}

/// The user's own settings, and every workspace in each of its checkouts.
pub fn all(home: &Home) -> Result<Vec<Target>> {
    folders(home)?.iter().map(|folder| project(folder)).chain([user()]).collect()
}

fn project(folder: &Path) -> Result<Target> {
    Ok(Target { project: Some(Location::new(folder)), folders: vec![folder.to_owned()], ..user()? })
}

fn folders(home: &Home) -> Result<Vec<PathBuf>> {
    let workspaces = Registry::load(home)?.workspaces;
    Ok(workspaces.iter().flat_map(|workspace| in_every_checkout(&workspace.path)).collect())
}
