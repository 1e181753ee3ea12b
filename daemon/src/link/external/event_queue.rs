//! Where the writer leaves a workspace's events for its link. The writer never waits here.

use std::{collections::VecDeque, mem};

use bytes::Bytes;
use mship_bridge::WorkspaceEvent;
use mship_protocol::{Channel, Listener, State};

use super::machine::Event;

/// Changes past this much are dropped. Clients notice that from `state`, and `sync`.
const CHANGE_BYTES: usize = 4 << 20;

/// Receipts and reports get more room, since a lost receipt costs a resend.
const RECEIPT_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct EventQueue {
    is_connected: bool,
    publishes: VecDeque<(Channel<'static>, Bytes)>,
    bytes: usize,
    state: Latest<State>,
    listener: Latest<Listener>,
    /// Replies are not kept here: the store has them, however long the link is down.
    has_replies: bool,
    has_revocation: bool,
}

/// A value of which only the latest matters.
struct Latest<T> {
    value: Option<T>,
    is_taken: bool,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Latest { value: None, is_taken: false }
    }
}

impl<T: Clone + PartialEq> Latest<T> {
    fn set(&mut self, value: &T) {
        if self.value.as_ref() != Some(value) {
            *self = Latest { value: Some(value.clone()), is_taken: false };
        }
    }

    fn take(&mut self) -> Option<T> {
        if mem::replace(&mut self.is_taken, true) { None } else { self.value.clone() }
    }
}

impl EventQueue {
    pub fn push(&mut self, event: &WorkspaceEvent) {
        match event {
            WorkspaceEvent::Receipt(_) | WorkspaceEvent::Report(_) => {
                self.push_within(RECEIPT_BYTES, event);
            }
            WorkspaceEvent::Change(_) | WorkspaceEvent::Activity(_) => {
                self.push_within(CHANGE_BYTES, event);
            }
            WorkspaceEvent::Reply(_) => self.has_replies = true,
            WorkspaceEvent::State(state) => self.state.set(state),
            WorkspaceEvent::Listener(listener) => self.listener.set(listener),
            _ => {}
        }
    }

    pub fn push_revocation(&mut self) {
        self.has_revocation = true;
    }

    fn push_within(&mut self, limit: usize, event: &WorkspaceEvent) {
        if let Some(channel) = event.channel().filter(|_| self.is_connected && self.bytes < limit) {
            let payload = event.payload();
            self.bytes += payload.len();
            self.publishes.push_back((channel, payload.into()));
        }
    }

    /// Publishes are kept only for a connection, and each connection gets the retained values.
    pub fn set_connected(&mut self, is_connected: bool) {
        self.is_connected = is_connected;
        self.publishes = VecDeque::new();
        self.bytes = 0;
        self.state.is_taken = false;
        self.listener.is_taken = false;
    }

    /// `state` follows the changes that it counts, or clients would take those for lost.
    pub fn pop(&mut self) -> Option<Event> {
        if let Some(listener) = self.listener.take() {
            Some(Event::Listener(listener))
        } else if mem::take(&mut self.has_revocation) {
            Some(Event::Revocation)
        } else if let Some((channel, payload)) = self.publishes.pop_front() {
            self.bytes -= payload.len();
            Some(Event::Publish(channel, payload))
        } else if mem::take(&mut self.has_replies) {
            Some(Event::Replies)
        } else {
            self.state.take().map(Event::State)
        }
    }
}
