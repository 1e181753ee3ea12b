//! The handlers that need more than one workspace's view: the host, its devices or the caller's process.

use mship_os::Process;
use mship_protocol::{
    AgentInfo, DeviceRole, Receipt, Submission,
    requests::{
        Access,
        hooks::{Directive, HookEvent, Listen, Listened, OpenApproval, Outcome},
        operator::{FEATURES, PROTOCOL_VERSION, Welcome},
        presence::{Presence, PresenceStatus},
        scripts::{Asked, OpenQuestion},
    },
};

use crate::{BridgeError, Caller, Context, Event, Sender, WorkspaceEvent, served};

impl Context<'_> {
    /// The caller's process.
    fn process(&self) -> Result<Process, BridgeError> {
        let unseen =
            || BridgeError::BadRequest("'mship serve' cannot see the caller's process".into());
        Process::find(self.caller.pid()?).ok_or_else(unseen)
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
