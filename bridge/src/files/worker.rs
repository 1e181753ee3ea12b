//! The one thread that writes and removes files. It takes its work in the order queued.

use std::{
    cell::LazyCell,
    collections::HashMap,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use flume::{Receiver, RecvTimeoutError};
use mship_protocol::{Attachment, FileId, FileKey, WorkspaceId, limits, requests::files::Upload};
use tokio::sync::RwLock;

use super::{
    blocks::{self, PartialFile, StoredFile},
    check_room, copies,
    rows::{Begun, UPLOAD_LIFETIME},
};
use crate::{
    BridgeError, Core,
    bridge::job,
    schema::{REMOVALS, Removal},
    writer::Input,
};

const RETRY_PAUSE: Duration = Duration::from_mins(1);

pub type Job = Box<dyn FnOnce(&mut Worker) + Send>;
/// Returns the folders of all workspaces, and of their worktrees.
pub type Folders = Box<dyn Fn() -> Vec<PathBuf> + Send>;

pub struct Worker {
    store: Arc<Path>,
    writer: flume::Sender<Input>,
    /// A backup holds this for reading, so that no file that it needs is removed meanwhile.
    backups: Arc<RwLock<()>>,
    folders: Folders,
    partial: HashMap<FileKey, PartialFile>,
    next_sweep: Option<Instant>,
    pub is_running: bool,
}

impl Worker {
    pub fn new(
        store: Arc<Path>,
        writer: flume::Sender<Input>,
        backups: Arc<RwLock<()>>,
        folders: Folders,
    ) -> Worker {
        let partial = HashMap::new();
        Worker { store, writer, backups, folders, partial, next_sweep: None, is_running: true }
    }

    pub fn run(mut self, jobs: &Receiver<Job>) {
        while self.is_running {
            let job = match self.next_sweep {
                Some(deadline) => jobs.recv_deadline(deadline),
                None => jobs.recv().map_err(RecvTimeoutError::from),
            };
            match job {
                Ok(job) => job(&mut self),
                Err(RecvTimeoutError::Timeout) => drop(self.sweep()),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Runs `work` on the writer's thread, and waits for its commit.
    fn commit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core) -> Result<T, BridgeError> + Send + 'static,
    ) -> Result<T, BridgeError> {
        let (input, outcome) = job(work, |result, _| result);
        self.writer.send(input).ok();
        outcome.wait()
    }

    /// Returns how many bytes of the file there are now.
    pub fn upload(
        &mut self,
        workspace: &WorkspaceId,
        Upload { file, offset }: &Upload,
        body: &[u8],
    ) -> Result<u64, BridgeError> {
        file.check()?;
        if body.len() > limits::BODY_BYTES {
            return Err(BridgeError::LongBody);
        }
        if offset.saturating_add(body.len() as u64) > file.size {
            return Err(BridgeError::BadRequest("the body ends past the file's size".into()));
        }
        let key = FileKey::of(workspace, file);
        if body.is_empty() || !self.partial.contains_key(&key) {
            // A body that was in flight at a cancellation must not begin the upload again.
            let may_be_new = body.is_empty() || *offset == 0;
            match self.begin(workspace, file, may_be_new)? {
                Begun::No => return Ok(0),
                Begun::Whole => return Ok(file.size),
                Begun::New => {
                    self.partial.remove(&key);
                    blocks::remove(&self.folder(), &key).map_err(BridgeError::FileIo)?;
                }
                Begun::Partial => {}
            }
        }
        self.continue_upload(workspace, file, *offset, body)
    }

    /// Adds `body` to an upload that has begun. If that fails, the upload is removed.
    fn continue_upload(
        &mut self,
        workspace: &WorkspaceId,
        file: &Attachment,
        offset: u64,
        body: &[u8],
    ) -> Result<u64, BridgeError> {
        let key = FileKey::of(workspace, file);
        let partial = match self.partial.remove(&key) {
            Some(partial) => Ok(partial),
            None => PartialFile::resume(StoredFile::new(&self.store, workspace, file)),
        };
        match partial.and_then(|partial| self.write(partial, file.size, offset, body)) {
            Ok(partial) if partial.received() < file.size => {
                let received = partial.received();
                self.partial.insert(key, partial);
                Ok(received)
            }
            Ok(_) => {
                let (workspace, id) = (workspace.clone(), file.id.clone());
                self.commit(move |core| core.finish_upload(&workspace, &id))?;
                Ok(file.size)
            }
            Err(error) => {
                tracing::warn!("cannot write to {}: {error}", self.folder().display());
                // After a failed sync, bytes can read back well and yet not be on disk.
                blocks::remove(&self.folder(), &key).ok();
                self.cancel(workspace.clone(), file.id.clone()).ok();
                Err(if is_full(&error) {
                    BridgeError::DiskFull
                } else {
                    BridgeError::FileIo(error)
                })
            }
        }
    }

    fn begin(
        &mut self,
        workspace: &WorkspaceId,
        file: &Attachment,
        may_be_new: bool,
    ) -> Result<Begun, BridgeError> {
        // With no `serve`, this is the only time at which uploads expire.
        if self.next_sweep.is_none() {
            self.sweep().ok();
        }
        self.sweep_within(UPLOAD_LIFETIME.unsigned_abs());
        let (workspace, file) = (workspace.clone(), file.clone());
        self.commit(move |core| core.begin_upload(&workspace, &file, may_be_new))
    }

    /// Writes the part of `body` that joins on to `partial`, and syncs the file if it is then whole.
    fn write(
        &self,
        mut partial: PartialFile,
        size: u64,
        offset: u64,
        body: &[u8],
    ) -> io::Result<PartialFile> {
        check_room(&rustix::fs::statvfs(self.folder())?, size - partial.received())?;
        let known = partial.received().checked_sub(offset);
        if let Some(new) = known.and_then(|known| body.get(known as usize..)) {
            partial.append(new)?;
        }
        if partial.received() == size {
            partial.sync()?;
        }
        Ok(partial)
    }

    pub fn cancel(&mut self, workspace: WorkspaceId, id: FileId) -> Result<(), BridgeError> {
        self.commit(move |core| {
            core.check_served(&workspace)?;
            Ok(core.cancel_upload(&workspace, &id)?)
        })?;
        self.sweep()
    }

    /// Expires uploads, and removes the bytes and the copies of every file that has lost its row.
    /// A failure is logged, and tried again later. A copy that remains is reported only once, since
    /// its agent could otherwise make every later deletion fail.
    pub fn sweep(&mut self) -> Result<(), BridgeError> {
        self.next_sweep = None;
        let swept = self.try_sweep();
        if let Err(error) = &swept {
            tracing::warn!("cannot remove deleted files: {error}");
            self.sweep_within(RETRY_PAUSE);
        }
        swept
    }

    fn try_sweep(&mut self) -> Result<(), BridgeError> {
        let (next_expiry, removals) =
            self.commit(|core| Ok((core.expire_uploads()?, core.store.all(REMOVALS)?)))?;
        if let Some(time) = next_expiry {
            self.sweep_within(time.unsigned_abs());
        }
        for removal in &removals {
            self.partial.remove(&removal.key);
        }
        if removals.is_empty() {
            return Ok(());
        }
        let backups = self.backups.clone();
        let Ok(_no_backup) = backups.try_write() else {
            self.sweep_within(RETRY_PAUSE);
            return Ok(());
        };
        let copies_removed = remove_copies(&removals, &self.folders);
        self.remove_bytes(&removals).map_err(BridgeError::FilesRemain)?;
        self.commit(move |core| {
            removals.iter().for_each(|removal| core.store.remove(REMOVALS, &removal.key));
            Ok(())
        })?;
        copies_removed
    }

    fn remove_bytes(&self, removals: &[Removal]) -> io::Result<()> {
        let mut removed = Ok(());
        for removal in removals {
            removed = removed.and(blocks::remove(&self.folder(), &removal.key));
        }
        removed?;
        blocks::make_folder(&self.folder())?;
        std::fs::File::open(self.folder())?.sync_all()
    }

    fn sweep_within(&mut self, time: Duration) {
        let deadline = Instant::now() + time.min(UPLOAD_LIFETIME.unsigned_abs());
        self.next_sweep = Some(self.next_sweep.map_or(deadline, |next| next.min(deadline)));
    }

    fn folder(&self) -> PathBuf {
        StoredFile::folder_beside(&self.store)
    }
}

/// Removes all that it can. The error names the first folder that remains, and the log names each.
fn remove_copies(removals: &[Removal], folders: &Folders) -> Result<(), BridgeError> {
    let (mut remaining, folders) = (Vec::new(), LazyCell::new(folders));
    for Removal { key, copies } in removals {
        let gone = copies.iter().filter(|base| !copies::folder_of(base, key).exists());
        let moved: Vec<_> = gone.flat_map(|base| copies::find_moved(base, key, &folders)).collect();
        for base in copies.iter().chain(&moved) {
            if let Err(error) = copies::remove(base, key) {
                let folder = copies::folder_of(base, key);
                tracing::warn!("cannot remove the copy in {}: {error}", folder.display());
                remaining.push(format!("{} ({error})", folder.display()));
            }
        }
    }
    match remaining.as_slice() {
        [] => Ok(()),
        [only] => Err(BridgeError::CopyRemains(only.clone())),
        [first, rest @ ..] => {
            Err(BridgeError::CopyRemains(format!("{first}, and {} more", rest.len())))
        }
    }
}

fn is_full(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
