//! An MQTT 3.1.1 and 5 broker to embed in an application, built on rumqttd's packet codecs.
//!
//! It opens no sockets, stores nothing on disk and knows nothing of mailboxes. The application:
//!
//! - creates a [`Broker`] with an [`Authenticator`], which turns each login into an [`Identity`];
//! - passes each client's byte stream to [`Broker::accept`], with a [`Slot`] from its port's
//!   [`PendingConnections`];
//! - decides through the [`Identity`] what the client may receive, and whether each of its publishes
//!   goes to subscribers or to the application, whose [`Outcome`] is the acknowledgement;
//! - sends its own [`Message`]s with [`Broker::publish`].
//!
//! # Where things happen
//!
//! 1. `handshake` reads CONNECT and logs the client in. `account` gives it exclusive use of its
//!    client id, and `owner` starts or resumes its session.
//! 2. `connection` reads and writes packets through `codec` and `conformance`, in one task for each
//!    client.
//! 3. `dispatcher` looks up each message's topic in `subscriptions`, updates `retained`, and adds
//!    the message to the queue of each `session`, from which its connection sends it.
//! 4. After a disconnect, `owner` sends the will and keeps a persistent session until it expires.
//!
//! Every queue and buffer has a bound in [`limits`]. No publisher waits for a subscriber: one that
//! falls too far behind is disconnected. It can still catch up on [marked](Message::marked)
//! messages, which the broker fetches from the application again.

mod account;
mod auth;
mod backlog;
mod budget;
mod codec;
mod conformance;
mod connection;
mod dispatcher;
mod handshake;
pub mod limits;
mod message;
mod owner;
mod pending;
mod retained;
mod session;
mod subscriptions;
#[cfg(test)]
mod tests;
mod topic;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use bytes::BytesMut;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    runtime::Handle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, warn};

use crate::{
    account::Account, connection::Connection, dispatcher::Dispatcher, owner::SessionOwner,
    subscriptions::Subscriptions,
};
pub use crate::{
    auth::{
        Access, Authenticator, Denied, Identity, Outcome, Peer, Publish, SavedSession, TooLarge,
    },
    message::Message,
    pending::{PendingConnections, Slot},
};

/// Anything that carries a client's bytes.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// A handle to a running broker.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    authenticator: Box<dyn Authenticator>,
    dispatcher: Arc<Dispatcher>,
    accounts: Mutex<Accounts>,
    counters: Counters,
    stopping: CancellationToken,
    /// Connections and offline sessions.
    tasks: TaskTracker,
}

#[derive(Default)]
struct Accounts {
    by_name: HashMap<String, Arc<Account>>,
    revocations: u64,
}

#[derive(Default)]
struct Counters {
    publishes: AtomicU64,
    refused_publishes: AtomicU64,
    failed_logins: AtomicU64,
    slow_subscribers: AtomicU64,
    assigned_ids: AtomicU64,
}

/// The broker's metrics. All but `connections` are totals since its start.
#[derive(Clone, Copy, Debug)]
pub struct Stats {
    pub connections: u64,
    pub publishes: u64,
    pub refused_publishes: u64,
    pub failed_logins: u64,
    /// Subscribers that were disconnected for reading too slowly.
    pub slow_subscribers: u64,
}

impl Broker {
    /// A broker with no clients. Call this inside the Tokio runtime that is to run its tasks.
    pub fn new(authenticator: impl Authenticator) -> Broker {
        Broker(Arc::new(Shared {
            authenticator: Box::new(authenticator),
            dispatcher: Arc::new(Dispatcher::new(Handle::current())),
            accounts: Mutex::default(),
            counters: Counters::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }))
    }

    /// Serves one client in a new task. `opening` yields its stream, for instance after a TLS
    /// handshake, and counts towards the time limit for logging in.
    pub fn accept<S: Stream>(
        &self,
        peer: Peer,
        slot: Slot,
        opening: impl Future<Output = io::Result<S>> + Send + 'static,
    ) {
        let broker = self.clone();
        self.0.tasks.spawn(async move {
            // Boxed, so that the handshake's memory is freed once the connection is open.
            match Box::pin(broker.open(peer, slot, opening)).await {
                Ok((connection, stream)) => connection.run(stream).await,
                Err(error) => debug!("no login from {peer}: {error}"),
            }
        });
    }

    async fn open<S: Stream>(
        &self,
        peer: Peer,
        slot: Slot,
        opening: impl Future<Output = io::Result<S>>,
    ) -> io::Result<(Connection, S)> {
        let mut input = BytesMut::new();
        let handshake = tokio::time::timeout(limits::HANDSHAKE_TIME, async {
            let mut stream = opening.await?;
            let authenticated =
                handshake::authenticate(self, &mut stream, &mut input, peer, &slot).await?;
            io::Result::Ok((authenticated, stream))
        });
        let handshake = self.0.stopping.run_until_cancelled(handshake);
        let finished = slot.run(handshake).await.flatten();
        let (authenticated, stream) = finished.ok_or(io::ErrorKind::ConnectionAborted)???;
        slot.release();
        let (owner, negotiated, connack) = authenticated.start_session(self).await;
        Ok((Connection::new(owner, negotiated, input, connack), stream))
    }

    /// Publishes the application's messages in order, from any thread or task. It never waits for a
    /// subscriber. A client that subscribes after it returns gets the retained ones.
    pub fn publish(&self, messages: Vec<Message>) {
        self.0.dispatcher.enqueue(messages);
    }

    /// Takes back the [tagged](Message::tagged) messages that still wait for any client.
    pub fn discard(&self, tags: &HashSet<u64>) {
        for session in self.subscriptions().sessions() {
            session.state.lock().discard(tags);
            session.changed.notify_one();
        }
    }

    /// Restores a session from an earlier run. Call this after publishing the latest marked message
    /// of each topic, and before accepting clients.
    pub async fn restore(
        &self,
        identity: Arc<dyn Identity>,
        client_id: String,
        saved: SavedSession,
    ) {
        let account = self.account(&mut self.0.accounts.lock(), identity.account());
        let (client, _) = account.acquire(client_id).await;
        SessionOwner::restore(self.clone(), identity, client, saved);
    }

    /// Ends an account's connections and sessions. The authenticator must already refuse its login.
    pub fn revoke(&self, account: &str) {
        let mut accounts = self.0.accounts.lock();
        accounts.revocations += 1;
        if let Some(account) = accounts.by_name.remove(account) {
            account.closed.cancel();
        }
    }

    /// Acknowledges the publishes in flight, and closes every connection without sending its will.
    pub async fn stop(&self) {
        drop(self.subscriptions());
        // Lets the connections write what that delivered.
        tokio::task::yield_now().await;
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    /// True until [`Broker::stop`] is called.
    pub fn is_running(&self) -> bool {
        !self.0.stopping.is_cancelled()
    }

    pub fn stats(&self) -> Stats {
        let accounts = self.0.accounts.lock();
        let free = accounts.by_name.values().map(|it| it.connections.available_permits());
        let counters = &self.0.counters;
        Stats {
            connections: free.map(|free| (limits::CONNECTIONS - free) as u64).sum(),
            publishes: counters.publishes.load(Relaxed),
            refused_publishes: counters.refused_publishes.load(Relaxed),
            failed_logins: counters.failed_logins.load(Relaxed),
            slow_subscribers: counters.slow_subscribers.load(Relaxed),
        }
    }

    fn subscriptions(&self) -> MutexGuard<'_, Subscriptions> {
        self.0.dispatcher.flush()
    }

    async fn login(
        &self,
        peer: Peer,
        username: &str,
        password: &str,
    ) -> Result<(Arc<dyn Identity>, Arc<Account>), Denied> {
        loop {
            let revocations = self.0.accounts.lock().revocations;
            let identity = self.0.authenticator.login(peer, username, password).await?;
            let mut accounts = self.0.accounts.lock();
            // A revocation during the login would have missed this connection, so log in again.
            if accounts.revocations == revocations {
                let account = self.account(&mut accounts, identity.account());
                return Ok((identity, account));
            }
        }
    }

    fn account(&self, accounts: &mut Accounts, name: &str) -> Arc<Account> {
        let new = || Arc::new(Account::new(self.0.stopping.child_token()));
        accounts.by_name.entry(name.to_owned()).or_insert_with(new).clone()
    }

    /// An id that no other client has been given, in this run or an earlier one.
    fn assign_client_id(&self) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        format!("auto-{now:x}-{:x}", self.0.counters.assigned_ids.fetch_add(1, Relaxed))
    }

    /// Counts a publish or a will, and logs it if it failed or was forbidden.
    fn count_publish(&self, account: &str, topic: &str, outcome: &Outcome) {
        self.0.counters.publishes.fetch_add(1, Relaxed);
        match outcome {
            Outcome::Accepted | Outcome::Response(_) => return,
            Outcome::Rejected(_) => {}
            Outcome::Failed(reason) => {
                warn!("a publish by '{account}' to {topic} failed: {reason}")
            }
            Outcome::Forbidden => warn!("'{account}' may not publish to {topic}"),
        }
        self.0.counters.refused_publishes.fetch_add(1, Relaxed);
    }
}
