//! The requests that move a file's bytes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Attachment, FileId};

/// Writes the request's body at `offset`. With no body, it begins the upload or asks where to resume.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Upload {
    pub file: Attachment,
    #[serde(default)]
    pub offset: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Uploaded {
    /// How many bytes from the start the host has. At the file's size, the file is synced.
    pub received: u64,
}

/// Removes a file that no message has yet.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CancelUpload {
    pub file: FileId,
}

/// Reads part of a file, which comes as the response's body. The result describes the whole file.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Download {
    pub file: FileId,
    pub offset: u64,
    pub length: usize,
}

/// Says that an agent's folder is about to get a copy of a file, so that deleting the file's thread
/// removes the copy too. Returns the name of the copy's own folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct NoteCopy {
    pub file: Attachment,
    pub folder: PathBuf,
}
