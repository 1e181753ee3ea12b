//! Tells which agent a command belongs to.

use mship_os::Process;

use crate::{
    schema::{AGENTS, Agent},
    store::{Store, StoreError},
};

/// The live processes that commands have named as their agent.
#[derive(Default)]
pub(crate) struct Agents {
    known: Vec<Process>,
    is_changed: bool,
    /// Agents, and hooks that wait on an approval, whose end nobody waits for yet.
    pub unwatched: Vec<Process>,
}

impl Agents {
    /// Adds the agents that the store knows of.
    pub fn load(&mut self, store: &Store) -> Result<(), StoreError> {
        for process in store.get(AGENTS, &())?.unwrap_or_default() {
            if process.is_alive() {
                self.learn(process);
            }
        }
        Ok(())
    }

    /// The agent of the command `pid`: the one it names, else its nearest known ancestor.
    pub fn identify(&mut self, pid: u32, named: Option<u32>) -> Agent {
        if let Some(process) = named.and_then(Process::find) {
            self.is_changed |= self.learn(process);
            return Agent::Known(process);
        }
        if self.known.is_empty() {
            return Agent::Anonymous;
        }
        let ancestor = Process::lineage(pid).find(|process| self.known.contains(process));
        ancestor.map_or(Agent::Anonymous, Agent::Known)
    }

    pub fn save(&mut self, store: &mut Store) {
        if std::mem::take(&mut self.is_changed) {
            store.put(AGENTS, &(), &self.known);
        }
    }

    pub fn forget(&mut self, process: Process) {
        self.known.retain(|known| *known != process);
    }

    fn learn(&mut self, process: Process) -> bool {
        let is_new = !self.known.contains(&process);
        if is_new {
            self.known.push(process);
            self.unwatched.push(process);
        }
        is_new
    }
}
