//! `mship pair`

pub mod address;
mod broker;
pub mod display;

use std::io::{self, IsTerminal};

use anyhow::{Context as _, Result};
use itertools::Itertools;
use jiff::Timestamp;
use mship_config::Home;
use mship_protocol::{
    Device, WorkspaceId,
    requests::host::{Devices, OfferCode, PairingCode},
};
use serde::Serialize;
use url::Url;

use crate::{
    client::{Client, Running},
    context::Context,
    output,
};
use address::AppAddress;

pub const NOT_SERVING: &str = "pairing needs 'mship serve'; start it, then try again";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship pair --workspace api")]
pub struct Args {
    /// Pair with this host's own listener, although it has an external broker
    #[arg(long)]
    direct: bool,
}

/// All that a person needs to pair a device.
#[derive(Serialize)]
pub struct Invitation {
    pub code: String,
    pub link: String,
    /// The external broker that the device will go through.
    pub broker: Option<Url>,
    pub expires_at: Timestamp,
    pub workspace: Option<WorkspaceId>,
    /// False if the link is known not to work on another device.
    pub reachable: bool,
    /// What is wrong with the link's address, and the commands that mend it.
    pub advice: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let workspace = context.named.is_some().then(|| context.workspace()).transpose()?;
        let client = &mut context.client_of(None)?;
        let invitation = invite(client, workspace.map(|it| it.id), self.direct)?;
        if context.json { output::json(&invitation) } else { display::show(&invitation) }
    }
}

/// Shows an invitation if no device is paired. Only on a terminal: a log must not hold a code.
pub fn offer_first(home: Home) -> Result<()> {
    if !io::stdout().is_terminal() || mship_phone::app::files().is_err() {
        return Ok(());
    }
    let mut client = Client::new(home, None, None)?;
    let devices = client.call_serve(&Devices {})?.context(NOT_SERVING)?;
    if !devices.iter().any(Device::is_paired) {
        let invitation = invite(&mut client, None, false)?;
        output::text("\nNo phone is paired yet.")?;
        display::show(&invitation)?;
    }
    Ok(())
}

pub fn invite(
    client: &mut Client,
    workspace: Option<WorkspaceId>,
    direct: bool,
) -> Result<Invitation> {
    let running = client.running_serve()?.context(NOT_SERVING)?;
    if let Some(broker) = running.settings.phone_broker().filter(|_| !direct) {
        return broker::invite(client, &running, &broker.0, workspace);
    }
    let mut invitation = invite_directly(client, &running, workspace)?;
    if running.settings.broker.is_some() && !direct {
        let advice =
            invitation.advice.as_deref().into_iter().chain([broker::NO_ADDRESS]).join("\n");
        invitation.advice = Some(advice);
    }
    Ok(invitation)
}

fn invite_directly(
    client: &mut Client,
    running: &Running,
    workspace: Option<WorkspaceId>,
) -> Result<Invitation> {
    let address = AppAddress::of(running.http, &running.settings);
    let offer = client.call_serve(&OfferCode { workspace: workspace.clone() })?;
    let PairingCode { code, expires_at } = offer.context(NOT_SERVING)?;
    if let Err(left_out) = mship_phone::app::files() {
        output::warn(left_out);
    }
    Ok(Invitation {
        link: link(&address.url, code.expose()),
        broker: None,
        code: code.expose().to_owned(),
        expires_at,
        workspace,
        reachable: address.is_reachable(),
        advice: address.advice(),
    })
}

/// Browsers keep a fragment to themselves, so no proxy logs the code.
fn link(app: &Url, code: &str) -> String {
    format!("{app}#pair={code}")
}
