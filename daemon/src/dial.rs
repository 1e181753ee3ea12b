//! How to reach an external broker: its address, the login, TLS and WebSocket.

use std::{error::Error, io, iter, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use mship_broker::Stream;
use mship_protocol::{
    Secret,
    requests::link::{Cause, LinkError},
};
use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;
use url::Url;

use crate::{
    http::websocket,
    tls::{self, read_chain, read_key},
};

/// How long opening a socket may take.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Login {
    pub username: String,
    pub password: Option<Secret>,
}

/// PEM files.
#[derive(Default)]
pub struct Certificates<'a> {
    /// Trusted in place of the system's authorities.
    pub authority: Option<&'a Path>,
    /// This host's chain and its private key.
    pub client: Option<(&'a Path, &'a Path)>,
}

pub struct Dialer {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    websocket: Option<Url>,
    login: Option<Login>,
}

impl Dialer {
    /// Reads the certificates now, so that a wrong path stops `serve` from starting.
    pub fn new(url: &Url, login: Option<Login>, files: &Certificates) -> Result<Dialer> {
        let (port, tls) = match url.scheme() {
            "mqtts" => (8883, Some(client_tls(files)?)),
            "wss" => (443, Some(client_tls(files)?)),
            _ if files.authority.is_some() || files.client.is_some() => {
                bail!("certificates need a broker at mqtts:// or wss://");
            }
            "ws" => (80, None),
            _ => (1883, None),
        };
        // TLS and the resolver want an IPv6 address without its brackets.
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let websocket = url.scheme().starts_with("ws").then(|| url.clone());
        Ok(Dialer { host, port: url.port().unwrap_or(port), tls, websocket, login })
    }

    pub fn login(&self) -> Option<rumqttc::Login> {
        let Login { username, password } = self.login.as_ref()?;
        Some(rumqttc::Login::new(username, password.as_ref().map_or("", Secret::expose)))
    }

    /// Opens a socket that is ready for CONNECT.
    pub async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        timeout(TIMEOUT, self.open()).await.map_err(|_| io::ErrorKind::TimedOut)?
    }

    async fn open(&self) -> io::Result<Box<dyn Stream>> {
        let tcp = TcpStream::connect((self.host.as_str(), self.port)).await?;
        tcp.set_nodelay(true)?;
        let mut socket: Box<dyn Stream> = Box::new(tcp);
        if let Some(tls) = &self.tls {
            let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
            socket = Box::new(tls.connect(name, socket).await?);
        }
        if let Some(url) = &self.websocket {
            socket = Box::new(websocket::connect(url, socket).await?);
        }
        Ok(socket)
    }
}

/// Tells the ways in which a socket fails apart, for `status` and the log.
pub fn diagnose(error: &(dyn Error + 'static)) -> LinkError {
    use rustls::{AlertDescription::*, Error::*};

    let chain = || iter::successors(Some(error), |error| beneath(*error));
    let (cause, detail) = match chain().find_map(|error| error.downcast_ref()) {
        Some(tls @ InvalidCertificate(_)) => {
            let advice = "if the broker has its own authority, name it with --broker-ca";
            (Cause::Certificate, format!("{tls}; {advice}"))
        }
        Some(
            tls @ AlertReceived(
                BadCertificate
                | CertificateExpired
                | CertificateRequired
                | CertificateRevoked
                | CertificateUnknown
                | UnknownCA
                | UnsupportedCertificate,
            ),
        ) => (Cause::Certificate, format!("{tls}; check --broker-cert and --broker-key")),
        _ => (Cause::Unreachable, chain().last().unwrap_or(error).to_string()),
    };
    LinkError { cause, detail, at: Timestamp::now() }
}

/// `io::Error::source` skips the error that it wraps.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}

fn client_tls(files: &Certificates) -> Result<TlsConnector> {
    const UNUSABLE: &str = "the certificates for the broker are not usable";
    let mut roots = RootCertStore::empty();
    match files.authority {
        Some(path) => {
            read_chain(path)?.into_iter().try_for_each(|it| roots.add(it)).context(UNUSABLE)?
        }
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    let config = ClientConfig::builder_with_provider(tls::provider());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(TlsConnector::from(Arc::new(match files.client {
        Some((certificate, key)) => config
            .with_client_auth_cert(read_chain(certificate)?, read_key(key)?)
            .context(UNUSABLE)?,
        None => config.with_no_client_auth(),
    })))
}
