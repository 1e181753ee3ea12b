//! What can be wrong with paths, settings and workspaces.

use std::{
    io,
    path::{Path, PathBuf},
};

use mship_protocol::WorkspaceId;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not valid: {cause}", path.display())]
    Invalid { path: PathBuf, cause: String },
    #[error("cannot find your home folder; set MSHIP_HOME")]
    NoHome,
    #[error("{} is open to other users; remove it", .0.display())]
    NotPrivate(PathBuf),
    #[error("{} is not in a workspace; run 'mship init' in the project's folder", .0.display())]
    Outside(PathBuf),
    #[error("no workspace '{0}'")]
    Unknown(String),
    #[error("{} cannot be a workspace; go to a project's folder", .0.display())]
    TooWide(PathBuf),
    #[error("the id '{id}' belongs to {}", path.display())]
    IdTaken { id: WorkspaceId, path: PathBuf },
    #[error("{} is already the workspace '{id}'", path.display())]
    OtherId { id: WorkspaceId, path: PathBuf },
}

/// Names the path in an I/O error.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> ConfigError {
    move |cause| ConfigError::Io { path: path.to_owned(), cause }
}

pub(crate) fn invalid(path: &Path, cause: impl ToString) -> ConfigError {
    ConfigError::Invalid { path: path.to_owned(), cause: cause.to_string() }
}
