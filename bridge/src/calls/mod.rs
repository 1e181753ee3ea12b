//! Routes each request to its handler, if its sender may make it.

mod agent;
mod hooks;
mod host;
mod operator;

use std::collections::HashMap;

use mship_protocol::{Call, Request, RequestId, WorkspaceId};
use parking_lot::RwLock;
use serde_json::value::{RawValue, to_raw_value};

use crate::{Core, Desk, Mailbox, Refusal, Sender};

/// Who may make a request.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// Operators, and commands on this machine.
    Operator,
    /// Commands on this machine alone.
    Local,
}

/// What a handler knows of its request.
pub struct Context<'a> {
    pub core: &'a mut Core,
    pub sender: Sender,
    pub request: RequestId,
    workspace: Option<WorkspaceId>,
    agent_pid: Option<u32>,
}

impl Context<'_> {
    /// The workspace whose topic the request came on.
    pub fn workspace(&self) -> Result<&WorkspaceId, Refusal> {
        named(self.workspace.as_ref())
    }

    pub fn mailbox(&mut self) -> Result<Mailbox<'_>, Refusal> {
        self.core.mailbox(named(self.workspace.as_ref())?)
    }

    /// The process of the command that asks.
    pub fn pid(&self) -> Result<u32, Refusal> {
        match self.sender {
            Sender::Local { pid } => Ok(pid),
            Sender::Device(_) | Sender::Broker => Err(Refusal::Forbidden),
        }
    }

    /// The workspace as the asking command's agent sees it.
    pub fn desk(&mut self) -> Result<Desk<'_>, Refusal> {
        let pid = self.pid()?;
        let workspace = named(self.workspace.as_ref())?;
        let agent = self.core.agents.identify(&mut self.core.store, pid, self.agent_pid);
        self.core.reap(workspace, Some((pid, agent)));
        self.core.desk(workspace, agent)
    }
}

fn named(workspace: Option<&WorkspaceId>) -> Result<&WorkspaceId, Refusal> {
    workspace.ok_or_else(|| Refusal::BadRequest("send this to a workspace's topic".into()))
}

type Handler = Box<dyn Fn(&mut Context, &str) -> Result<Box<RawValue>, Refusal> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Routes(RwLock<HashMap<&'static str, (Access, Handler)>>);

impl Routes {
    pub fn standard() -> Routes {
        let routes = Routes::default();
        operator::add_to(&routes);
        agent::add_to(&routes);
        hooks::add_to(&routes);
        host::add_to(&routes);
        routes
    }

    pub fn add<C: Call>(
        &self,
        access: Access,
        handler: impl Fn(&mut Context, C) -> Result<C::Output, Refusal> + Send + Sync + 'static,
    ) {
        let handler: Handler = Box::new(move |cx, args| {
            let call =
                serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(args))
                    .map_err(|error| Refusal::BadRequest(error.to_string()))?;
            Ok(to_raw_value(&handler(cx, call)?).expect("wire types have only string keys"))
        });
        self.0.write().insert(C::OP, (access, handler));
    }

    pub fn dispatch(
        &self,
        core: &mut Core,
        workspace: Option<WorkspaceId>,
        sender: Sender,
        request: Request,
    ) -> Result<Box<RawValue>, Refusal> {
        let Request { id, op, args, agent_pid } = request;
        let routes = self.0.read();
        let Some((access, handler)) = routes.get(op.as_str()) else {
            return Err(Refusal::NoOperation(op));
        };
        let is_allowed = match access {
            Access::Operator => sender.is_operator(workspace.as_ref()),
            Access::Local => matches!(sender, Sender::Local { .. }),
        };
        if !is_allowed {
            return Err(Refusal::Forbidden);
        }
        let mut context = Context { core, sender, request: id, workspace, agent_pid };
        handler(&mut context, args.as_deref().map_or("{}", RawValue::get))
    }
}
