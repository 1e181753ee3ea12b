//! The sockets that `serve` listens on.

use std::{
    fs::{self, Permissions},
    future::ready,
    io,
    net::{self, SocketAddr},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use mship_broker::{Broker, Peer, PendingConnections, Slot, limits};
use mship_config::{Home, Settings};
use rustix::process::geteuid;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::{
    Dispatcher,
    http::{self, Http},
    link::embedded,
    tls::Tls,
};

/// The pause after a failed accept, which mostly means that no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listeners {
    http: (net::TcpListener, SocketAddr),
    mqtt: (net::TcpListener, SocketAddr),
    tls: Tls,
}

impl Listeners {
    /// Takes the ports before anything else is touched, so that a taken one changes nothing.
    pub fn bind(settings: &Settings) -> Result<Listeners> {
        let tls = Tls::load(settings)?;
        let may_leave_loopback = tls.is_on() || settings.insecure_listen == Some(true);
        let bind = |address: SocketAddr, flag: &str| {
            if !address.ip().to_canonical().is_loopback() && !may_leave_loopback {
                bail!(
                    "{flag} {address} would send passwords and messages over the network in the \
                    clear; give --tls-cert and --tls-key, or allow it with --insecure-listen"
                );
            }
            let failed =
                || format!("cannot listen on {address}; choose another address with {flag}");
            let listener = net::TcpListener::bind(address).with_context(failed)?;
            // The standard backlog is too short for every client coming back at once.
            rustix::net::listen(&listener, i32::MAX)?;
            listener.set_nonblocking(true)?;
            let bound = listener.local_addr()?;
            Ok((listener, bound))
        };
        Ok(Listeners {
            http: bind(settings.http(), "--http")?,
            mqtt: bind(settings.mqtt(), "--mqtt")?,
            tls,
        })
    }

    /// The bound addresses of HTTP and of MQTT.
    pub fn addresses(&self) -> (SocketAddr, SocketAddr) {
        (self.http.1, self.mqtt.1)
    }

    /// Binds the Unix socket and starts accepting. The future ends once `stop` has closed all.
    pub async fn start(
        self,
        home: &Home,
        settings: &Settings,
        dispatcher: &Dispatcher,
        stop: CancellationToken,
    ) -> Result<impl Future<Output = ()> + use<>> {
        mship_os::raise_open_files_limit();
        let broker = embedded::start(dispatcher, settings.home_assistant == Some(true)).await?;
        let web = Http::new(&dispatcher.bridge, &broker, settings);
        let path = home.socket()?;
        let local =
            bind_socket(&path).with_context(|| format!("cannot listen on {}", path.display()))?;
        let Listeners { http, mqtt, tls } = self;
        let (http, mqtt) = (TcpListener::from_std(http.0)?, TcpListener::from_std(mqtt.0)?);

        let accepting = [
            tokio::spawn(accept_commands(local, broker.clone())),
            tokio::spawn(accept_tcp(mqtt, limits::HANDSHAKES, {
                let (broker, tls) = (broker.clone(), tls.clone());
                move |socket, from, slot| {
                    let opening = tls.open(slot.meter(socket));
                    broker.accept(Peer::Network(from), slot, opening);
                }
            })),
            tokio::spawn(accept_tcp(http, http::CONNECTIONS, move |socket, from, slot| {
                let opening = tls.open(slot.meter(socket));
                web.accept(from, slot, opening);
            })),
        ];
        Ok(async move {
            stop.cancelled().await;
            accepting.iter().for_each(|task| task.abort());
            broker.stop().await;
            fs::remove_file(path).ok();
        })
    }
}

/// The caller holds the lock of `serve`, so a socket that is there was left by a dead one.
fn bind_socket(path: &Path) -> io::Result<UnixListener> {
    fs::remove_file(path).ok();
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn accept_commands(listener: UnixListener, broker: Broker) {
    loop {
        let Some((stream, _)) = accepted(listener.accept().await).await else { continue };
        let own = stream.peer_cred().ok().filter(|peer| peer.uid() == geteuid().as_raw());
        match own.and_then(|peer| peer.pid()) {
            Some(pid) => broker.accept(
                Peer::Local { pid: pid.cast_unsigned() },
                Slot::default(),
                ready(Ok(stream)),
            ),
            None => warn!("refused a command that is not this user's"),
        }
    }
}

/// `slots` is how many of its connections may be without a login.
async fn accept_tcp(
    listener: TcpListener,
    slots: usize,
    serve: impl Fn(TcpStream, SocketAddr, Slot),
) {
    let mut pending = PendingConnections::new(slots);
    loop {
        let Some((stream, from)) = accepted(listener.accept().await).await else { continue };
        // The second is for clients that ask for no keep-alive and then vanish.
        if stream.set_nodelay(true).is_ok()
            && rustix::net::sockopt::set_socket_keepalive(&stream, true).is_ok()
        {
            let slot = pending.admit().await;
            serve(stream, from, slot);
        }
    }
}

async fn accepted<T>(outcome: io::Result<T>) -> Option<T> {
    if let Err(error) = &outcome {
        warn!("cannot accept a connection: {error}");
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
    outcome.ok()
}
