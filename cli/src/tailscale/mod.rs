//! Keeps one route in Tailscale, which serves the app over HTTPS to the tailnet. No other route is
//! ever changed, and no funnel is turned on.
//!
//! The route outlasts `serve`, and is remembered: its port is part of the app's origin, so phones
//! would have to pair again if it moved.

mod program;

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Context as _, Result, bail, ensure};
use mship_config::{Home, PublicUrl, Settings, write_atomically};
use serde::{Deserialize, Serialize};

use crate::{output, state_file};
use program::{NotConnected, ServeConfig, Tailscale};

/// The HTTPS ports for a new route, the best first.
const PORTS: [u16; 5] = [443, 8443, 8444, 8445, 8446];

pub const FUNNEL: &str = "Tailscale's funnel opens this address to the whole internet";

#[derive(Serialize, Deserialize)]
struct Route {
    /// This machine's name in the tailnet.
    name: String,
    port: u16,
    /// The address of `serve`.
    target: String,
}

pub struct Opened {
    pub url: PublicUrl,
    /// False if the route was there already.
    pub is_new: bool,
    /// The user has turned a funnel on for its port.
    pub has_funnel: bool,
}

pub fn route_file(home: &Home) -> PathBuf {
    home.folder().join("tailscale.json")
}

impl Route {
    fn load(home: &Home) -> Result<Option<Route>> {
        state_file::read(&route_file(home))
    }

    fn save(&self, home: &Home) -> Result<()> {
        home.prepare()?;
        Ok(write_atomically(&route_file(home), &serde_json::to_vec(self)?)?)
    }

    fn url(&self) -> Result<PublicUrl> {
        Ok(format!("https://{}:{}", self.name, self.port).parse()?)
    }

    fn is_in(&self, config: &ServeConfig) -> bool {
        config.target(&self.name, self.port) == Some(&self.target)
    }
}

/// The public address of a `serve` that listens on `http`.
///
/// Once a route has worked, no fault of Tailscale's stops `serve`: agents and pushes need it too.
pub fn address_for_serve(
    home: &Home,
    settings: &Settings,
    http: SocketAddr,
) -> Result<Option<PublicUrl>> {
    ensure!(settings.public_url.is_none(), "--tailscale sets --public-url; leave one of them out");
    ensure!(settings.tls_cert.is_none(), "Tailscale has its own certificate; leave --tls-cert out");
    let error = match open(home, http) {
        Ok(opened) => {
            if opened.has_funnel {
                output::warn(FUNNEL);
            }
            return Ok(Some(opened.url));
        }
        Err(error) => error,
    };
    let Some(known) = Route::load(home)? else { return Err(error) };
    tracing::warn!("no phone can reach this host: {}", output::escape(&format!("{error:#}")));
    error.is::<NotConnected>().then(|| known.url()).transpose()
}

/// Makes or finds the route to `http`.
pub fn open(home: &Home, mut http: SocketAddr) -> Result<Opened> {
    if http.ip().is_unspecified() {
        http.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (tailscale, target) = (Tailscale::find()?, format!("http://{http}"));
    let (name, config) = (tailscale.name()?, tailscale.serve_config()?);
    let leads_here = |port: &u16| config.target(&name, *port) == Some(&target);
    let port = match Route::load(home)? {
        Some(known)
            if known.is_in(&config)
                && (known.name == name || config.target(&name, known.port).is_none()) =>
        {
            known.port
        }
        Some(Route { port, .. }) if config.is_free(port) || leads_here(&port) => port,
        Some(Route { port, .. }) => bail!(
            "Tailscale's port {port}, which paired phones use, now has another program's route. \
            Free that port, or remove {} and pair again",
            route_file(home).display()
        ),
        None => (config.ports().find(leads_here))
            .or_else(|| PORTS.into_iter().find(|port| config.is_free(*port)))
            .with_context(|| format!("Tailscale's ports {PORTS:?} are all in use; free one"))?,
    };
    let has_funnel = leads_here(&port) && config.has_funnel(port);
    if !leads_here(&port) {
        tailscale.set_route(&name, port, &target)?;
    }
    let route = Route { name, port, target };
    route.save(home)?;
    Ok(Opened { url: route.url()?, is_new: config.is_free(port), has_funnel })
}

/// The address of the remembered route, if Tailscale is connected and has it.
pub fn working_address(home: &Home) -> Option<PublicUrl> {
    let (route, tailscale) = (Route::load(home).ok()??, Tailscale::find().ok()?);
    let works =
        tailscale.name().ok()? == route.name && route.is_in(&tailscale.serve_config().ok()?);
    route.url().ok().filter(|_| works)
}

/// Removes the remembered route, unless another program has taken its place.
pub fn close(home: &Home) -> Result<()> {
    let Some(route) = Route::load(home)? else { return Ok(()) };
    if let Ok(tailscale) = Tailscale::find()
        && route.is_in(&tailscale.serve_config()?)
        // After a change of name, the removal would hit the route of the new one.
        && tailscale.name().ok().is_none_or(|name| name == route.name)
    {
        tailscale.remove_route(route.port)?;
    }
    Ok(fs::remove_file(route_file(home))?)
}
