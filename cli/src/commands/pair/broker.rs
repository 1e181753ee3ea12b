//! An invitation that leads through the external broker.

use anyhow::{Context as _, Result};
use itertools::Itertools;
use jiff::Timestamp;
use mship_protocol::{
    WorkspaceId, limits,
    requests::link::{Invite, LinkState, Links},
};
use url::Url;

use super::{
    Invitation, NOT_SERVING,
    address::{AppAddress, is_loopback},
};
use crate::client::{Client, Running};

/// For a host that has a broker, but no address of it that a browser can use.
pub const NO_ADDRESS: &str = "To pair through the broker instead, start 'mship serve' with its \
    WebSocket address:\n  --phone-broker wss://HOST/mqtt";

pub fn invite(
    client: &mut Client,
    running: &Running,
    broker: &Url,
    workspace: Option<WorkspaceId>,
) -> Result<Invitation> {
    let links = client.call_serve(&Links {})?.context(NOT_SERVING)?.into_iter();
    let links = links.filter(|link| workspace.as_ref().is_none_or(|id| *id == link.workspace));
    let link = links.min_by_key(|link| link.state != LinkState::Up);
    let link = link.context("pairing through a broker needs a workspace; run 'mship init'")?;
    let invite = Invite { through: link.workspace, confined: workspace.is_some() };
    let code = client.call_serve(&invite)?.context(NOT_SERVING)?.code();

    let settings = &running.settings;
    let app = AppAddress::of(running.http, settings);
    let down = link.trouble.filter(|_| link.state == LinkState::Down);
    let obstacles = [
        down.map(|trouble| format!("The host cannot answer yet, since {trouble}.")),
        (!app.is_reachable()).then(|| {
            "The link has no address of the app that a phone can open. Paste it into an app that \
            is installed,\nor put the app on a static host with 'mship app export DIR', and name \
            that with --public-url."
                .to_owned()
        }),
        is_loopback(broker).then(|| {
            format!("A phone cannot reach {broker}. Give another address with --phone-broker.")
        }),
        (app.url.scheme() == "https" && broker.scheme() == "ws").then(|| {
            format!("A page on HTTPS may not connect to {broker}. Give --phone-broker wss://….")
        }),
    ];
    let caution = (settings.broker_user.is_some() && settings.phone_user.is_none()).then(|| {
        "The link has no login for the broker, since the host's own is never handed out.\n\
        If the broker needs one, give --phone-user and MSHIP_PHONE_PASSWORD."
            .to_owned()
    });
    let reachable = obstacles.iter().all(Option::is_none);
    let advice = obstacles.into_iter().chain([caution]).flatten().join("\n");
    Ok(Invitation {
        link: super::link(&app.url, &code),
        code,
        broker: Some(broker.clone()),
        expires_at: Timestamp::now() + limits::PAIRING,
        workspace,
        reachable,
        advice: Some(advice).filter(|it| !it.is_empty()),
    })
}
