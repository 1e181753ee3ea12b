//! Pairing: a command on the host asks for a code, and a device exchanges it for a credential.

mod codes;

use std::sync::Arc;

use axum::{
    Json,
    extract::{DefaultBodyLimit, State, rejection::JsonRejection},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodRouter, post},
};
use mship_bridge::{Access, Bridge, Core, Now, Refusal};
use mship_protocol::{DeviceName, HostId, Secret, WorkspaceId, call};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use codes::Offer;
use codes::{Codes, Grant};

const BODY_BYTES: usize = 4096;

/// Asks the running `serve` for a code. Only commands on the host may.
#[derive(Debug, Serialize, Deserialize)]
pub struct OfferCode {
    /// The one workspace that the credential is confined to.
    pub workspace: Option<WorkspaceId>,
}
call!(OfferCode, "offer_code" -> Offer);

#[derive(Deserialize)]
struct Claim {
    code: String,
    name: Option<String>,
}

#[derive(Serialize)]
struct Credential {
    username: DeviceName,
    password: Secret,
    host_id: HostId,
}

#[derive(Debug, thiserror::Error)]
enum PairError {
    #[error(transparent)]
    Malformed(#[from] JsonRejection),
    #[error("the code is wrong, used or expired; run 'mship pair' for a new one")]
    WrongCode,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Clone)]
struct Pairing {
    bridge: Bridge,
    codes: Arc<Mutex<Codes>>,
}

/// Adds [`OfferCode`] to the bridge, and gives `POST /pair`. The caller keeps foreign origins out.
pub fn route(bridge: &Bridge) -> MethodRouter {
    let codes = Arc::<Mutex<Codes>>::default();
    let pairing = Pairing { bridge: bridge.clone(), codes: codes.clone() };
    bridge.route(Access::Local, move |cx, OfferCode { workspace }| {
        Ok(codes.lock().offer(Grant { workspace }, cx.core.now))
    });
    post(pair).layer(DefaultBodyLimit::max(BODY_BYTES)).with_state(pairing)
}

async fn pair(
    State(Pairing { bridge, codes }): State<Pairing>,
    claim: Result<Json<Claim>, JsonRejection>,
) -> Result<Response, PairError> {
    let Json(Claim { code, name }) = claim?;
    let grant = codes.lock().redeem(&code, Now::read()).ok_or(PairError::WrongCode)?;
    let credential = bridge.run(move |core| admit(core, grant, &name.unwrap_or_default())).await?;
    tracing::info!("paired device '{}'", credential.username);
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(credential)).into_response())
}

fn admit(core: &mut Core, grant: Grant, suggested: &str) -> Result<Credential, Refusal> {
    let password = Secret::random();
    let device = core.pair_device(suggested, grant.workspace, password.hash())?;
    Ok(Credential { username: device.name, password, host_id: core.host.clone() })
}

impl IntoResponse for PairError {
    fn into_response(self) -> Response {
        let status = match &self {
            PairError::Malformed(rejection) => rejection.status(),
            PairError::WrongCode => StatusCode::FORBIDDEN,
            PairError::Refused(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(json!({"error": self.to_string()}))).into_response()
    }
}
