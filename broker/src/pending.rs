//! Limits the number and the memory of connections that have not logged in.
//!
//! Nothing here depends on a client's address, since behind a tunnel all clients have the same one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_util::{io::InspectReader, sync::CancellationToken};
use tracing::warn;

use crate::{
    Stream,
    budget::Reservation,
    limits::{LOGIN_BUDGET_BYTES, LOGIN_FREE_BYTES, LOGIN_GRACE, LOGIN_PENALTY},
};

/// How often a new connection that finds no slot looks for a connection to evict.
const EVICTION_INTERVAL: Duration = Duration::from_millis(20);

/// The connections of one port that have not logged in. Each has a [`Slot`].
pub struct PendingConnections {
    slots: Arc<Semaphore>,
    budget: Arc<Semaphore>,
    entries: Entries,
    last_number: u64,
}

/// Numbered in order of arrival.
type Entries = Arc<Mutex<BTreeMap<u64, Entry>>>;

struct Entry {
    stage: Stage,
    admitted: Instant,
    evict: CancellationToken,
}

/// In the order in which connections are considered for eviction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Its secret was wrong, and it waits for the answer.
    Refused,
    /// Its secret is being checked, so it will soon log in or be refused.
    Checking,
    Reading,
}

impl PendingConnections {
    pub fn new(capacity: usize) -> PendingConnections {
        PendingConnections {
            slots: Arc::new(Semaphore::new(capacity)),
            budget: Arc::new(Semaphore::new(LOGIN_BUDGET_BYTES)),
            entries: Entries::default(),
            last_number: 0,
        }
    }

    /// Returns a slot for a new connection, and evicts another if none is free. Accept nothing
    /// meanwhile, so that later connections wait in the kernel's queue.
    pub async fn admit(&mut self) -> Slot {
        let permit = loop {
            if self.slots.available_permits() == 0 {
                self.evict_one();
            }
            let freed = timeout(EVICTION_INTERVAL, self.slots.clone().acquire_owned());
            if let Ok(Ok(permit)) = freed.await {
                break permit;
            }
        };
        self.last_number += 1;
        let evicted = CancellationToken::new();
        let entry =
            Entry { stage: Stage::Reading, admitted: Instant::now(), evict: evicted.clone() };
        self.entries.lock().insert(self.last_number, entry);
        let usage = Usage {
            entries: self.entries.clone(),
            number: self.last_number,
            read: 0,
            reservation: Reservation::new(self.budget.clone(), LOGIN_FREE_BYTES),
            _permit: permit,
        };
        Slot { evicted, usage: Arc::new(Mutex::new(Some(usage))) }
    }

    /// Evicts a connection that was refused, so that wrong guesses displace only each other. If
    /// there is none and none is being checked, evicts the oldest once it has had its time.
    fn evict_one(&self) {
        let mut entries = self.entries.lock();
        let Some((&number, first)) = entries.iter().min_by_key(|(_, it)| it.stage) else { return };
        match first.stage {
            Stage::Refused => {}
            Stage::Reading if first.admitted.elapsed() >= LOGIN_GRACE => {
                warn!("too many connections have not logged in, so the oldest is closed");
            }
            Stage::Checking | Stage::Reading => return,
        }
        first.evict.cancel();
        entries.remove(&number);
    }
}

/// A connection's place among those that have not logged in. Clones share it, and it is free again
/// after the login or when all are dropped. The default has no limits, and is for trusted peers.
#[derive(Clone, Default)]
pub struct Slot {
    evicted: CancellationToken,
    /// None after the login.
    usage: Arc<Mutex<Option<Usage>>>,
}

struct Usage {
    entries: Entries,
    number: u64,
    /// The bytes that were read for the current request.
    read: usize,
    /// Covers the largest request so far, since the buffers that held it may not have shrunk.
    reservation: Reservation,
    _permit: OwnedSemaphorePermit,
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.entries.lock().remove(&self.number);
    }
}

impl Slot {
    /// Counts what is read from `socket` against the port's budget, and evicts the connection if
    /// that runs out. Put this below TLS and HTTP, so that it covers their buffers too.
    pub fn meter<S: Stream>(&self, socket: S) -> impl Stream + use<S> {
        let slot = self.clone();
        InspectReader::new(socket, move |bytes: &[u8]| {
            let Some(usage) = &mut *slot.usage.lock() else { return };
            usage.read += bytes.len();
            if !usage.reservation.try_grow(usage.read) && !slot.evicted.is_cancelled() {
                warn!("connections that have not logged in have sent too much, so one is closed");
                slot.evicted.cancel();
            }
        })
    }

    /// Notes that a request has been parsed, so the next one uses the same buffers again.
    pub fn next_request(&self) {
        if let Some(usage) = &mut *self.usage.lock() {
            usage.read = 0;
        }
    }

    /// Runs `connection` to completion. Returns None if it is evicted first.
    pub async fn run<T>(&self, connection: impl Future<Output = T>) -> Option<T> {
        self.evicted.run_until_cancelled(connection).await
    }

    /// Runs `attempt`, which checks a password or a code, and delays its result if that is an error.
    pub async fn check<T, E>(&self, attempt: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.set_stage(Stage::Checking);
        let result = attempt.await;
        if result.is_err() {
            self.set_stage(Stage::Refused);
            sleep(LOGIN_PENALTY).await;
        }
        self.set_stage(Stage::Reading);
        result
    }

    /// Frees the slot of a connection that has logged in.
    pub(crate) fn release(&self) {
        *self.usage.lock() = None;
    }

    fn set_stage(&self, stage: Stage) {
        if let Some(usage) = &*self.usage.lock() {
            usage.entries.lock().entry(usage.number).and_modify(|entry| entry.stage = stage);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::task::{JoinHandle, yield_now};

    use super::*;

    async fn stalled(connections: &mut PendingConnections) -> JoinHandle<Option<()>> {
        let slot = connections.admit().await;
        tokio::spawn(async move { slot.run(pending()).await })
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_is_evicted_only_after_its_grace() {
        let (mut connections, began) = (PendingConnections::new(2), Instant::now());
        let (oldest, second) = (stalled(&mut connections).await, stalled(&mut connections).await);
        let _third = connections.admit().await;
        assert!((LOGIN_GRACE..2 * LOGIN_GRACE).contains(&began.elapsed()));
        assert!(oldest.is_finished() && !second.is_finished());
    }

    #[tokio::test(start_paused = true)]
    async fn wrong_guesses_displace_only_each_other() {
        let mut connections = PendingConnections::new(3);
        let slow = stalled(&mut connections).await;
        sleep(2 * LOGIN_GRACE).await;
        for _ in 0..100 {
            let slot = connections.admit().await;
            let guess = async {
                sleep(3 * EVICTION_INTERVAL).await;
                Err::<(), ()>(())
            };
            tokio::spawn(async move { slot.run(slot.check(guess)).await });
            yield_now().await;
        }
        assert!(!slow.is_finished());
    }
}
