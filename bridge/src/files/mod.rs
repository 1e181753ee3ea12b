//! The files of messages. Their bytes are in a folder beside the store, which has a row for each.
//!
//! No byte passes the writer's thread. The `worker` writes and removes files, and downloads are read
//! on other threads. A file's row says that it is whole only after its bytes are synced, and a
//! message can take only such a file. `blocks` has the format on disk, and `copies` the agents' copies.

mod blocks;
mod copies;
pub(crate) mod rows;
#[cfg(test)]
mod tests;
mod worker;

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
    thread,
};

use mship_protocol::{
    Attachment, FileId, WorkspaceId, limits, preview,
    requests::{
        files::{Download, Upload, Uploaded},
        store::BackedUp,
    },
};
use rustix::fs::StatVfs;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, Semaphore, oneshot};

use crate::{
    Bridge, BridgeError,
    schema::{FILES, FileStage, HEAD},
    store::{Order, Rows},
    writer::Input,
};
pub use blocks::StoredFile;
pub use copies::{AgentCopy, COPIES, open_folder};
use worker::{Folders, Job, Worker};

/// How much work may wait for the worker before senders are made to wait.
const QUEUE: usize = 64;

/// How many downloads are read at once.
const READERS: usize = 4;

/// Uploads and copies leave this much of the disk free, so that the store can still take messages.
const RESERVE_BYTES: u64 = 32 << 20;

/// How many lost files a backup names, which keeps its response within a packet.
const NAMED_LOSSES: usize = 100;

/// The handle of the worker.
pub(crate) struct Files {
    store: Arc<Path>,
    queue: flume::Sender<Job>,
    readers: Semaphore,
    backups: Arc<RwLock<()>>,
}

impl Files {
    pub fn start(
        store: &Path,
        writer: flume::Sender<Input>,
        folders: Folders,
    ) -> io::Result<Files> {
        let (store, backups): (Arc<Path>, Arc<_>) = (store.into(), Arc::default());
        let (queue, jobs) = flume::bounded(QUEUE);
        let worker = Worker::new(store.clone(), writer, Arc::clone(&backups), folders);
        thread::Builder::new().name("files".into()).spawn(move || {
            catch_unwind(AssertUnwindSafe(|| worker.run(&jobs))).ok();
            // Dropping what comes from now on is what tells its senders that nobody will answer.
            jobs.iter().for_each(drop);
        })?;
        Ok(Files { store, queue, readers: Semaphore::new(READERS), backups })
    }

    /// The first poll queues `work`.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Worker) -> T + Send + 'static,
    ) -> Result<T, BridgeError> {
        let (done, outcome) = oneshot::channel();
        let job = move |worker: &mut Worker| drop(done.send(work(worker)));
        self.queue.send_async(Box::new(job)).await.ok();
        outcome.await.map_err(|_| BridgeError::Stopped)
    }

    /// Finishes the queued work. No file is written or removed after this.
    pub async fn stop(&self) {
        self.run(|worker| worker.is_running = false).await.ok();
    }

    /// No file is removed while the guard lives.
    pub async fn pause_removals(&self) -> OwnedRwLockReadGuard<()> {
        self.backups.clone().read_owned().await
    }
}

impl Bridge {
    /// Bodies are written in the order in which these futures are first polled.
    pub async fn upload(
        &self,
        workspace: WorkspaceId,
        call: Upload,
        body: Vec<u8>,
    ) -> Result<Uploaded, BridgeError> {
        let received = self.files.run(move |worker| worker.upload(&workspace, &call, &body));
        Ok(Uploaded { received: received.await?? })
    }

    pub async fn cancel_upload(
        &self,
        workspace: WorkspaceId,
        file: FileId,
    ) -> Result<(), BridgeError> {
        self.files.run(move |worker| worker.cancel(workspace, file)).await?
    }

    /// Returns the result and its body.
    pub async fn download(
        &self,
        workspace: WorkspaceId,
        Download { file, offset, length }: Download,
    ) -> Result<(Attachment, Vec<u8>), BridgeError> {
        if length > limits::BODY_BYTES {
            return Err(BridgeError::LongBody);
        }
        let found = self.find_file(&workspace, &file).await?;
        let stored = StoredFile::new(&self.files.store, &workspace, &found);
        let path = stored.path();
        let read = {
            let _permit = self.files.readers.acquire().await;
            tokio::task::spawn_blocking(move || stored.read(offset, length)).await
        };
        match read.map_err(|_| BridgeError::Stopped)? {
            Ok(body) => Ok((found, body)),
            Err(error) if blocks::is_damage(&error) => {
                // Its thread may have been deleted meanwhile.
                self.find_file(&workspace, &file).await?;
                tracing::error!("{} is damaged: {error}", path.display());
                Err(BridgeError::DamagedFile(file))
            }
            Err(error) => Err(BridgeError::FileIo(error)),
        }
    }

    async fn find_file(
        &self,
        workspace: &WorkspaceId,
        id: &FileId,
    ) -> Result<Attachment, BridgeError> {
        let (workspace, id) = (workspace.clone(), id.clone());
        self.run(move |core| Ok(core.whole_file(&workspace, &id)?.file)).await
    }

    /// Removes expired uploads, and the files of threads whose deletion was queued before.
    pub async fn sweep_files(&self) -> Result<(), BridgeError> {
        self.files.run(Worker::sweep).await?
    }
}

/// Fails unless `disk` can take `bytes` and still has its reserve.
fn check_room(disk: &StatVfs, bytes: u64) -> io::Result<()> {
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // Some file systems give no sizes.
    if disk.f_blocks > 0 && free < bytes.saturating_add(RESERVE_BYTES) {
        return Err(io::ErrorKind::StorageFull.into());
    }
    Ok(())
}

/// Copies every whole file of `rows` to beside the store `copy`.
pub(crate) fn back_up(rows: &Rows, copy: &Path) -> Result<BackedUp, BridgeError> {
    let mut backed_up = BackedUp::default();
    let folder = StoredFile::folder_beside(copy);
    blocks::make_folder(&folder).map_err(BridgeError::FileIo)?;
    for workspace in rows.workspaces_with(HEAD)? {
        for row in rows.scan(FILES.of(&workspace), .., Order::Ascending)? {
            let row = row?;
            if row.stage == FileStage::Partial {
                continue;
            }
            match StoredFile::new(rows.path(), &workspace, &row.file).copy_to(&folder) {
                // One lost file must not prevent every later backup.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    backed_up.lost += 1;
                    if backed_up.lost <= NAMED_LOSSES {
                        let name = preview(&row.file.name);
                        backed_up.first_lost.push(format!("the file {name:?} in '{workspace}'"));
                    }
                }
                copied => copied.map_err(BridgeError::FileIo)?,
            }
        }
    }
    std::fs::File::open(folder).and_then(|it| it.sync_all()).map_err(BridgeError::FileIo)?;
    Ok(backed_up)
}
