//! The handle through which links and commands reach the writer.

use std::{
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
    thread,
};

use mship_protocol::{Call, Malformed, Receipt, Request, Response, Submission, WorkspaceId};
use tokio::sync::{oneshot, watch};

use crate::{
    Core, Event, Refusal, Sender,
    calls::{Access, Context, Routes},
    store::{Fault, Store, StoreError},
    writer::{Delivery, Input, Writer},
};

/// How much work may wait for the writer before senders are made to wait.
const QUEUE: usize = 2048;

/// A running bridge. Clones share it.
///
/// Work is applied in the order in which it was queued. The methods that return a future from a
/// future wait first for room in the queue, then for the commit, so that a link can keep many in
/// flight. Dropping the second future does not undo the work.
#[derive(Clone)]
pub struct Bridge {
    queue: flume::Sender<Input>,
    routes: Arc<Routes>,
    ended: watch::Receiver<Option<Result<(), StoreError>>>,
}

impl Bridge {
    /// Starts the writer's thread on `store`. Blocks for one commit.
    pub fn start(
        store: Store,
        workspaces: impl IntoIterator<Item = WorkspaceId>,
    ) -> Result<Bridge, StoreError> {
        let path = store.path().to_owned();
        let (queue, inputs) = flume::bounded(QUEUE);
        let writer = Writer::new(Core::open(store, workspaces)?, inputs.clone(), queue.downgrade());
        let (report, ended) = watch::channel(None);
        let failed = |fault| StoreError { path: path.clone(), fault };
        // redb trusts the pages of a file that was closed cleanly, and panics on a bad one.
        let panicked = failed(Fault::Damaged("reading it failed unexpectedly".into()));
        let run = move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| writer.run()));
            report.send_replace(Some(outcome.map_err(|_| panicked)));
            // Dropping what comes from now on is what tells its senders that nobody will answer.
            inputs.iter().for_each(drop);
        };
        let spawned = thread::Builder::new().name("writer".into()).spawn(run);
        spawned.map_err(|error| failed(Fault::Io(error.to_string())))?;
        Ok(Bridge { queue, routes: Arc::new(Routes::standard()), ended })
    }

    /// Hands over a publish to an inbox. The receipt, which is also told to every outlet, is
    /// `stored` or a final rejection. An error means that the publish must not be acknowledged.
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

    /// Hands over the payload of a publish to `request/<client>`.
    pub async fn request(
        &self,
        workspace: Option<WorkspaceId>,
        sender: Sender,
        payload: &[u8],
    ) -> impl Future<Output = Response> + Send + use<> {
        let request = serde_json::from_slice::<Request>(payload);
        let id = request.as_ref().ok().map(|request| request.id.clone());
        let routes = self.routes.clone();
        let job = move |core: &mut Core| {
            let request = request.map_err(|error| Refusal::BadRequest(error.to_string()))?;
            routes.dispatch(core, workspace, sender, request)
        };
        let result = self.queue(job).await;
        async move { Response::new(id, result.await.map_err(|refusal| refusal.cause())) }
    }

    /// Adds an operation to those that requests can name.
    pub fn route<C: Call>(
        &self,
        access: Access,
        handler: impl Fn(&mut Context, C) -> Result<C::Output, Refusal> + Send + Sync + 'static,
    ) {
        self.routes.add(access, handler);
    }

    /// Runs `job` on the writer's thread, where it must be brief. Its result is withheld until
    /// all that it read or wrote is on disk.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Core) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.queue(job).await.await
    }

    /// Like [`Bridge::run`], in two steps.
    pub async fn queue<T: Send + 'static, F>(&self, job: F) -> Pending<T>
    where
        F: FnOnce(&mut Core) -> Result<T, Refusal> + Send + 'static,
    {
        let (done, result) = oneshot::channel();
        let job = Input::Job(Box::new(move |core| {
            let result = job(core);
            Box::new(move |commit| {
                done.send(commit.map_err(|error| error.clone().into()).and(result)).ok();
            })
        }));
        self.send(job).await;
        Pending(result)
    }

    /// Gives `outlet` what is [retained](Core::retained) now, and from then on the events of each
    /// commit. It runs on the writer's thread, so it must not wait for the bridge or the network.
    pub async fn listen(
        &self,
        outlet: impl FnMut(&[Event]) + Send + 'static,
    ) -> Result<(), Refusal> {
        let (done, told) = oneshot::channel();
        self.send(Input::Listen(Box::new(outlet), done)).await;
        Pending(told).await
    }

    /// Finishes the queued work and closes the store.
    pub async fn stop(&self) -> Result<(), StoreError> {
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

/// The outcome of queued work, known after its commit. Cancel safe.
pub struct Pending<T>(oneshot::Receiver<Result<T, Refusal>>);

impl<T> Future for Pending<T> {
    type Output = Result<T, Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map(|outcome| outcome.unwrap_or(Err(Refusal::Stopped)))
    }
}
