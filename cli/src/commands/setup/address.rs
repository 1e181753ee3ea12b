//! The step that gives a phone a way to this host.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context as _, Result, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use mship_config::Settings;
use mship_os::programs;

use super::{
    Plan, Session,
    broker::{self, BrokerArgs},
    dialogue::{Dialogue, Status},
    running,
    settings::{self, Edits},
};
use crate::tailscale;

const ROUTES: &str = "\
Tailscale is not installed. With it here and on the phone, there is nothing else to set up:
https://tailscale.com/download. Without it, a phone can reach this host in two ways:
  broker  From anywhere, sealed end to end, with notifications. It needs an account at an
          MQTT broker and the app on a static site. Both can be free.
  lan     On this network only. The network can read your messages and the phone's
          password, and the app cannot notify you.";

const LAN_LIMITS: &str = "\
On every network that this machine joins, anyone can read your
messages and the phone's password, and so steer your agents.";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Via {
    /// HTTPS within your tailnet
    Tailscale,
    /// An MQTT broker that both dial out to
    Broker,
    /// Plain HTTP, which the network can read, with no Web Push
    Lan,
}

pub fn plan(session: &Session, via: Option<Via>, broker: &BrokerArgs) -> Result<Plan> {
    let saved = Settings::load(&session.context.home)?;
    let via = match via.or(broker.broker.as_ref().map(|_| Via::Broker)) {
        Some(via) => via,
        None if saved.tailscale == Some(true) => Via::Tailscale,
        None => {
            let by_hand = running::find(&session.context)?.filter(|it| !it.own_flags.is_empty());
            match by_hand.iter().map(|it| &it.settings).chain([&saved]).find_map(existing_route) {
                Some(route) => return Ok(Plan::Keep(route)),
                None if programs::tailscale().is_some() => Via::Tailscale,
                None => choose(&session.dialogue)?,
            }
        }
    };
    match via {
        Via::Tailscale => through_tailscale(session, &saved),
        Via::Broker => broker::plan(session, &saved, broker),
        Via::Lan => over_lan(session, &saved),
    }
}

fn existing_route(settings: &Settings) -> Option<String> {
    let http = settings.http();
    match (settings.phone_broker(), &settings.public_url) {
        (Some(broker), _) => Some(format!("through the broker {broker}")),
        (None, Some(url)) => Some(url.to_string()),
        (None, None) => (!http.ip().is_loopback()).then(|| format!("listening on {http}")),
    }
}

fn choose(dialogue: &Dialogue) -> Result<Via> {
    ensure!(
        dialogue.can_ask,
        "{ROUTES}\nChoose with --via; 'mship setup --dry-run --via broker' lists that route's steps."
    );
    dialogue.remark(ROUTES)?;
    loop {
        let answer: String = dialogue.ask("Type broker, lan or later", "later")?;
        match Via::from_str(&answer, true) {
            Ok(via) => return Ok(via),
            Err(_) if answer == "later" => bail!("none is chosen; run 'mship setup' again later"),
            Err(_) => {}
        }
    }
}

fn through_tailscale(session: &Session, saved: &Settings) -> Result<Plan> {
    let home = &session.context.home;
    ensure!(saved.tls_cert.is_none(), "Tailscale has its own certificate; remove tls_cert first");
    let is_set = saved.tailscale == Some(true) && saved.public_url.is_none();
    if let Some(url) = tailscale::working_address(home).filter(|_| is_set) {
        return Ok(Plan::Keep(format!("{url}, through Tailscale")));
    }
    let (edits, http) =
        (vec![("tailscale", Some(true.into())), ("public_url", None)], saved.http());
    let text = format!(
        "have Tailscale serve the app over HTTPS, to your tailnet alone\n{}",
        settings::describe(home, &edits)?
    );
    Ok(Plan::change(text, move |session| {
        let opened = loop {
            match tailscale::open(&session.context.home, http) {
                Err(error) if session.dialogue.can_ask => {
                    session.dialogue.say("address", Status::Waiting, format_args!("{error:#}"))?;
                    if !session.dialogue.confirm("Do that in another terminal. Try again?")? {
                        bail!("Tailscale is not ready; 'mship setup --via' has other routes");
                    }
                }
                opened => break opened?,
            }
        };
        session.update_record(|record| record.has_tailscale_route |= opened.is_new)?;
        session.needs_restart = true;
        if !is_set && settings::replace(session, edits)? && opened.is_new {
            session.note_new_address()?;
        }
        if opened.has_funnel {
            session.dialogue.say("address", Status::Warning, tailscale::FUNNEL)?;
        }
        Ok(format!("{}, through Tailscale\nThe phone needs Tailscale too.", opened.url))
    }))
}

fn over_lan(session: &Session, saved: &Settings) -> Result<Plan> {
    let http = SocketAddr::from((Ipv4Addr::UNSPECIFIED, saved.http().port()));
    let edits = vec![
        ("http", Some(http.to_string().into())),
        ("insecure_listen", Some(true.into())),
        ("public_url", None),
        ("tailscale", None),
    ];
    let changes = settings::describe(&session.context.home, &edits)?;
    let text = format!("serve the app to the network over plain HTTP\n{LAN_LIMITS}\n{changes}");
    Ok(Plan::change(text, move |session| {
        switch_to(session, edits)?;
        Ok(format!("plain HTTP on {http}\n{LAN_LIMITS}"))
    }))
}

/// Replaces the route of an earlier run with these settings, which do not use Tailscale.
pub fn switch_to(session: &mut Session, edits: Edits) -> Result<()> {
    if settings::replace(session, edits)? {
        session.note_new_address()?;
    }
    if session.record.has_tailscale_route {
        tailscale::close(&session.context.home).context("the Tailscale route is still there")?;
        session.update_record(|record| record.has_tailscale_route = false)?;
    }
    Ok(())
}

pub fn undo(session: &Session) -> Option<Plan> {
    let (record, file) = (&session.record, session.context.home.settings());
    let keys = record.settings.keys().join("\n  ");
    let changes = [
        record.has_tailscale_route.then(|| "remove the Tailscale route".to_owned()),
        (!keys.is_empty()).then(|| format!("in {}, restore:\n  {keys}", file.display())),
    ];
    let text = Some(changes.into_iter().flatten().join("\n")).filter(|text| !text.is_empty())?;
    Some(Plan::change(text, |session| {
        switch_to(session, Edits::new())?;
        session.update_record(|record| record.address_changed_at = None)?;
        Ok("the settings are as before; restart any 'mship serve' that still runs".into())
    }))
}
