//! How to reach an external broker: its address, the login and TLS.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use mship_protocol::Secret;
use rumqttc::{AsyncClient, EventLoop, LastWill, MqttOptions, TlsConfiguration, Transport};
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use crate::tls::{self, read_chain, read_key};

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

pub struct Dialer {
    /// A host name, or for WebSocket the whole URL.
    address: String,
    port: u16,
    transport: Transport,
    login: Option<Login>,
}

impl Dialer {
    /// Reads the certificates now, so that a wrong path stops `serve` from starting.
    pub fn new(url: &Url, login: Option<Login>, files: &Certificates) -> Result<Dialer> {
        let host = url.host_str().unwrap_or_default().to_owned();
        let (address, port, transport) = match url.scheme() {
            "mqtts" => (host, 8883, Transport::Tls(client_tls(files)?)),
            "wss" => (url.to_string(), 443, Transport::Wss(client_tls(files)?)),
            _ if files.authority.is_some() || files.client.is_some() => {
                bail!("certificates need a broker at mqtts:// or wss://");
            }
            "ws" => (url.to_string(), 80, Transport::Ws),
            _ => (host, 1883, Transport::Tcp),
        };
        // TLS wants an IPv6 address without its brackets, and the resolver takes either.
        let address = address.trim_matches(['[', ']']).to_owned();
        Ok(Dialer { address, port: url.port().unwrap_or(port), transport, login })
    }

    /// A connection to a persistent session, made when its event loop is first polled.
    pub fn dial(&self, client_id: String, will: LastWill) -> (AsyncClient, EventLoop) {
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

fn client_tls(files: &Certificates) -> Result<TlsConfiguration> {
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
    Ok(TlsConfiguration::Rustls(Arc::new(match files.client {
        Some((certificate, key)) => config
            .with_client_auth_cert(read_chain(certificate)?, read_key(key)?)
            .context(UNUSABLE)?,
        None => config.with_no_client_auth(),
    })))
}
