//! A file that a message carries.

use serde::{Deserialize, Serialize};

use crate::{FileId, limits, preview};

/// Describes a file. Its bytes travel in `upload` and `download` requests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Attachment {
    pub id: FileId,
    /// Any text. It is never a path.
    pub name: String,
    /// The media type that the sender gave, which nothing has checked. It may be empty.
    #[serde(rename = "type", default)]
    pub media_type: String,
    pub size: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum BadAttachment {
    #[error("a message can have at most {} files", limits::FILES)]
    TooMany,
    #[error("the file {0:?} is too large: the limit is {max} MiB", max = limits::FILE_BYTES >> 20)]
    TooLarge(String),
    #[error("a file's name must be 1 to {} characters", limits::FILE_NAME_CHARS)]
    Name,
    #[error("a file's type must be at most {} printable ASCII characters", limits::FILE_NAME_CHARS)]
    MediaType,
    #[error("the file '{0}' is given twice")]
    Repeated(FileId),
}

/// What stands for a message in a list or as its subject: its first line, or else its files.
pub fn headline(text: &str, files: &[Attachment]) -> String {
    if text.trim().is_empty() { Attachment::summary(files) } else { preview(text) }
}

impl Attachment {
    /// Names `files` in one short line.
    pub fn summary(files: &[Attachment]) -> String {
        let Some(first) = files.first() else { return String::new() };
        let name = Some(preview(&first.name)).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| "A file".to_owned());
        match files.len() - 1 {
            0 => name,
            1 => format!("{name} and 1 more file"),
            more => format!("{name} and {more} more files"),
        }
    }

    pub fn check(&self) -> Result<(), BadAttachment> {
        let is_printable = self.media_type.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if !(1..=limits::FILE_NAME_CHARS).contains(&self.name.chars().count()) {
            Err(BadAttachment::Name)
        } else if !is_printable || self.media_type.len() > limits::FILE_NAME_CHARS {
            Err(BadAttachment::MediaType)
        } else if self.size > limits::FILE_BYTES {
            Err(BadAttachment::TooLarge(self.name.clone()))
        } else {
            Ok(())
        }
    }

    /// Checks the files of one message.
    pub fn check_all(files: &[Attachment]) -> Result<(), BadAttachment> {
        if files.len() > limits::FILES {
            return Err(BadAttachment::TooMany);
        }
        for (index, file) in files.iter().enumerate() {
            file.check()?;
            if files[..index].iter().any(|earlier| earlier.id == file.id) {
                return Err(BadAttachment::Repeated(file.id.clone()));
            }
        }
        Ok(())
    }
}
