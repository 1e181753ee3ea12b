//! TLS for both ports, when `serve` is given a certificate.

use std::{io, path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use mship_config::Settings;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;

#[derive(Clone)]
pub struct Tls(Option<TlsAcceptor>);

/// Boxed, so that a plain connection does not pay for the room.
type Opened = Either<TcpStream, Box<TlsStream<TcpStream>>>;

impl Tls {
    pub fn load(settings: &Settings) -> Result<Tls> {
        Ok(Tls(match (&settings.tls_cert, &settings.tls_key) {
            (Some(chain), Some(key)) => Some(Arc::new(config(chain, key)?).into()),
            (None, None) => None,
            _ => bail!("--tls-cert and --tls-key go together"),
        }))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Makes the TLS handshake, if there is one to make.
    pub fn open(&self, stream: TcpStream) -> impl Future<Output = io::Result<Opened>> + use<> {
        let acceptor = self.0.clone();
        async move {
            Ok(match acceptor {
                Some(acceptor) => Either::Right(Box::new(Box::pin(acceptor.accept(stream)).await?)),
                None => Either::Left(stream),
            })
        }
    }
}

fn config(chain: &Path, key: &Path) -> Result<ServerConfig> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates
        .with_context(|| format!("cannot read certificates from {}", chain.display()))?;
    let private_key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a private key from {}", key.display()))?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let provider = rustls::crypto::ring::default_provider();
    ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates, private_key)
        .with_context(|| format!("cannot serve {} with {}", chain.display(), key.display()))
}
