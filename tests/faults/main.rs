//! Senders and agents work while `serve`, waiters, agents and an external broker are killed, frozen
//! and cut off at random. Then their history is checked. `docs/reliability.md` has the method.
//!
//! `MSHIP_FAULT_KILLS` and `MSHIP_FAULT_SEED` set the length of a run and its choice of faults.

mod agent;
mod files;
mod history;
mod nemesis;
mod relay;
mod sender;

use std::{
    env,
    net::SocketAddr,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use mship_harness::{Credential, Site};
use rustix::process::Pid;

use agent::Agent;
use history::History;
use nemesis::Nemesis;
use sender::Resends;

const SENDERS: usize = 4;
const AGENTS: usize = 5;
/// How many of the agents have hooks, and so mail of their own.
const ADDRESSED: usize = 3;

/// What the actors share.
struct World<'a> {
    site: &'a Site,
    /// The number and id of each agent with hooks.
    addressees: Vec<(usize, String)>,
    login: Credential,
    /// Where the current `serve` listens.
    embedded: Mutex<SocketAddr>,
    /// Where the external broker listens, if there is one.
    external: Option<SocketAddr>,
    /// Each agent's running wait, and whether a fault has touched it.
    waiters: [Mutex<Option<(Pid, bool)>>; AGENTS],
    history: Mutex<History>,
    /// The faults are over, and senders write nothing new.
    calm: AtomicBool,
    /// Every message is acknowledged, and agents leave once none is unanswered.
    sent: AtomicBool,
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// Sets a flag when dropped, so that one actor's panic does not leave the others running.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Runs the actors, and gives what is wrong with their history.
fn run(kills: u64, with_broker: bool, resends: Resends) -> Vec<String> {
    let seed = setting("MSHIP_FAULT_SEED", 1);
    let site = Site::new();
    let login = site.device("phone", "operator");
    let mut nemesis = Nemesis::start(&site, with_broker, seed);
    let random = |actor: usize| fastrand::Rng::with_seed(seed * 100 + actor as u64);
    let (mut agents, mut addressees) = (Vec::new(), Vec::new());
    for number in 0..AGENTS {
        let agent = Agent::start(&site, number, number < ADDRESSED, random(number));
        addressees.extend(agent.id().map(|id| (number, id)));
        agents.push(agent);
    }
    let world = World {
        embedded: Mutex::new(nemesis.embedded()),
        external: nemesis.external(),
        site: &site,
        addressees,
        login,
        waiters: Default::default(),
        history: Mutex::default(),
        calm: AtomicBool::new(false),
        sent: AtomicBool::new(false),
    };

    thread::scope(|scope| {
        let (world, _sent) = (&world, Raise(&world.sent));
        let calm = Raise(&world.calm);
        for agent in agents {
            scope.spawn(move || agent.run(world));
        }
        let send = |number| move || sender::run(world, number, resends, random(10 + number));
        let senders: Vec<_> = (0..SENDERS).map(|number| scope.spawn(send(number))).collect();
        nemesis.strike(world, kills);
        drop(calm);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
    });

    let history = world.history.into_inner().unwrap();
    println!("seed {seed}: {:?}; {history}", nemesis.tally);
    history.faults(&world.site.run(&["export"]).ok().stdout)
}

#[test]
fn nothing_is_lost_doubled_or_hidden_on_the_embedded_broker() {
    assert_eq!(run(setting("MSHIP_FAULT_KILLS", 30), false, Resends::SameId), [""; 0]);
}

#[test]
#[ignore = "needs mosquitto"]
fn nothing_is_lost_doubled_or_hidden_with_an_external_broker_too() {
    assert_eq!(run(setting("MSHIP_FAULT_KILLS", 30), true, Resends::SameId), [""; 0]);
}

#[test]
fn the_checker_notices_when_deduplication_is_defeated() {
    let faults = run(2, false, Resends::FreshId);
    assert!(faults.iter().any(|fault| fault.contains("stored twice")), "{faults:?}");
}
