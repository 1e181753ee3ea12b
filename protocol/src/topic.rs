//! The topics under `ws/`.

use std::fmt;

use crate::WorkspaceId;

/// What stands in place of a workspace id in requests that concern the whole host.
const HOST: &str = "_";

/// A topic under `ws/<id>/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic<'a> {
    /// None for `ws/_/`, which carries only requests and responses.
    pub workspace: Option<WorkspaceId>,
    pub channel: Channel<'a>,
}

/// The part of a topic after the workspace id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel<'a> {
    /// `inbox`, or `inbox/<message-id>`.
    Inbox(Option<&'a str>),
    Receipt,
    Reply,
    Change,
    Listener,
    State,
    /// Tells this machine's waiters to ask again: mail came, or the lease changed hands.
    Wake,
    /// Probes that a bridge sends itself through an external broker.
    Link,
    /// `request/<client>`.
    Request(&'a str),
    /// `response/<client>`.
    Response(&'a str),
}

impl<'a> Topic<'a> {
    /// Everything below this belongs to mailboxes, whether or not it parses.
    pub const ROOT: &'static str = "ws/";

    pub fn parse(topic: &'a str) -> Option<Topic<'a>> {
        let mut levels = topic.strip_prefix(Self::ROOT)?.split('/');
        let workspace = levels.next()?;
        let channel = match (levels.next()?, levels.next(), levels.next()) {
            ("inbox", id, None) => Channel::Inbox(id),
            ("receipt", None, _) => Channel::Receipt,
            ("reply", None, _) => Channel::Reply,
            ("change", None, _) => Channel::Change,
            ("listener", None, _) => Channel::Listener,
            ("state", None, _) => Channel::State,
            ("wake", None, _) => Channel::Wake,
            ("link", None, _) => Channel::Link,
            ("request", Some(client), None) => Channel::Request(client),
            ("response", Some(client), None) => Channel::Response(client),
            _ => return None,
        };
        let workspace = match (workspace, channel) {
            (HOST, Channel::Request(_) | Channel::Response(_)) => None,
            _ => Some(workspace.parse().ok()?),
        };
        Some(Topic { workspace, channel })
    }
}

impl Channel<'_> {
    /// This channel's topic in `workspace`.
    pub fn of(self, workspace: &WorkspaceId) -> String {
        Topic { workspace: Some(workspace.clone()), channel: self }.to_string()
    }
}

impl fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workspace = self.workspace.as_ref().map_or(HOST, WorkspaceId::as_str);
        write!(f, "{}{workspace}/", Self::ROOT)?;
        match self.channel {
            Channel::Inbox(None) => f.write_str("inbox"),
            Channel::Inbox(Some(id)) => write!(f, "inbox/{id}"),
            Channel::Receipt => f.write_str("receipt"),
            Channel::Reply => f.write_str("reply"),
            Channel::Change => f.write_str("change"),
            Channel::Listener => f.write_str("listener"),
            Channel::State => f.write_str("state"),
            Channel::Wake => f.write_str("wake"),
            Channel::Link => f.write_str("link"),
            Channel::Request(client) => write!(f, "request/{client}"),
            Channel::Response(client) => write!(f, "response/{client}"),
        }
    }
}
