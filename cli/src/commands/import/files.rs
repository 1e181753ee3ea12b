//! Uploads the files of an export, whose parts come before their message.

use std::{collections::HashMap, mem};

use anyhow::Result;
use mship_protocol::{Attachment, FileId, WireError, requests::transfer::FilePart};

use super::Importer;

/// How many parts are read before they are uploaded. With no `serve`, each round opens the store anew.
const PARTS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileState {
    Partial,
    Whole,
    /// The refusal has been reported.
    Refused,
}

/// The files that were read since the last batch.
pub type FileStates = HashMap<FileId, FileState>;

impl Importer {
    pub(super) fn take_part(&mut self, place: String, part: FilePart) -> Result<()> {
        self.parts.push((place, part));
        if self.parts.len() >= PARTS_AT_ONCE { self.upload_parts() } else { Ok(()) }
    }

    fn upload_parts(&mut self) -> Result<()> {
        for (place, part) in mem::take(&mut self.parts) {
            self.upload_part(&place, &part)?;
        }
        // The input may come from an export that needs the store too.
        self.client.close_store();
        Ok(())
    }

    fn upload_part(&mut self, place: &str, part: &FilePart) -> Result<()> {
        let FilePart { file, offset, data } = part;
        if matches!(self.files.get(&file.id), Some(FileState::Whole | FileState::Refused)) {
            return Ok(());
        }
        let state = match self.client.upload(file, *offset, data) {
            Ok(received) if received == file.size => FileState::Whole,
            Ok(_) => FileState::Partial,
            Err(error) if error.is::<WireError>() => {
                self.fail(place, &format!("the file {:?}: {error}", file.name));
                FileState::Refused
            }
            Err(error) => return Err(error),
        };
        self.files.insert(file.id.clone(), state);
        Ok(())
    }

    /// Sends the batch, which ends with the message of `files`, and removes what no message took.
    pub(super) fn finish_files(&mut self, place: &str, files: &[Attachment]) -> Result<()> {
        self.upload_parts()?;
        for file in files {
            if matches!(self.files.get(&file.id), None | Some(FileState::Partial)) {
                self.fail(place, &format!("the file {:?} is missing or not whole", file.name));
            }
        }
        self.flush()?;
        self.client.cancel_uploads(mem::take(&mut self.files).keys());
        self.client.close_store();
        Ok(())
    }
}
