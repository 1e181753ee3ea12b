//! The rules of the link, as a state machine with no I/O and no clock.
//!
//! A [`Link`] lasts as long as its workspace is served, and becomes a [`Session`] for each
//! connection. A session's inputs are its `handle_*` methods and `close`. After any of them, its
//! caller does this, in this order:
//!
//! 1. While [`Session::wants_event`], passes events to `handle_event`.
//! 2. Sends the packet from `poll_transmit` and goes back to 1, until there is none.
//! 3. Does each [`Action`] from `poll_action`, in order. Some lead to a [`Completion`].
//! 4. Drops the connection if `poll_end` returns an outcome.
//! 5. Waits for the next input, and calls `handle_timeout` if none has come by `poll_timeout`.
//!
//! Inwards, [`inbox`] and [`requests`] open what devices publish. Outwards, everything goes through
//! [`output`], which seals it, and [`send_queue`], which decides when it is sent. A PUBACK proves
//! nothing, so what must not be lost is repeated by [`echoes`] until the broker has sent it back.

mod backlog;
mod claim;
mod clears;
mod echoes;
mod inbox;
mod output;
mod pacer;
mod redelivery;
mod replay_guard;
mod replies;
mod requests;
mod response_cache;
mod send_queue;
mod session;
mod size_limit;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use mship_bridge::{BridgeError, Keyring, Now, RedeliveryId, Sender};
use mship_protocol::{
    Channel, HostId, Listener, Malformed, Receipt, Reply, Seq, State, Submission, WorkspaceId,
    requests::link::{Cause, LinkError},
    seal::{KeyId, Preferences},
};
use rumqttc::{Login, Packet, Publish};

pub use self::session::Session;
use self::{claim::Claim, pacer::Pacer, response_cache::ResponseCache, size_limit::SizeLimit};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub struct Config {
    pub workspace: WorkspaceId,
    pub host: HostId,
    pub login: Option<Login>,
    pub keyring: Arc<Keyring>,
    pub plain: bool,
    pub discovery: bool,
}

/// What earlier sessions have had saved.
#[derive(Clone, Default)]
pub struct Saved {
    pub last_sent: Seq,
    pub redelivery_ids: VecDeque<RedeliveryId>,
}

/// From the broker.
#[derive(Debug, PartialEq)]
pub enum Incoming {
    Packet(Packet),
    /// A publish without its payload, and the size of that.
    Oversized(Publish, usize),
}

/// From the bridge's writer.
pub enum Event {
    Publish(Channel<'static>, Bytes),
    State(State),
    Listener(Listener),
    /// The store has a new reply, or has lost its latest.
    Replies,
    /// A device was revoked.
    Revocation,
}

/// Matches a [`Completion`] to its [`Action`].
pub type Token = u64;

pub enum Action {
    Submit {
        token: Token,
        sender: Sender,
        submission: Box<Result<Submission, Malformed>>,
    },
    Request {
        token: Token,
        sender: Sender,
        payload: Bytes,
    },
    ReadReplies {
        after: Seq,
    },
    SaveLastSent(Seq),
    SaveRedeliveryIds(VecDeque<RedeliveryId>),
    SavePreferences(KeyId, Preferences),
    /// The broker is known to carry this host's topics.
    Up,
    /// Something went wrong that leaves the link up.
    Warn(LinkError),
}

pub enum Completion {
    Commit(Token, Result<Receipt, BridgeError>),
    Response(Token, Bytes),
    Replies(Result<Box<ReplyPage>, BridgeError>),
    /// An action ended without a result.
    Aborted,
}

pub struct ReplyPage {
    /// Empty only if there are no more.
    pub replies: Vec<Reply>,
    pub latest: Option<Reply>,
}

/// Why a session is told to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    Stopped,
    Removed,
}

/// What outlasts a connection.
pub struct Link {
    config: Config,
    claim: Claim,
    pacer: Pacer,
    responses: ResponseCache,
    size_limit: SizeLimit,
    /// When the current connection came up.
    up_since: Option<Duration>,
    has_been_up: bool,
    /// The last connection ended because another host has the workspace id.
    has_given_way: bool,
    /// Another host runs on a copy of the store. It has the same client id, so the broker ends
    /// this connection whenever that host makes its own.
    copy_conflict: Option<LinkError>,
    pause: Duration,
    jitter: fastrand::Rng,
}

impl Link {
    pub fn new(config: Config, now: Now, seed: u64) -> Link {
        Link {
            claim: Claim { started: now.wall, host_id: config.host.clone() },
            config,
            pacer: Pacer::default(),
            responses: ResponseCache::default(),
            size_limit: SizeLimit::default(),
            up_since: None,
            has_been_up: false,
            has_given_way: false,
            copy_conflict: None,
            pause: FIRST_PAUSE,
            jitter: fastrand::Rng::with_seed(seed),
        }
    }

    /// Call this once a socket is open.
    pub fn connect(self, saved: Saved, now: Now) -> Session {
        Session::new(self, saved, now)
    }

    /// A connection has failed or ended. Returns the error to show, and the pause before the next.
    pub fn handle_failure(&mut self, error: LinkError, now: Now) -> (LinkError, Duration) {
        let error = self.copy_conflict.take().unwrap_or(error);
        self.has_given_way = error.cause == Cause::Conflict;
        // A connection that is dropped as soon as it is up must not end the back-off.
        if self.up_since.take().is_some_and(|since| now.uptime > since + LONGEST_PAUSE) {
            self.pause = FIRST_PAUSE;
        }
        let pause = self.pause.mul_f64(0.5 + self.jitter.f64() / 2.0);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        (error, pause)
    }
}

pub fn link_error(cause: Cause, detail: impl Into<String>, now: Now) -> LinkError {
    LinkError { cause, detail: detail.into(), at: now.wall }
}
