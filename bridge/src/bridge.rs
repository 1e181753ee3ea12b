//! The handle through which links and commands reach the writer.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
    thread,
};

use mship_protocol::{
    Malformed, Receipt, State, Submission, WorkspaceId,
    requests::{
        host::WorkspaceStatus,
        operator::{ChangePage, Sync},
        store::{BackedUp, Incident},
    },
};
use tokio::sync::{Semaphore, oneshot, watch};

use crate::{
    BridgeError, Caller, Context, Core, Event, History, Keyring, Now, Sender,
    files::{self, Files},
    incident,
    schema::{HEAD, MIGRATIONS},
    store::{Rows, Store, StoreError, StoreErrorKind},
    writer::{Delivery, Input, Writer},
};

/// How many snapshots are read at once. Each keeps old pages from being reused.
const READERS: usize = 4;

/// How much work may wait for the writer before senders are made to wait.
const QUEUE: usize = 2048;

/// A running bridge. Clones share it.
///
/// Work is applied in the order in which it was queued. Dropping a future does not undo work that it
/// has queued.
#[derive(Clone)]
pub struct Bridge {
    queue: flume::Sender<Input>,
    keyring: Arc<Keyring>,
    readers: Arc<Semaphore>,
    pub(crate) files: Arc<Files>,
    ended: watch::Receiver<Option<Result<(), StoreError>>>,
}

impl Bridge {
    /// Opens the store at `path` and starts the writer's thread, or returns none if another process
    /// has the store. `workspaces` is called under the store's lock. Blocks for one commit.
    /// `folders` returns where workspaces are at that time, to find copies of files after a move.
    pub fn start<E: From<StoreError> + From<BridgeError>>(
        path: &Path,
        workspaces: impl FnOnce() -> Result<Vec<WorkspaceId>, E>,
        folders: impl Fn() -> Vec<PathBuf> + Send + 'static,
    ) -> Result<Option<Bridge>, E> {
        let store = match Store::open(path, MIGRATIONS) {
            Err(StoreError { kind: StoreErrorKind::Locked, .. }) => return Ok(None),
            store => store?,
        };
        let core = Core::open(store, workspaces()?, Now::read())?;
        let (keyring, panicked) = (core.keyring.clone(), core.store.fail(StoreErrorKind::Bug));
        let (queue, inputs) = flume::bounded(QUEUE);
        let writer = Writer::new(core, inputs.clone(), queue.downgrade());
        let (report, ended) = watch::channel(None);
        let run = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| writer.run()));
            report.send_replace(Some(outcome.unwrap_or(Err(panicked))));
            // Dropping what comes from now on is what tells its senders that nobody will answer.
            inputs.iter().for_each(drop);
        };
        let spawned = thread::Builder::new().name("writer".into()).spawn(run);
        let files = spawned.and_then(|_| Files::start(path, queue.clone(), Box::new(folders)));
        let files =
            files.map_err(|error| StoreError { path: path.to_owned(), kind: error.into() })?.into();
        Ok(Some(Bridge { queue, keyring, readers: Semaphore::new(READERS).into(), files, ended }))
    }

    pub fn keyring(&self) -> &Arc<Keyring> {
        &self.keyring
    }

    /// Hands over a publish to an inbox. This waits for room in the queue, and the result waits for
    /// the commit. The receipt is `stored` or a final rejection, and subscribers get it too. An error
    /// means that the publish must not be acknowledged.
    pub async fn submit(
        &self,
        workspace: WorkspaceId,
        sender: Sender,
        submission: Result<Submission, Malformed>,
    ) -> Pending<Receipt> {
        let (done, receipt) = oneshot::channel();
        let delivery = Delivery { workspace, sender, submission, done };
        self.send(Input::Delivery(Box::new(delivery))).await;
        Pending(receipt)
    }

    /// Runs `job` on the writer's thread, where it must be brief. If it fails, it has written
    /// nothing. Its result is withheld until all that it read or wrote is on disk.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Core) -> Result<T, BridgeError> + Send + 'static,
    ) -> Result<T, BridgeError> {
        self.queue(job, |result, _| result).await.await
    }

    /// Like [`Bridge::run`] for a request. That its agent is there is kept even if `handle` fails.
    pub async fn handle<T: Send + 'static>(
        &self,
        caller: Caller,
        handle: impl FnOnce(&mut Context) -> Result<T, BridgeError> + Send + 'static,
    ) -> Result<T, BridgeError> {
        self.run(move |core| Ok(core.context(&caller)?.transact(handle))).await?
    }

    /// Like [`Bridge::read`] for a request.
    pub async fn handle_read<T: Send + 'static>(
        &self,
        caller: Caller,
        read: impl FnOnce(History) -> Result<T, BridgeError> + Send + 'static,
    ) -> Result<T, BridgeError> {
        let check = move |core: &mut Core| Ok(core.context(&caller)?.mailbox()?.id().clone());
        self.read_snapshot(check, |id, rows| with_history(rows, &id, read)).await
    }

    /// Answers `sync`, after starting a new epoch if the caller's cursor shows a rollback.
    pub async fn sync(&self, caller: Caller, call: Sync) -> Result<ChangePage, BridgeError> {
        let check = move |core: &mut Core| {
            let id = core.context(&caller)?.mailbox()?.id().clone();
            core.check_cursor(&caller, &call)?;
            Ok((id, call))
        };
        let read = |(id, call), rows: &Rows| with_history(rows, &id, |it| Ok(it.sync(&call)?));
        self.read_snapshot(check, read).await
    }

    /// Queues `job`, and does not wait for it.
    pub async fn spawn(&self, job: impl FnOnce(&mut Core) + Send + 'static) {
        let job = |core: &mut Core| {
            job(core);
            Ok(())
        };
        drop(self.queue(job, |(), _| ()).await);
    }

    /// Runs `read` on a snapshot of a mailbox, off the writer's thread. The snapshot has all that
    /// was queued before.
    pub async fn read<T: Send + 'static>(
        &self,
        id: WorkspaceId,
        read: impl FnOnce(History) -> Result<T, BridgeError> + Send + 'static,
    ) -> Result<T, BridgeError> {
        let check = move |core: &mut Core| core.check_served(&id).map(|()| id);
        self.read_snapshot(check, |id, rows| with_history(rows, &id, read)).await
    }

    /// The status of each workspace that `select` returns.
    pub async fn statuses(
        &self,
        select: impl FnOnce(&Core) -> Vec<WorkspaceId> + Send + 'static,
    ) -> Result<Vec<(WorkspaceId, WorkspaceStatus)>, BridgeError> {
        let listeners = |core: &mut Core| -> Result<Vec<_>, _> {
            let ids = select(core);
            let current = |id| {
                core.reap(&id, None)?;
                let served = &core.workspaces[&id];
                Ok((
                    served.listener(&core.agents, core.now),
                    served.with_agents(State::default()).agents,
                    id,
                ))
            };
            ids.into_iter().map(current).collect()
        };
        let read = |listeners: Vec<_>, rows: &Rows| {
            let status = |(listener, agents, id)| {
                let state =
                    with_history(rows, &id, |history| Ok(State { agents, ..history.state() }))?;
                Ok((id, WorkspaceStatus { state, listener }))
            };
            listeners.into_iter().map(status).collect()
        };
        self.read_snapshot(listeners, read).await
    }

    /// Reads every row of the store, and returns what has happened to it lately.
    pub async fn verify(&self) -> Result<Option<Incident>, BridgeError> {
        let verify =
            |now, rows: &Rows| Ok(rows.verify().and_then(|()| incident::recent(rows, now))?);
        self.read_snapshot(|core| Ok(core.now.wall), verify).await
    }

    /// Writes a consistent copy of the store to `path`, and of its files beside that.
    pub async fn back_up(&self, path: PathBuf) -> Result<BackedUp, BridgeError> {
        let paused = self.files.pause_removals().await;
        // The store comes last, so a backup that has one is whole.
        let copy = move |(), rows: &Rows| {
            let _paused = paused;
            let backed_up = files::back_up(rows, &path)?;
            rows.copy_to(&path)?;
            Ok(backed_up)
        };
        let copied = self.read_snapshot(|_| Ok(()), copy).await;
        self.sweep_files().await.ok();
        copied
    }

    async fn read_snapshot<A: Send + 'static, T: Send + 'static>(
        &self,
        prepare: impl FnOnce(&mut Core) -> Result<A, BridgeError> + Send + 'static,
        read: impl FnOnce(A, &Rows) -> Result<T, BridgeError> + Send + 'static,
    ) -> Result<T, BridgeError> {
        let _permit = self.readers.acquire().await;
        let (prepared, rows) = self.queue(prepare, |it, rows| (it, rows.clone())).await.await?;
        let panicked = rows.fail(StoreErrorKind::Bug);
        tokio::task::spawn_blocking(move || read(prepared, &rows)).await.map_err(|_| panicked)?
    }

    async fn queue<A: Send + 'static, T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Core) -> Result<A, BridgeError> + Send + 'static,
        finish: fn(A, &Rows) -> T,
    ) -> Pending<T> {
        let (input, outcome) = self::job(job, finish);
        self.send(input).await;
        outcome
    }

    /// Calls `subscriber` with the retained events, and from then on with the events of each
    /// commit. It runs on the writer's thread, so it must not wait for the bridge or the network.
    pub async fn subscribe(
        &self,
        subscriber: impl FnMut(&[Event]) + Send + 'static,
    ) -> Result<(), BridgeError> {
        let (done, outcome) = oneshot::channel();
        self.send(Input::Subscribe(Box::new(subscriber), done)).await;
        Pending(outcome).await
    }

    /// Finishes the queued work and closes the store.
    pub async fn stop(&self) -> Result<(), StoreError> {
        self.files.stop().await;
        self.send(Input::Stop).await;
        self.stopped().await
    }

    /// Waits until the writer has ended and the store is closed. Cancel safe.
    pub async fn stopped(&self) -> Result<(), StoreError> {
        let mut ended = self.ended.clone();
        let outcome = ended.wait_for(Option::is_some).await;
        outcome.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    /// If the writer has ended, the input is dropped, which its [`Pending`] reports.
    async fn send(&self, input: Input) {
        self.queue.send_async(input).await.ok();
    }
}

/// `work` as the writer's input. `finish` gets its result and the rows, after the commit.
pub(crate) fn job<A: Send + 'static, T: Send + 'static>(
    work: impl FnOnce(&mut Core) -> Result<A, BridgeError> + Send + 'static,
    finish: fn(A, &Rows) -> T,
) -> (Input, Pending<T>) {
    let (done, outcome) = oneshot::channel();
    let input = Input::Job(Box::new(move |core| {
        let result = core.transact(work);
        Box::new(move |commit| {
            let commit = commit.map_err(|error| error.clone().into());
            done.send(commit.and_then(|rows| Ok(finish(result?, rows)))).ok();
        })
    }));
    (input, Pending(outcome))
}

fn with_history<T>(
    rows: &Rows,
    id: &WorkspaceId,
    read: impl FnOnce(History) -> Result<T, BridgeError>,
) -> Result<T, BridgeError> {
    read(History { store: rows, id, head: &rows.need(HEAD.of(id), &())? })
}

/// The outcome of queued work, known after its commit. Cancel safe.
pub struct Pending<T>(oneshot::Receiver<Result<T, BridgeError>>);

impl<T> Pending<T> {
    /// Blocks the thread, which must not be the runtime's.
    pub(crate) fn wait(self) -> Result<T, BridgeError> {
        self.0.blocking_recv().unwrap_or(Err(BridgeError::Stopped))
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, BridgeError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map(|outcome| outcome.unwrap_or(Err(BridgeError::Stopped)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_on_the_writer_is_not_taken_for_damage() {
        let home = tempfile::tempdir().unwrap();
        let start = || {
            let served = || Ok::<_, BridgeError>(Vec::new());
            let try_start = || Bridge::start(&home.path().join("store"), served, Vec::new).unwrap();
            std::iter::repeat_with(try_start).flatten().next().unwrap()
        };
        let bridge = start();
        bridge.spawn(|_| panic!("a bug")).await;
        assert!(matches!(bridge.stopped().await.unwrap_err().kind, StoreErrorKind::Bug));
        assert!(matches!(bridge.run(|_| Ok(())).await, Err(BridgeError::Stopped)));
        assert!(start().verify().await.unwrap().is_none());
    }
}
