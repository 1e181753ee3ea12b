//! What the bridge tells links and push, once it is on disk.

use mship_protocol::{
    AgentInfo, AgentSummary, Change, Channel, DeviceName, Listener, Receipt, Reply, State,
    ThreadId, WorkspaceId, requests::presence::PresenceMode, to_json,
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
    /// A report is being pushed.
    Report(Box<Reply>),
    /// Push routes have something to send.
    PushDue,
    Activity(Vec<AgentInfo>),
    Agents(Vec<AgentSummary>),
    Presence(PresenceMode),
    State(State),
    Listener(Listener),
}

impl WorkspaceEvent {
    /// Where this is published, if it is.
    pub fn channel(&self) -> Option<Channel<'static>> {
        match self {
            WorkspaceEvent::Served | WorkspaceEvent::Removed | WorkspaceEvent::PushDue => None,
            WorkspaceEvent::Report(_) => Some(Channel::Report),
            WorkspaceEvent::Activity(_) => Some(Channel::Activity),
            WorkspaceEvent::Agents(_) => Some(Channel::Agents),
            WorkspaceEvent::Presence(_) => Some(Channel::Presence),
            WorkspaceEvent::Wake => Some(Channel::Wake),
            WorkspaceEvent::Receipt(_) => Some(Channel::Receipt),
            WorkspaceEvent::Change(_) => Some(Channel::Change),
            WorkspaceEvent::Reply(_) => Some(Channel::Reply),
            WorkspaceEvent::State(_) => Some(Channel::State),
            WorkspaceEvent::Listener(_) => Some(Channel::Listener),
        }
    }

    /// The thread whose text this holds, if it holds any.
    pub fn quoted_thread(&self) -> Option<&ThreadId> {
        match self {
            WorkspaceEvent::Change(change) => change.thread.as_ref().map(|thread| &thread.id),
            WorkspaceEvent::Reply(Some(reply)) | WorkspaceEvent::Report(reply) => {
                Some(&reply.message.thread_id)
            }
            _ => None,
        }
    }

    /// An empty payload clears a retained topic.
    pub fn payload(&self) -> Vec<u8> {
        match self {
            WorkspaceEvent::Served
            | WorkspaceEvent::Removed
            | WorkspaceEvent::PushDue
            | WorkspaceEvent::Reply(None) => Vec::new(),
            WorkspaceEvent::Wake => b"{}".to_vec(),
            WorkspaceEvent::Receipt(receipt) => to_json(receipt),
            WorkspaceEvent::Change(change) => to_json(change),
            WorkspaceEvent::Reply(Some(reply)) | WorkspaceEvent::Report(reply) => to_json(reply),
            WorkspaceEvent::Activity(agents) => to_json(agents),
            WorkspaceEvent::Agents(agents) => to_json(agents),
            WorkspaceEvent::Presence(mode) => to_json(&serde_json::json!({"mode": mode})),
            WorkspaceEvent::State(state) => to_json(state),
            WorkspaceEvent::Listener(listener) => to_json(listener),
        }
    }
}
