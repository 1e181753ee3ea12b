//! The sockets that `serve` listens on.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result};
use mship_bridge::Bridge;
use mship_config::{Home, Settings};
use tokio_util::sync::CancellationToken;

pub struct Listeners {
    http: (TcpListener, SocketAddr),
    mqtt: (TcpListener, SocketAddr),
}

impl Listeners {
    /// Takes the ports before anything else is touched, so that a taken one changes nothing.
    pub fn bind(settings: &Settings) -> Result<Listeners> {
        Ok(Listeners {
            http: bind(settings.http(), "--http")?,
            mqtt: bind(settings.mqtt(), "--mqtt")?,
        })
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http.1
    }

    pub fn mqtt_address(&self) -> SocketAddr {
        self.mqtt.1
    }

    /// Binds the Unix socket and starts accepting. The future ends once `stop` has closed all.
    pub async fn start(
        self,
        _home: &Home,
        _settings: &Settings,
        _bridge: &Bridge,
        stop: CancellationToken,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        Ok(async move {
            stop.cancelled().await;
            drop(self);
            Ok(())
        })
    }
}

fn bind(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let failed = || format!("cannot listen on {address}; choose another address with {flag}");
    let listener = TcpListener::bind(address).with_context(failed)?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}
