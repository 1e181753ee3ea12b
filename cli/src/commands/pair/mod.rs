//! `mship pair`

mod display;
pub mod reach;

use std::io::{self, IsTerminal};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use mship_config::Home;
use mship_phone::pairing::{Offer, OfferCode};
use mship_protocol::{DeviceRole, WorkspaceId, calls::host::Devices};
use serde::Serialize;

use crate::{client::Client, context::Context, output, serve::About};
use reach::Reach;

const NOT_SERVING: &str = "pairing needs 'mship serve'; start it, then try again";

/// Show a code that pairs one phone; --workspace confines the phone to one workspace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship pair --workspace api")]
pub struct Args {}

/// All that a person needs to pair a device.
#[derive(Serialize)]
struct Invitation {
    code: String,
    link: String,
    expires_at: Timestamp,
    workspace: Option<WorkspaceId>,
    /// False if the link is known not to work on another device.
    reachable: bool,
    /// What is wrong with the link's address, and the commands that mend it.
    advice: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let workspace = context.named.is_some().then(|| context.workspace()).transpose()?;
        let invitation = invite(&mut context.client_of(None)?, workspace.map(|it| it.id))?;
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
    if devices.iter().all(|device| device.role < DeviceRole::Operator) {
        let invitation = invite(&mut client, None)?;
        output::text("\nNo phone is paired yet.")?;
        display::show(&invitation)?;
    }
    Ok(())
}

fn invite(client: &mut Client, workspace: Option<WorkspaceId>) -> Result<Invitation> {
    let running = client.call_serve(&About {})?.context(NOT_SERVING)?;
    let reach = Reach::of(running.http, &running.settings);
    let offer = client.call_serve(&OfferCode { workspace: workspace.clone() })?;
    let Offer { code, expires_at } = offer.context(NOT_SERVING)?;
    if let Err(left_out) = mship_phone::app::files() {
        output::warn(left_out);
    }
    Ok(Invitation {
        // Browsers keep a fragment to themselves, so no proxy logs the code.
        link: format!("{}#pair={}", reach.url, code.expose()),
        code: code.expose().to_owned(),
        expires_at,
        workspace,
        reachable: reach.is_reachable(),
        advice: reach.advice(),
    })
}
