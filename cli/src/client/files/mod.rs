//! Moves the bytes of files to and from the mailbox. `attach` sends local files with a message, and
//! `hand` gives an agent its copies.

mod attach;
mod hand;

use std::thread;

use anyhow::{Context, Result, ensure};
use mship_config::Registry;
use mship_protocol::{
    Attachment, FileId, limits,
    requests::files::{CancelUpload, Download, Upload},
};

use super::{Client, RETRY};
pub use attach::{Attacher, Content};
pub use hand::{HandedFile, HookFolder, lines_of, lines_within};

/// With no `serve`, other commands get the store each time that this much has moved.
const ROUND_BYTES: usize = 8 << 20;

impl Client {
    /// Returns how many bytes of the file the host has now.
    pub fn upload(&mut self, file: &Attachment, offset: u64, body: &[u8]) -> Result<u64> {
        Ok(self.call_with_body(&Upload { file: file.clone(), offset }, body)?.0.received)
    }

    /// Removes those of `files` that no message has. What this fails to remove expires.
    pub fn cancel_uploads<'a>(&mut self, mut files: impl Iterator<Item = &'a FileId>) {
        files.try_for_each(|file| self.call(&CancelUpload { file: file.clone() })).ok();
    }

    /// Reads the part of `file` that begins at `offset`.
    pub fn download(&mut self, file: &Attachment, offset: u64) -> Result<Vec<u8>> {
        let call = Download { file: file.id.clone(), offset, length: limits::BODY_BYTES };
        let (found, body) = self.call_with_body(&call, &[])?;
        // An imported message can name an id that another file has here.
        ensure!(found == *file, "the host has another file under the id '{}'", file.id);
        Ok(body)
    }

    /// Counts `bytes` as moved, and after each round lets the commands that wait have the store.
    fn share_store(&mut self, bytes: usize) {
        self.moved_bytes += bytes;
        if self.bridge.is_some() && self.moved_bytes >= ROUND_BYTES {
            self.close_store();
            // Each of them tries again within this time.
            thread::sleep(2 * RETRY);
        }
    }

    /// The registry, and from it this client's workspace.
    fn registered_workspace(&self) -> Result<(Registry, mship_config::Workspace)> {
        let registry = Registry::load(&self.home)?;
        let workspace = self.workspace.as_ref().and_then(|id| registry.by_id(id.as_str())).cloned();
        Ok((registry, workspace.context("the workspace has been removed")?))
    }
}

/// The offset of each part in which `file` is read. An empty file has one part.
pub fn part_offsets(file: &Attachment) -> impl Iterator<Item = u64> + use<> {
    (0..file.size.max(1)).step_by(limits::BODY_BYTES)
}
