//! `/healthz`: whether the broker is running and the store can commit.

use std::time::Duration;

use axum::{
    Json,
    http::StatusCode,
    routing::{MethodRouter, get},
};
use mship_bridge::{Bridge, Core};
use mship_broker::Broker;
use serde_json::json;
use tokio::time::timeout;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn route(bridge: &Bridge, broker: &Broker) -> MethodRouter {
    let (bridge, broker) = (bridge.clone(), broker.clone());
    get(async move || {
        let stored = timeout(COMMIT_TIMEOUT, bridge.run(Core::probe_store)).await;
        let (broker, store) = (broker.is_running(), matches!(stored, Ok(Ok(()))));
        let status = if broker && store { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        // Anyone may ask, so the cause is left to the log.
        let word = |works| if works { "ok" } else { "failing" };
        (status, Json(json!({"broker": word(broker), "store": word(store)})))
    })
}
