//! `POST /pair`: a device exchanges a code for a credential.

use std::net::SocketAddr;

use axum::{
    Extension, Json,
    extract::{ConnectInfo, DefaultBodyLimit, State, rejection::JsonRejection},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodRouter, post},
};
use futures_util::TryFutureExt;
use mship_bridge::{Bridge, BridgeError};
use mship_broker::Slot;
use mship_protocol::{ErrorCode, WireError};
use serde::Deserialize;
use serde_json::json;
use tracing::warn;

const BODY_BYTES: usize = 4096;

#[derive(Deserialize)]
struct PairRequest {
    code: String,
    name: Option<String>,
}

pub fn route(bridge: &Bridge) -> MethodRouter {
    post(pair).layer(DefaultBodyLimit::max(BODY_BYTES)).with_state(bridge.clone())
}

async fn pair(
    State(bridge): State<Bridge>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Extension(slot): Extension<Slot>,
    request: Result<Json<PairRequest>, JsonRejection>,
) -> Result<Response, (StatusCode, Json<WireError>)> {
    let Json(PairRequest { code, name }) = request.map_err(|rejection| {
        (
            rejection.status(),
            Json(WireError { error: rejection.to_string(), code: ErrorCode::Invalid }),
        )
    })?;
    let credential = bridge.run(move |core| {
        let (username, password) = core.redeem_code(&code, &name.unwrap_or_default())?;
        Ok(json!({"username": username, "password": password, "host_id": core.host}))
    });
    let credential =
        credential.inspect_err(|error| warn!("refused a pairing from {from}: {error}"));
    match slot.check(credential).await {
        Ok(credential) => {
            Ok(([(header::CACHE_CONTROL, "no-store")], Json(credential)).into_response())
        }
        Err(error @ BridgeError::WrongCode) => Err((StatusCode::FORBIDDEN, Json(error.to_wire()))),
        Err(error) => Err((StatusCode::SERVICE_UNAVAILABLE, Json(error.to_wire()))),
    }
}
