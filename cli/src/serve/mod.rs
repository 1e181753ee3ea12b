//! `mship serve`: starts the bridge and its listeners, and stops them in good order.

mod join;
mod link;
mod listeners;
mod log;
mod push;
mod secret;
mod tls;
mod web;

use std::{fmt, fs::TryLockError, net::SocketAddr, path::Path, process, thread, time::Instant};

use anyhow::{Context as _, Result, bail};
use mship_bridge::{Access, Bridge, link::external::External};
use mship_config::{
    ConfigError, Home, Registry, Settings, Workspace, can_be_workspace, checkout_root,
};
use mship_protocol::{WorkspaceId, call};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    client::{PATIENCE, RETRY, SERVE_LOCK, start_bridge},
    commands::pair,
    context::Context,
    output,
};
use listeners::Listeners;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship serve --public-url https://laptop.example.ts.net")]
pub struct Args {
    /// The id for this folder's workspace [default: the folder's name with a random tail]
    #[arg(long)]
    id: Option<WorkspaceId>,

    #[command(flatten)]
    settings: Settings,
}

/// Asks the running `serve` about itself.
#[derive(Serialize, Deserialize)]
pub struct About {}
call!(About, "about" -> Running);

#[derive(Clone, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub http: SocketAddr,
    pub mqtt: SocketAddr,
    pub settings: Settings,
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "running as pid {}, HTTP on {}, MQTT on {}", self.pid, self.http, self.mqtt)
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let lock = context.home.lock_file(SERVE_LOCK)?;
        let began = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return self.serve(context),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot take a lock"),
                Err(TryLockError::WouldBlock) => {}
            }
            // The holder may be starting or stopping.
            if let Some(running) = context.client_of(None)?.call_serve(&About {})? {
                return join::join(context, &self, &running);
            }
            if began.elapsed() > PATIENCE {
                bail!("another 'mship serve' is running, but does not answer");
            }
            thread::sleep(RETRY);
        }
    }

    fn serve(self, context: &Context) -> Result<()> {
        let _log = log::start();
        let settings = self.settings.or(&Settings::load(&context.home)?);
        let link = link::options(&settings)?;
        let push = push::options(&settings)?;
        let listeners = Listeners::bind(&settings)?;
        let workspace = self.register(context)?;
        let bridge = wait_for_store(&context.home)?;

        let (http, mqtt) = (listeners.http_address(), listeners.mqtt_address());
        let running = Running { pid: process::id(), http, mqtt, settings };
        let about = running.clone();
        bridge.route(Access::Local, move |_, About {}| Ok(about.clone()));

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        runtime.block_on(async {
            let stop = stop_on_signal()?;
            mship_phone::push::start(&bridge, push).await?;
            let link = match link {
                Some(options) => Some(External::start(&bridge, options).await?),
                None => None,
            };
            let serving = listeners.start(&context.home, &running.settings, &bridge, stop).await?;
            // A closed terminal is no reason to stop serving.
            output::text(&greeting(&running, workspace.as_ref())).ok();
            if let Err(left_out) = mship_phone::app::files() {
                tracing::warn!("{left_out}");
            }
            let home = context.home.clone();
            thread::spawn(|| pair::offer_first(home).map_err(output::warn));
            let served = tokio::select! {
                served = serving => served,
                _ = bridge.stopped() => Ok(()),
            };
            if let Some(link) = link {
                link.stop().await;
            }
            bridge.stop().await?;
            served
        })
    }

    /// The workspace that `serve` was started in, registered now if need be. There is none in the
    /// home folder or `/`, from where a service runs the workspaces that exist already.
    fn register(&self, context: &Context) -> Result<Option<Workspace>, ConfigError> {
        let name = context.named.as_deref().unwrap_or(".");
        Registry::edit(&context.home, |registry| {
            let folder = match (registry.named(name), Path::new(name).canonicalize()) {
                (Ok(workspace), _) => workspace.path.clone(),
                (Err(_), Ok(here)) => {
                    checkout_root(&here).filter(|it| can_be_workspace(it)).unwrap_or(&here).into()
                }
                (Err(unknown), Err(_)) => return Err(unknown),
            };
            let is_optional = self.id.is_none() && !registry.workspaces.is_empty();
            match registry.add(&folder, self.id.clone()) {
                Err(ConfigError::TooWide(_)) if is_optional => Ok(None),
                added => added.map(Some),
            }
        })
    }
}

/// A one-shot command may have the store for a moment.
fn wait_for_store(home: &Home) -> Result<Bridge> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(bridge) = start_bridge(home)? {
            return Ok(bridge);
        }
        thread::sleep(RETRY);
    }
    bail!("{} is in use by another process", home.store().display())
}

fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

fn greeting(running: &Running, workspace: Option<&Workspace>) -> String {
    let serving = match workspace {
        Some(workspace) => format!("workspace {workspace}"),
        None => "every registered workspace".to_owned(),
    };
    let Running { http, mqtt, .. } = running;
    let link = running.settings.broker.as_ref().map(|broker| {
        let how = if running.settings.plain == Some(true) { "plain" } else { "sealed" };
        format!("  Link  {broker} ({how})\n")
    });
    let link = link.unwrap_or_default();
    format!(
        "mship is serving {serving}\n  HTTP  {http}\n  MQTT  {mqtt}\n{link}\
        Try it from another terminal in the workspace:\n  \
        mship send \"hello\" && mship inbox"
    )
}
