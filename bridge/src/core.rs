//! Everything that the writer owns: the store, the served workspaces and their leases, and the
//! events that wait for the next commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use mship_os::Process;
use mship_protocol::{
    HostId, Listener, MessageId, Role, WorkspaceId, calls::host::WorkspaceStatus,
};

use crate::{
    Event, News, Now, Refusal,
    agents::Agents,
    desk::Desk,
    lease::{Agent, Lease, Working},
    mailbox::Mailbox,
    store::{Store, StoreError, Table},
};

const HOST: Table<(), HostId> = Table::new("host");
const LEASES: Table<WorkspaceId, Option<Working>> = Table::new("lease");

/// How far the stored time of an agent's last command may lag. It spares hooks a commit each.
const ACTIVITY_SLACK: Duration = Duration::from_secs(60);

pub struct Core {
    pub store: Store,
    pub now: Now,
    pub host: HostId,
    pub(crate) agents: Agents,
    /// Ids made in one commit begin alike, so a burst fills a few pages instead of dirtying one each.
    pub(crate) id_stem: MessageId,
    workspaces: BTreeMap<WorkspaceId, Served>,
    /// Workspaces whose lease may have changed since the last commit.
    touched: BTreeSet<WorkspaceId>,
    events: Vec<Event>,
}

/// A workspace's lease, and what the store and the links were last told of it.
struct Served {
    lease: Lease,
    stored: Option<Working>,
    listener: Listener,
}

impl Core {
    pub(crate) fn open(
        mut store: Store,
        workspaces: impl IntoIterator<Item = WorkspaceId>,
    ) -> Result<Core, StoreError> {
        let host = store.get(HOST, &())?.unwrap_or_else(|| {
            let host = HostId::random();
            store.put(HOST, &(), &host);
            host
        });
        let mut core = Core {
            store,
            now: Now::read(),
            host,
            agents: Agents::default(),
            id_stem: MessageId::random(),
            workspaces: BTreeMap::new(),
            touched: BTreeSet::new(),
            events: Vec::new(),
        };
        core.agents.load(&core.store)?;
        for id in workspaces {
            core.serve(id)?;
        }
        core.commit()?;
        Ok(core)
    }

    pub fn workspaces(&self) -> impl Iterator<Item = &WorkspaceId> {
        self.workspaces.keys()
    }

    pub fn serve(&mut self, id: WorkspaceId) -> Result<(), StoreError> {
        if self.workspaces.contains_key(&id) {
            return Ok(());
        }
        let stored = self.store.get(LEASES, &id)?.flatten();
        let lease = Lease::restore(stored.filter(|working| working.agent.is_alive()));
        let (state, pid) = lease.state();
        let listener = Listener { state, pid, since: self.now.wall };
        let picture = self.picture(&id, listener.clone())?;
        self.events.extend(picture);
        let hooks = self.withdraw_abandoned(&id)?;
        self.agents.unwatched.extend(hooks);
        self.workspaces.insert(id, Served { lease, stored, listener });
        Ok(())
    }

    /// Stops serving a workspace. Its history stays in the store.
    pub fn stop_serving(&mut self, id: WorkspaceId) {
        if self.workspaces.remove(&id).is_some() {
            self.emit(Event::Workspace(id.clone(), News::Wake));
            self.emit(Event::Workspace(id, News::Removed));
        }
    }

    pub(crate) fn check_served(&self, id: &WorkspaceId) -> Result<(), Refusal> {
        self.workspaces
            .contains_key(id)
            .then_some(())
            .ok_or_else(|| Refusal::NoWorkspace(id.clone()))
    }

    pub fn mailbox<'a>(&'a mut self, id: &'a WorkspaceId) -> Result<Mailbox<'a>, Refusal> {
        self.check_served(id)?;
        Ok(Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?)
    }

    /// The workspace `id` as `agent` sees it.
    pub fn desk<'a>(&'a mut self, id: &'a WorkspaceId, agent: Agent) -> Result<Desk<'a>, Refusal> {
        let served = self.workspaces.get_mut(id).ok_or_else(|| Refusal::NoWorkspace(id.clone()))?;
        self.touched.insert(id.clone());
        let mailbox = Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?;
        Ok(Desk::open(mailbox, &mut served.lease, agent, self.now.uptime))
    }

    /// Frees the lease if its holder has ended. A will or a watch reports that too, but may be
    /// overtaken by the next command. The `caller`, a PID and its agent, is known to be alive.
    pub(crate) fn reap(&mut self, id: &WorkspaceId, caller: Option<(u32, Agent)>) {
        let Some(Served { lease, .. }) = self.workspaces.get_mut(id) else { return };
        let (pid, agent) = caller.unzip();
        if let Some(waiter) = lease.listening().cloned()
            && pid != Some(waiter.pid)
            && Process::has_ended(waiter.pid)
        {
            lease.release(&waiter.id, true);
        }
        if let Some(working) = lease.working()
            && agent != Some(Agent::Known(working.agent))
            && !working.agent.is_alive()
        {
            lease.agent_exited(working.agent);
        }
        self.touched.insert(id.clone());
    }

    /// Notes the end of an agent, or of a hook that waited on an approval.
    pub(crate) fn process_exited(&mut self, process: Process) {
        self.agents.forget(process);
        for (id, served) in &mut self.workspaces {
            served.lease.agent_exited(process);
            self.touched.insert(id.clone());
        }
        // If the store has failed, its recovery does this.
        self.withdraw_all_abandoned().ok();
    }

    fn withdraw_all_abandoned(&mut self) -> Result<(), StoreError> {
        let ids: Vec<_> = self.workspaces().cloned().collect();
        ids.iter().try_for_each(|id| self.withdraw_abandoned(id).map(drop))
    }

    /// Withdraws the approvals whose hook or agent has ended, and gives the hooks of the others.
    fn withdraw_abandoned(&mut self, id: &WorkspaceId) -> Result<Vec<Process>, StoreError> {
        let mut mailbox = Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?;
        let open = mailbox.end_approvals(|approval| {
            !approval.hook.is_alive()
                || matches!(approval.agent, Agent::Known(it) if !it.is_alive())
        })?;
        Ok(open.into_iter().map(|approval| approval.hook).collect())
    }

    pub fn status(&mut self, id: &WorkspaceId) -> Result<WorkspaceStatus, Refusal> {
        self.reap(id, None);
        self.settle_leases();
        let state = self.mailbox(id)?.state();
        Ok(WorkspaceStatus { state, listener: self.workspaces[id].listener.clone() })
    }

    /// Queues an event for after the commit.
    pub fn emit(&mut self, event: Event) {
        self.events.push(event);
    }

    /// For each workspace, [`News::Served`] and then all that is retained of it.
    pub fn retained(&mut self) -> Result<Vec<Event>, StoreError> {
        let served = self.workspaces.iter().map(|(id, it)| (id.clone(), it.listener.clone()));
        let mut events = Vec::new();
        for (id, listener) in served.collect::<Vec<_>>() {
            events.extend(self.picture(&id, listener)?);
        }
        Ok(events)
    }

    fn picture(&mut self, id: &WorkspaceId, listener: Listener) -> Result<[Event; 4], StoreError> {
        let mailbox = Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?;
        let reply = News::Reply(mailbox.latest_reply()?.map(Box::new));
        let news = [News::Served, News::State(mailbox.state()), News::Listener(listener), reply];
        Ok(news.map(|news| Event::Workspace(id.clone(), news)))
    }

    /// The uptime at which [`Core::expire_leases`] next has work.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.workspaces.values().filter_map(|served| served.lease.deadline()).min()
    }

    /// Frees the leases of idle agents, except those that still owe an answer.
    pub(crate) fn expire_leases(&mut self) {
        let now = self.now.uptime;
        for (id, Served { lease, .. }) in &mut self.workspaces {
            let is_due = lease.deadline().is_some_and(|deadline| deadline <= now);
            let Some(agent) = lease.holder().filter(|_| is_due) else { continue };
            let mailbox = Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall);
            match mailbox.and_then(|mailbox| mailbox.is_owed_by(agent)) {
                Ok(false) => lease.expire(now),
                Ok(true) | Err(_) => lease.touch(agent, now),
            }
            self.touched.insert(id.clone());
        }
    }

    /// Makes all changes durable, and gives what may now be told. Wakes come first, since someone
    /// is waiting on them; each changed workspace's state comes last, once.
    pub(crate) fn commit(&mut self) -> Result<Vec<Event>, StoreError> {
        self.settle_leases();
        self.id_stem = MessageId::random();
        let told = mem::take(&mut self.events);
        self.store.commit()?;

        let (mut woken, mut changed) = (BTreeSet::new(), BTreeSet::new());
        for event in &told {
            let Event::Workspace(id, news) = event else { continue };
            if wakes(news) {
                woken.insert(id.clone());
            }
            if matches!(news, News::Change(_)) && self.workspaces.contains_key(id) {
                changed.insert(id.clone());
            }
        }
        let wakes = woken.into_iter().map(|id| Event::Workspace(id, News::Wake));
        let mut events: Vec<_> = wakes.chain(told).collect();
        for id in changed {
            let state = Mailbox::open(&mut self.store, &mut events, &id, self.now.wall)?.state();
            events.push(Event::Workspace(id, News::State(state)));
        }
        Ok(events)
    }

    /// Reopens the store after a failed commit. That commit may or may not have reached the disk,
    /// so everything is told again.
    pub(crate) fn recover(&mut self) -> Result<(), StoreError> {
        self.store.reopen()?;
        self.events = self.retained()?;
        self.withdraw_all_abandoned()
    }

    fn settle_leases(&mut self) {
        for id in mem::take(&mut self.touched) {
            let Some(served) = self.workspaces.get_mut(&id) else { continue };
            let working = served.lease.working();
            let is_stored = match (served.stored, working) {
                (Some(old), Some(new)) => {
                    old.agent == new.agent && new.active < old.active + ACTIVITY_SLACK
                }
                (old, new) => old == new,
            };
            if !is_stored {
                served.stored = working;
                self.store.put(LEASES, &id, &working);
            }
            let (state, pid) = served.lease.state();
            if (state, pid) != (served.listener.state, served.listener.pid) {
                served.listener = Listener { state, pid, since: self.now.wall };
                self.events.push(Event::Workspace(id, News::Listener(served.listener.clone())));
            }
        }
    }
}

/// Whether a waiter or a hook could get another answer after this.
fn wakes(news: &News) -> bool {
    match news {
        News::Listener(_) => true,
        News::Change(change) => {
            change.thread.is_none() || change.message.iter().any(|it| it.role == Role::Human)
        }
        _ => false,
    }
}
