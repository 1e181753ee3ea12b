//! Holds a message whose `prev` has not come yet. Retained messages return in any order.

use std::{collections::VecDeque, time::Duration};

use mship_protocol::{MessageId, WorkspaceId};

/// The wait ends when no message has joined it for this long, or after the longest wait.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(30);

/// Past either bound the wait ends at once.
const HELD_MESSAGES: usize = 4096;
const HELD_BYTES: usize = 32 << 20;

/// How many rejected ids are remembered, so that their successors need not wait for them.
const REJECTED_IDS: usize = 64;

pub(crate) type Name = (WorkspaceId, MessageId);

pub(crate) struct Held<T> {
    pub id: Option<Name>,
    pub prev: Name,
    pub bytes: usize,
    pub item: T,
}

pub(crate) struct Reorder<T> {
    held: Vec<Held<T>>,
    rejected: VecDeque<Name>,
    first_joined: Duration,
    deadline: Duration,
}

impl<T> Reorder<T> {
    pub fn new() -> Reorder<T> {
        let zero = Duration::ZERO;
        Reorder { held: Vec::new(), rejected: VecDeque::new(), first_joined: zero, deadline: zero }
    }

    pub fn hold(&mut self, held: Held<T>, now: Duration) {
        if self.held.is_empty() {
            self.first_joined = now;
        }
        self.held.push(held);
        let bytes: usize = self.held.iter().map(|held| held.bytes).sum();
        let is_full = self.held.len() >= HELD_MESSAGES || bytes >= HELD_BYTES;
        self.deadline = if is_full { now } else { (now + QUIET).min(self.first_joined + LONGEST) };
    }

    pub fn was_rejected(&self, name: &Name) -> bool {
        self.rejected.contains(name)
    }

    /// Notes whether a message was stored, and returns those that waited for it.
    pub fn release_after(&mut self, name: Name, stored: bool) -> Vec<T> {
        let freed = self.held.extract_if(.., |held| held.prev == name).map(|it| it.item).collect();
        if !stored {
            self.rejected.truncate(REJECTED_IDS - 1);
            self.rejected.push_front(name);
        }
        freed
    }

    pub fn deadline(&self) -> Option<Duration> {
        (!self.held.is_empty()).then_some(self.deadline)
    }

    /// Once the wait is over, returns the head of a held chain. Delivering it frees the rest.
    pub fn overdue(&mut self, now: Duration) -> Option<T> {
        self.deadline().filter(|deadline| *deadline <= now)?;
        let is_held = |name| self.held.iter().any(|held| held.id.as_ref() == Some(name));
        // Ids that name each other in a ring have no head; any of them will do.
        let head = self.held.iter().position(|held| !is_held(&held.prev)).unwrap_or(0);
        Some(self.held.remove(head).item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(number: u32) -> Name {
        ("w".parse().unwrap(), number.to_string().parse().unwrap())
    }

    fn hold(reorder: &mut Reorder<u32>, number: u32, prev: u32, now: Duration) {
        reorder
            .hold(Held { id: Some(name(number)), prev: name(prev), bytes: 1, item: number }, now);
    }

    #[test]
    fn a_chain_whose_start_never_comes_goes_in_order_after_the_wait() {
        let mut reorder = Reorder::new();
        hold(&mut reorder, 3, 2, Duration::ZERO);
        hold(&mut reorder, 2, 1, QUIET / 2);
        assert_eq!(reorder.overdue(QUIET), None);
        assert_eq!(reorder.overdue(QUIET * 2), Some(2));
        assert_eq!(reorder.release_after(name(2), true), [3]);
        assert_eq!(reorder.deadline(), None);
    }

    #[test]
    fn neither_a_trickle_nor_a_ring_holds_a_message_for_ever() {
        let mut reorder = Reorder::new();
        hold(&mut reorder, 1, 2, Duration::ZERO);
        hold(&mut reorder, 2, 1, LONGEST - QUIET / 2);
        assert_eq!(reorder.overdue(LONGEST), Some(1));
    }
}
