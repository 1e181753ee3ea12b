//! How to reach the broker: its address, the login and TLS.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use mship_protocol::Secret;
use rumqttc::{AsyncClient, EventLoop, LastWill, MqttOptions, TlsConfiguration, Transport};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};
use url::Url;

/// A silent broker is given up after two of these.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// How long a connect, or the writing of one packet, may take.
const TIMEOUT_SECONDS: u64 = 30;

/// The most that MQTT allows. A lower limit would let one large retained message end every
/// connection before it could be rejected and cleared.
const PACKET_BYTES: usize = 1 << 28;

/// Acknowledgements and clears that may wait to be written before the connection is given up.
const BACKLOG: usize = 1 << 16;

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

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("cannot read {}: {error}", path.display())]
    Pem { path: PathBuf, error: pem::Error },
    #[error("the certificates for the broker are not usable: {0}")]
    Tls(#[from] rustls::Error),
    #[error("certificates need a broker at mqtts:// or wss://")]
    NoTls,
}

pub struct Dialer {
    /// A host name, or for WebSocket the whole URL.
    address: String,
    port: u16,
    transport: Transport,
    login: Option<Login>,
}

impl Dialer {
    /// Reads the certificates now, so that a wrong path stops `serve` from starting.
    pub fn new(url: &Url, login: Option<Login>, files: &Certificates) -> Result<Dialer, DialError> {
        let host = url.host_str().unwrap_or_default().to_owned();
        let (address, port, transport) = match url.scheme() {
            "mqtts" => (host, 8883, Transport::Tls(tls(files)?)),
            "wss" => (url.to_string(), 443, Transport::Wss(tls(files)?)),
            _ if files.authority.is_some() || files.client.is_some() => {
                return Err(DialError::NoTls);
            }
            "ws" => (url.to_string(), 80, Transport::Ws),
            _ => (host, 1883, Transport::Tcp),
        };
        // TLS wants an IPv6 address without its brackets, and the resolver takes either.
        let address = address.trim_matches(['[', ']']).to_owned();
        Ok(Dialer { address, port: url.port().unwrap_or(port), transport, login })
    }

    /// A connection to a persistent session, made when its event loop is first polled.
    pub(super) fn dial(&self, client_id: String, will: LastWill) -> (AsyncClient, EventLoop) {
        let mut options = MqttOptions::new(client_id, &self.address, self.port);
        options
            .set_transport(self.transport.clone())
            .set_keep_alive(KEEP_ALIVE)
            .set_clean_session(false)
            .set_manual_acks(true)
            .set_max_packet_size(PACKET_BYTES, PACKET_BYTES)
            .set_last_will(will);
        if let Some(Login { username, password }) = &self.login {
            options.set_credentials(username, password.as_ref().map_or("", Secret::expose));
        }
        let (client, mut events) = AsyncClient::new(options, BACKLOG);
        events.network_options.set_tcp_nodelay(true);
        events.network_options.set_connection_timeout(TIMEOUT_SECONDS);
        (client, events)
    }
}

fn tls(files: &Certificates) -> Result<TlsConfiguration, DialError> {
    let mut roots = RootCertStore::empty();
    match files.authority {
        Some(path) => chain(path)?.into_iter().try_for_each(|it| roots.add(it))?,
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(TlsConfiguration::Rustls(Arc::new(match files.client {
        Some((certificate, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(unreadable(key))?;
            config.with_client_auth_cert(chain(certificate)?, key)?
        }
        None => config.with_no_client_auth(),
    })))
}

fn chain(path: &Path) -> Result<Vec<CertificateDer<'static>>, DialError> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let filled = |all: Vec<_>| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) };
    read.and_then(filled).map_err(unreadable(path))
}

fn unreadable(path: &Path) -> impl FnOnce(pem::Error) -> DialError {
    move |error| DialError::Pem { path: path.to_owned(), error }
}
