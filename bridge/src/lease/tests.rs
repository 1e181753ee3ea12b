use mship_protocol::requests::agent::ClaimMode::{Polite, Queue, Replace, Resume, Takeover};

use super::*;

const FIRST: u32 = 100;
const SECOND: u32 = 200;

fn waiter(pid: u32, agent: Option<u32>) -> Waiter {
    let id = format!("w{pid}").parse().unwrap();
    Waiter { id, pid, agent: agent.map(|pid| AgentId::of_process(pid, 1)) }
}

fn held_by(waiter: &Waiter) -> Lease {
    let mut lease = Lease::default();
    lease.claim(waiter.clone(), Polite).unwrap();
    lease
}

#[test]
fn a_known_agent_keeps_the_lease_between_waits_and_an_anonymous_one_does_not() {
    for (agent, state) in [(Some(FIRST), ListenerState::Working), (None, ListenerState::Free)] {
        let waiter = waiter(1, agent);
        let mut lease = held_by(&waiter);
        lease.release(&waiter.id, false);
        // The will follows every wait, when its connection closes.
        lease.release(&waiter.id, true);
        assert_eq!(
            (lease.state(&Agents::default()).0, lease.holding_agent()),
            (state, waiter.agent.as_ref())
        );
    }
}

#[test]
fn a_later_process_with_the_same_pid_is_another_agent() {
    let lease = Lease::restore(Some(AgentId::of_process(FIRST, 1)));
    assert!(!lease.admits(Some(&AgentId::of_process(FIRST, 2))));
}

#[test]
fn only_a_known_agent_can_replace_its_own_waiter() {
    let mut lease = held_by(&waiter(1, Some(FIRST)));
    let taken = |pid, by_own_agent| Err(Denied::Taken { waiter_pid: Some(pid), by_own_agent });
    assert_eq!(lease.claim(waiter(2, Some(SECOND)), Replace), taken(1, false));
    assert_eq!(lease.claim(waiter(3, Some(FIRST)), Polite), taken(1, true));
    assert_eq!(lease.claim(waiter(3, Some(FIRST)), Replace), Ok(()));
    assert_eq!(held_by(&waiter(1, None)).claim(waiter(2, None), Replace), taken(1, false));
}

#[test]
fn a_waiter_that_was_succeeded_stands_down_even_once_the_lease_is_free() {
    let (loser, taker) = (waiter(1, None), waiter(2, None));
    let mut lease = held_by(&loser);
    lease.claim(taker.clone(), Takeover).unwrap();
    lease.release(&taker.id, false);
    // It repeats its first claim if the answer to that was lost.
    for mode in [Resume, Polite, Replace, Takeover] {
        let denied = Err(Denied::Taken { waiter_pid: Some(2), by_own_agent: false });
        assert_eq!(lease.claim(loser.clone(), mode), denied, "{mode:?}");
    }
    assert_eq!(lease.claim(loser, Queue), Ok(()));
}

#[test]
fn a_waiter_that_nobody_succeeded_goes_on() {
    let waiter = waiter(1, None);
    let mut lease = held_by(&waiter);
    lease.release(&waiter.id, true);
    assert_eq!(lease.claim(waiter, Resume), Ok(()));
}
