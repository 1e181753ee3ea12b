//! The one thread that writes. It takes all the work that is waiting, commits it with one fsync,
//! and only then tells anyone.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use flume::{Receiver, RecvTimeoutError, WeakSender};
use mship_protocol::{Malformed, MessageId, Receipt, Submission, Verdict, WorkspaceId};
use tokio::sync::oneshot;

use crate::{
    Core, Event, News, Now, Refusal, Sender,
    reorder::{Held, Reorder},
    store::StoreError,
};

/// A group ends after this long or this much, so that a flood neither delays the first in line
/// nor fills memory.
const GROUP_TIME: Duration = Duration::from_millis(10);
const GROUP_BYTES: usize = 4 << 20;

/// Learns whether the commit that covers its work succeeded.
pub(crate) type Completion = Box<dyn FnOnce(Result<(), &StoreError>) + Send>;
pub(crate) type Outlet = Box<dyn FnMut(&[Event]) + Send>;

pub(crate) enum Input {
    Delivery(Box<Delivery>),
    Job(Box<dyn FnOnce(&mut Core) -> Completion + Send>),
    Listen(Outlet, oneshot::Sender<Result<(), Refusal>>),
    Stop,
}

/// A publish to an inbox.
pub(crate) struct Delivery {
    pub workspace: WorkspaceId,
    pub sender: Sender,
    pub submission: Result<Submission, Malformed>,
    pub done: oneshot::Sender<Result<Receipt, Refusal>>,
}

/// A delivery that has its verdict, subject to the commit.
struct Judged {
    workspace: WorkspaceId,
    id: Option<MessageId>,
    verdict: Result<Verdict, Refusal>,
    done: oneshot::Sender<Result<Receipt, Refusal>>,
}

pub(crate) struct Writer {
    core: Core,
    inputs: Receiver<Input>,
    own_queue: WeakSender<Input>,
    outlets: Vec<Outlet>,
    reorder: Reorder<Delivery>,
    judged: Vec<Judged>,
    completions: Vec<Completion>,
}

impl Writer {
    pub fn new(core: Core, inputs: Receiver<Input>, own_queue: WeakSender<Input>) -> Writer {
        let (outlets, judged, completions) = Default::default();
        Writer { core, inputs, own_queue, outlets, reorder: Reorder::new(), judged, completions }
    }

    pub fn run(mut self) {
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
        self.scrub(true);
    }

    /// Sleeps until there is input, or until a deadline and then gives none.
    fn wait(&self) -> Option<Input> {
        let Some(deadline) = self.core.deadline().into_iter().chain(self.reorder.deadline()).min()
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
        self.core.expire_leases();
        self.deliver_overdue();
    }

    /// Says whether to go on.
    fn apply(&mut self, input: Input) -> bool {
        match input {
            Input::Delivery(delivery) => self.admit(*delivery),
            Input::Job(job) => self.completions.push(job(&mut self.core)),
            Input::Listen(mut outlet, done) => {
                // The outlet must not see uncommitted state, nor anything twice.
                self.commit();
                let told = self.core.retained().map(|events| outlet(&events));
                self.outlets.push(outlet);
                done.send(told.map_err(Refusal::from)).ok();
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
            mailbox.is_ok_and(|mailbox| matches!(mailbox.has(id), Ok(false)))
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
        let mut line = VecDeque::from([first]);
        while let Some(Delivery { workspace, sender, submission, done }) = line.pop_front() {
            let (id, verdict) = self.core.judge(&workspace, &sender, submission);
            if let (Some(id), Ok(verdict)) = (&id, &verdict) {
                let stored = matches!(verdict, Verdict::Stored { .. });
                line.extend(self.reorder.settle((workspace.clone(), id.clone()), stored));
            }
            self.judged.push(Judged { workspace, id, verdict, done });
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

        let mut acknowledgements = Vec::with_capacity(self.judged.len());
        for Judged { workspace, id, verdict, done } in self.judged.drain(..) {
            let verdict = outcome.clone().map_err(Refusal::from).and(verdict);
            let told = match &verdict {
                Ok(verdict) => Some(verdict.clone()),
                Err(refusal) => refusal.is_transient().then(|| refusal.verdict()),
            };
            let receipt = |verdict| Receipt { id: id.clone(), verdict };
            events.extend(told.map(|it| Event::Workspace(workspace, News::Receipt(receipt(it)))));
            acknowledgements.push((done, verdict.map(receipt)));
        }

        if events.iter().any(Event::is_deletion) {
            self.scrub(false);
        }
        if !events.is_empty() {
            self.outlets.iter_mut().for_each(|outlet| outlet(&events));
        }
        for (done, receipt) in acknowledgements {
            done.send(receipt).ok();
        }
        for completion in self.completions.drain(..) {
            completion(outcome.as_ref().copied());
        }
    }

    /// A failure loses nothing: the scrub stays due.
    fn scrub(&mut self, is_closing: bool) {
        if let Err(error) = self.core.store.scrub_if_due(is_closing) {
            tracing::warn!("deleted text may remain in the file for now: {error}");
        }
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
