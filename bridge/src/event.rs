//! What the bridge tells links and push, once it is on disk.

use mship_protocol::{
    Change, Channel, DeviceName, Listener, Receipt, Reply, State, WorkspaceId, to_json,
};

#[derive(Clone, Debug)]
pub enum Event {
    Workspace(WorkspaceId, WorkspaceEvent),
    /// The credential has ended, and so must its connections.
    Revoked(DeviceName),
}

impl Event {
    pub(crate) fn is_deletion(&self) -> bool {
        matches!(self, Event::Workspace(_, WorkspaceEvent::Change(change)) if change.thread.is_none())
    }
}

/// Something that happened in one workspace.
#[derive(Clone, Debug)]
pub enum WorkspaceEvent {
    /// The workspace is served from now on. Its retained events follow.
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

impl WorkspaceEvent {
    /// Where this is published, if it is.
    pub fn channel(&self) -> Option<Channel<'static>> {
        match self {
            WorkspaceEvent::Served | WorkspaceEvent::Removed => None,
            WorkspaceEvent::Wake => Some(Channel::Wake),
            WorkspaceEvent::Receipt(_) => Some(Channel::Receipt),
            WorkspaceEvent::Change(_) => Some(Channel::Change),
            WorkspaceEvent::Reply(_) => Some(Channel::Reply),
            WorkspaceEvent::State(_) => Some(Channel::State),
            WorkspaceEvent::Listener(_) => Some(Channel::Listener),
        }
    }

    /// An empty payload clears a retained topic.
    pub fn payload(&self) -> Vec<u8> {
        match self {
            WorkspaceEvent::Served | WorkspaceEvent::Removed | WorkspaceEvent::Reply(None) => {
                Vec::new()
            }
            WorkspaceEvent::Wake => b"{}".to_vec(),
            WorkspaceEvent::Receipt(receipt) => to_json(receipt),
            WorkspaceEvent::Change(change) => to_json(change),
            WorkspaceEvent::Reply(Some(reply)) => to_json(reply),
            WorkspaceEvent::State(state) => to_json(state),
            WorkspaceEvent::Listener(listener) => to_json(listener),
        }
    }
}
