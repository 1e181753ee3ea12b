//! An invitation on a terminal.

use anyhow::Result;
use mship_protocol::limits::PAIRING;
use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};

use super::Invitation;
use crate::output;

pub fn show(invitation: &Invitation) -> Result<()> {
    let Invitation { code, link, broker, workspace, reachable, advice, .. } = invitation;
    // A screen is not smudged, so the least correction and the smallest picture will do.
    let picture = QrCode::with_error_correction_level(link, EcLevel::L)?;
    output::black_on_white(&picture.render::<Dense1x2>().build())?;

    let how = match (broker, reachable) {
        (Some(_), _) | (_, true) => "Scan this or open the link",
        (None, false) => "Open the link on this machine",
    };
    let (otherwise, last) = match broker {
        Some(broker) => ("paste it", format!("Via   {broker}")),
        None => ("type the code", format!("Code  {code}")),
    };
    let scope = workspace.as_ref().map_or("every workspace".into(), |id| format!("workspace {id}"));
    let minutes = PAIRING.as_secs() / 60;
    output::text(&format!(
        "{how}, or {otherwise} into the installed app.\n  Link  {link}\n  {last}\n\
        It lets one device steer the agent in {scope}.\n\
        It lasts {minutes} minutes; 'mship pair' shows another."
    ))?;
    advice.iter().try_for_each(|advice| output::text(&format!("\n{advice}")))
}
