//! The traits that the application implements, and the types that they use.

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
    /// The credential could not be checked.
    #[error("{0}")]
    Unavailable(String),
}

/// A client that has logged in: its permissions, and the application's callbacks for it.
pub trait Identity: Send + Sync + 'static {
    /// The credential's name. Client ids, limits and revocation are per account. Until an account
    /// is revoked, all of its identities must have the same permissions.
    fn account(&self) -> &str;

    /// Checked at each delivery, so a subscription to any filter can be granted.
    fn may_receive(&self, topic: &str) -> bool;

    /// How to handle a publish or a will on `topic`.
    fn access(&self, topic: &str) -> Access;

    /// Handles a publish or a will whose access is `Take` or `Request`.
    ///
    /// The futures of one connection are first polled in the order of its publishes, and each is
    /// driven to its end even if the client leaves. The acknowledgement waits for the outcome.
    fn take(self: Arc<Self>, publish: Publish) -> BoxFuture<'static, Outcome>;

    /// The next few [marked](Message::marked) messages on `topic` whose mark is greater than
    /// `after` and at most `through`, in order. Empty only if there are none.
    fn missed<'a>(
        &'a self,
        topic: &'a str,
        after: u64,
        through: u64,
    ) -> BoxFuture<'a, Result<Vec<Message>, String>>;

    /// Stores a persistent session for [`Broker::restore`](crate::Broker::restore). None deletes
    /// it.
    fn save<'a>(
        &'a self,
        client_id: &'a str,
        session: Option<SavedSession>,
    ) -> BoxFuture<'a, Result<(), String>>;
}

/// How a publish is handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Forbidden,
    /// It goes to subscribers, as at any broker.
    Route,
    /// It goes to [`Identity::take`] and to no subscriber.
    Take,
    /// Like `Take`, and memory is reserved for a response.
    Request,
}

/// A client's publish that goes to the application.
#[derive(Debug)]
pub struct Publish {
    pub topic: String,
    pub retain: bool,
    pub payload: Result<Bytes, TooLarge>,
    /// For a QoS 2 publish of a persistent session: a random number that its repeats share, also
    /// after a restart. The application must take each number's publish only once.
    pub token: Option<u64>,
}

/// Replaces a payload that was skipped because of its size.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the packet is too large: {0} bytes, and the limit is {limit}", limit = crate::limits::PACKET_BYTES)]
pub struct TooLarge(pub usize);

/// The result of a publish.
pub enum Outcome {
    Accepted,
    /// Accepted. The message is sent to the publishing connection only, subscribed or not.
    Response(Message),
    /// Refused permanently, and the application has told the client why. MQTT 3.1.1 gets an
    /// acknowledgement, since a resend would change nothing. MQTT 5 gets an error code.
    Rejected(String),
    /// Not processed. MQTT 3.1.1 can report this only by closing the connection.
    Failed(String),
    /// Like `Failed`, because the client lacks the permission.
    Forbidden,
}

/// The part of a persistent session that survives a restart, which excludes its queue. This is
/// stored data: keep its serialised form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedSession {
    pub(crate) filters: BTreeMap<Arc<str>, Options>,
    /// For each topic of marked messages, the mark up to which all were acknowledged.
    pub(crate) marks: BTreeMap<Arc<str>, u64>,
    pub(crate) expiry_secs: u64,
    /// None while connected.
    pub(crate) left_at: Option<SystemTime>,
    /// The publishes that have a token, by packet id.
    #[serde(default)]
    pub(crate) awaiting_pubrel: Vec<(u16, Unreleased)>,
}

/// A QoS 2 publish that awaits PUBREL.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unreleased {
    /// Of its topic and payload.
    pub hash: u64,
    pub token: Option<u64>,
    /// False after a restart, when its PUBREL may have come and not been saved, as on a full disk.
    #[serde(skip)]
    pub is_certain: bool,
}
