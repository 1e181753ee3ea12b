//! Bounds the connections that have not shown who they are.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A room for a fixed number of strangers. A newcomer displaces the one who has waited longest, so
/// that connections which stall cannot keep out one that gets on with it.
pub struct Lobby {
    capacity: usize,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    arrivals: u64,
    /// By order of arrival. Dropping a sender displaces its owner.
    places: BTreeMap<u64, oneshot::Sender<()>>,
}

impl Lobby {
    pub fn new(capacity: usize) -> Lobby {
        Lobby { capacity, waiting: Mutex::default() }
    }

    /// Runs `visit` to its end, or until it is displaced.
    pub async fn hold<T>(&self, visit: impl Future<Output = T>) -> Option<T> {
        let (sender, displaced) = oneshot::channel();
        let _place = {
            let mut waiting = self.waiting.lock();
            waiting.arrivals += 1;
            let number = waiting.arrivals;
            waiting.places.insert(number, sender);
            if waiting.places.len() > self.capacity {
                waiting.places.pop_first();
            }
            Place { lobby: self, number }
        };
        tokio::select! {
            outcome = visit => Some(outcome),
            _ = displaced => None,
        }
    }
}

struct Place<'a> {
    lobby: &'a Lobby,
    number: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.lobby.waiting.lock().places.remove(&self.number);
    }
}
