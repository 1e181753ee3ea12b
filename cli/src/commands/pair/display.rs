//! An invitation on a terminal.

use anyhow::Result;
use mship_phone::pairing::LIFETIME;
use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};

use super::Invitation;
use crate::output;

pub fn show(invitation: &Invitation) -> Result<()> {
    let Invitation { code, link, workspace, reachable, advice, .. } = invitation;
    // A screen is not smudged, so the least correction and the smallest picture will do.
    let picture = QrCode::with_error_correction_level(link, EcLevel::L)?;
    output::black_on_white(&picture.render::<Dense1x2>().build())?;

    let how =
        if *reachable { "Scan this or open the link" } else { "Open the link on this machine" };
    let scope = workspace.as_ref().map_or("every workspace".into(), |id| format!("workspace {id}"));
    let minutes = LIFETIME.as_secs() / 60;
    output::text(&format!(
        "{how}, or type the code into the installed app.\n  Link  {link}\n  Code  {code}\n\
        It lets one device steer the agent in {scope}.\n\
        It lasts {minutes} minutes; 'mship pair' shows another."
    ))?;
    advice.iter().try_for_each(|advice| output::text(&format!("\n{advice}")))
}
