//! What the connections of one account (one credential) share: their limits and their client ids.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Mutex as AsyncMutex, OwnedMutexGuard, Semaphore},
    task::unconstrained,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{
    limits::{
        CONNECTIONS, CREDENTIAL_FILTERS, CREDENTIAL_OUTPUT_BYTES, CREDENTIAL_STATE_BYTES,
        CREDENTIAL_WINDOW_BYTES, OFFLINE_SESSIONS,
    },
    owner::Handover,
};

/// Tells an account from a revoked one that had the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(u64);

pub struct Account {
    pub id: AccountId,
    /// Cancelled by revocation, and by shutdown.
    pub closed: CancellationToken,
    pub connections: Arc<Semaphore>,
    pub filters: Arc<Semaphore>,
    /// One permit for each byte of the publishes that are not yet acknowledged.
    pub window: Arc<Semaphore>,
    /// The budget for wills, unfinished packets and QoS 2 state.
    pub state_budget: Arc<Semaphore>,
    /// The budget for messages that are being written.
    pub output_budget: Arc<Semaphore>,
    /// The total size of its sessions' queues.
    pub queued: Arc<AtomicUsize>,
    client_ids: Mutex<HashMap<String, ClientIdEntry>>,
}

/// The most recent request for a client id.
struct ClientIdEntry {
    evict: CancellationToken,
    /// Locked by the id's current user. Later connections with the same id wait here.
    lock: Arc<AsyncMutex<Option<Handover>>>,
    offline_since: Option<Instant>,
}

/// Exclusive use of a client id, until this is dropped.
pub struct ClientIdGuard {
    pub account: Arc<Account>,
    pub client_id: String,
    /// Cancelled by a takeover, the limit on offline sessions, revocation or shutdown.
    pub evicted: CancellationToken,
    /// Passes the session from one user of the id to the next. None for the empty client id.
    lock: Option<OwnedMutexGuard<Option<Handover>>>,
}

impl Account {
    pub fn new(closed: CancellationToken) -> Account {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Account {
            id: AccountId(NEXT.fetch_add(1, Ordering::Relaxed)),
            closed,
            connections: Arc::new(Semaphore::new(CONNECTIONS)),
            filters: Arc::new(Semaphore::new(CREDENTIAL_FILTERS)),
            window: Arc::new(Semaphore::new(CREDENTIAL_WINDOW_BYTES)),
            state_budget: Arc::new(Semaphore::new(CREDENTIAL_STATE_BYTES)),
            output_budget: Arc::new(Semaphore::new(CREDENTIAL_OUTPUT_BYTES)),
            queued: Arc::default(),
            client_ids: Mutex::default(),
        }
    }

    /// Evicts the current user of `client_id`, waits for it to finish, and returns the session that
    /// it left, if any. The empty id is never exclusive. Not cancel safe: the evicted user relies
    /// on the caller to take over its session.
    pub async fn acquire(self: Arc<Self>, client_id: String) -> (ClientIdGuard, Option<Handover>) {
        let evicted = self.closed.child_token();
        let mut lock = None;
        if !client_id.is_empty() {
            let (granted, queue) = {
                let mut client_ids = self.client_ids.lock();
                let former = client_ids.remove(&client_id);
                if let Some(former) = &former {
                    former.evict.cancel();
                }
                let lock: Arc<_> = former.map(|former| former.lock).unwrap_or_default();
                let entry = ClientIdEntry {
                    evict: evicted.clone(),
                    lock: lock.clone(),
                    offline_since: None,
                };
                client_ids.insert(client_id.clone(), entry);
                // Polled while the map is locked, so that waiters queue in order of arrival.
                let mut queue = Box::pin(unconstrained(lock.lock_owned()));
                (queue.as_mut().now_or_never(), queue)
            };
            lock = Some(match granted {
                Some(granted) => granted,
                None => queue.await,
            });
        }
        let handover = lock.as_mut().and_then(|lock| lock.take());
        (ClientIdGuard { account: self, client_id, evicted, lock }, handover)
    }
}

impl ClientIdGuard {
    /// Marks the session as offline. Past the account's limit, evicts the oldest offline session.
    pub fn go_offline(&self) {
        let mut client_ids = self.account.client_ids.lock();
        if let Some(own) = client_ids.get_mut(&self.client_id).filter(|it| it.evict == self.evicted)
        {
            own.offline_since = Some(Instant::now());
        }
        let offline = || client_ids.values().filter(|it| !it.evict.is_cancelled());
        let offline = || offline().filter(|it| it.offline_since.is_some());
        if offline().count() > OFFLINE_SESSIONS
            && let Some(oldest) = offline().min_by_key(|it| it.offline_since)
        {
            oldest.evict.cancel();
        }
    }

    /// Leaves `handover` for the connection that waits for this id, or returns it if none waits.
    pub fn hand_over(&mut self, handover: Handover) -> Option<Handover> {
        let client_ids = self.account.client_ids.lock();
        let is_wanted = client_ids.get(&self.client_id).is_some_and(|it| it.evict != self.evicted);
        match &mut self.lock {
            Some(lock) if is_wanted => lock.replace(handover),
            _ => Some(handover),
        }
    }
}

impl Drop for ClientIdGuard {
    fn drop(&mut self) {
        let Some(lock) = self.lock.take() else { return };
        let mut client_ids = self.account.client_ids.lock();
        // Unless a connection is waiting, only the map's entry and this guard refer to the mutex.
        if Arc::strong_count(OwnedMutexGuard::mutex(&lock)) == 2 {
            client_ids.remove(&self.client_id);
        }
    }
}
