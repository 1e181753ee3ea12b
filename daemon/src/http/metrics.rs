//! `/metrics`: the workspaces' counts and the broker's, for Prometheus. Needs a credential.

use std::fmt::Display;

use std::net::SocketAddr;

use axum::{
    Extension,
    extract::ConnectInfo,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use futures_util::TryFutureExt;
use headers::{Authorization, HeaderMapExt, authorization::Basic};
use mship_bridge::Bridge;
use mship_broker::{Broker, Denied, Slot, Stats};
use mship_protocol::{
    AgentCounts, ListenerState, State, WorkspaceId, requests::host::WorkspaceStatus,
};
use tracing::warn;

use crate::link::embedded;

type Statuses = Vec<(WorkspaceId, WorkspaceStatus)>;

pub fn route(bridge: &Bridge, broker: &Broker) -> MethodRouter {
    let (bridge, broker) = (bridge.clone(), broker.clone());
    get(async move |ConnectInfo(from), Extension(slot), headers: HeaderMap| {
        match scrape(&bridge, &broker, from, slot, &headers).await {
            Ok(page) => {
                ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], page).into_response()
            }
            Err(denied) => refuse(denied),
        }
    })
}

async fn scrape(
    bridge: &Bridge,
    broker: &Broker,
    from: SocketAddr,
    slot: Slot,
    headers: &HeaderMap,
) -> Result<String, Denied> {
    let login: Authorization<Basic> = headers.typed_get().ok_or(Denied::Credential)?;
    let device = embedded::authenticate(bridge, login.username(), login.password())
        .inspect_err(|denied| warn!("refused the metrics to {from}: {denied}"));
    let device = slot.check(device).await?;
    // A confined credential learns nothing of the host's other traffic.
    let stats = device.workspace.is_none().then(|| broker.stats());
    let statuses = bridge
        .statuses(move |core| core.workspaces().filter(|id| device.reaches(id)).cloned().collect())
        .await;
    let statuses = statuses.map_err(|error| Denied::Unavailable(error.text()))?;
    Ok(workspace_metrics(&statuses) + &stats.map(broker_metrics).unwrap_or_default())
}

fn refuse(denied: Denied) -> Response {
    if let Denied::Unavailable(_) = denied {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"mship\"")];
    let hint = "this needs a credential from 'mship device add NAME --role dashboard'\n";
    (StatusCode::UNAUTHORIZED, challenge, hint).into_response()
}

fn workspace_metrics(statuses: &Statuses) -> String {
    let each = |name, help, value: fn(&State) -> u64| {
        let samples =
            statuses.iter().map(|(id, it)| (format!("{{workspace=\"{id}\"}}"), value(&it.state)));
        family(name, help, samples)
    };
    let listeners = statuses.iter().flat_map(|(id, status)| {
        [ListenerState::Listening, ListenerState::Working, ListenerState::Free]
            .map(|state| (state_labels(id, state), u64::from(state == status.listener.state)))
    });
    let agents = statuses.iter().flat_map(|(id, status)| {
        let AgentCounts { working, blocked, idle } = status.state.agents;
        [("working", working), ("blocked", blocked), ("idle", idle)]
            .map(|(state, count)| (state_labels(id, state), count))
    });
    [
        each("awaiting_reply", "Threads that await the agent.", |it| it.counts.awaiting_reply),
        each("needs_you", "Threads with an open needs-you card.", |it| it.counts.needs_you),
        each("needs_decision", "Threads with an open decision.", |it| it.counts.needs_decision),
        each("unseen", "Threads with an unread reply.", |it| it.counts.unseen),
        each("threads", "All threads.", |it| it.counts.threads),
        each("changes_total", "Changes to the workspace.", |it| it.seq.0),
        family("listener", "1 for the state that the lease is in.", listeners),
        family("agents", "Agents in each state.", agents),
    ]
    .concat()
}

fn state_labels(workspace: &WorkspaceId, state: impl Display) -> String {
    format!("{{workspace=\"{workspace}\",state=\"{state}\"}}")
}

fn broker_metrics(stats: Stats) -> String {
    [
        ("connections", "Clients that are logged in.", stats.connections),
        ("publishes_total", "Publishes from clients.", stats.publishes),
        ("refused_publishes_total", "Publishes that were refused.", stats.refused_publishes),
        ("failed_logins_total", "MQTT logins with a wrong credential.", stats.failed_logins),
        ("slow_subscribers_total", "Subscribers dropped as too slow.", stats.slow_subscribers),
    ]
    .map(|(name, help, value)| family(name, help, [(String::new(), value)]))
    .concat()
}

/// One metric in the text format. Its labels are ids and fixed words, which need no escaping.
fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let head = format!("# HELP mship_{name} {help}\n# TYPE mship_{name} {kind}\n");
    samples
        .into_iter()
        .fold(head, |page, (labels, value)| page + &format!("mship_{name}{labels} {value}\n"))
}
