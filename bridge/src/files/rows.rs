//! What the store knows of files. A row is written before its bytes, and removed after them.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use mship_protocol::{Attachment, FileId, FileKey, Message, MessageId, WorkspaceId, limits};

use crate::{
    BridgeError, Core,
    schema::{
        FILE_BYTES, FILE_QUOTA, FILES, FileRow, FileStage, REMOVALS, Removal, UPLOADS, UploadRow,
    },
    store::{Store, StoreError},
};

/// How long a file that no message has is kept, from when its upload began or was last resumed.
pub const UPLOAD_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

pub enum Begun {
    /// The file is unknown, and may not be new.
    No,
    New,
    Partial,
    Whole,
}

impl Core {
    /// Begins the upload of `file`, or puts off its expiry.
    pub(crate) fn begin_upload(
        &mut self,
        workspace: &WorkspaceId,
        file: &Attachment,
        may_be_new: bool,
    ) -> Result<Begun, BridgeError> {
        self.check_served(workspace)?;
        let begun = match self.store.get(FILES.of(workspace), &file.id)? {
            Some(row) if row.file != *file => {
                return Err(BridgeError::FileIdTaken(file.id.clone()));
            }
            Some(FileRow { stage: FileStage::Attached(_), .. }) => return Ok(Begun::Whole),
            Some(FileRow { stage: FileStage::Whole, .. }) => Begun::Whole,
            Some(FileRow { stage: FileStage::Partial, .. }) => Begun::Partial,
            None if !may_be_new => return Ok(Begun::No),
            None => {
                self.add_file(workspace, file)?;
                Begun::New
            }
        };
        let expires = self.now.wall.saturating_add(UPLOAD_LIFETIME).unwrap_or(Timestamp::MAX);
        let upload = UploadRow { workspace: workspace.clone(), file: file.id.clone(), expires };
        self.store.put(UPLOADS, &FileKey::of(workspace, file), &upload);
        Ok(begun)
    }

    fn add_file(&mut self, workspace: &WorkspaceId, file: &Attachment) -> Result<(), BridgeError> {
        let used = self.store.get(FILE_BYTES, &())?.unwrap_or(0);
        let quota = self.store.get(FILE_QUOTA, &())?.unwrap_or(limits::FILE_QUOTA_BYTES);
        if used + file.size > quota || quota == 0 {
            return Err(BridgeError::Quota { used, quota });
        }
        if self.store.all(UPLOADS)?.len() >= limits::UPLOADS {
            return Err(BridgeError::TooManyUploads);
        }
        self.store.put(FILE_BYTES, &(), &(used + file.size));
        let row = FileRow { file: file.clone(), stage: FileStage::Partial, copies: Vec::new() };
        self.store.put(FILES.of(workspace), &file.id, &row);
        // The id was used before, and the removal that is due would take the new bytes.
        self.store.remove(REMOVALS, &FileKey::of(workspace, file));
        Ok(())
    }

    /// Notes that all of a file is on disk.
    pub(crate) fn finish_upload(
        &mut self,
        workspace: &WorkspaceId,
        id: &FileId,
    ) -> Result<(), BridgeError> {
        let row = self.store.get(FILES.of(workspace), id)?;
        let row = row.ok_or_else(|| BridgeError::NoFile(id.clone()))?;
        if row.stage == FileStage::Partial {
            self.store.put(FILES.of(workspace), id, &FileRow { stage: FileStage::Whole, ..row });
        }
        Ok(())
    }

    /// Has a file removed, unless a message has it.
    pub(crate) fn cancel_upload(
        &mut self,
        workspace: &WorkspaceId,
        id: &FileId,
    ) -> Result<(), StoreError> {
        match self.store.get(FILES.of(workspace), id)? {
            None | Some(FileRow { stage: FileStage::Attached(_), .. }) => Ok(()),
            Some(row) => remove(&mut self.store, workspace, row),
        }
    }

    /// Cancels the uploads that have expired, and returns how long it is until the next one does.
    pub(crate) fn expire_uploads(&mut self) -> Result<Option<SignedDuration>, StoreError> {
        let (uploads, now) = (self.store.all(UPLOADS)?, self.now.wall);
        for upload in uploads.iter().filter(|it| it.expires <= now) {
            self.cancel_upload(&upload.workspace, &upload.file)?;
        }
        let later = uploads.iter().map(|it| it.expires).filter(|expires| *expires > now);
        Ok(later.min().map(|expires| expires.duration_since(now)))
    }

    pub(crate) fn whole_file(
        &self,
        workspace: &WorkspaceId,
        id: &FileId,
    ) -> Result<FileRow, BridgeError> {
        self.check_served(workspace)?;
        let row = self.store.get(FILES.of(workspace), id)?;
        row.filter(|row| row.stage != FileStage::Partial)
            .ok_or_else(|| BridgeError::NoFile(id.clone()))
    }

    /// Notes that an agent's `folder` gets a copy of a file, and returns the name of the copy's folder.
    pub fn note_copy(
        &mut self,
        workspace: &WorkspaceId,
        file: &Attachment,
        folder: PathBuf,
    ) -> Result<FileKey, BridgeError> {
        let mut row = self.whole_file(workspace, &file.id)?;
        // An imported message can name an id that another file has here.
        if row.file != *file {
            return Err(BridgeError::FileIdTaken(file.id.clone()));
        }
        if !row.copies.contains(&folder) {
            row.copies.push(folder);
            self.store.put(FILES.of(workspace), &file.id, &row);
        }
        Ok(FileKey::of(workspace, &row.file))
    }
}

/// Gives `file` to `message`. It must be whole, and no other message's.
pub fn attach(
    store: &mut Store,
    workspace: &WorkspaceId,
    message: &Message,
    file: &Attachment,
) -> Result<(), BridgeError> {
    let (row, stage) =
        (store.get(FILES.of(workspace), &file.id)?, FileStage::Attached(message.id.clone()));
    match row {
        None | Some(FileRow { stage: FileStage::Partial, .. }) => {
            Err(BridgeError::NoFile(file.id.clone()))
        }
        Some(row) if row.file == *file && row.stage == FileStage::Whole => {
            store.put(FILES.of(workspace), &file.id, &FileRow { stage, ..row });
            store.remove(UPLOADS, &FileKey::of(workspace, file));
            Ok(())
        }
        Some(_) => Err(BridgeError::FileIdTaken(file.id.clone())),
    }
}

/// Has the files of `message` removed. An imported message may name files that it does not have.
pub fn remove_all(
    store: &mut Store,
    workspace: &WorkspaceId,
    message: &MessageId,
    files: &[Attachment],
) -> Result<(), StoreError> {
    for file in files {
        if let Some(row) = store.get(FILES.of(workspace), &file.id)?
            && row.stage == FileStage::Attached(message.clone())
        {
            remove(store, workspace, row)?;
        }
    }
    Ok(())
}

fn remove(store: &mut Store, workspace: &WorkspaceId, row: FileRow) -> Result<(), StoreError> {
    let (key, used) = (FileKey::of(workspace, &row.file), store.get(FILE_BYTES, &())?.unwrap_or(0));
    store.put(FILE_BYTES, &(), &used.saturating_sub(row.file.size));
    store.remove(FILES.of(workspace), &row.file.id);
    store.remove(UPLOADS, &key);
    store.put(REMOVALS, &key, &Removal { key: key.clone(), copies: row.copies });
    Ok(())
}
