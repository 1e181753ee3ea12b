//! The running `mship serve`: everything between the network and the bridge.
//!
//! `listeners` accepts connections and hands them to the broker, directly or through `http`.
//! A `link` connects the bridge to one broker, the embedded or an external one: it passes messages
//! to the bridge and requests to the [`Dispatcher`], and publishes the bridge's events.
//! `changes` reads an agent's git worktree for two of those requests.
//! [`Daemon::run`] starts all of these, and stops them in order.

mod changes;
mod dial;
mod http;
mod link;
mod link_status;
mod listeners;
pub mod log;
mod options;
mod requests;
mod tls;

use std::{net::SocketAddr, process, sync::Arc};

use anyhow::Result;
use mship_bridge::Bridge;
use mship_config::{Home, PublicUrl, Settings};
use mship_phone::push::{self, Pusher};
use mship_protocol::{VERSION, requests::host::ServeInfo};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use crate::requests::Dispatcher;
use crate::{
    changes::Worktrees, link::external::External, listeners::Listeners, options::LinkOptions,
    requests::Services,
};

pub struct Daemon {
    settings: Settings,
    link: Option<LinkOptions>,
    push: push::Options,
    listeners: Listeners,
}

impl Daemon {
    /// Checks the settings and takes the ports. It touches nothing else, so a failure changes nothing.
    pub fn bind(settings: Settings) -> Result<Daemon> {
        let (link, push) = (options::link(&settings)?, options::push(&settings)?);
        Ok(Daemon { link, push, listeners: Listeners::bind(&settings)?, settings })
    }

    /// The address that the HTTP port is bound to.
    pub fn http(&self) -> SocketAddr {
        self.listeners.addresses().0
    }

    /// For a public address that is known only once the port is.
    pub fn set_public_url(&mut self, url: PublicUrl) -> Result<()> {
        self.settings.public_url = Some(url);
        self.push = options::push(&self.settings)?;
        Ok(())
    }

    /// Serves until SIGINT or SIGTERM. `on_ready` is called once connections are accepted.
    pub fn run(self, home: &Home, bridge: Bridge, on_ready: impl FnOnce(&ServeInfo)) -> Result<()> {
        let Daemon { settings, link, push, listeners } = self;
        let (http, mqtt) = listeners.addresses();
        let info = ServeInfo {
            version: VERSION.to_owned(),
            pid: process::id(),
            http,
            mqtt,
            settings: serde_json::to_value(&settings)?,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        runtime.block_on(async {
            let stop = stop_on_signal()?;
            let reports = settings.reports != Some(false);
            let file_quota = settings.file_quota_mib.map(|mib| u64::from(mib) << 20);
            bridge.spawn(move |core| core.begin_serving(reports, file_quota)).await;
            let sweeper = bridge.clone();
            tokio::spawn(async move { sweeper.sweep_files().await });
            let pusher = Pusher::start(&bridge, push).await?;
            let phone_access = link.as_ref().and_then(|link| link.phone.clone());
            let services = Arc::new(Services {
                home: home.clone(),
                info,
                worktrees: Worktrees::new(home),
                pusher,
                links: Arc::default(),
                phone_access,
            });
            let dispatcher =
                Dispatcher { bridge: bridge.clone(), services: Some(services.clone()) };
            let link = match link {
                Some(options) => {
                    Some(External::start(&dispatcher, services.links.clone(), options).await?)
                }
                None => None,
            };
            let serving = listeners.start(home, &settings, &dispatcher, stop).await?;
            on_ready(&services.info);
            tokio::select! {
                () = serving => {}
                _ = bridge.stopped() => {}
            }
            if let Some(link) = link {
                link.stop().await;
            }
            Ok(bridge.stop().await?)
        })
    }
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
