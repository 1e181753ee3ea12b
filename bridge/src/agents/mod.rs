//! The agents of this host. The live ones and those that ended lately are in memory, and their
//! changes are saved with each commit. The store keeps all others, since any may be resumed.

mod identify;
mod running;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use mship_os::Process;
use mship_protocol::{AgentId, AgentInfo, AgentState, Place, RequestId, WorkspaceId};

use crate::{
    BridgeError, Now,
    schema::{AGENTS, AgentRow, Owner, ROSTER},
    store::{Rows, Store, StoreError},
};
pub use identify::{Found, identify};
use running::RunningCalls;

/// How long an idle agent has to follow a ring, or to start another idle hook.
pub const RING_LIMIT: Duration = Duration::from_mins(1);

/// How many ended agents of each workspace stay listed.
const LISTED_ENDED: usize = 20;

/// How far the stored time of an agent's last command may lag. It spares commands a commit each.
const ACTIVITY_SLACK: Duration = Duration::from_mins(1);

/// The most `/clear`s in a row that an old id is followed through.
const SUCCESSORS: usize = 10_000;

pub struct Agent {
    pub row: AgentRow,
    saved: Option<AgentRow>,
    /// The idle hook that is connected now.
    pub listener: Option<RequestId>,
    /// The `inbox wait --mine` that is connected now, and its PID.
    pub own_waiter: Option<(RequestId, u32)>,
    /// The idle hook that has rung for mail that is still unshown.
    pub ring: Option<RequestId>,
    /// Until this uptime, another idle hook is expected to take the place of one that has gone.
    pub expects_listener: Option<Duration>,
    /// Since when it has been idle with unshown mail, as far as that is not yet reported.
    pub unshown_since: Option<Duration>,
    /// When a hook began to hand mail over.
    pub handover_since: Option<Duration>,
    /// It has left mail unshown, and gets no lease until it shows a sign of life.
    pub is_unresponsive: bool,
    /// It has held the lease since it last gave its threads back.
    pub has_held_lease: bool,
    /// Its long silence has been dealt with.
    pub is_quiet: bool,
    pub running: RunningCalls,
    /// When a hook last began a turn.
    pub turn_began: Option<Timestamp>,
}

impl Agent {
    fn new(row: AgentRow, saved: Option<AgentRow>, now: Now) -> Agent {
        Agent {
            listener: None,
            own_waiter: None,
            ring: None,
            expects_listener: row.idle_hook.map(|_| now.uptime + RING_LIMIT),
            unshown_since: None,
            handover_since: row.handover.map(|_| now.uptime),
            is_unresponsive: false,
            has_held_lease: false,
            is_quiet: false,
            running: RunningCalls::default(),
            turn_began: None,
            saved,
            row,
        }
    }

    pub fn is_live(&self) -> bool {
        self.row.state != AgentState::Ended
    }

    /// Whether operators see it and can write to it.
    pub fn is_listed(&self) -> bool {
        !self.row.is_one_shot && self.row.successor.is_none()
    }

    /// Whether the next conversation to begin in its process surely takes its place: it was cleared,
    /// or is that process itself, from before it had hooks.
    pub fn awaits_successor(&self) -> bool {
        self.is_live() && self.is_listed() && (self.row.is_cleared || self.row.harness.is_none())
    }

    /// Whether mail would reach it without the lease.
    pub fn can_be_woken(&self) -> bool {
        let is_listening = self.listener.is_some() || self.own_waiter.is_some();
        !self.is_unresponsive
            && (is_listening || self.expects_listener.is_some() || self.row.turn.is_some())
    }

    pub fn info(&self, holds_lease: bool) -> AgentInfo {
        let AgentRow { id, name, harness, place, state, since, thread, .. } = self.row.clone();
        let (Place { folder, branch }, activity) = (place, self.running.newest().cloned());
        AgentInfo {
            id,
            name,
            harness,
            folder,
            branch,
            state,
            since,
            activity,
            thread_id: thread,
            holds_lease,
        }
    }

    /// Tool calls and waits change only what is not worth a commit of its own.
    fn needs_saving(&self) -> bool {
        let Some(saved) = &self.saved else { return true };
        let mut row = self.row.clone();
        if row.turn.is_some() || row.active < saved.active + ACTIVITY_SLACK {
            row.active = saved.active;
        }
        if row.harness.is_none() && self.is_live() && saved.state != AgentState::Ended {
            row.state = saved.state;
            row.since = saved.since;
        }
        row != *saved
    }
}

#[derive(Default)]
pub struct Agents {
    known: BTreeMap<AgentId, Agent>,
    changed: BTreeSet<AgentId>,
    is_roster_changed: bool,
    /// Agents' processes, and hooks that wait on a card, whose exit nobody waits for yet.
    pub unwatched: Vec<Process>,
}

impl Agents {
    /// Makes the rows in memory those of the store: at the start, and after a failed commit.
    pub fn load(&mut self, store: &Rows, now: Now) -> Result<(), StoreError> {
        let mut before = mem::take(&mut self.known);
        for id in store.get(ROSTER, &())?.unwrap_or_default() {
            let saved = store.need(AGENTS, &id)?;
            let mut row = saved.clone();
            // The time of a tool call is not saved, and a reboot resets the uptime.
            if row.turn.is_some() || row.active > now.uptime {
                row.active = now.uptime;
            }
            let agent = match before.remove(&id) {
                Some(agent) => Agent { row, saved: Some(saved), ..agent },
                None => Agent::new(row, Some(saved), now),
            };
            self.unwatched.extend(agent.row.process.filter(|_| agent.is_live()));
            self.known.insert(id, agent);
        }
        Ok(())
    }

    pub fn save(&mut self, store: &mut Store) {
        for id in mem::take(&mut self.changed) {
            let Some(agent) = self.known.get_mut(&id).filter(|it| it.needs_saving()) else {
                continue;
            };
            store.put(AGENTS, &id, &agent.row);
            self.is_roster_changed |= !agent.is_live();
            agent.saved = Some(agent.row.clone());
        }
        if mem::take(&mut self.is_roster_changed) {
            self.unlist_ended(store);
            store.put(ROSTER, &(), &self.known.keys().cloned().collect());
        }
    }

    fn unlist_ended(&mut self, store: &mut Store) {
        let ended = self.known.values().filter(|it| !it.is_live());
        let mut counts = BTreeMap::<&WorkspaceId, usize>::new();
        let mut unlisted = Vec::new();
        for agent in ended.sorted_by_key(|it| it.row.since).rev() {
            let count = counts.entry(&agent.row.workspace).or_default();
            *count += usize::from(agent.is_listed());
            if !agent.is_listed() || *count > LISTED_ENDED {
                unlisted.push(agent.row.id.clone());
            }
        }
        for agent in unlisted.iter().filter_map(|id| self.known.remove(id)) {
            // Such a row would never be read again.
            if agent.row.is_one_shot && agent.row.thread.is_none() {
                store.remove(AGENTS, &agent.row.id);
            }
        }
    }

    pub fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.known.get(id)
    }

    pub fn get_mut(&mut self, id: &AgentId) -> Option<&mut Agent> {
        self.changed.insert(id.clone());
        self.known.get_mut(id)
    }

    /// Adds an agent that is new, or that begins again after it had ended.
    pub fn insert(&mut self, row: AgentRow, now: Now) {
        self.unwatched.extend(row.process);
        self.changed.insert(row.id.clone());
        self.is_roster_changed = true;
        self.known.insert(row.id.clone(), Agent::new(row, None, now));
    }

    pub fn all(&self) -> impl Iterator<Item = &Agent> {
        self.known.values()
    }

    pub fn of<'a>(&'a self, workspace: &'a WorkspaceId) -> impl Iterator<Item = &'a Agent> {
        self.all().filter(move |agent| agent.row.workspace == *workspace)
    }

    /// The ids of the live agents of `workspace` that `is_wanted` picks.
    pub fn select(
        &self,
        workspace: &WorkspaceId,
        is_wanted: impl Fn(&Agent) -> bool,
    ) -> Vec<AgentId> {
        self.of(workspace)
            .filter(|it| it.is_live() && is_wanted(it))
            .map(|it| it.row.id.clone())
            .collect()
    }

    /// The row of any agent that this host has had.
    pub fn row(&self, store: &Rows, id: &AgentId) -> Result<Option<AgentRow>, StoreError> {
        match self.known.get(id) {
            Some(agent) => Ok(Some(agent.row.clone())),
            None => store.get(AGENTS, id),
        }
    }

    /// The agent that answers to `id`: that one, or the conversation that has taken its place.
    pub fn resolve(&self, store: &Rows, id: &AgentId) -> Result<Option<AgentRow>, StoreError> {
        let mut row = self.row(store, id)?;
        for _ in 0..SUCCESSORS {
            let Some(successor) = row.as_ref().and_then(|row| row.successor.clone()) else { break };
            row = self.row(store, &successor)?;
        }
        Ok(row)
    }

    /// Who has a thread that `owner` had last. None if it has gone back to the lease.
    pub fn current_owner(&self, store: &Rows, owner: &Owner) -> Result<Option<Owner>, StoreError> {
        let row = self.resolve(store, &owner.agent)?;
        let row = row.filter(|row| owner.lease_term.is_none_or(|term| term == row.lease_term));
        Ok(row.map(|row| Owner { agent: row.id, ..*owner }))
    }

    /// The agent of `workspace` that an operator means by `name`: an id, the name of a live agent,
    /// or that of one that ended lately. A name is never completed, since "main" must not reach
    /// "main-2".
    pub fn named(
        &self,
        store: &Rows,
        workspace: &WorkspaceId,
        name: &str,
    ) -> Result<AgentId, BridgeError> {
        let name = name.trim();
        let by_id = name.parse().ok().map(|id| self.resolve(store, &id)).transpose()?.flatten();
        if let Some(row) = by_id.filter(|row| row.workspace == *workspace && !row.is_one_shot) {
            return Ok(row.id);
        }
        let lower = name.to_lowercase();
        let fitting =
            self.of(workspace).filter(|it| it.is_listed() && it.row.name.to_lowercase() == lower);
        match &fitting.max_set_by_key(|it| (it.is_live(), it.row.name == name))[..] {
            [] => Err(BridgeError::NoAgent(name.to_owned())),
            [agent] => Ok(agent.row.id.clone()),
            _ => Err(BridgeError::AmbiguousAgent(name.to_owned())),
        }
    }

    /// A name for the agent `id` at `place` that no other live agent of `workspace` has.
    pub fn free_name(&self, workspace: &WorkspaceId, id: &AgentId, place: &Place) -> String {
        let folder = || place.folder.rsplit('/').find(|it| !it.is_empty());
        let stem = place.branch.as_deref().or_else(folder).unwrap_or("agent");
        let others =
            || self.of(workspace).filter(|it| it.is_live() && it.is_listed() && it.row.id != *id);
        let mut names = (1..).map(|n| if n == 1 { stem.to_owned() } else { format!("{stem}-{n}") });
        names.find(|name| others().all(|it| it.row.name != *name)).expect("the names never run out")
    }
}
