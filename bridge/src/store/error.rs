//! How the store can fail.

use std::path::PathBuf;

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
    #[error("is damaged ({0}); restore it from a backup, or move it away to start afresh")]
    Damaged(String),
    #[error("cannot be read or written: {0}")]
    Io(String),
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
