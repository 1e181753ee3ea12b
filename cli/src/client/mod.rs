//! How a command reaches the mailbox: through `serve` if it runs, else by opening the store and
//! running the same bridge in this process.

mod connection;
mod files;
mod mail;
mod question;
mod waiter;
mod watcher;

use std::{
    io, mem, process, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail, ensure};
use mship_bridge::{Bridge, Sender, StoreError, StoreErrorKind};
use mship_config::{Home, Registry, Settings, in_every_checkout};
use mship_daemon::Dispatcher;
use mship_protocol::{
    Call, ErrorCode, Identity, Liveness, Request, Response, VERSION, WorkspaceId,
    requests::{
        agent::OwnWorkspace,
        host::{About, ServeInfo},
    },
};
use tokio::{
    runtime::{self, Runtime},
    time::timeout_at,
};

use crate::harness;
use connection::{ConnectOptions, Connection, Lost};
pub use files::{Attacher, Content, HandedFile, HookFolder, lines_of, lines_within, part_offsets};
pub use mail::{Mail, MailMessage, MailThread, Written, marks_of};
pub use waiter::{Waiter, Woken};
pub use watcher::{Update, Watcher};

/// How long to keep trying while another process holds the store and no `serve` answers.
pub const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause between those tries. Neither a socket nor redb's lock can be waited for.
pub const RETRY: Duration = Duration::from_millis(10);

/// The lock that `serve` holds from before it opens the store until it ends.
pub const SERVE_LOCK: &str = "serve";

pub type Running = ServeInfo<Settings>;

/// `serve` has not answered by the client's deadline.
#[derive(Debug, thiserror::Error)]
#[error("'mship serve' does not answer")]
pub struct Unresponsive;

/// `serve` is of another version than this command, and has applied nothing.
#[derive(Debug, thiserror::Error)]
#[error(
    "'mship serve' (pid {pid}) is of another version than this mship. Restart it: run \
    'mship service install' if it is the service. Then restart any agent that still says this."
)]
pub struct OtherVersion {
    pid: u32,
}

pub struct Client {
    connection: Option<Connection>,
    /// The bridge in this process, while it has the store.
    bridge: Option<Dispatcher>,
    /// How many bytes of files have moved since this process opened the store.
    moved_bytes: usize,
    runtime: Runtime,
    home: Home,
    workspace: Option<WorkspaceId>,
    identity: Option<Identity>,
    connect_options: ConnectOptions,
    /// The user has named the workspace, so it is not exchanged for the calling agent's.
    pub is_pinned: bool,
    /// A request that has no response by then fails with [`Unresponsive`].
    pub deadline: Option<Instant>,
}

impl Client {
    pub fn new(
        home: Home,
        workspace: Option<WorkspaceId>,
        identity: Option<Identity>,
    ) -> Result<Client> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Client {
            connection: None,
            bridge: None,
            moved_bytes: 0,
            runtime,
            home,
            workspace,
            identity,
            connect_options: ConnectOptions::default(),
            is_pinned: false,
            deadline: None,
        })
    }

    /// A client of the host as a whole, which uses `bridge` and stops it when dropped.
    pub fn of_bridge(home: &Home, bridge: Bridge) -> Result<Client> {
        let mut client = Client::new(home.clone(), None, None)?;
        client.bridge = Some(Dispatcher::without_serve(bridge));
        Ok(client)
    }

    /// Makes a request, in the calling agent's workspace if that turns out to be another.
    pub fn call<C: Call>(&mut self, call: &C) -> Result<C::Output> {
        Ok(self.call_with_body(call, &[])?.0)
    }

    /// The same with a body. It returns the response's body too.
    fn call_with_body<C: Call>(&mut self, call: &C, body: &[u8]) -> Result<(C::Output, Vec<u8>)> {
        let mut response = self.exchange(&Request { body: body.to_vec(), ..self.request(call) })?;
        if self.is_redirected(&response)? {
            return self.call_with_body(call, body);
        }
        let body = mem::take(&mut response.body);
        Ok((response.output::<C>()?, body))
    }

    /// Makes a request of `serve` alone. Returns none if it cannot be reached.
    pub fn call_serve<C: Call>(&mut self, call: &C) -> Result<Option<C::Output>> {
        self.close_store();
        let Ok(response) = self.ask_serve(&self.request(call))? else { return Ok(None) };
        match self.is_redirected(&response)? {
            true => self.call_serve(call),
            false => Ok(Some(response.output::<C>()?)),
        }
    }

    fn request<C: Call>(&self, call: &C) -> Request {
        Request::of_command(call, self.identity.clone())
    }

    fn is_redirected(&mut self, response: &Response) -> Result<bool> {
        Ok(response.code == Some(ErrorCode::OtherWorkspace)
            && !self.is_pinned
            && self.follow_agent()?)
    }

    /// Changes to the workspace that the calling agent belongs to, and returns whether it has one.
    pub fn follow_agent(&mut self) -> Result<bool> {
        self.is_pinned = true;
        self.workspace = None;
        self.connection = None;
        self.workspace = self.call(&OwnWorkspace {})?;
        self.connection = None;
        if let Some(identity) = &mut self.identity {
            // The folder that it is in is not one of that workspace's.
            identity.place = None;
        }
        Ok(self.workspace.is_some())
    }

    /// From now on, requests do not say that the calling agent is still running.
    pub fn stop_reporting_liveness(&mut self) {
        if let Some(identity) = &mut self.identity {
            identity.liveness = Liveness::Unknown;
        }
    }

    /// If the connection breaks, the request is made again under the same id.
    fn exchange(&mut self, request: &Request) -> Result<Response> {
        let give_up = Instant::now() + STORE_TIMEOUT;
        loop {
            if let Some(bridge) = &self.bridge {
                let sender = Sender::Local { pid: process::id() };
                return Ok(self.runtime.block_on(bridge.request(
                    self.workspace.clone(),
                    sender,
                    request.to_payload(),
                )));
            }
            let lost = match self.ask_serve(request)? {
                Ok(response) => return Ok(response),
                Err(lost) => lost,
            };
            // A `serve` that is starting has priority, or busy commands could keep it out for good.
            if self.home.lock_file(SERVE_LOCK)?.try_lock_shared().is_ok() {
                self.bridge = start_bridge(&self.home)?.map(Dispatcher::without_serve);
            }
            if self.bridge.is_none() {
                if Instant::now() > self.deadline.map_or(give_up, |deadline| deadline.min(give_up))
                {
                    let store = self.home.store();
                    return Err(anyhow!(Unresponsive)
                        .context(format!("{} is in use ({lost})", store.display())));
                }
                thread::sleep(RETRY);
            }
        }
    }

    /// What the running `serve` says of itself, if there is one. Fails with [`OtherVersion`].
    pub fn running_serve(&mut self) -> Result<Option<Running>> {
        let Some(ServeInfo { version, pid, http, mqtt, settings }) = self.any_running_serve()?
        else {
            return Ok(None);
        };
        ensure!(version == VERSION, OtherVersion { pid });
        Ok(Some(Running { version, pid, http, mqtt, settings: serde_json::from_value(settings)? }))
    }

    /// The same for a `serve` of any version.
    pub fn any_running_serve(&mut self) -> Result<Option<ServeInfo>> {
        self.close_store();
        let response = self.send_to_serve(&Request::new(&About {}, None))?;
        Ok(response.ok().map(Response::output::<About>).transpose()?)
    }

    /// Whether the last request went to `serve`.
    pub fn has_serve(&self) -> bool {
        self.connection.is_some()
    }

    /// Lets go of the store, if this process has it. Do this before waiting or printing.
    pub fn close_store(&mut self) {
        // Every response has already reported any failure.
        self.finish_deleting().ok();
    }

    /// The same after a deletion. Fails if this process could not remove the text from the file.
    pub fn finish_deleting(&mut self) -> Result<(), StoreError> {
        self.moved_bytes = 0;
        let Some(Dispatcher { bridge, .. }) = self.bridge.take() else { return Ok(()) };
        self.runtime.block_on(bridge.stop())
    }

    /// The inner error says why there was no answer.
    fn ask_serve(&mut self, request: &Request) -> Result<Result<Response, Lost>> {
        let answer = self.send_to_serve(request)?;
        // The first release has no error codes.
        if let Ok(Response {
            error: Some(_), code: None | Some(ErrorCode::UnknownOperation), ..
        }) = answer
        {
            self.running_serve()?;
        }
        Ok(answer)
    }

    fn send_to_serve(&mut self, request: &Request) -> Result<Result<Response, Lost>> {
        let socket = self.home.socket()?;
        let ask = async {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => {
                    Connection::open(&socket, self.workspace.clone(), &self.connect_options).await?
                }
            };
            let response = connection.request(request).await?;
            self.connection = Some(connection);
            Ok(response)
        };
        let answer: Result<_, Lost> = match self.deadline {
            // The last try must not begin after the deadline, and so be given no time at all.
            Some(deadline) => {
                let deadline = deadline.max(Instant::now() + RETRY).into();
                self.runtime
                    .block_on(async { timeout_at(deadline, ask).await })
                    .map_err(|_| Unresponsive)?
            }
            None => self.runtime.block_on(ask),
        };
        if let Err(error) = &answer
            && error.kind() == io::ErrorKind::PermissionDenied
        {
            bail!(
                "may not connect to {}: {error}. If this runs in an agent's sandbox, use the \
                tools of the MCP server 'mship' instead, which the harness runs outside it. {}",
                socket.display(),
                harness::sandbox_advice()
            );
        }
        Ok(answer)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close_store();
    }
}

/// Starts a bridge for every workspace, or returns none if another process has the store.
pub fn start_bridge(home: &Home) -> Result<Option<Bridge>> {
    // In this order, since the store is made before the first workspace is registered.
    if !Registry::load(home)?.workspaces.is_empty() && !home.store().exists() {
        bail!(StoreError { path: home.store(), kind: StoreErrorKind::Missing });
    }
    start_bridge_anew(home)
}

/// The same, but makes an empty store if that has gone.
pub fn start_bridge_anew(home: &Home) -> Result<Option<Bridge>> {
    home.prepare()?;
    let own_home = home.clone();
    let folders = move || {
        let workspaces = Registry::load(&own_home).unwrap_or_default().workspaces;
        workspaces.iter().flat_map(|workspace| in_every_checkout(&workspace.path)).collect()
    };
    // Read under the store's lock: whoever registers a workspace later has to tell this bridge.
    Bridge::start(&home.store(), || Ok(Registry::load(home)?.ids().collect()), folders)
}
