//! TLS for both ports, when `serve` is given a certificate, and the reading of PEM files.

use std::{io, path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use mship_broker::Stream;
use mship_config::Settings;
pub use mship_phone::push::crypto_provider as provider;
use rustls::{
    ServerConfig,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;

/// What TLS may hold of the output of a connection that is not reading: one record.
const UNSENT_BYTES: usize = 16 * 1024;

#[derive(Clone)]
pub struct Tls(Option<TlsAcceptor>);

/// Boxed, so that a plain connection does not pay for the room.
type Opened<S> = Either<S, Box<TlsStream<S>>>;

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
    pub fn open<S: Stream>(
        &self,
        stream: S,
    ) -> impl Future<Output = io::Result<Opened<S>>> + use<S> {
        let acceptor = self.0.clone();
        async move {
            Ok(match acceptor {
                Some(acceptor) => {
                    let mut opened = Box::new(Box::pin(acceptor.accept(stream)).await?);
                    opened.get_mut().1.set_buffer_limit(Some(UNSENT_BYTES));
                    Either::Right(opened)
                }
                None => Either::Left(stream),
            })
        }
    }
}

fn config(chain: &Path, key: &Path) -> Result<ServerConfig> {
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(read_chain(chain)?, read_key(key)?)
        .with_context(|| format!("cannot serve {} with {}", chain.display(), key.display()))
}

pub fn read_chain(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let filled = |all: Vec<_>| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) };
    read.and_then(filled).with_context(|| format!("cannot read {} as certificates", path.display()))
}

pub fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .with_context(|| format!("cannot read {} as a private key", path.display()))
}
