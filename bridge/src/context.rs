//! What a request's handler works with on the writer's thread.

use mship_os::Process;
use mship_protocol::{
    AgentId, AgentInfo, Device, DeviceRole, Identity, Liveness, Receipt, RequestId, Submission,
    WorkspaceId,
    requests::{
        Access,
        hooks::{Directive, HookEvent, Listen, Listened, OpenApproval, Outcome},
        operator::{FEATURES, PROTOCOL_VERSION, Welcome},
        presence::{Presence, PresenceStatus},
        scripts::{Asked, OpenQuestion},
    },
    seal::KeyId,
};

use crate::{
    AgentView, BridgeError, Core, Event, Mailbox, Sender, Workspace, WorkspaceEvent,
    agents::{Found, identify},
    served,
};

/// Who made a request, and on which workspace's topic.
pub struct Caller {
    pub sender: Sender,
    pub request: RequestId,
    pub workspace: Option<WorkspaceId>,
    pub identity: Option<Identity>,
}

impl Caller {
    pub fn workspace(&self) -> Result<&WorkspaceId, BridgeError> {
        let missing = || BridgeError::BadRequest("send this to a workspace's topic".into());
        self.workspace.as_ref().ok_or_else(missing)
    }

    /// The process of the command that asks.
    pub fn pid(&self) -> Result<u32, BridgeError> {
        if let Sender::Local { pid } = self.sender { Ok(pid) } else { Err(BridgeError::Forbidden) }
    }

    pub fn invitation(&self) -> Result<KeyId, BridgeError> {
        if let Sender::Invited(key) = self.sender { Ok(key) } else { Err(BridgeError::Forbidden) }
    }

    pub fn device(&self) -> Result<&Device, BridgeError> {
        self.sender.device().ok_or(BridgeError::Forbidden)
    }
}

pub struct Context<'a> {
    pub core: &'a mut Core,
    pub caller: &'a Caller,
    /// The calling agent, which belongs to the caller's workspace.
    agent: Option<AgentId>,
}

impl Core {
    /// Finds out which agent is calling, and notes that it is there.
    pub(crate) fn context<'a>(
        &'a mut self,
        caller: &'a Caller,
    ) -> Result<Context<'a>, BridgeError> {
        let mut agent = None;
        if let (Some(id), Some(identity), Ok(pid)) =
            (&caller.workspace, &caller.identity, caller.pid())
        {
            if let Some(found) = identify(&self.agents, pid, identity) {
                if let Some(own) =
                    self.own_workspace(&found, identity.liveness)?.filter(|own| own != id)
                {
                    return Err(BridgeError::OtherWorkspace(own));
                }
                agent =
                    self.workspace(id)?.enter(found, identity.place.as_ref(), identity.liveness)?;
            }
            self.reap(id, Some((pid, agent.as_ref())))?;
        }
        Ok(Context { core: self, caller, agent })
    }

    /// The served workspace that an agent belongs to, or that of the conversation which it clears.
    fn own_workspace(
        &self,
        found: &Found,
        liveness: Liveness,
    ) -> Result<Option<WorkspaceId>, BridgeError> {
        let predecessor = self
            .agents
            .all()
            .find(|it| it.awaits_successor() && it.row.process == found.process)
            .filter(|_| found.process.is_some() && liveness != Liveness::Unknown);
        let own = self.agents.row(&self.store, &found.id)?.map(|row| row.workspace);
        Ok(own
            .or(predecessor.map(|it| it.row.workspace.clone()))
            .filter(|id| self.workspaces.contains_key(id)))
    }
}

impl Context<'_> {
    pub(crate) fn transact<T>(
        self,
        handle: impl FnOnce(&mut Context) -> Result<T, BridgeError>,
    ) -> Result<T, BridgeError> {
        let Context { core, caller, agent } = self;
        core.transact(|core| handle(&mut Context { core, caller, agent }))
    }

    pub fn mailbox(&mut self) -> Result<Mailbox<'_>, BridgeError> {
        self.core.mailbox(self.caller.workspace()?)
    }

    pub fn workspace(&mut self) -> Result<Workspace<'_>, BridgeError> {
        self.core.workspace(self.caller.workspace()?)
    }

    /// The workspace as the calling command's agent sees it.
    pub fn agent_view(&mut self) -> Result<AgentView<'_>, BridgeError> {
        let (me, pid, request) =
            (self.agent.clone(), self.caller.pid()?, self.caller.request.clone());
        Ok(AgentView { workspace: self.workspace()?, me, pid, request })
    }

    /// The caller's process.
    fn process(&self) -> Result<Process, BridgeError> {
        let unseen =
            || BridgeError::BadRequest("'mship serve' cannot see the caller's process".into());
        Process::find(self.caller.pid()?).ok_or_else(unseen)
    }

    pub fn own_workspace(&self) -> Result<Option<WorkspaceId>, BridgeError> {
        let Some(identity) = &self.caller.identity else { return Ok(None) };
        let found = identify(&self.core.agents, self.caller.pid()?, identity);
        found.map_or(Ok(None), |found| self.core.own_workspace(&found, identity.liveness))
    }

    pub fn hello(&self) -> Welcome {
        let Caller { sender, workspace, .. } = self.caller;
        let is_reached = |id: &&_| match sender {
            // The broker's rules may give each workspace to someone else.
            Sender::Broker => workspace.as_ref() == Some(*id),
            _ => sender.has(Access::Operator, Some(*id)),
        };
        Welcome {
            protocol: PROTOCOL_VERSION,
            features: FEATURES.iter().map(ToString::to_string).collect(),
            host_id: self.core.host.clone(),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            generation: self.core.keyring.generation(),
            device: sender.device().map(|device| device.name.clone()),
            workspaces: self.core.workspaces().filter(is_reached).cloned().collect(),
            folders: Default::default(),
        }
    }

    pub fn agents(&mut self) -> Result<Vec<AgentInfo>, BridgeError> {
        let Caller { sender, .. } = self.caller;
        let id = self.caller.workspace()?;
        self.core.reap(id, None)?;
        if let Some(device) = sender.device() {
            self.core.keyring.note_watching(device, self.core.now);
        }
        let workspace = self.workspace()?;
        let mut agents = served::list(id, workspace.agents, workspace.lease);
        self.core.workspaces.entry(id.clone()).and_modify(|served| served.on_listed(&agents));
        // What an agent is doing never passes an external broker unsealed.
        for agent in agents.iter_mut().filter(|_| matches!(sender, Sender::Broker)) {
            agent.activity = None;
        }
        Ok(agents)
    }

    pub fn presence(&mut self, call: &Presence) -> Result<PresenceStatus, BridgeError> {
        if let Some(mode) = call.mode {
            self.core.presence.set_mode(mode, self.core.now);
            self.core.touch_all();
            self.core.release_pushes()?;
            // How long a hook waits on its card depends on the mode.
            for id in self.core.workspaces().cloned().collect::<Vec<_>>() {
                self.core.emit(Event::Workspace(id, WorkspaceEvent::Wake));
            }
        }
        Ok(self.core.presence.status(self.core.now))
    }

    /// Writes to the inbox for `mship send`.
    pub fn submit(&mut self, mut submission: Submission) -> Result<Receipt, BridgeError> {
        submission.id.get_or_insert_with(|| self.caller.request.clone().into());
        if let Some(thread) = &mut submission.thread_id {
            *thread = self.mailbox()?.history().resolve(thread.as_str())?;
        }
        let workspace = self.caller.workspace()?;
        let (id, status) = self.core.accept(workspace, &self.caller.sender, Ok(submission));
        let receipt = Receipt { id, status: status? };
        self.core
            .emit(Event::Workspace(workspace.clone(), WorkspaceEvent::Receipt(receipt.clone())));
        Ok(receipt)
    }

    /// Whether any device could answer a card that a process waits on.
    fn has_operator(&self) -> Result<bool, BridgeError> {
        let (workspace, devices) = (self.caller.workspace()?, self.core.devices()?);
        Ok(devices.iter().any(|it| it.role >= DeviceRole::Operator && it.reaches(workspace)))
    }

    pub fn open_question(&mut self, call: OpenQuestion) -> Result<Asked, BridgeError> {
        if !self.has_operator()? {
            return Err(BridgeError::NoOperator);
        }
        let process = self.process()?;
        self.agent_view()?.open_question(call, process)
    }

    pub fn on_event(&mut self, event: HookEvent) -> Result<Directive, BridgeError> {
        let hook = self.process().ok();
        self.agent_view()?.on_event(event, hook)
    }

    pub fn listen(&mut self, call: Listen) -> Result<Listened, BridgeError> {
        let hook = self.process()?;
        self.agent_view()?.listen(call, hook)
    }

    pub fn open_approval(&mut self, call: OpenApproval) -> Result<Outcome, BridgeError> {
        let has_operator = self.has_operator()?;
        // Without its process, its card could not be withdrawn when it ends.
        let hook = self.process()?;
        self.agent_view()?.open_approval(call, hook, has_operator)
    }
}
