//! How the store can fail.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
};

#[derive(Clone, Debug, thiserror::Error)]
#[error("the store {} {kind}", path.display())]
pub struct StoreError {
    pub path: PathBuf,
    pub kind: StoreErrorKind,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreErrorKind {
    #[error("is in use by another process")]
    Locked,
    #[error("has format {found}, and this mship knows formats up to {latest}: upgrade mship")]
    Newer { found: u64, latest: u64 },
    #[error(
        "is damaged ({0}); restore a backup, or save what is intact with 'mship export --salvage'"
    )]
    Damaged(String),
    #[error(
        "has gone; put it back, or restore a backup. To start again with empty mailboxes, run \
        'mship init --new-store'"
    )]
    Missing,
    #[error(
        "was left by a bug in mship, which is no sign of damage; try again, and please report it"
    )]
    Bug,
    #[error("cannot be read or written: {0}")]
    Io(String),
    #[error(
        "still has deleted text in its free space, which 'mship serve' will remove: a copy {0}"
    )]
    NotRewritten(Box<StoreErrorKind>),
}

impl<E: Into<redb::Error>> From<E> for StoreErrorKind {
    fn from(error: E) -> StoreErrorKind {
        use std::io::ErrorKind::{InvalidData, UnexpectedEof};
        match error.into() {
            redb::Error::DatabaseAlreadyOpen => StoreErrorKind::Locked,
            redb::Error::Io(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => {
                StoreErrorKind::Damaged(error.to_string())
            }
            redb::Error::Io(error) => StoreErrorKind::Io(error.to_string()),
            error @ (redb::Error::PreviousIo | redb::Error::Backend(_)) => {
                StoreErrorKind::Io(error.to_string())
            }
            error => StoreErrorKind::Damaged(error.to_string()),
        }
    }
}

/// Runs `access` to the file. redb trusts its pages, and panics on some bad ones.
pub(super) fn catch_damage<T>(
    access: impl FnOnce() -> Result<T, StoreErrorKind>,
) -> Result<T, StoreErrorKind> {
    let damaged = |_| Err(StoreErrorKind::Damaged("a page cannot be read".into()));
    catch_unwind(AssertUnwindSafe(access)).unwrap_or_else(damaged)
}
