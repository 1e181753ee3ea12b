//! `/mqtt`: MQTT over WebSocket.

use std::{future::ready, io, net::SocketAddr};

use axum::{
    Extension,
    body::Bytes,
    extract::{
        ConnectInfo, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
    routing::{MethodRouter, get},
};
use futures_util::{SinkExt, TryStreamExt};
use mship_broker::{Broker, Peer, Stream, limits};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use super::read_limit::ReadLimit;

/// A message may hold several packets, or one that is to be refused politely as too large.
const MESSAGE_BYTES: usize = 4 * limits::PACKET_BYTES;

/// Each connection keeps a buffer of this size.
const READ_BYTES: usize = 8 * 1024;

/// What may wait to be written. Pongs join it whether or not the client reads, so it needs an end.
/// The library gathers 128 KiB, and the broker adds one write to that.
const UNSENT_BYTES: usize = 4 * limits::WRITE_BYTES;

/// What may come before the CONNACK. Without it, any stranger could have a whole message buffered.
const LOGIN_BYTES: usize = 2 * limits::CONTROL_BYTES;

pub fn route(broker: &Broker) -> MethodRouter {
    get(upgrade).with_state(broker.clone())
}

async fn upgrade(
    State(broker): State<Broker>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Extension(read_limit): Extension<ReadLimit>,
    request: WebSocketUpgrade,
) -> Response {
    read_limit.set(LOGIN_BYTES);
    request
        .protocols(["mqtt"])
        .max_message_size(MESSAGE_BYTES)
        .max_frame_size(MESSAGE_BYTES)
        .read_buffer_size(READ_BYTES)
        .max_write_buffer_size(UNSENT_BYTES)
        .on_upgrade(async move |socket| {
            broker.accept(Peer::Network(from), ready(Ok(byte_stream(socket, read_limit))));
        })
}

/// Packets need not line up with WebSocket messages, so the messages are read as one run of bytes.
fn byte_stream(socket: WebSocket, read_limit: ReadLimit) -> impl Stream {
    let messages = socket
        .sink_map_err(io::Error::other)
        .with(move |bytes: Bytes| {
            // The broker writes nothing before its CONNACK, and reads nothing after a refusal.
            read_limit.set(ReadLimit::UNLIMITED);
            ready(io::Result::Ok(Message::Binary(bytes)))
        })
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
