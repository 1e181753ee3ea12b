//! `/healthz`: whether the broker is running and the store can commit.

use std::time::Duration;

use axum::{
    Json,
    http::StatusCode,
    routing::{MethodRouter, get},
};
use mship_bridge::{Bridge, Core, store::Table};
use mship_broker::Broker;
use serde_json::json;
use tokio::time::timeout;

/// The second of the latest check.
const CHECKED: Table<(), i64> = Table::new("health");

const PATIENCE: Duration = Duration::from_secs(5);

pub fn route(bridge: &Bridge, broker: &Broker) -> MethodRouter {
    let (bridge, broker) = (bridge.clone(), broker.clone());
    get(async move || {
        let stored = timeout(PATIENCE, bridge.run(|core| Ok(write_probe(core)?))).await;
        let (broker, store) = (broker.is_running(), matches!(stored, Ok(Ok(()))));
        let status = if broker && store { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        // Anyone may ask, so the cause is left to the log.
        let word = |works| if works { "ok" } else { "failing" };
        (status, Json(json!({"broker": word(broker), "store": word(store)})))
    })
}

/// Writes at most once a second, however many ask.
fn write_probe(core: &mut Core) -> Result<(), mship_bridge::store::StoreError> {
    let second = core.now.wall.as_second();
    if core.store.get(CHECKED, &())? != Some(second) {
        core.store.put(CHECKED, &(), &second);
    }
    Ok(())
}
