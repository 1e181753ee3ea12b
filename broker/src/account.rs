//! What the connections of one credential share: their limits and their client ids.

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
    limits::{CONNECTIONS, CREDENTIAL_FILTERS, CREDENTIAL_WINDOW_BYTES, OFFLINE_SESSIONS},
    tenure::Handover,
};

/// Unlike its name, not shared with a credential that replaces a revoked one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(u64);

pub struct Account {
    pub id: AccountId,
    /// Cancelled by revocation, and by shutdown.
    pub closed: CancellationToken,
    pub connections: Arc<Semaphore>,
    pub filters: Arc<Semaphore>,
    /// One permit for each byte of the publishes that are not yet answered.
    pub window: Arc<Semaphore>,
    /// The size of all that waits for its sessions.
    pub queued: Arc<AtomicUsize>,
    claims: Mutex<HashMap<String, Claim>>,
}

/// The latest claim to a client id.
struct Claim {
    evict: CancellationToken,
    /// Locked by whoever uses the id. Those who want it queue here.
    turn: Arc<AsyncMutex<Option<Handover>>>,
    offline_since: Option<Instant>,
}

/// The sole use of a client id.
pub struct Seat {
    pub account: Arc<Account>,
    pub client_id: String,
    /// Cancelled when the holder has to go: taken over, crowded out, revoked or shut down.
    pub evicted: CancellationToken,
    /// What the holder before left, and what this one leaves. None for the empty client id.
    turn: Option<OwnedMutexGuard<Option<Handover>>>,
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
            queued: Arc::default(),
            claims: Mutex::default(),
        }
    }

    /// Evicts the holder of `client_id` and waits for it to go. Nobody holds the empty id.
    ///
    /// Not cancel safe: the holder counts on its successor.
    pub async fn claim(self: Arc<Self>, client_id: String) -> (Seat, Option<Handover>) {
        let evicted = self.closed.child_token();
        let mut turn = None;
        if !client_id.is_empty() {
            let (granted, queue) = {
                let mut claims = self.claims.lock();
                let former = claims.remove(&client_id).inspect(|former| former.evict.cancel());
                let turn: Arc<_> = former.map(|former| former.turn).unwrap_or_default();
                let claim =
                    Claim { evict: evicted.clone(), turn: turn.clone(), offline_since: None };
                claims.insert(client_id.clone(), claim);
                // The first poll joins the queue, which must be in the order of the claims.
                let mut queue = Box::pin(unconstrained(turn.lock_owned()));
                (queue.as_mut().now_or_never(), queue)
            };
            turn = Some(match granted {
                Some(granted) => granted,
                None => queue.await,
            });
        }
        let handover = turn.as_mut().and_then(|turn| turn.take());
        (Seat { account: self, client_id, evicted, turn }, handover)
    }
}

impl Seat {
    /// Counts the seat among the credential's offline sessions, which may crowd out the oldest.
    pub fn go_offline(&self) {
        let mut claims = self.account.claims.lock();
        if let Some(own) = claims.get_mut(&self.client_id).filter(|it| it.evict == self.evicted) {
            own.offline_since = Some(Instant::now());
        }
        let offline = || claims.values().filter(|it| !it.evict.is_cancelled());
        let offline = || offline().filter(|it| it.offline_since.is_some());
        if offline().count() > OFFLINE_SESSIONS
            && let Some(oldest) = offline().min_by_key(|it| it.offline_since)
        {
            oldest.evict.cancel();
        }
    }

    /// Leaves `handover` for the connection that wants this id. Gives it back if there is none.
    pub fn hand_over(&mut self, handover: Handover) -> Option<Handover> {
        let claims = self.account.claims.lock();
        let is_wanted = claims.get(&self.client_id).is_some_and(|it| it.evict != self.evicted);
        match &mut self.turn {
            Some(turn) if is_wanted => turn.replace(handover),
            _ => Some(handover),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Some(turn) = self.turn.take() else { return };
        let mut claims = self.account.claims.lock();
        // The claim and this guard are the only owners unless somebody queues.
        if Arc::strong_count(OwnedMutexGuard::mutex(&turn)) == 2 {
            claims.remove(&self.client_id);
        }
    }
}
