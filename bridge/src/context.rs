//! What a request's handler works with on the writer's thread.

use mship_os::Process;
use mship_protocol::{
    Device, DeviceRole, Receipt, RequestId, Submission, ThreadId, WorkspaceId,
    requests::{
        Access,
        hooks::{OpenApproval, Outcome, ReadApproval},
        operator::{FEATURES, PROTOCOL_VERSION, Welcome},
    },
    seal::KeyId,
};

use crate::{AgentView, BridgeError, Core, Event, Mailbox, Sender, WorkspaceEvent};

/// Who made a request, and on which workspace's topic.
pub struct Caller {
    pub sender: Sender,
    pub request: RequestId,
    pub workspace: Option<WorkspaceId>,
    /// The process that a command says is its agent.
    pub agent_pid: Option<u32>,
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
}

impl Context<'_> {
    pub fn mailbox(&mut self) -> Result<Mailbox<'_>, BridgeError> {
        self.core.mailbox(self.caller.workspace()?)
    }

    /// The workspace as the calling command's agent sees it.
    pub fn agent_view(&mut self) -> Result<AgentView<'_>, BridgeError> {
        let (pid, workspace) = (self.caller.pid()?, self.caller.workspace()?);
        let agent = self.core.agents.identify(pid, self.caller.agent_pid);
        self.core.reap(workspace, Some((pid, agent)));
        self.core.agent_view(workspace, agent, pid, self.caller.request.clone())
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
            device: sender.device().map(|device| device.name.clone()),
            workspaces: self.core.workspaces().filter(is_reached).cloned().collect(),
        }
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

    pub fn read_approval(&mut self, call: &ReadApproval) -> Result<Outcome, BridgeError> {
        let pid = self.caller.pid()?;
        Ok(self.mailbox()?.read_approval(call, pid)?)
    }

    pub fn open_approval(&mut self, call: OpenApproval) -> Result<Option<ThreadId>, BridgeError> {
        let (workspace, devices) = (self.caller.workspace()?, self.core.devices()?);
        if !devices.iter().any(|it| it.role >= DeviceRole::Operator && it.reaches(workspace)) {
            return Ok(None);
        }
        // Its card could not be withdrawn when it ends.
        let unseen =
            || BridgeError::BadRequest("'mship serve' cannot see the hook's process".into());
        let hook = Process::find(self.caller.pid()?).ok_or_else(unseen)?;
        let mut view = self.agent_view()?;
        let thread = view.mailbox.open_approval(view.request.into(), call, hook, view.agent)?;
        self.core.agents.unwatched.push(hook);
        Ok(Some(thread))
    }
}
