//! The handler of every request in `protocol/src/requests/mod.rs`. Both links dispatch here, and so
//! does a command that finds no `serve`.

use std::{mem, sync::Arc};

use mship_bridge::{Bridge, BridgeError, Caller, Context, History, Sender, push};
use mship_config::{Home, Registry};
use mship_phone::push::Pusher;
use mship_protocol::{
    Call, Request, Response, VERSION, WorkspaceId,
    requests::{
        Access, Operation,
        files::{Download, Upload},
        host::{About, ServeInfo, WorkspaceStatus},
        link::Invitation,
        operator::Welcome,
        push::PushTest,
    },
    to_raw_json,
};
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use crate::{
    changes::{self, Shadow, Worktrees},
    link_status::LinkStatuses,
    options::PhoneAccess,
};

type Outcome = Result<Box<RawValue>, BridgeError>;

/// For a hook or an MCP server that has been running since before an upgrade.
const OLDER_COMMAND: &str =
    "this process is of an older version than 'mship serve'; restart it, or the agent that runs it";

/// The raw bytes that follow the JSON of a request and of its response.
struct Bodies {
    request: Vec<u8>,
    response: Vec<u8>,
}

#[derive(Clone)]
pub struct Dispatcher {
    pub bridge: Bridge,
    pub(crate) services: Option<Arc<Services>>,
}

/// What only a running `serve` has.
pub(crate) struct Services {
    pub home: Home,
    pub info: ServeInfo,
    pub worktrees: Worktrees,
    pub pusher: Arc<Pusher>,
    pub links: Arc<LinkStatuses>,
    pub phone_access: Option<PhoneAccess>,
}

impl Dispatcher {
    pub fn without_serve(bridge: Bridge) -> Dispatcher {
        Dispatcher { bridge, services: None }
    }

    /// Answers the payload of a publish to `request/<client>`. Requests that write are applied in
    /// the order in which these futures are first polled.
    pub async fn request(
        &self,
        workspace: Option<WorkspaceId>,
        sender: Sender,
        payload: impl AsRef<[u8]>,
    ) -> Response {
        let Request { id, op, args, identity, body } = match Request::from_payload(payload.as_ref())
        {
            Ok(request) => request,
            Err(error) => {
                return Response::new(
                    None,
                    Err(BridgeError::BadRequest(error.to_string()).to_wire()),
                );
            }
        };
        // A body that waits for the disk is not held twice.
        drop(payload);
        let caller = Caller { sender, request: id.clone(), workspace, identity };
        let mut bodies = Bodies { request: body, response: Vec::new() };
        let outcome = match authorize(&caller, &op, args.as_deref()) {
            Ok(operation) => self.dispatch(caller, operation, &mut bodies).await,
            Err(error) => Err(error),
        };
        let response = Response::new(Some(id), outcome.map_err(|error| error.to_wire()));
        Response { body: bodies.response, ..response }
    }

    async fn dispatch(&self, caller: Caller, operation: Operation, bodies: &mut Bodies) -> Outcome {
        use Operation::*;
        let it = Handler { bridge: &self.bridge, caller };
        let services = || self.services.as_deref().ok_or(BridgeError::Stopped);
        match operation {
            Hello(call) => result(&call, it.hello(self.services.as_deref()).await?),
            Sync(call) => Ok(to_raw_json(&it.bridge.sync(it.caller, call).await?)),
            Threads(call) => it.read(call, |history, call| history.threads(&call)).await,
            Messages(call) => it.read(call, |history, call| history.messages(&call)).await,
            Seen(call) => it.write(call, |cx, call| cx.mailbox()?.see(&call)).await,
            Archive(call) => it.write(call, |cx, call| cx.mailbox()?.archive(&call)).await,
            Delete(call) => it.delete(call, |cx, call| cx.mailbox()?.delete(&call.thread)).await,
            Agents(call) => it.write(call, |cx, _| cx.agents()).await,

            Changes(call) => {
                it.worktree(services()?, call.agent.clone(), call, changes::list).await
            }
            Diff(call) => it.worktree(services()?, call.agent.clone(), call, changes::diff).await,
            Assign(call) => it.write(call, |cx, call| cx.workspace()?.assign(&call)).await,
            Stop(call) => it.write(call, |cx, call| cx.workspace()?.stop(&call)).await,
            Presence(call) => it.write(call, |cx, call| cx.presence(&call)).await,
            Upload(call) => it.upload(call, mem::take(&mut bodies.request)).await,
            CancelUpload(call) => {
                let workspace = it.caller.workspace()?.clone();
                result(&call, self.bridge.cancel_upload(workspace, call.file.clone()).await?)
            }
            Download(call) => it.download(call, &mut bodies.response).await,

            Unpair(call) => {
                it.write(call, |cx, _| cx.core.revoke_device(cx.caller.device()?.name.clone()))
                    .await
            }
            PushKey(call) => result(&call, services()?.pusher.public_key()),
            Subscription(call) => it.push(services()?, call, Pusher::subscribe).await,
            PushUnsubscribe(call) => it.push(services()?, call, Pusher::unsubscribe).await,
            PushTest(call) => it.test_push(services()?, call).await,
            PushShown(call) => it.push(services()?, call, Pusher::shown).await,
            Viewing(call) => it.push(services()?, call, Pusher::viewing).await,
            Pair(call) => {
                it.write(call, |cx, call| cx.core.accept_invitation(cx.caller.invitation()?, call))
                    .await
            }

            OwnWorkspace(call) => it.write(call, |cx, _| cx.own_workspace()).await,
            Inbox(call) => it.write(call, |cx, call| cx.agent_view()?.inbox(&call)).await,
            MarkShown(call) => it.write(call, |cx, call| cx.agent_view()?.mark_shown(&call)).await,
            NoteCopy(call) => {
                it.write(call, |cx, call| {
                    cx.core.note_copy(cx.caller.workspace()?, &call.file, call.folder)
                })
                .await
            }
            Respond(call) => it.write(call, |cx, call| cx.agent_view()?.respond(call)).await,
            Ack(call) => it.write(call, |cx, call| cx.agent_view()?.ack(&call)).await,
            Claim(call) => it.write(call, |cx, call| cx.agent_view()?.claim(call)).await,
            Release(call) => it.write(call, |cx, call| cx.agent_view()?.release(&call)).await,

            OpenThread(call) => it.write(call, |cx, call| cx.agent_view()?.open_thread(call)).await,
            OpenQuestion(call) => it.write(call, |cx, call| cx.open_question(call)).await,
            ReadQuestion(call) => {
                it.write(call, |cx, call| cx.agent_view()?.read_question(&call)).await
            }

            OpenApproval(call) => it.write(call, |cx, call| cx.open_approval(call)).await,
            ReadApproval(call) => {
                it.write(call, |cx, call| cx.agent_view()?.read_approval(&call)).await
            }
            HookEvent(call) => it.write(call, |cx, call| cx.on_event(call)).await,
            Listen(call) => it.write(call, |cx, call| cx.listen(call)).await,

            About(call) => result(&call, services()?.info.clone()),
            Serve(call) => it.write(call, |cx, call| cx.core.set_served(call)).await,
            Status(call) => result(&call, it.status().await?),
            Links(call) => result(&call, services()?.links.all()),
            PushStatus(call) => it.write(call, |cx, _| push::prune(cx.core)).await,
            TestRoute(call) => {
                result(&call, services()?.pusher.test_route(call.device.clone()).await?)
            }
            Submit(call) => it.write(call, |cx, call| cx.submit(call.0)).await,
            AddDevice(call) => it.write(call, |cx, call| cx.core.add_device(call)).await,
            Devices(call) => it.write(call, |cx, _| Ok(cx.core.devices()?)).await,
            RevokeDevice(call) => it.write(call, |cx, call| cx.core.revoke_device(call.name)).await,
            OfferCode(call) => {
                it.write(call, |cx, call| Ok(cx.core.offer_code(call.workspace))).await
            }
            Invite(call) => {
                let missing = || BridgeError::BadRequest("no broker is set for phones".into());
                let PhoneAccess { url, login } =
                    services()?.phone_access.clone().ok_or_else(missing)?;
                let (username, password) = login.map(|it| (it.username, it.password)).unzip();
                it.write(call, move |cx, call| {
                    let (secret, host_id) = (cx.core.invite(&call)?, cx.core.host.clone());
                    let (broker, password, workspace) =
                        (url.into(), password.flatten(), call.through);
                    Ok(Invitation { broker, username, password, host_id, workspace, secret })
                })
                .await
            }
            Export(call) => it.read(call, |history, call| Ok(history.export(call.after)?)).await,
            Import(call) => it.write(call, |cx, call| cx.mailbox()?.import(call)).await,
            Purge(call) => it.delete(call, |cx, _| cx.workspace()?.purge()).await,
            Verify(call) => result(&call, self.bridge.verify().await?),
            Backup(call) => result(&call, self.bridge.back_up(call.path.clone()).await?),
            Mailboxes(call) => it.write(call, |cx, _| cx.core.mailboxes()).await,
        }
    }
}

/// Checks the caller's rights before the arguments, so that a refusal reveals nothing about those.
fn authorize(caller: &Caller, op: &str, args: Option<&RawValue>) -> Result<Operation, BridgeError> {
    let of_this_version = op.strip_suffix(VERSION).and_then(|op| op.strip_suffix('@'));
    let op = of_this_version.unwrap_or(op);
    match Operation::access(op) {
        Some(access) if caller.sender.has(access, caller.workspace.as_ref()) => {
            if access == Access::Local && of_this_version.is_none() && op != About::OP {
                return Err(BridgeError::BadRequest(OLDER_COMMAND.into()));
            }
            Operation::parse(op, args.map_or("{}", RawValue::get)).map_err(BridgeError::BadRequest)
        }
        _ if matches!(caller.sender, Sender::Invited(_)) => Err(BridgeError::OnlyPair),
        Some(_) => Err(BridgeError::Forbidden),
        None => Err(BridgeError::NoOperation(op.to_owned())),
    }
}

/// `output` as JSON. The call is passed so that the compiler checks the type against the table.
fn result<C: Call>(_: &C, output: C::Output) -> Outcome {
    Ok(to_raw_json(&output))
}

/// Runs one request's handler on the right thread.
struct Handler<'a> {
    bridge: &'a Bridge,
    caller: Caller,
}

impl Handler<'_> {
    async fn write<C: Call + Send + 'static>(
        self,
        call: C,
        handle: impl FnOnce(&mut Context, C) -> Result<C::Output, BridgeError> + Send + 'static,
    ) -> Outcome {
        self.bridge.handle(self.caller, move |cx| Ok(to_raw_json(&handle(cx, call)?))).await
    }

    /// Like `write`, and then removes the files of the threads that have gone. Both are queued at
    /// once, so the files go even if the caller does not wait.
    async fn delete<C: Call + Send + 'static>(
        self,
        call: C,
        handle: fn(&mut Context, C) -> Result<C::Output, BridgeError>,
    ) -> Outcome {
        let sweep = self.bridge.sweep_files();
        match futures_util::future::join(self.write(call, handle), sweep).await {
            (Ok(_), Err(error @ (BridgeError::FilesRemain(_) | BridgeError::CopyRemains(_)))) => {
                Err(error)
            }
            (deleted, _) => deleted,
        }
    }

    async fn upload(self, call: Upload, body: Vec<u8>) -> Outcome {
        Ok(to_raw_json(&self.bridge.upload(self.caller.workspace()?.clone(), call, body).await?))
    }

    async fn download(self, call: Download, body: &mut Vec<u8>) -> Outcome {
        let (output, bytes) = self.bridge.download(self.caller.workspace()?.clone(), call).await?;
        *body = bytes;
        Ok(to_raw_json(&output))
    }

    async fn read<C: Call + Send + 'static>(
        self,
        call: C,
        handle: fn(History, C) -> Result<C::Output, BridgeError>,
    ) -> Outcome {
        self.bridge
            .handle_read(self.caller, move |history| Ok(to_raw_json(&handle(history, call)?)))
            .await
    }

    async fn push<C: Call + Send + 'static>(
        self,
        services: &Services,
        call: C,
        handle: fn(&Pusher, &mut Context, C) -> Result<C::Output, BridgeError>,
    ) -> Outcome {
        let pusher = services.pusher.clone();
        self.write(call, move |cx, call| handle(&pusher, cx, call)).await
    }

    /// The bridge knows no folders, so their names are added here.
    async fn hello(self, services: Option<&Services>) -> Result<Welcome, BridgeError> {
        let mut welcome = self.bridge.handle(self.caller, |cx| Ok(cx.hello())).await?;
        if let Some(home) = services.map(|it| it.home.clone())
            && let Ok(Ok(registry)) = spawn_blocking(move || Registry::load(&home)).await
        {
            let name = |id: &WorkspaceId| {
                let name = registry.by_id(id.as_str())?.path.file_name()?;
                Some((id.clone(), name.to_string_lossy().into_owned()))
            };
            welcome.folders = welcome.workspaces.iter().filter_map(name).collect();
        }
        Ok(welcome)
    }

    /// The writer only looks up the agent's folder.
    async fn worktree<C: Call + Send + 'static>(
        self,
        services: &Services,
        agent: String,
        call: C,
        handle: fn(&Shadow, &C) -> Result<C::Output, changes::Error>,
    ) -> Outcome {
        let workspace = self.caller.workspace()?.clone();
        let folder = self.bridge.handle(self.caller, move |cx| cx.workspace()?.folder_of(&agent));
        let read = move |shadow: &Shadow| Ok(to_raw_json(&handle(shadow, &call)?));
        Ok(services.worktrees.read(workspace, folder.await?.into(), read).await?)
    }

    async fn test_push(self, services: &Services, call: PushTest) -> Outcome {
        let pusher = services.pusher.clone();
        let test = self.bridge.handle(self.caller, move |cx| pusher.test(cx)).await?;
        let attempt = if call.wait == Some(true) { test.outcome().await } else { None };
        result(&call, attempt)
    }

    async fn status(self) -> Result<WorkspaceStatus, BridgeError> {
        let workspace = self.caller.workspace()?.clone();
        Ok(self.bridge.statuses(|_| vec![workspace]).await?.remove(0).1)
    }
}
