//! The rows about files.

use std::path::PathBuf;

use jiff::Timestamp;
use mship_protocol::{Attachment, FileId, FileKey, MessageId, WorkspaceId, is_default};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct FileRow {
    pub file: Attachment,
    pub stage: FileStage,
    /// The agents' folders that may have a copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copies: Vec<PathBuf>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileStage {
    Partial,
    /// All of its bytes are synced.
    Whole,
    /// It is whole, and this message has it.
    Attached(MessageId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UploadRow {
    pub workspace: WorkspaceId,
    pub file: FileId,
    pub expires: Timestamp,
}

/// It does not hold the file's name, since it outlives the rewrite that follows a deletion.
#[derive(Debug, Serialize, Deserialize)]
pub struct Removal {
    pub key: FileKey,
    pub copies: Vec<PathBuf>,
}
