//! Keeps a sealed request from being applied twice, or long after it was made.
//!
//! A request must name the current ticket, and no nonce is taken twice under one ticket.
//! A new ticket makes every earlier request worthless, so nothing has to be kept on disk.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use mship_protocol::{RequestId, seal::Nonce};

/// The longest that a broker can hold a request back and still have it applied.
const LIFETIME: Duration = Duration::from_mins(2);

/// The most nonces that are remembered.
const USES: usize = 8192;

/// The most requests that are taken without the ticket while it lasts. They can be replays, so this
/// bounds what a replay can make the host send.
pub const EARLY_USES: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    Fresh,
    Replayed,
    /// The sender may try again with this ticket.
    Stale(RequestId),
}

pub struct ReplayGuard {
    current: RequestId,
    issued: Timestamp,
    seen: HashSet<Nonce>,
    early_uses: usize,
}

impl ReplayGuard {
    pub fn new(now: Timestamp) -> ReplayGuard {
        ReplayGuard {
            current: RequestId::random(),
            issued: now,
            seen: HashSet::new(),
            early_uses: 0,
        }
    }

    /// `now` is the wall clock, which also runs while the host sleeps. A step ends the ticket.
    pub fn admit(&mut self, ticket: Option<&str>, nonce: Nonce, now: Timestamp) -> Admission {
        if self.seen.len() >= USES || !(self.issued..self.issued + LIFETIME).contains(&now) {
            *self = ReplayGuard::new(now);
        }
        if ticket != Some(self.current.as_str()) {
            Admission::Stale(self.current.clone())
        } else if self.seen.insert(nonce) {
            Admission::Fresh
        } else {
            Admission::Replayed
        }
    }

    /// Returns whether to take a request that only reads, although `admit` found it stale.
    pub fn admit_early(&mut self, nonce: Nonce) -> bool {
        let is_admitted = self.early_uses < EARLY_USES && self.seen.insert(nonce);
        self.early_uses += usize::from(is_admitted);
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::{Admission::*, *};

    fn nonce(number: usize) -> Nonce {
        let mut nonce = Nonce::default();
        nonce[..size_of::<usize>()].copy_from_slice(&number.to_le_bytes());
        nonce
    }

    #[test]
    fn a_request_is_never_fresh_twice() {
        let now = Timestamp::UNIX_EPOCH;
        let mut guard = ReplayGuard::new(now);
        let Stale(first) = guard.admit(None, nonce(0), now) else { panic!("no ticket needed") };
        for number in 0..USES {
            assert_eq!(guard.admit(Some(first.as_str()), nonce(number), now), Fresh);
            assert_ne!(guard.admit(Some(first.as_str()), nonce(0), now), Fresh);
        }
        assert!(guard.seen.is_empty());
    }

    #[test]
    fn a_ticket_ends_with_time_and_when_the_clock_steps_back() {
        let start = Timestamp::UNIX_EPOCH;
        let second = Duration::from_secs(1);
        for (now, is_fresh) in [
            (start + (LIFETIME - second), true),
            (start + LIFETIME, false),
            (start - second, false),
        ] {
            let mut guard = ReplayGuard::new(start);
            let ticket = guard.current.clone();
            assert_eq!(guard.admit(Some(ticket.as_str()), nonce(0), now) == Fresh, is_fresh);
        }
    }
}
