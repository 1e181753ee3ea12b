//! The one thread that writes. It takes all the work that is waiting, commits it with one fsync,
//! and only then publishes events and answers callers.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use flume::{Receiver, RecvTimeoutError, WeakSender};
use mship_protocol::{Malformed, MessageId, Receipt, ReceiptStatus, Submission, WorkspaceId};
use tokio::sync::oneshot;

use crate::{
    BridgeError, Core, Event, Now, Sender, WorkspaceEvent,
    reorder::{Held, Reorder},
    store::{Rows, StoreError},
};

/// A group ends after this long or this much, so that a flood neither delays the first in line
/// nor fills memory.
const GROUP_TIME: Duration = Duration::from_millis(10);
const GROUP_BYTES: usize = 4 << 20;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A callback for after the commit that covers its work. It gets the committed rows.
pub(crate) type Completion = Box<dyn FnOnce(Result<&Rows, &StoreError>) + Send>;
pub(crate) type Subscriber = Box<dyn FnMut(&[Event]) + Send>;

pub(crate) enum Input {
    Delivery(Box<Delivery>),
    Job(Box<dyn FnOnce(&mut Core) -> Completion + Send>),
    Subscribe(Subscriber, oneshot::Sender<Result<(), BridgeError>>),
    Stop,
}

/// A publish to an inbox.
pub(crate) struct Delivery {
    pub workspace: WorkspaceId,
    pub sender: Sender,
    pub submission: Result<Submission, Malformed>,
    pub done: oneshot::Sender<Result<Receipt, BridgeError>>,
}

/// A delivery that has its status, subject to the commit.
struct Accepted {
    workspace: WorkspaceId,
    id: Option<MessageId>,
    status: Result<ReceiptStatus, BridgeError>,
    done: oneshot::Sender<Result<Receipt, BridgeError>>,
}

pub(crate) struct Writer {
    core: Core,
    inputs: Receiver<Input>,
    own_queue: WeakSender<Input>,
    subscribers: Vec<Subscriber>,
    reorder: Reorder<Delivery>,
    accepted: Vec<Accepted>,
    completions: Vec<Completion>,
}

impl Writer {
    pub fn new(core: Core, inputs: Receiver<Input>, own_queue: WeakSender<Input>) -> Writer {
        let (subscribers, accepted, completions) = Default::default();
        Writer {
            core,
            inputs,
            own_queue,
            subscribers,
            reorder: Reorder::new(),
            accepted,
            completions,
        }
    }

    pub fn run(mut self) -> Result<(), StoreError> {
        let mut running = true;
        while running {
            self.watch_agents();
            let mut next = self.wait();
            let began = Instant::now();
            self.begin();
            while let Some(input) = next.take() {
                running = self.apply(input);
                let is_full = self.core.store.buffered_bytes() >= GROUP_BYTES;
                if running && !is_full && began.elapsed() < GROUP_TIME {
                    next = self.inputs.try_recv().ok();
                }
            }
            self.commit();
        }
        self.core.scrubber.finish(&mut self.core.store)
    }

    /// Sleeps until there is input, or until a deadline and then returns none.
    fn wait(&self) -> Option<Input> {
        // No deadline can be dealt with while the store is failing, so those wait between tries.
        let retry = self.core.store.check().err().map(|_| self.core.now.uptime + RETRY_PAUSE);
        let Some(deadline) = self
            .core
            .deadline()
            .map(|it| it.max(retry.unwrap_or(it)))
            .into_iter()
            .chain(self.reorder.deadline())
            .chain(self.core.scrubber.deadline)
            .min()
        else {
            return Some(self.inputs.recv().unwrap_or(Input::Stop));
        };
        match self.inputs.recv_timeout(deadline.saturating_sub(Now::read().uptime)) {
            Ok(input) => Some(input),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Input::Stop),
        }
    }

    fn begin(&mut self) {
        self.core.now = Now::read();
        if self.core.store.check().is_err() && self.core.recover().is_ok() {
            tracing::info!("reopened the store");
        }
        self.core.on_deadlines();
        self.deliver_overdue();
    }

    /// Returns whether to go on.
    fn apply(&mut self, input: Input) -> bool {
        match input {
            Input::Delivery(delivery) => self.admit(*delivery),
            Input::Job(job) => self.completions.push(job(&mut self.core)),
            Input::Subscribe(mut subscriber, done) => {
                // The subscriber must not see uncommitted state, nor anything twice.
                self.commit();
                let sent = self.core.retained().map(|events| subscriber(&events));
                self.subscribers.push(subscriber);
                done.send(sent).ok();
            }
            Input::Stop => return false,
        }
        true
    }

    /// Delivers a message, unless it has to wait for the one before it.
    fn admit(&mut self, delivery: Delivery) {
        let Ok(Submission { id, prev: Some(prev), text, .. }) = &delivery.submission else {
            return self.deliver(delivery);
        };
        let name = |id: &MessageId| (delivery.workspace.clone(), id.clone());
        let mut is_missing = |id: &MessageId| {
            let mailbox = self.core.mailbox(&delivery.workspace);
            mailbox.is_ok_and(|mailbox| matches!(mailbox.history().has(id), Ok(false)))
        };
        let is_early = is_missing(prev) && id.as_ref().is_none_or(is_missing);
        if !is_early || self.reorder.was_rejected(&name(prev)) {
            return self.deliver(delivery);
        }
        let (id, prev) = (id.as_ref().map(name), name(prev));
        let bytes = text.as_ref().map_or(0, String::len);
        self.reorder.hold(Held { id, prev, bytes, item: delivery }, self.core.now.uptime);
        self.deliver_overdue();
    }

    fn deliver_overdue(&mut self) {
        while let Some(delivery) = self.reorder.overdue(self.core.now.uptime) {
            self.deliver(delivery);
        }
    }

    /// Puts a message into its mailbox, and after it those that waited for it.
    fn deliver(&mut self, first: Delivery) {
        let mut queue = VecDeque::from([first]);
        while let Some(Delivery { workspace, sender, submission, done }) = queue.pop_front() {
            let (id, status) = self.core.accept(&workspace, &sender, submission);
            if let (Some(id), Ok(status)) = (&id, &status) {
                let stored = matches!(status, ReceiptStatus::Stored { .. });
                queue.extend(self.reorder.release_after((workspace.clone(), id.clone()), stored));
            }
            self.accepted.push(Accepted { workspace, id, status, done });
        }
    }

    fn commit(&mut self) {
        let (mut events, outcome) = match self.core.commit() {
            Ok(events) => (events, Ok(())),
            Err(error) => {
                tracing::error!("{error}");
                (Vec::new(), Err(error))
            }
        };

        let mut acknowledgements = Vec::with_capacity(self.accepted.len());
        for Accepted { workspace, id, status, done } in self.accepted.drain(..) {
            let status = outcome.clone().map_err(BridgeError::from).and(status);
            let published = match &status {
                Ok(status) => Some(status.clone()),
                Err(error) => error.is_transient().then(|| error.receipt_status()),
            };
            let receipt = |status| Receipt { id: id.clone(), status };
            events.extend(
                published
                    .map(|it| Event::Workspace(workspace, WorkspaceEvent::Receipt(receipt(it)))),
            );
            acknowledgements.push((done, status.map(receipt)));
        }

        if events.iter().any(Event::is_deletion) {
            self.core.scrubber.request();
        }
        self.scrub();
        if !events.is_empty() {
            self.subscribers.iter_mut().for_each(|subscriber| subscriber(&events));
        }
        for (done, receipt) in acknowledgements {
            done.send(receipt).ok();
        }
        for completion in self.completions.drain(..) {
            completion(outcome.as_ref().map(|()| &*self.core.store));
        }
    }

    fn scrub(&mut self) {
        let queue = self.own_queue.clone();
        // A queue that is full wakes the writer anyway.
        let wake = move || {
            drop(queue.upgrade().map(|it| it.try_send(Input::Job(Box::new(|_| Box::new(|_| {}))))))
        };
        self.core.scrubber.run(&mut self.core.store, self.core.now.uptime, wake);
    }

    fn watch_agents(&mut self) {
        for process in self.core.agents.unwatched.drain(..) {
            let queue = self.own_queue.clone();
            let job = Input::Job(Box::new(move |core| {
                core.process_exited(process);
                Box::new(|_| {})
            }));
            let report = move || drop(queue.upgrade().map(|queue| queue.send(job)));
            if let Err(error) = process.on_exit(report) {
                tracing::warn!("cannot watch process {}: {error}", process.pid);
            }
        }
    }
}
