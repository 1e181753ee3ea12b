use mship_protocol::requests::agent::ClaimMode::{Polite, Queue, Replace, Resume, Takeover};

use super::*;

const START: Duration = Duration::ZERO;
const FIRST: Process = Process { pid: 100, started: 1 };
const SECOND: Process = Process { pid: 200, started: 1 };

fn waiter(pid: u32, agent: Option<Process>) -> Waiter {
    let id = format!("w{pid}").parse().unwrap();
    Waiter { id, pid, agent: agent.map_or(Agent::Anonymous, Agent::Known) }
}

fn held_by(waiter: &Waiter) -> Lease {
    let mut lease = Lease::default();
    lease.claim(waiter.clone(), Polite, START).unwrap();
    lease
}

#[test]
fn a_known_agent_keeps_the_lease_between_waits_and_an_anonymous_one_does_not() {
    for (agent, state) in
        [(Some(FIRST), (ListenerState::Working, Some(100))), (None, (ListenerState::Free, None))]
    {
        let waiter = waiter(1, agent);
        let mut lease = held_by(&waiter);
        lease.release(&waiter.id, false);
        // The will follows every wait, when its connection closes.
        lease.release(&waiter.id, true);
        assert_eq!(lease.state(), state);
    }
}

#[test]
fn a_later_process_with_the_same_pid_is_another_agent() {
    let lease = Lease::restore(Some(Working { agent: FIRST, active: START }));
    assert!(!lease.admits(Agent::Known(Process { started: 2, ..FIRST })));
}

#[test]
fn only_a_known_agent_can_replace_its_own_waiter() {
    let mut lease = held_by(&waiter(1, Some(FIRST)));
    let taken = |pid, by_own_agent| Err(Denied::Taken { pid, by_own_agent });
    assert_eq!(lease.claim(waiter(2, Some(SECOND)), Replace, START), taken(1, false));
    assert_eq!(lease.claim(waiter(3, Some(FIRST)), Polite, START), taken(1, true));
    assert_eq!(lease.claim(waiter(3, Some(FIRST)), Replace, START), Ok(()));
    assert_eq!(held_by(&waiter(1, None)).claim(waiter(2, None), Replace, START), taken(1, false));
}

#[test]
fn a_waiter_that_was_succeeded_stands_down_even_once_the_lease_is_free() {
    let (loser, taker) = (waiter(1, None), waiter(2, None));
    let mut lease = held_by(&loser);
    lease.claim(taker.clone(), Takeover, START).unwrap();
    lease.release(&taker.id, false);
    // It repeats its first claim if the answer to that was lost.
    for mode in [Resume, Polite, Replace, Takeover] {
        let denied = Err(Denied::Taken { pid: 2, by_own_agent: false });
        assert_eq!(lease.claim(loser.clone(), mode, START), denied, "{mode:?}");
    }
    assert_eq!(lease.claim(loser, Queue, START), Ok(()));
}

#[test]
fn a_waiter_that_nobody_succeeded_goes_on() {
    let waiter = waiter(1, None);
    let mut lease = held_by(&waiter);
    lease.release(&waiter.id, true);
    assert_eq!(lease.claim(waiter, Resume, START), Ok(()));
}

#[test]
fn an_idle_agent_loses_the_lease_and_a_listening_one_never_does() {
    let waiter = waiter(1, Some(FIRST));
    let mut lease = held_by(&waiter);
    assert_eq!(lease.deadline(), None);

    lease.release(&waiter.id, false);
    lease.touch(Agent::Known(FIRST), IDLE_LIMIT / 2);
    lease.touch(Agent::Known(SECOND), IDLE_LIMIT);
    lease.expire(IDLE_LIMIT);
    assert_eq!(lease.holder(), Some(Agent::Known(FIRST)));
    lease.expire(IDLE_LIMIT / 2 + IDLE_LIMIT);
    assert_eq!(lease.holder(), None);
}
