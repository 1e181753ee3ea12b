//! What the bridge tells links and push, once it is on disk.

use mship_protocol::{
    Change, Channel, DeviceName, Listener, Receipt, Reply, State, WorkspaceId, to_json,
};

#[derive(Clone, Debug)]
pub enum Event {
    Workspace(WorkspaceId, News),
    /// The credential has ended, and so must its connections.
    Revoked(DeviceName),
}

impl Event {
    pub(crate) fn is_deletion(&self) -> bool {
        matches!(self, Event::Workspace(_, News::Change(change)) if change.thread.is_none())
    }
}

/// Something that happened in one workspace.
#[derive(Clone, Debug)]
pub enum News {
    /// The workspace is served from now on. Its retained news follows.
    Served,
    /// The workspace is served no longer. Links clear what they retained of it.
    Removed,
    Wake,
    Receipt(Receipt),
    Change(Box<Change>),
    /// The latest reply, or none if there is none or its thread was deleted.
    Reply(Option<Box<Reply>>),
    State(State),
    Listener(Listener),
}

impl News {
    /// Where this is published, if it is.
    pub fn channel(&self) -> Option<Channel<'static>> {
        match self {
            News::Served | News::Removed => None,
            News::Wake => Some(Channel::Wake),
            News::Receipt(_) => Some(Channel::Receipt),
            News::Change(_) => Some(Channel::Change),
            News::Reply(_) => Some(Channel::Reply),
            News::State(_) => Some(Channel::State),
            News::Listener(_) => Some(Channel::Listener),
        }
    }

    pub fn is_retained(&self) -> bool {
        matches!(self, News::Reply(_) | News::State(_) | News::Listener(_))
    }

    /// An empty payload clears a retained topic.
    pub fn payload(&self) -> Vec<u8> {
        match self {
            News::Served | News::Removed | News::Reply(None) => Vec::new(),
            News::Wake => b"{}".to_vec(),
            News::Receipt(receipt) => to_json(receipt),
            News::Change(change) => to_json(change),
            News::Reply(Some(reply)) => to_json(reply),
            News::State(state) => to_json(state),
            News::Listener(listener) => to_json(listener),
        }
    }
}
