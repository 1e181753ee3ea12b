//! `/mqtt`: MQTT over WebSocket.

use std::{future::ready, io, net::SocketAddr};

use axum::{
    body::Bytes,
    extract::{
        ConnectInfo, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    routing::{MethodRouter, get},
};
use futures_util::{SinkExt, TryStreamExt};
use mship_broker::{Broker, Peer, Stream, limits};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

/// A message may hold several packets, or one that is to be refused politely as too large.
const MESSAGE_BYTES: usize = 4 * limits::PACKET_BYTES;

/// Each connection keeps a buffer of this size.
const READ_BYTES: usize = 8 * 1024;

pub fn route(broker: &Broker) -> MethodRouter {
    let broker = broker.clone();
    get(async move |ConnectInfo(from): ConnectInfo<SocketAddr>, upgrade: WebSocketUpgrade| {
        upgrade
            .protocols(["mqtt"])
            .max_message_size(MESSAGE_BYTES)
            .max_frame_size(MESSAGE_BYTES)
            .read_buffer_size(READ_BYTES)
            .on_upgrade(async move |socket| {
                broker.accept(Peer::Network(from), ready(Ok(byte_stream(socket))));
            })
    })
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
