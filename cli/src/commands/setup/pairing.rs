//! The step that pairs a phone.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use mship_protocol::{
    Device, DeviceName, limits,
    requests::{
        host::Devices,
        link::{LinkState, Links},
    },
};
use serde_json::json;

use super::{Session, call, dialogue::Status, wait_for};
use crate::{
    client::Client,
    commands::pair::{self, Invitation, NOT_SERVING},
    output,
};

const STEP: &str = "phone";

/// How long the first attempt to reach an external broker may take.
const LINK_TIME: Duration = Duration::from_secs(30);

/// Returns the device that has paired now, or else those that were paired before. Returns none if
/// the pairing is left to the user.
pub fn run(session: &mut Session, must_pair: bool, timeout: Duration) -> Result<Vec<DeviceName>> {
    let client = &mut session.context.client_of(None)?;
    let has_broker = client.running_serve()?.context(NOT_SERVING)?.settings.broker.is_some();
    ensure_links_work(client)?;

    let before = call(client, &Devices {})?;
    let mut paired = if must_pair { Vec::new() } else { usable(session, &before) };
    if paired.is_empty() {
        let invitation = invite(client, has_broker)?;
        if session.dialogue.is_json && !session.context.has_json_flag {
            let text = "no pairing link is printed here, since it is a secret and this may be a log.\n\
                Run 'mship pair' on a terminal, or add --json.";
            session.dialogue.say(STEP, Status::Warning, text)?;
            return Ok(paired);
        }
        show(session, invitation)?;
        let new = wait_for(timeout.min(limits::PAIRING), || {
            let mut now = call(client, &Devices {})?.into_iter();
            Ok(now.find(|it| it.is_paired() && !before.contains(it)))
        })?;
        paired.push(
            new.context("none has paired in time; 'mship setup --pair' shows a new code")?.name,
        );
    }
    let text = format!("paired: {}; --pair adds another", paired.iter().join(", "));
    session.dialogue.say(STEP, Status::Ok, text)?;
    Ok(paired)
}

fn ensure_links_work(client: &mut Client) -> Result<()> {
    let has_tried_links = || {
        let links = call(client, &Links {})?;
        let is_tried = links.iter().all(|link| link.state != LinkState::Connecting);
        Ok(is_tried.then_some(links))
    };
    let links = wait_for(LINK_TIME, has_tried_links)?.context("the broker does not answer")?;
    let mut down = links.into_iter().filter(|link| link.state == LinkState::Down);
    match down.find_map(|link| link.trouble) {
        Some(trouble) => bail!("{trouble}\nCorrect that with 'mship setup --via broker'."),
        None => Ok(()),
    }
}

/// The phones that were paired at this host's present address, and may reach this project.
fn usable(session: &Session, devices: &[Device]) -> Vec<DeviceName> {
    let since = session.record.address_changed_at.unwrap_or(Timestamp::MIN);
    let workspace = session.context.workspace().ok();
    let is_usable = |device: &&Device| {
        device.is_paired()
            && device.created_at >= since
            && workspace.as_ref().is_none_or(|it| device.reaches(&it.id))
    };
    devices.iter().filter(is_usable).map(|device| device.name.clone()).collect()
}

/// Fails if no phone could use the invitation.
fn invite(client: &mut Client, has_broker: bool) -> Result<Invitation> {
    if !has_broker {
        mship_phone::app::files()?;
    }
    let invitation = pair::invite(client, None, false)?;
    match &invitation.advice {
        Some(advice) if !invitation.reachable && has_broker => bail!("{advice}"),
        _ => ensure!(
            invitation.reachable,
            "no phone can reach this host yet. For a browser on this machine, run 'mship pair'."
        ),
    }
    Ok(invitation)
}

fn show(session: &mut Session, invitation: Invitation) -> Result<()> {
    if session.dialogue.is_json {
        return output::json(
            &json!({"step": STEP, "status": Status::Waiting, "link": invitation.link}),
        );
    }
    output::text("")?;
    pair::display::show(&Invitation { advice: None, ..invitation })?;
    output::text("On an iPhone, add the app to the Home Screen first, and pair there.\n")?;
    let text = "waiting for it to pair; you can press Ctrl-C and do this later";
    session.dialogue.say(STEP, Status::Waiting, text)
}
