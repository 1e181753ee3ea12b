//! Everything that the writer owns: the store, the served workspaces and their leases, and the
//! events that wait for the next commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Duration,
};

use mship_os::Process;
use mship_protocol::{
    HostId, Listener, MessageId, RequestId, Role, WorkspaceId, requests::host::Serve,
};

use crate::{
    AgentView, BridgeError, Event, Keyring, Mailbox, Now, WorkspaceEvent,
    agents::Agents,
    lease::Lease,
    schema::{Agent, HEALTH, HOST, LEASES, SCRUB_DUE, Working},
    store::{Store, StoreError, StoreErrorKind},
};

/// A file of this size takes about a tenth of a second to rewrite.
const PROMPT_SCRUB_BYTES: u64 = 16 << 20;

/// How far the stored time of an agent's last command may lag. It spares hooks a commit each.
const ACTIVITY_SLACK: Duration = Duration::from_secs(60);

pub struct Core {
    pub(crate) store: Store,
    pub(crate) keyring: Arc<Keyring>,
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

impl Served {
    fn current_listener(&self, now: Now) -> Listener {
        let (state, pid) = self.lease.state();
        let is_same = (state, pid) == (self.listener.state, self.listener.pid);
        Listener { state, pid, since: if is_same { self.listener.since } else { now.wall } }
    }
}

impl Core {
    pub(crate) fn open(
        mut store: Store,
        workspaces: impl IntoIterator<Item = WorkspaceId>,
    ) -> Result<Core, StoreError> {
        let host = store.get_or_put(HOST, &(), HostId::random)?;
        let mut core = Core {
            store,
            keyring: Arc::default(),
            now: Now::read(),
            host,
            agents: Agents::default(),
            id_stem: MessageId::random(),
            workspaces: BTreeMap::new(),
            touched: BTreeSet::new(),
            events: Vec::new(),
        };
        core.load_keys()?;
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

    fn serve(&mut self, id: WorkspaceId) -> Result<(), StoreError> {
        if self.workspaces.contains_key(&id) {
            return Ok(());
        }
        let stored = self.store.get(LEASES, &id)?.flatten();
        let lease = Lease::restore(stored.filter(|working| working.agent.is_alive()));
        let (state, pid) = lease.state();
        let listener = Listener { state, pid, since: self.now.wall };
        let retained = self.retained_of(&id, listener.clone())?;
        self.events.extend(retained);
        let hooks = self.withdraw_abandoned(&id)?;
        self.agents.unwatched.extend(hooks);
        self.workspaces.insert(id, Served { lease, stored, listener });
        Ok(())
    }

    /// Starts or stops serving a workspace. Its history stays in the store.
    pub fn set_served(&mut self, Serve { workspace: id, served }: Serve) -> Result<(), StoreError> {
        if served {
            return self.serve(id);
        }
        if self.workspaces.remove(&id).is_some() {
            self.emit(Event::Workspace(id.clone(), WorkspaceEvent::Wake));
            self.emit(Event::Workspace(id, WorkspaceEvent::Removed));
        }
        Ok(())
    }

    pub(crate) fn check_served(&self, id: &WorkspaceId) -> Result<(), BridgeError> {
        self.workspaces
            .contains_key(id)
            .then_some(())
            .ok_or_else(|| BridgeError::NoWorkspace(id.clone()))
    }

    pub fn mailbox<'a>(&'a mut self, id: &'a WorkspaceId) -> Result<Mailbox<'a>, BridgeError> {
        self.check_served(id)?;
        Ok(Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?)
    }

    /// The workspace `id` as `agent` sees it. This counts as activity of the agent.
    pub(crate) fn agent_view<'a>(
        &'a mut self,
        id: &'a WorkspaceId,
        agent: Agent,
        pid: u32,
        request: RequestId,
    ) -> Result<AgentView<'a>, BridgeError> {
        let served =
            self.workspaces.get_mut(id).ok_or_else(|| BridgeError::NoWorkspace(id.clone()))?;
        self.touched.insert(id.clone());
        let mailbox = Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?;
        served.lease.touch(agent, self.now.uptime);
        Ok(AgentView {
            mailbox,
            lease: &mut served.lease,
            agent,
            pid,
            request,
            now: self.now.uptime,
        })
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

    /// Withdraws the approvals whose hook or agent has ended, and returns the hooks of the others.
    fn withdraw_abandoned(&mut self, id: &WorkspaceId) -> Result<Vec<Process>, StoreError> {
        let mut mailbox = Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?;
        let open = mailbox.end_approvals(|approval| {
            !approval.hook.is_alive()
                || matches!(approval.agent, Agent::Known(it) if !it.is_alive())
        })?;
        Ok(open.into_iter().map(|approval| approval.hook).collect())
    }

    /// What `listener` says of a workspace, or will say after the next commit.
    pub(crate) fn listener(&mut self, id: &WorkspaceId) -> Result<Listener, BridgeError> {
        self.check_served(id)?;
        self.reap(id, None);
        Ok(self.workspaces[id].current_listener(self.now))
    }

    /// Runs `job`. If it fails, its writes and events are undone.
    pub(crate) fn transact<T, E>(
        &mut self,
        job: impl FnOnce(&mut Core) -> Result<T, E>,
    ) -> Result<T, E> {
        let (savepoint, events) = (self.store.savepoint(), self.events.len());
        job(self).inspect_err(|_| {
            self.store.roll_back(savepoint);
            self.events.truncate(events);
        })
    }

    /// The error for a stored value that its user cannot read.
    pub fn damaged(&self, what: String) -> StoreError {
        self.store.fail(StoreErrorKind::Damaged(what))
    }

    /// Makes the next commit write something, but at most once a second however often it is called.
    pub fn probe_store(&mut self) -> Result<(), BridgeError> {
        let second = self.now.wall.as_second();
        if self.store.get(HEALTH, &())? != Some(second) {
            self.store.put(HEALTH, &(), &second);
        }
        Ok(())
    }

    /// Rewrites the file if deleted text may be left in it. A large file waits until the store
    /// `is_closing`, since nothing is served meanwhile. Call this right after a commit.
    pub(crate) fn scrub_if_due(&mut self, is_closing: bool) -> Result<(), StoreError> {
        let is_due = self.store.get(SCRUB_DUE, &())?.is_some();
        if is_due && (is_closing || self.store.file_bytes()? <= PROMPT_SCRUB_BYTES) {
            self.store.rewrite()?;
            self.store.remove(SCRUB_DUE, &());
        }
        self.store.commit()
    }

    /// Queues an event for after the commit.
    pub(crate) fn emit(&mut self, event: Event) {
        self.events.push(event);
    }

    /// For each workspace, [`WorkspaceEvent::Served`] and then all that is retained of it.
    pub(crate) fn retained(&mut self) -> Result<Vec<Event>, StoreError> {
        let served = self.workspaces.iter().map(|(id, it)| (id.clone(), it.listener.clone()));
        let mut events = Vec::new();
        for (id, listener) in served.collect::<Vec<_>>() {
            events.extend(self.retained_of(&id, listener)?);
        }
        Ok(events)
    }

    fn retained_of(
        &mut self,
        id: &WorkspaceId,
        listener: Listener,
    ) -> Result<[Event; 4], StoreError> {
        let mailbox = Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?;
        let reply = WorkspaceEvent::Reply(mailbox.history().latest_reply()?.map(Box::new));
        let events = [
            WorkspaceEvent::Served,
            WorkspaceEvent::State(mailbox.history().state()),
            WorkspaceEvent::Listener(listener),
            reply,
        ];
        Ok(events.map(|event| Event::Workspace(id.clone(), event)))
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

    /// Makes all changes durable, and returns the events to publish. Wakes come first, since someone
    /// is waiting on them; each changed workspace's state comes last, once.
    pub(crate) fn commit(&mut self) -> Result<Vec<Event>, StoreError> {
        self.save_leases();
        self.agents.save(&mut self.store);
        self.id_stem = MessageId::random();
        let queued = mem::take(&mut self.events);
        self.store.commit()?;

        let (mut woken, mut changed) = (BTreeSet::new(), BTreeSet::new());
        for event in &queued {
            let Event::Workspace(id, event) = event else { continue };
            if wakes(event) {
                woken.insert(id.clone());
            }
            if matches!(event, WorkspaceEvent::Change(_)) && self.workspaces.contains_key(id) {
                changed.insert(id.clone());
            }
        }
        let wakes = woken.into_iter().map(|id| Event::Workspace(id, WorkspaceEvent::Wake));
        let mut events: Vec<_> = wakes.chain(queued).collect();
        for id in changed {
            let state =
                Mailbox::open(&mut self.store, &mut events, &id, self.now.wall)?.history().state();
            events.push(Event::Workspace(id, WorkspaceEvent::State(state)));
        }
        Ok(events)
    }

    /// Reopens the store after a failed commit. That commit may or may not have reached the disk,
    /// so all retained events are published again.
    pub(crate) fn recover(&mut self) -> Result<(), StoreError> {
        self.store.reopen()?;
        self.load_keys()?;
        self.events = self.retained()?;
        self.withdraw_all_abandoned()
    }

    fn save_leases(&mut self) {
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
            let listener = served.current_listener(self.now);
            if listener != served.listener {
                served.listener = listener;
                self.events
                    .push(Event::Workspace(id, WorkspaceEvent::Listener(served.listener.clone())));
            }
        }
    }
}

/// Whether a waiter or a hook could get another answer after this.
fn wakes(event: &WorkspaceEvent) -> bool {
    match event {
        WorkspaceEvent::Listener(_) => true,
        WorkspaceEvent::Change(change) => {
            change.thread.is_none() || change.message.iter().any(|it| it.role == Role::Human)
        }
        _ => false,
    }
}
