//! `mship serve`: starts the daemon, or adds this folder to the one that is running.

use std::{fs::TryLockError, path::Path, thread, time::Instant};

use anyhow::{Context as _, Result, bail};
use mship_bridge::Bridge;
use mship_config::{Address, Home, Registry, Settings, Workspace, can_be_workspace};
use mship_daemon::{Daemon, log};
use mship_protocol::{WorkspaceId, requests::host::ServeInfo};

use super::{init, pair};
use crate::{
    client::{Client, RETRY, Running, SERVE_LOCK, STORE_TIMEOUT, start_bridge},
    context::Context,
    output, tailscale,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship serve --tailscale")]
pub struct Args {
    /// The id for this folder's workspace [default: the folder's name with a random tail]
    #[arg(long)]
    id: Option<WorkspaceId>,

    #[command(flatten)]
    settings: Settings,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let _log = log::start(&context.home.log());
        let lock = context.home.lock_file(SERVE_LOCK)?;
        let began = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return self.serve(context),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot take a lock"),
                Err(TryLockError::WouldBlock) => {}
            }
            // The holder may be starting or stopping.
            if let Some(running) = context.client_of(None)?.running_serve()? {
                return self.join(context, &running);
            }
            if began.elapsed() > STORE_TIMEOUT {
                bail!("another 'mship serve' is running, but does not answer");
            }
            thread::sleep(RETRY);
        }
    }

    fn serve(self, context: &Context) -> Result<()> {
        let mut settings = self.settings.or(&Settings::load(&context.home)?);
        let mut daemon = Daemon::bind(settings.clone())?;
        let connect = || Client::of_bridge(&context.home, wait_for_store(&context.home)?);
        let workspace = self.register(context, connect)?;
        if settings.tailscale == Some(true)
            && let Some(url) =
                tailscale::address_for_serve(&context.home, &settings, daemon.http())?
        {
            daemon.set_public_url(url.clone())?;
            settings.public_url = Some(url);
        }
        daemon.run(&context.home, wait_for_store(&context.home)?, |info| {
            // A closed terminal is no reason to stop serving.
            output::text(&greeting(info, &settings, workspace.as_ref())).ok();
            if let Err(left_out) = mship_phone::app::files() {
                tracing::warn!("{left_out}");
            }
            let home = context.home.clone();
            thread::spawn(|| pair::offer_first(home).map_err(output::warn));
        })
    }

    fn join(&self, context: &Context, running: &Running) -> Result<()> {
        let Running { pid, http, mqtt, settings, .. } = running;
        let (http, mqtt) = (Some(Address(*http)), Some(Address(*mqtt)));
        let missing = self
            .settings
            .flags_not_in(&[settings, &Settings { http, mqtt, ..Settings::default() }]);
        if !missing.is_empty() {
            let flags = missing.join(", ");
            bail!(
                "'mship serve' is already running as pid {pid} with another {flags}; stop it first"
            );
        }
        let mut said = format!("mship is already running as pid {pid}");
        if let Some(workspace) = self.register(context, || context.client_of(None))? {
            init::announce(context, &workspace)?;
            said += &format!(", and serves workspace {workspace}");
        }
        output::text(&said)
    }

    /// The workspace that `serve` was started in, registered now if need be. There is none in the
    /// home folder or `/`, from where a service runs the workspaces that exist already.
    fn register(
        &self,
        context: &Context,
        connect: impl FnOnce() -> Result<Client>,
    ) -> Result<Option<Workspace>> {
        let name = context.named.as_deref().unwrap_or(".");
        let registry = Registry::load_for(&context.home, Path::new(name))?;
        let folder = init::project_folder(&registry, name)?;
        if self.id.is_none() && !registry.workspaces.is_empty() && !can_be_workspace(&folder) {
            // This notes which folder each workspace has, in case one is moved.
            return Ok(Registry::edit(&context.home, |_| Ok(None))?);
        }
        init::register(context, &folder, self.id.clone(), connect).map(Some)
    }
}

/// A one-shot command may have the store for a moment.
fn wait_for_store(home: &Home) -> Result<Bridge> {
    let began = Instant::now();
    while began.elapsed() < STORE_TIMEOUT {
        if let Some(bridge) = start_bridge(home)? {
            return Ok(bridge);
        }
        thread::sleep(RETRY);
    }
    bail!("{} is in use by another process", home.store().display())
}

fn greeting(info: &ServeInfo, settings: &Settings, workspace: Option<&Workspace>) -> String {
    let serving = match workspace {
        Some(workspace) => format!("workspace {workspace}"),
        None => "every registered workspace".to_owned(),
    };
    let ServeInfo { http, mqtt, .. } = info;
    let link = settings.broker.as_ref().map(|broker| {
        let how = if settings.plain == Some(true) { "plain" } else { "sealed" };
        format!("  Link  {broker} ({how})\n")
    });
    let link = link.unwrap_or_default();
    let app =
        settings.public_url.as_ref().map(|url| format!("  App   {url}\n")).unwrap_or_default();
    format!(
        "mship is serving {serving}\n  HTTP  {http}\n  MQTT  {mqtt}\n{app}{link}\
        Try it from another terminal in the workspace:\n  \
        mship send \"hello\" && mship inbox"
    )
}
