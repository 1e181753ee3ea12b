//! How the store can fail.

use std::path::{Path, PathBuf};

use super::FORMAT;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the store {} {fault}", path.display())]
pub struct StoreError {
    pub path: PathBuf,
    pub fault: Fault,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("is in use by another process")]
    Locked,
    #[error("has format {0}, and this mship knows formats up to {FORMAT}: upgrade mship")]
    Newer(u64),
    #[error("is damaged ({0}); restore it from a backup, or move it away to start afresh")]
    Damaged(String),
    #[error("cannot be read or written: {0}")]
    Io(String),
}

impl Fault {
    pub(super) fn at(self, path: &Path) -> StoreError {
        StoreError { path: path.to_owned(), fault: self }
    }
}

impl<E: Into<redb::Error>> From<E> for Fault {
    fn from(error: E) -> Fault {
        use std::io::ErrorKind::{InvalidData, UnexpectedEof};
        match error.into() {
            redb::Error::DatabaseAlreadyOpen => Fault::Locked,
            redb::Error::Io(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => {
                Fault::Damaged(error.to_string())
            }
            redb::Error::Io(error) => Fault::Io(error.to_string()),
            error @ (redb::Error::PreviousIo | redb::Error::Backend(_)) => {
                Fault::Io(error.to_string())
            }
            error => Fault::Damaged(error.to_string()),
        }
    }
}
