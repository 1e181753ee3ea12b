//! What an agent has changed in its worktree: the requests `changes` and `diff`.
//!
//! The user's own `git` does the comparing, but never in the agent's repository, whose configuration
//! the agent can write and git would obey. `checkout` finds the repository and checks that it is
//! the worktree's own. `shadow` makes a private git folder that borrows its objects and refs, and
//! `git` runs commands there within limits. `baseline` picks the commit to compare with, `compare`
//! finds the files that differ, and `pages` cuts the results into responses.

mod baseline;
mod checkout;
mod compare;
mod git;
mod pages;
mod shadow;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use mship_bridge::BridgeError;
use mship_config::{ConfigError, Home, Registry};
use mship_protocol::{
    ErrorCode, WireError, WorkspaceId,
    requests::changes::{ChangedFilePage, Changes, Diff, DiffPage, FileContent},
};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout_at};

pub use self::shadow::Shadow;
use self::{checkout::Checkout, compare::ChangedPath};

/// How many requests are worked on at once.
const CONCURRENT: usize = 2;

/// How many requests may run or wait. Many more would fill their connection's window at the
/// embedded broker, which would then not read a `stop`.
const ADMITTED: usize = 8;

/// How long a request may take, its wait for a permit included.
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the agent's folder no longer exists")]
    FolderGone,
    #[error("the agent's folder is not in a git repository")]
    NoRepository,
    #[error("the agent's folder is outside its workspace")]
    OutsideWorkspace,
    #[error("this repository is not shown, since {0}")]
    Refused(&'static str),
    #[error("that is not the id of a file in this workspace")]
    BadFileId,
    #[error("the repository or its change is too large to show")]
    TooLarge,
    #[error("git did not finish within {} seconds", TIME_LIMIT.as_secs())]
    TimedOut,
    #[error("too many requests for changes are waiting; try again in a moment")]
    Busy,
    #[error("git is not on the PATH of 'mship serve'")]
    NoGit,
    /// Git's own message can quote any file that the repository links to, so it is only logged.
    #[error("git could not read the repository; the log of 'mship serve' says why")]
    Git,
    #[error("cannot read the repository: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
}

impl From<Error> for BridgeError {
    fn from(error: Error) -> BridgeError {
        use Error::*;
        let code = match error {
            FolderGone | NoRepository => ErrorCode::NoRepository,
            OutsideWorkspace | Refused(_) => ErrorCode::Forbidden,
            BadFileId => ErrorCode::Invalid,
            TooLarge => ErrorCode::TooLarge,
            TimedOut | Busy | NoGit | Git | Io(_) | Config(_) => ErrorCode::Unavailable,
        };
        BridgeError::Other(WireError { error: error.to_string(), code })
    }
}

pub struct Worktrees {
    home: Home,
    admitted: Semaphore,
    running: Arc<Semaphore>,
}

impl Worktrees {
    /// Removes the private git folders that a killed `serve` has left.
    pub fn new(home: &Home) -> Worktrees {
        fs::remove_dir_all(home.shadow_repositories()).ok();
        Worktrees {
            home: home.clone(),
            admitted: Semaphore::new(ADMITTED),
            running: Arc::new(Semaphore::new(CONCURRENT)),
        }
    }

    /// Runs `read` on a thread of its own, for the worktree that an agent's `folder` is in.
    pub async fn read<T: Send + 'static>(
        &self,
        workspace: WorkspaceId,
        folder: PathBuf,
        read: impl FnOnce(&Shadow) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let _admission = self.admitted.try_acquire().map_err(|_| Error::Busy)?;
        let (home, deadline) = (self.home.clone(), Instant::now() + TIME_LIMIT);
        let work = async {
            let permit = self.running.clone().acquire_owned().await.map_err(io::Error::other)?;
            let task = spawn_blocking(move || {
                let _permit = permit;
                read(&open(&home, &workspace, &folder, deadline)?)
            });
            task.await.map_err(io::Error::other)?
        };
        timeout_at(deadline.into(), work).await.unwrap_or(Err(Error::TimedOut))
    }
}

fn open(
    home: &Home,
    workspace: &WorkspaceId,
    folder: &Path,
    deadline: Instant,
) -> Result<Shadow, Error> {
    let registry = Registry::load(home)?;
    let workspace = registry.by_id(workspace.as_str()).ok_or(Error::OutsideWorkspace)?;
    Shadow::new(
        &home.shadow_repositories(),
        Checkout::find(folder, workspace, &registry)?,
        deadline,
    )
}

pub fn list(shadow: &Shadow, call: &Changes) -> Result<ChangedFilePage, Error> {
    let through = call.through.as_deref().map(ChangedPath::parse).transpose()?;
    let within = &shadow.checkout.within;
    let base = baseline::find(shadow, call.since)?;
    let entries = compare::entries(shadow, &base.object, &[within])?;
    let (files, next) = pages::of_files(&entries, through.as_ref());
    Ok(ChangedFilePage {
        within: Some(within.to_string_lossy().into_owned()).filter(|it| !it.is_empty()),
        base_branch: base.branch,
        total: pages::total(&entries),
        files,
        next,
    })
}

pub fn diff(shadow: &Shadow, call: &Diff) -> Result<DiffPage, Error> {
    let id = ChangedPath::parse(&call.file)?;
    if !id.paths().iter().all(|path| shadow.checkout.shows(path)) {
        return Err(Error::BadFileId);
    }
    let base = baseline::find(shadow, call.since)?;
    // Only a file that git itself lists as changed is read.
    let entries = compare::entries(shadow, &base.object, &id.paths())?;
    let entry = entries.iter().find(|it| it.id.path == id.path);
    let patch = match entry {
        Some(entry) if entry.content == FileContent::Text => {
            compare::patch(shadow, &base.object, entry)?
        }
        _ => Vec::new(),
    };
    Ok(pages::of_diff(entry, &patch, call.through.unwrap_or(0)))
}
