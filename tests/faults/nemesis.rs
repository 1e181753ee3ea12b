//! Runs the servers, and does harm to them and to the waiters.

use std::{collections::BTreeMap, net::SocketAddr, thread, time::Duration};

use mship_harness::{Serve, Site, brokers::Broker};
use rustix::process::{Signal, kill_process};

use crate::{World, relay::Relay};

/// Long enough for a frozen waiter to lose the lease by keep-alive.
const LONG_FREEZE: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillServe,
    KillWaiter,
    KillBroker,
    FreezeServe,
    FreezeWaiter,
    FreezeBroker,
    CutLink,
}

pub struct Nemesis {
    serve: Serve,
    broker: Option<(Broker, Relay)>,
    random: fastrand::Rng,
    pub tally: BTreeMap<Fault, u64>,
}

fn serve(site: &Site, broker: Option<&(Broker, Relay)>) -> Serve {
    match broker {
        Some((_, relay)) => {
            site.serve_with(&["--plain", "--broker", &format!("mqtt://{}", relay.address)])
        }
        None => site.serve(),
    }
}

impl Nemesis {
    pub fn start(site: &Site, with_broker: bool, seed: u64) -> Nemesis {
        let broker = with_broker.then(Broker::mosquitto).map(|it| {
            let relay = Relay::to(it.address());
            (it, relay)
        });
        let (serve, random) = (serve(site, broker.as_ref()), fastrand::Rng::with_seed(seed));
        Nemesis { serve, broker, random, tally: BTreeMap::new() }
    }

    pub fn embedded(&self) -> SocketAddr {
        self.serve.mqtt
    }

    pub fn external(&self) -> Option<SocketAddr> {
        self.broker.as_ref().map(|(broker, _)| broker.address())
    }

    /// Strikes at random until `kills` processes have been killed. All is running again afterwards.
    pub fn strike(&mut self, world: &World, kills: u64) {
        use Fault::*;
        let faults =
            [KillServe, KillWaiter, KillBroker, FreezeServe, FreezeWaiter, FreezeBroker, CutLink];
        while self.tally.range(..=KillBroker).map(|(_, count)| count).sum::<u64>() < kills {
            thread::sleep(self.moment());
            let fault = self.random.choice(faults).unwrap();
            if self.inflict(fault, world).is_some() {
                *self.tally.entry(fault).or_default() += 1;
            }
        }
    }

    /// Gives none if there was nothing of that kind to harm.
    fn inflict(&mut self, fault: Fault, world: &World) -> Option<()> {
        let pause = self.moment();
        let freeze = |signal: &dyn Fn(Signal), span| {
            signal(Signal::STOP);
            thread::sleep(span);
            signal(Signal::CONT);
        };
        match fault {
            Fault::KillServe => {
                self.serve.process.kill();
                thread::sleep(pause);
                self.serve = serve(world.site, self.broker.as_ref());
                *world.embedded.lock().unwrap() = self.serve.mqtt;
            }
            Fault::FreezeServe => freeze(&|signal| self.serve.process.signal(signal), pause),
            Fault::KillBroker => {
                let (broker, _) = self.broker.as_mut()?;
                broker.kill();
                thread::sleep(pause);
                broker.start();
            }
            Fault::FreezeBroker => {
                let (broker, _) = self.broker.as_ref()?;
                freeze(&|signal| broker.process().signal(signal), pause);
            }
            Fault::CutLink => self.broker.as_ref()?.1.cut(),
            Fault::KillWaiter | Fault::FreezeWaiter => {
                let mut slots = world.waiters.iter().map(|slot| slot.lock().unwrap());
                let mut slot = slots.find(|slot| slot.is_some())?;
                let (pid, was_disturbed) = slot.as_mut()?;
                *was_disturbed = true;
                let signal = |signal| kill_process(*pid, signal).unwrap();
                match fault {
                    Fault::KillWaiter => signal(Signal::KILL),
                    _ if self.random.u8(..25) == 0 => freeze(&signal, LONG_FREEZE),
                    _ => freeze(&signal, pause),
                }
            }
        }
        Some(())
    }

    fn moment(&mut self) -> Duration {
        Duration::from_millis(self.random.u64(..150))
    }
}
