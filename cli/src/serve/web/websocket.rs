//! `/mqtt`: MQTT over WebSocket, for any page but a foreign one.

use std::{future::ready, io, net::SocketAddr};

use axum::{
    body::Bytes,
    extract::{
        ConnectInfo, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::{MethodRouter, get},
};
use futures_util::{SinkExt, TryStreamExt};
use mship_broker::{Broker, Peer, Stream, limits};
use mship_config::Settings;
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};
use tracing::warn;
use url::{Host, Origin, Url};

/// A message may hold several packets, or one that is to be refused politely as too large.
const MESSAGE_BYTES: usize = 4 * limits::PACKET_BYTES;

/// Each connection keeps a buffer of this size.
const READ_BYTES: usize = 8 * 1024;

pub fn route(broker: &Broker, settings: &Settings) -> MethodRouter {
    let broker = broker.clone();
    let public = settings.public_url.as_ref().map(|url| url.0.origin());
    get(
        async move |ConnectInfo(from): ConnectInfo<SocketAddr>,
                    headers: HeaderMap,
                    upgrade: WebSocketUpgrade| {
            let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
            if let Some(origin) = text(header::ORIGIN)
                && !is_own(origin, text(header::HOST).unwrap_or_default(), public.as_ref())
            {
                warn!(
                    "refused a WebSocket from a page at {origin:?}; if it is yours, set --public-url"
                );
                return (StatusCode::FORBIDDEN, "this origin may not connect\n").into_response();
            }
            upgrade
                .protocols(["mqtt"])
                .max_message_size(MESSAGE_BYTES)
                .max_frame_size(MESSAGE_BYTES)
                .read_buffer_size(READ_BYTES)
                .on_upgrade(async move |socket| {
                    broker.accept(Peer::Network(from), ready(Ok(byte_stream(socket))));
                })
        },
    )
}

/// Whether a page at `origin`, whose request named `host`, is one of ours.
///
/// That the two agree is not enough: anyone can point a name of theirs at this address. They
/// cannot do so with an IP address or `localhost`, nor make us show a certificate for their name.
fn is_own(origin: &str, host: &str, public: Option<&Origin>) -> bool {
    let Ok(page) = Url::parse(origin) else { return false };
    let asked = Url::parse(&format!("{}://{host}", page.scheme()));
    let cannot_be_rebound = page.scheme() == "https"
        || matches!(page.host(), Some(Host::Ipv4(_) | Host::Ipv6(_) | Host::Domain("localhost")));
    public == Some(&page.origin())
        || cannot_be_rebound && asked.is_ok_and(|asked| asked.origin() == page.origin())
}

/// Packets need not line up with WebSocket messages, so the messages are read as one run of bytes.
fn byte_stream(socket: WebSocket) -> impl Stream {
    let messages = socket
        .sink_map_err(io::Error::other)
        .with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))))
        .map_err(io::Error::other)
        .try_filter_map(|message| {
            ready(match message {
                Message::Binary(bytes) => Ok(Some(bytes)),
                Message::Text(_) => Err(io::Error::other("MQTT needs binary messages")),
                Message::Ping(_) | Message::Pong(_) | Message::Close(_) => Ok(None),
            })
        });
    SinkWriter::new(StreamReader::new(CopyToBytes::new(messages)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_that_cannot_be_a_strangers_are_ours() {
        let public = Url::parse("http://laptop.lan:8080/mship/").unwrap().origin();
        for (origin, host, ours) in [
            ("http://127.0.0.1:47100", "127.0.0.1:47100", true),
            ("http://localhost:47100", "localhost:47100", true),
            ("http://[::1]:47100", "[::1]:47100", true),
            ("https://laptop.example", "laptop.example", true),
            ("https://laptop.example", "laptop.example:443", true),
            ("http://laptop.lan:8080", "127.0.0.1:47100", true),
            ("http://rebound.example:47100", "rebound.example:47100", false),
            ("https://other.example", "127.0.0.1:47100", false),
            ("http://127.0.0.1:3000", "127.0.0.1:47100", false),
            ("http://laptop.lan:8081", "127.0.0.1:47100", false),
            ("null", "127.0.0.1:47100", false),
            ("app://localhost", "localhost", false),
        ] {
            assert_eq!(is_own(origin, host, Some(&public)), ours, "{origin} at {host}");
        }
    }
}
