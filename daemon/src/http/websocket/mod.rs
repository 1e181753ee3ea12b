//! MQTT over WebSocket: the route `/mqtt`, and the client for an external broker.

mod stream;

use std::{io, net::SocketAddr};

use axum::{
    Extension,
    body::Body,
    extract::{ConnectInfo, Request, State},
    http::{
        HeaderValue, StatusCode,
        header::{SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL},
    },
    response::Response,
    routing::{MethodRouter, get},
};
use hyper_util::rt::TokioIo;
use mship_broker::{Broker, Peer, Slot, Stream};
use mship_phone::app::lists;
use tungstenite::{
    client::IntoClientRequest,
    handshake::{derive_accept_key, server::create_response_with_body},
};
use url::{Position, Url};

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

/// Makes the opening handshake for `url` on `socket`.
pub async fn connect(url: &Url, socket: impl Stream) -> io::Result<impl Stream> {
    let mut request = url.as_str().into_client_request().map_err(io::Error::other)?;
    *request.uri_mut() =
        url[Position::BeforePath..Position::AfterQuery].parse().map_err(io::Error::other)?;
    request.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
    let accept =
        request.headers().get(SEC_WEBSOCKET_KEY).map(|it| derive_accept_key(it.as_bytes()));

    let mut http = hyper::client::conn::http1::Builder::new();
    let handshake = http.title_case_headers(true).handshake(TokioIo::new(socket));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let upgrade = async move {
        let response = sender.send_request(request.map(|()| Body::empty()));
        let response = response.await.map_err(io::Error::other)?;
        let given = response.headers().get(SEC_WEBSOCKET_ACCEPT).and_then(|it| it.to_str().ok());
        if response.status() != StatusCode::SWITCHING_PROTOCOLS || given != accept.as_deref() {
            let status = response.status();
            return Err(io::Error::other(format!("it refused the WebSocket, with HTTP {status}")));
        }
        hyper::upgrade::on(response).await.map_err(io::Error::other)
    };
    let connection = async { connection.with_upgrades().await.map_err(io::Error::other) };
    let (upgraded, ()) = tokio::try_join!(upgrade, connection)?;
    Ok(WebSocketStream::client(TokioIo::new(upgraded)))
}
