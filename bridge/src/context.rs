//! Who is calling, and what a request's handler works with on the writer's thread.

use mship_protocol::{AgentId, Device, Identity, Liveness, RequestId, WorkspaceId, seal::KeyId};

use crate::{
    AgentView, BridgeError, Core, Mailbox, Sender, Workspace,
    agents::{Found, identify},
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

    pub fn own_workspace(&self) -> Result<Option<WorkspaceId>, BridgeError> {
        let Some(identity) = &self.caller.identity else { return Ok(None) };
        let found = identify(&self.core.agents, self.caller.pid()?, identity);
        found.map_or(Ok(None), |found| self.core.own_workspace(&found, identity.liveness))
    }
}
