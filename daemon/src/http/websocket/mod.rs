//! `/mqtt`: MQTT over WebSocket.

mod stream;

use std::{io, net::SocketAddr};

use axum::{
    Extension,
    body::Body,
    extract::{ConnectInfo, Request, State},
    http::{HeaderValue, StatusCode, header::SEC_WEBSOCKET_PROTOCOL},
    response::Response,
    routing::{MethodRouter, get},
};
use hyper_util::rt::TokioIo;
use mship_broker::{Broker, Peer, Slot};
use mship_phone::app::lists;
use tungstenite::handshake::server::create_response_with_body;

use self::stream::WebSocketStream;

const SUBPROTOCOL: &str = "mqtt";

pub fn route(broker: &Broker) -> MethodRouter {
    get(upgrade).with_state(broker.clone())
}

async fn upgrade(
    State(broker): State<Broker>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Extension(slot): Extension<Slot>,
    request: Request,
) -> Result<Response, (StatusCode, String)> {
    let mut response = create_response_with_body(&request, Body::empty)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    if lists(request.headers(), SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL) {
        let chosen = HeaderValue::from_static(SUBPROTOCOL);
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, chosen);
    }
    let upgraded = hyper::upgrade::on(request);
    broker.accept(Peer::Network(from), slot, async {
        Ok(WebSocketStream::new(TokioIo::new(upgraded.await.map_err(io::Error::other)?)))
    });
    Ok(response)
}
