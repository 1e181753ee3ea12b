//! Everything that the writer owns: the store, the agents, the served workspaces, and the events
//! that wait for the next commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use mship_protocol::{
    HostId, MessageId, Role, WorkspaceId,
    requests::{host::Serve, store::MailboxSize},
};

use crate::{
    BridgeError, Event, Keyring, Mailbox, Now, Workspace, WorkspaceEvent,
    agents::Agents,
    presence::Presence,
    schema::{FILE_QUOTA, HEAD, HEALTH, HOST, LEASES, PRESENCE},
    scrub::Scrubber,
    served::Served,
    store::{Store, StoreError, StoreErrorKind},
};

pub struct Core {
    pub(crate) store: Store,
    pub(crate) keyring: Arc<Keyring>,
    pub now: Now,
    pub host: HostId,
    pub(crate) agents: Agents,
    pub(crate) presence: Presence,
    pub(crate) scrubber: Scrubber,
    /// Ids made in one commit begin alike, so a burst fills a few pages instead of dirtying one each.
    pub(crate) id_stem: MessageId,
    pub(crate) workspaces: BTreeMap<WorkspaceId, Served>,
    /// Workspaces whose lease or agents may have changed since the last commit.
    pub(crate) touched: BTreeSet<WorkspaceId>,
    events: Vec<Event>,
}

impl Core {
    pub(crate) fn open(
        mut store: Store,
        workspaces: impl IntoIterator<Item = WorkspaceId>,
        now: Now,
    ) -> Result<Core, BridgeError> {
        let host = store.get_or_put(HOST, &(), HostId::random)?;
        let mut core = Core {
            store,
            keyring: Arc::default(),
            now,
            host,
            agents: Agents::default(),
            presence: Presence::default(),
            scrubber: Scrubber::default(),
            id_stem: MessageId::random(),
            workspaces: BTreeMap::new(),
            touched: BTreeSet::new(),
            events: Vec::new(),
        };
        core.load()?;
        for id in workspaces {
            core.serve(id)?;
        }
        core.commit()?;
        Ok(core)
    }

    fn load(&mut self) -> Result<(), StoreError> {
        self.handle_incident()?;
        self.load_keys()?;
        self.presence = Presence::new(self.store.get(PRESENCE, &())?.unwrap_or_default());
        self.agents.load(&self.store, self.now)
    }

    pub fn workspaces(&self) -> impl Iterator<Item = &WorkspaceId> {
        self.workspaces.keys()
    }

    fn serve(&mut self, id: WorkspaceId) -> Result<(), BridgeError> {
        if self.workspaces.contains_key(&id) {
            return Ok(());
        }
        self.any_mailbox(&id)?.set_wanted(true);
        let holder = self.store.get(LEASES, &id)?.flatten();
        self.workspaces
            .insert(id.clone(), Served::new(&id, holder, &self.agents, &self.presence, self.now));
        let retained = self.retained_of(&id)?;
        self.events.extend(retained);
        self.reconcile_agents(&id)
    }

    /// Starts or stops serving a workspace. Its history stays in the store.
    pub fn set_served(
        &mut self,
        Serve { workspace: id, served }: Serve,
    ) -> Result<(), BridgeError> {
        if served {
            return self.serve(id);
        }
        self.any_mailbox(&id)?.set_wanted(false);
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
        Ok(self.any_mailbox(id)?)
    }

    /// The mailbox of a workspace that need not be served.
    pub(crate) fn any_mailbox<'a>(
        &'a mut self,
        id: &'a WorkspaceId,
    ) -> Result<Mailbox<'a>, StoreError> {
        Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)
    }

    pub fn mailboxes(&self) -> Result<Vec<MailboxSize>, BridgeError> {
        let mut sizes = Vec::new();
        for workspace in self.store.workspaces_with(HEAD)? {
            let head = self.store.need(HEAD.of(&workspace), &())?;
            sizes.extend(
                head.is_wanted.then_some(MailboxSize { workspace, threads: head.counts.threads }),
            );
        }
        Ok(sizes)
    }

    pub fn workspace<'a>(&'a mut self, id: &'a WorkspaceId) -> Result<Workspace<'a>, BridgeError> {
        let served =
            self.workspaces.get_mut(id).ok_or_else(|| BridgeError::NoWorkspace(id.clone()))?;
        self.touched.insert(id.clone());
        Ok(Workspace {
            mailbox: Mailbox::open(&mut self.store, &mut self.events, id, self.now.wall)?,
            lease: &mut served.lease,
            agents: &mut self.agents,
            presence: &mut self.presence,
            now: self.now,
        })
    }

    /// Does what is left to `serve`. Its settings hold until the next one says otherwise.
    pub fn begin_serving(&mut self, reports: bool, file_quota: Option<u64>) {
        match file_quota {
            _ if self.store.get(FILE_QUOTA, &()).is_ok_and(|it| it == file_quota) => {}
            Some(bytes) => self.store.put(FILE_QUOTA, &(), &bytes),
            None => self.store.remove(FILE_QUOTA, &()),
        }
        self.presence.set_reports(reports);
        self.scrubber.request();
        self.log_incident();
    }

    /// Runs `job`. If it fails, its writes and events are undone. Changes to agents and leases are
    /// not, so a job makes those only once its input has been checked.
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

    /// Queues an event for after the commit.
    pub(crate) fn emit(&mut self, event: Event) {
        self.events.push(event);
    }

    /// For each workspace, [`WorkspaceEvent::Served`] and then all that is retained of it.
    pub(crate) fn retained(&mut self) -> Result<Vec<Event>, BridgeError> {
        let ids: Vec<_> = self.workspaces().cloned().collect();
        itertools::process_results(ids.iter().map(|id| self.retained_of(id)), |it| {
            it.flatten().collect()
        })
    }

    fn retained_of(&mut self, id: &WorkspaceId) -> Result<Vec<Event>, BridgeError> {
        let mailbox = self.mailbox(id)?;
        let (state, reply) = (mailbox.history().state(), mailbox.history().latest_reply()?);
        let events =
            [WorkspaceEvent::Served].into_iter().chain(self.workspaces[id].retained(state));
        let events = events.chain([WorkspaceEvent::Reply(reply.map(Box::new))]);
        Ok(events.map(|event| Event::Workspace(id.clone(), event)).collect())
    }

    /// Makes all changes durable, and returns the events to publish. Wakes come first, since someone
    /// is waiting on them; each changed workspace's state comes last, once.
    pub(crate) fn commit(&mut self) -> Result<Vec<Event>, StoreError> {
        // If the store has failed, so does the commit below.
        self.release_pushes().ok();
        let mut changed = BTreeSet::new();
        for id in mem::take(&mut self.touched) {
            let Some(served) = self.workspaces.get_mut(&id) else { continue };
            if let Some(holder) = served.take_lease_change() {
                self.store.put(LEASES, &id, &holder);
            }
            let events = served.changes(&id, &self.agents, &self.presence, self.now);
            self.events.extend(events.into_iter().map(|event| Event::Workspace(id.clone(), event)));
        }
        self.agents.save(&mut self.store);
        if let Some(row) = self.presence.take_change() {
            self.store.put(PRESENCE, &(), row);
        }
        self.id_stem = MessageId::random();
        let mut queued = mem::take(&mut self.events);
        self.store.commit()?;

        let mut woken = BTreeSet::new();
        for event in &queued {
            let Event::Workspace(id, event) = event else { continue };
            if wakes(event) {
                woken.insert(id.clone());
            }
            if matches!(event, WorkspaceEvent::Change(_) | WorkspaceEvent::Agents(_)) {
                changed.insert(id.clone());
            }
        }
        queued.retain(|event| !matches!(event, Event::Workspace(_, WorkspaceEvent::Wake)));
        let wakes = woken.into_iter().map(|id| Event::Workspace(id, WorkspaceEvent::Wake));
        let mut events: Vec<_> = wakes.chain(queued).collect();
        for id in changed {
            events.extend(self.state_event(id)?);
        }
        Ok(events)
    }

    /// The workspace's current `state`, if it is served.
    pub(crate) fn state_event(&mut self, id: WorkspaceId) -> Result<Option<Event>, StoreError> {
        let Some(served) = self.workspaces.get(&id) else { return Ok(None) };
        let mailbox = Mailbox::open(&mut self.store, &mut self.events, &id, self.now.wall)?;
        let state = served.with_agents(mailbox.history().state());
        Ok(Some(Event::Workspace(id, WorkspaceEvent::State(state))))
    }

    /// Reopens the store after a failed commit. That commit may or may not have reached the disk,
    /// so all retained events are published again.
    pub(crate) fn recover(&mut self) -> Result<(), BridgeError> {
        if self.store.is_rewriting() {
            // Reopening gives that rewrite up.
            self.scrubber.request();
        }
        self.store.reopen()?;
        self.events.clear();
        self.load()?;
        self.log_incident();
        let retained = self.retained()?;
        self.events.extend(retained);
        let ids: Vec<_> = self.workspaces().cloned().collect();
        ids.iter().try_for_each(|id| self.reconcile_agents(id))
    }
}

/// Whether a waiter or a hook could get another answer after this.
fn wakes(event: &WorkspaceEvent) -> bool {
    match event {
        WorkspaceEvent::Wake | WorkspaceEvent::Listener(_) => true,
        WorkspaceEvent::Change(change) => {
            change.thread.is_none() || change.message.iter().any(|it| it.role == Role::Human)
        }
        _ => false,
    }
}
