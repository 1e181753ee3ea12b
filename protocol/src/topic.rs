//! The topics under `ws/`: their names, who reads them, and which are retained and sealed.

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
    /// `request/<client>`.
    Request(&'a str),
    /// `response/<client>`.
    Response(&'a str),
    Receipt,
    Change,
    Reply,
    /// A report, at the time when it is pushed.
    Report,
    /// Every agent with what it is doing, at most once a second.
    Activity,
    State,
    Listener,
    Agents,
    Presence,
    /// Tells this machine's waiters to ask again: mail came, or the lease changed hands.
    Wake,
    /// Probes that a host sends itself through an external broker.
    Link,
}

/// Who receives a topic at the embedded broker. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    Host,
    Operators,
    Dashboards,
}

/// One row of the table of topics.
pub struct ChannelSpec {
    pub name: &'static str,
    pub readers: Readers,
    /// The host retains its latest payload.
    pub retained: bool,
    pub external: External,
}

/// How a topic passes through an external broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum External {
    Never,
    Plain,
    /// Sealed, and under `--plain` unsealed as well.
    Sealed,
    SealedOnly,
}

impl Channel<'_> {
    /// The channels on which the host publishes of its own accord.
    pub const OUTGOING: [Channel<'static>; 11] = {
        use Channel::*;
        [Receipt, Change, Reply, Report, Activity, State, Listener, Agents, Presence, Wake, Link]
    };

    #[rustfmt::skip]
    pub fn spec(self) -> ChannelSpec {
        use {External::*, Readers::*};
        let (name, readers, retained, external) = match self {
            Channel::Inbox(_)    => ("inbox",    Host,       false, Sealed),
            Channel::Request(_)  => ("request",  Host,       false, Sealed),
            // The connection that asked gets its response without a subscription.
            Channel::Response(_) => ("response", Host,       false, Sealed),
            Channel::Receipt     => ("receipt",  Operators,  false, Sealed),
            Channel::Change      => ("change",   Operators,  false, Sealed),
            Channel::Reply       => ("reply",    Operators,  true,  Sealed),
            Channel::Report      => ("report",   Operators,  false, Sealed),
            Channel::Activity    => ("activity", Operators,  false, SealedOnly),
            Channel::State       => ("state",    Dashboards, true,  Plain),
            Channel::Listener    => ("listener", Dashboards, true,  Plain),
            Channel::Agents      => ("agents",   Dashboards, true,  Never),
            Channel::Presence    => ("presence", Dashboards, true,  Never),
            Channel::Wake        => ("wake",     Host,       false, Never),
            Channel::Link        => ("link",     Host,       false, Plain),
        };
        ChannelSpec { name, readers, retained, external }
    }

    /// This channel's topic in `workspace`.
    pub fn of(self, workspace: &WorkspaceId) -> String {
        Topic { workspace: Some(workspace.clone()), channel: self }.to_string()
    }
}

impl<'a> Topic<'a> {
    /// Everything below this belongs to mailboxes, whether or not it parses.
    pub const ROOT: &'static str = "ws/";

    pub fn parse(topic: &'a str) -> Option<Topic<'a>> {
        let mut levels = topic.strip_prefix(Self::ROOT)?.split('/');
        let workspace = levels.next()?;
        let channel = match (levels.next()?, levels.next(), levels.next()) {
            ("inbox", id, None) => Channel::Inbox(id),
            ("request", Some(client), None) => Channel::Request(client),
            ("response", Some(client), None) => Channel::Response(client),
            (name, None, _) => Channel::OUTGOING.into_iter().find(|it| it.spec().name == name)?,
            _ => return None,
        };
        let workspace = match (workspace, channel) {
            (HOST, Channel::Request(_) | Channel::Response(_)) => None,
            _ => Some(workspace.parse().ok()?),
        };
        Some(Topic { workspace, channel })
    }
}

impl fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workspace = self.workspace.as_ref().map_or(HOST, WorkspaceId::as_str);
        write!(f, "{}{workspace}/{}", Self::ROOT, self.channel.spec().name)?;
        match self.channel {
            Channel::Inbox(Some(last)) | Channel::Request(last) | Channel::Response(last) => {
                write!(f, "/{last}")
            }
            _ => Ok(()),
        }
    }
}
