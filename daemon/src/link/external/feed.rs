//! Where the writer leaves a workspace's news for its link. The writer never waits here.

use std::mem;

use mship_protocol::{Channel, Listener, State};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use mship_bridge::WorkspaceEvent;

/// Changes past this much are dropped, which clients see from `state` and mend with `sync`.
const CHANGE_BYTES: usize = 4 << 20;

/// Receipts get more room, since a lost one costs a resend.
const RECEIPT_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Feed {
    waiting: Mutex<Waiting>,
    /// Rings when something was added.
    pub bell: Notify,
    /// The workspace is served no longer.
    pub removed: CancellationToken,
}

#[derive(Default)]
struct Waiting {
    /// None while there is no connection to take it.
    passing: Option<Vec<(Channel<'static>, Vec<u8>)>>,
    bytes: usize,
    state: State,
    listener: Option<Listener>,
    has_replies: bool,
}

/// All that has gathered.
pub struct Batch {
    /// Receipts and changes, in order.
    pub passing: Vec<(Channel<'static>, Vec<u8>)>,
    /// The latest, whether or not it is new.
    pub state: State,
    /// Replies are not kept here: the store has them, however long the link is down.
    pub has_replies: bool,
}

impl Feed {
    pub fn push(&self, news: &WorkspaceEvent) {
        let waiting = &mut *self.waiting.lock();
        match news {
            WorkspaceEvent::Receipt(_) => waiting.pass(Channel::Receipt, news, RECEIPT_BYTES),
            WorkspaceEvent::Change(_) => waiting.pass(Channel::Change, news, CHANGE_BYTES),
            WorkspaceEvent::Report(_) => waiting.pass(Channel::Report, news, RECEIPT_BYTES),
            WorkspaceEvent::Activity(_) => waiting.pass(Channel::Activity, news, CHANGE_BYTES),
            WorkspaceEvent::Reply(_) => waiting.has_replies = true,
            WorkspaceEvent::State(state) => waiting.state = *state,
            WorkspaceEvent::Listener(listener) => waiting.listener = Some(listener.clone()),
            _ => return,
        }
        self.bell.notify_one();
    }

    /// Starts keeping receipts and changes, or drops them and stops.
    pub fn set_connected(&self, connected: bool) {
        let waiting = &mut *self.waiting.lock();
        (waiting.passing, waiting.bytes) = (connected.then(Vec::new), 0);
    }

    pub fn listener(&self) -> Option<Listener> {
        self.waiting.lock().listener.clone()
    }

    pub fn take(&self) -> Batch {
        let waiting = &mut *self.waiting.lock();
        waiting.bytes = 0;
        Batch {
            passing: waiting.passing.as_mut().map(mem::take).unwrap_or_default(),
            state: waiting.state,
            has_replies: mem::take(&mut waiting.has_replies),
        }
    }
}

impl Waiting {
    fn pass(&mut self, channel: Channel<'static>, news: &WorkspaceEvent, room: usize) {
        if let Some(passing) = self.passing.as_mut().filter(|_| self.bytes < room) {
            let payload = news.payload();
            self.bytes += payload.len();
            passing.push((channel, payload));
        }
    }
}
