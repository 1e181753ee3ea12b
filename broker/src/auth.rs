//! What the broker asks of the program that embeds it.

use std::{collections::BTreeMap, fmt, net::SocketAddr, sync::Arc, time::SystemTime};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::{Message, session::Options};

/// Where a connection comes from.
#[derive(Clone, Copy, Debug)]
pub enum Peer {
    /// A process of this user.
    Local {
        pid: u32,
    },
    Network(SocketAddr),
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Peer::Local { .. } => f.write_str("this machine"),
            Peer::Network(address) => address.fmt(f),
        }
    }
}

/// Decides who may connect.
pub trait Authenticator: Send + Sync + 'static {
    /// `username` and `password` are empty if the client gave none.
    fn login<'a>(
        &'a self,
        peer: Peer,
        username: &'a str,
        password: &'a str,
    ) -> BoxFuture<'a, Result<Arc<dyn Identity>, Denied>>;
}

/// Why a login failed.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("wrong user name or password")]
    Credential,
    /// The host could not tell.
    #[error("{0}")]
    Unavailable(String),
}

/// A client that has logged in: its rights, and the host's side of all that it does.
pub trait Identity: Send + Sync + 'static {
    /// The credential's name. Client ids, limits and revocation go by it, and until it is revoked
    /// all who have it must have the same rights.
    fn account(&self) -> &str;

    /// Asked at every delivery, so any filter can be granted.
    fn may_receive(&self, topic: &str) -> bool;

    /// What becomes of a publish or a will on `topic`.
    fn access(&self, topic: &str) -> Access;

    /// Takes a publish or a will whose access is `Take` or `Request`.
    ///
    /// The futures of one connection are first polled in the order of its publishes, and each is
    /// driven to its end even if the client leaves. The acknowledgement waits for the outcome.
    fn take(self: Arc<Self>, publish: Publish) -> BoxFuture<'static, Outcome>;

    /// The first few [marked](Message::marked) messages on `topic` whose mark is past `after`
    /// and at most `through`, in order. Empty only if there are none.
    fn missed<'a>(
        &'a self,
        topic: &'a str,
        after: u64,
        through: u64,
    ) -> BoxFuture<'a, Result<Vec<Message>, String>>;

    /// Keeps a persistent session for [`Broker::restore`](crate::Broker::restore), or forgets it.
    fn save<'a>(
        &'a self,
        client_id: &'a str,
        session: Option<SavedSession>,
    ) -> BoxFuture<'a, Result<(), String>>;
}

/// What becomes of a publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Forbidden,
    /// It goes to subscribers, as at any broker.
    Route,
    /// It goes to the host and to nobody else.
    Take,
    /// Like `Take`, with room set aside for a response.
    Request,
}

/// A publish that the host takes.
#[derive(Debug)]
pub struct Publish {
    pub topic: String,
    pub retain: bool,
    pub payload: Result<Bytes, TooLarge>,
}

/// Stands in for a payload that was not read.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the packet is too large: {0} bytes, and the limit is {limit}", limit = crate::limits::PACKET_BYTES)]
pub struct TooLarge(pub usize);

/// How a publish ended.
pub enum Outcome {
    Accepted,
    /// Accepted, and this goes to the publishing connection alone, subscribed or not.
    Response(Message),
    /// Refused for good, and the host has told the client why. Acknowledged on MQTT 3.1.1, since a
    /// resend would change nothing; a failing reason code on MQTT 5.
    Rejected(String),
    /// Not dealt with. MQTT 3.1.1 can say so only by closing the connection.
    Failed(String),
    /// Like `Failed`, for want of a right.
    Forbidden,
}

/// What outlasts the process of a persistent session. Its queue does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedSession {
    pub(crate) filters: BTreeMap<Arc<str>, Options>,
    /// For each topic of marked messages, the mark up to which all were acknowledged.
    pub(crate) marks: BTreeMap<Arc<str>, u64>,
    pub(crate) expiry_secs: u64,
    /// None while connected.
    pub(crate) left_at: Option<SystemTime>,
}
