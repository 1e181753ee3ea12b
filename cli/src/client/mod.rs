//! How a command reaches the mailbox: through `serve` if it runs, else by opening the store and
//! running the same bridge in this process.

mod connection;
mod mail;
mod waiter;
mod watcher;

use std::{
    io, process, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use mship_bridge::{Bridge, Sender};
use mship_config::{Home, Registry, Settings};
use mship_daemon::Dispatcher;
use mship_protocol::{
    Call, Request, Response, WorkspaceId,
    requests::host::{About, ServeInfo},
    to_json,
};
use rumqttc::ConnectionError;
use tokio::runtime::{self, Runtime};

use connection::{ConnectOptions, Connection, Lost};
pub use mail::{Mail, MailThread};
pub use waiter::{Waiter, Woken};
pub use watcher::Watcher;

/// How long to keep trying while another process holds the store and no `serve` answers.
pub const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause between those tries. Neither a socket nor redb's lock can be waited for.
pub const RETRY: Duration = Duration::from_millis(10);

/// The lock that `serve` holds from before it opens the store until it ends.
pub const SERVE_LOCK: &str = "serve";

pub type Running = ServeInfo<Settings>;

pub struct Client {
    connection: Option<Connection>,
    /// The bridge in this process, while it has the store.
    bridge: Option<Dispatcher>,
    runtime: Runtime,
    home: Home,
    workspace: Option<WorkspaceId>,
    agent_pid: Option<u32>,
    connect_options: ConnectOptions,
}

impl Client {
    pub fn new(
        home: Home,
        workspace: Option<WorkspaceId>,
        agent_pid: Option<u32>,
    ) -> Result<Client> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Client {
            connection: None,
            bridge: None,
            runtime,
            home,
            workspace,
            agent_pid,
            connect_options: ConnectOptions::default(),
        })
    }

    /// Makes a request. If the connection breaks it is made again, under the same id.
    pub fn call<C: Call>(&mut self, call: &C) -> Result<C::Output> {
        let request = Request::new(call, self.agent_pid);
        let began = Instant::now();
        loop {
            if let Some(bridge) = &self.bridge {
                let sender = Sender::Local { pid: process::id() };
                let (workspace, payload) = (self.workspace.clone(), to_json(&request));
                let response = self.runtime.block_on(bridge.request(workspace, sender, &payload));
                return Ok(response.output::<C>()?);
            }
            let lost = match self.ask_serve(&request)? {
                Ok(response) => return Ok(response.output::<C>()?),
                Err(lost) => lost,
            };
            // A `serve` that is starting has priority, or busy commands could keep it out for good.
            if self.home.lock_file(SERVE_LOCK)?.try_lock_shared().is_ok() {
                self.bridge = start_bridge(&self.home)?.map(Dispatcher::without_serve);
            }
            if self.bridge.is_none() {
                if began.elapsed() > STORE_TIMEOUT {
                    let store = self.home.store();
                    bail!(
                        "{} is in use, and 'mship serve' does not answer: {lost}",
                        store.display()
                    );
                }
                thread::sleep(RETRY);
            }
        }
    }

    /// Makes a request of `serve` alone. Returns none if it cannot be reached.
    pub fn call_serve<C: Call>(&mut self, call: &C) -> Result<Option<C::Output>> {
        self.close_store();
        let response = self.ask_serve(&Request::new(call, self.agent_pid))?;
        Ok(response.ok().map(Response::output::<C>).transpose()?)
    }

    /// What the running `serve` says of itself, if there is one.
    pub fn running_serve(&mut self) -> Result<Option<Running>> {
        let Some(ServeInfo { pid, http, mqtt, settings }) = self.call_serve(&About {})? else {
            return Ok(None);
        };
        Ok(Some(Running { pid, http, mqtt, settings: serde_json::from_value(settings)? }))
    }

    /// Lets go of the store, if this process has it. Do this before waiting or printing.
    pub fn close_store(&mut self) {
        if let Some(Dispatcher { bridge, .. }) = self.bridge.take() {
            // Every response has already reported any failure.
            self.runtime.block_on(bridge.stop()).ok();
        }
    }

    /// The inner error says why there was no answer.
    fn ask_serve(&mut self, request: &Request) -> Result<Result<Response, Lost>> {
        let socket = self.home.socket()?;
        let answer: Result<_, Lost> = self.runtime.block_on(async {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => {
                    Connection::open(&socket, self.workspace.clone(), &self.connect_options).await?
                }
            };
            let response = connection.request(request).await?;
            self.connection = Some(connection);
            Ok(response)
        });
        if let Err(ConnectionError::Io(error)) = answer.as_ref().map_err(Box::as_ref)
            && error.kind() == io::ErrorKind::PermissionDenied
        {
            bail!(
                "may not connect to {}: {error}. If this runs in an agent's sandbox, use the \
                tools of the MCP server 'mship mcp' instead, which the harness runs outside it. \
                To add it to Codex: codex mcp add mship -- mship mcp",
                socket.display()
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
    home.prepare()?;
    // Read under the store's lock: whoever registers a workspace later has to tell this bridge.
    Bridge::start(&home.store(), || Ok(Registry::load(home)?.ids().collect()))
}
