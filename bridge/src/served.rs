//! A served workspace's lease, and what was last stored and published about it and its agents.

use std::{mem, time::Duration};

use itertools::Itertools;
use mship_protocol::{
    AgentCounts, AgentId, AgentInfo, AgentState, AgentSummary, Listener, State, WorkspaceId,
    requests::presence::PresenceMode,
};

use crate::{
    Now, WorkspaceEvent,
    agents::{Agent, Agents},
    lease::Lease,
    presence::Presence,
};

/// The least time between two publishes of what agents are doing.
const ACTIVITY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Served {
    pub lease: Lease,
    stored_holder: Option<AgentId>,
    listener: Listener,
    summaries: Vec<AgentSummary>,
    presence: PresenceMode,
    activity: Vec<AgentInfo>,
    /// The uptime before which `activity` is not published again, and whether it may be outdated.
    next_activity: Duration,
    is_activity_stale: bool,
}

impl Served {
    pub fn new(
        id: &WorkspaceId,
        holder: Option<AgentId>,
        agents: &Agents,
        presence: &Presence,
        now: Now,
    ) -> Served {
        let lease = Lease::restore(holder.clone());
        let (state, pid) = lease.state(agents);
        Served {
            lease,
            stored_holder: holder,
            listener: Listener { state, pid, since: now.wall },
            summaries: summaries(id, agents),
            presence: presence.mode(),
            activity: Vec::new(),
            next_activity: Duration::ZERO,
            is_activity_stale: false,
        }
    }

    /// The holder to store, if it is not the stored one.
    pub fn take_lease_change(&mut self) -> Option<Option<AgentId>> {
        let holder = self.lease.holding_agent().cloned();
        (mem::replace(&mut self.stored_holder, holder.clone()) != holder).then_some(holder)
    }

    /// What `listener` says, or will say after the next commit.
    pub fn listener(&self, agents: &Agents, now: Now) -> Listener {
        let (state, pid) = self.lease.state(agents);
        let is_same = (state, pid) == (self.listener.state, self.listener.pid);
        Listener { state, pid, since: if is_same { self.listener.since } else { now.wall } }
    }

    pub fn with_agents(&self, state: State) -> State {
        let count = |wanted| self.summaries.iter().filter(|it| it.state == wanted).count() as u64;
        let (working, blocked, idle) =
            (count(AgentState::Working), count(AgentState::Blocked), count(AgentState::Idle));
        State { agents: AgentCounts { working, blocked, idle }, ..state }
    }

    pub fn retained(&self, state: State) -> [WorkspaceEvent; 4] {
        [
            WorkspaceEvent::State(self.with_agents(state)),
            WorkspaceEvent::Listener(self.listener.clone()),
            WorkspaceEvent::Agents(self.summaries.clone()),
            WorkspaceEvent::Presence(self.presence),
        ]
    }

    /// The events for what has changed since this was last called.
    pub fn changes(
        &mut self,
        id: &WorkspaceId,
        agents: &Agents,
        presence: &Presence,
        now: Now,
    ) -> Vec<WorkspaceEvent> {
        let mut events = Vec::new();
        let listener = self.listener(agents, now);
        events.extend(update(&mut self.listener, listener).map(WorkspaceEvent::Listener));
        events
            .extend(update(&mut self.summaries, summaries(id, agents)).map(WorkspaceEvent::Agents));
        events.extend(update(&mut self.presence, presence.mode()).map(WorkspaceEvent::Presence));

        let has_agents = !(self.summaries.is_empty() && self.activity.is_empty());
        self.is_activity_stale = has_agents && now.uptime < self.next_activity;
        if has_agents && !self.is_activity_stale {
            let activity = update(&mut self.activity, list(id, agents, &self.lease));
            self.next_activity =
                activity.as_ref().map_or(self.next_activity, |_| now.uptime + ACTIVITY_INTERVAL);
            events.extend(activity.map(WorkspaceEvent::Activity));
        }
        events
    }

    /// A client that was given `agents` in a response needs the next `activity`, even if that is
    /// the same as the last.
    pub fn on_listed(&mut self, agents: &[AgentInfo]) {
        if !agents.is_empty() && agents != self.activity {
            self.activity.clear();
        }
    }

    /// When activity that was held back is due.
    pub fn deadline(&self) -> Option<Duration> {
        self.is_activity_stale.then_some(self.next_activity)
    }
}

/// Returns `new` if it differs from what was published.
fn update<T: Clone + PartialEq>(published: &mut T, new: T) -> Option<T> {
    (*published != new).then(|| {
        *published = new.clone();
        new
    })
}

/// The live agents, oldest first, and then those that ended lately.
pub fn list(id: &WorkspaceId, agents: &Agents, lease: &Lease) -> Vec<AgentInfo> {
    let listed = agents
        .of(id)
        .filter(|it| it.is_listed())
        .sorted_by_key(|it| (!it.is_live(), it.row.started));
    listed.map(|agent| agent.info(lease.is_held_by(&agent.row.id))).collect()
}

fn summaries(id: &WorkspaceId, agents: &Agents) -> Vec<AgentSummary> {
    let summary = |Agent { row, .. }: &Agent| AgentSummary {
        id: row.id.clone(),
        harness: row.harness.clone(),
        state: row.state,
    };
    agents.of(id).filter(|it| it.is_listed() && it.is_live()).map(summary).collect()
}
