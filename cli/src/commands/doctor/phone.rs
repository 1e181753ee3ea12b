//! Checks of the way to the operator: the address, the external link, devices and push.

use anyhow::Result;
use itertools::Itertools;
use mship_phone::push::probe;
use mship_protocol::{
    Device,
    requests::{
        link::{Cause, LinkState, LinkStatus, Links},
        presence::{HeldPush, HoldReason, Presence},
        push::{Attempt, PushOutcome, PushStatus, RouteStatus},
    },
};

use super::{Check, Finding};
use crate::{
    client::{Client, Running},
    commands::{self, pair::address::AppAddress},
    output,
};

pub fn address(Running { http, settings, .. }: &Running) -> Result<Finding> {
    let check = Check("address");
    let (page, advice) = match (&settings.public_url, &settings.broker) {
        (Some(url), Some(_)) => (url.0.clone(), None),
        (None, Some(_)) => {
            let next =
                "host the files of 'mship app export DIR', and give their address as --public-url";
            return Ok(check.warning("pairing links have no app to point to", next));
        }
        (public, None) => {
            if let Err(left_out) = mship_phone::app::files() {
                return Ok(check.warning("this build has no phone app", left_out));
            }
            if settings.tailscale == Some(true) && public.is_none() {
                return Ok(check.failure("Tailscale has no route to serve", "run 'mship setup'"));
            }
            let address = AppAddress::of(*http, settings);
            match address.advice() {
                Some(advice) if public.is_none() => return Ok(check.warning(address.url, advice)),
                advice => (address.url.join("healthz")?, advice),
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(match (runtime.block_on(probe(page.clone())), advice) {
        (Ok(()), None) => check.ok(format!("{page} answers")),
        (Ok(()), Some(advice)) => check.warning(format!("{page} answers from here"), advice),
        (Err(cause), _) => check.failure(
            format!("{page}: {cause}"),
            match settings.tailscale {
                Some(true) => "check 'tailscale status', and run 'mship setup'".to_owned(),
                _ => {
                    format!("check --public-url, and that what serves it runs and can reach {http}")
                }
            },
        ),
    })
}

pub fn links(running: &Running, client: &mut Client) -> Result<Vec<Finding>> {
    if running.settings.broker.is_none() {
        return Ok(Vec::new());
    }
    let check = Check("link");
    let finding = |LinkStatus { workspace, state, trouble, .. }| match (state, trouble) {
        (LinkState::Up, None) => check.ok(format!("{workspace} is up")),
        (_, None) => check.warning(format!("{workspace} is {state}"), "ask again in a moment"),
        (LinkState::Up, Some(it)) => check.warning(format!("{workspace}: {it}"), remedy(it.cause)),
        (_, Some(it)) => check.failure(format!("{workspace}: {it}"), remedy(it.cause)),
    };
    Ok(client.call_serve(&Links {})?.into_iter().flatten().map(finding).collect())
}

fn remedy(cause: Cause) -> &'static str {
    match cause {
        Cause::Unreachable => "check --broker, and that the broker runs",
        Cause::Credentials => "check --broker-user and its password",
        Cause::Certificate => "check the name in --broker, and --broker-ca and --broker-cert",
        Cause::Denied => "let this host's user read and write ws/<id>/# at the broker",
        Cause::Conflict => "stop the other host, or give one of the two workspaces another id",
        Cause::TooLarge => "raise the broker's packet limit to 1 MiB",
        Cause::Store => "see the store's finding",
    }
}

pub fn devices(devices: &[Device]) -> Finding {
    let check = Check("devices");
    match devices.iter().filter(|it| it.is_paired()).map(|it| &it.name).join(", ") {
        names if names.is_empty() => check.warning("no phone is paired", "run 'mship pair'"),
        names => check.ok(names),
    }
}

pub fn push(client: &mut Client) -> Result<Vec<Finding>> {
    let routes = client.call_serve(&PushStatus {})?.unwrap_or_default();
    if routes.is_empty() {
        let next = "turn notifications on in the app's settings, or set --ntfy";
        return Ok(vec![Check("push").warning("nothing is notified", next)]);
    }
    Ok(routes.into_iter().map(route).collect())
}

pub fn presence(client: &mut Client) -> Result<Option<Finding>> {
    let Some(status) = client.call_serve(&Presence { mode: None })? else { return Ok(None) };
    let last = status.last_held.map(|HeldPush { at, reason }| {
        let reason = match reason {
            HoldReason::Typing => "a prompt had just been typed on this host",
            HoldReason::Here => "presence was set to 'here'",
        };
        format!(
            "\nthe last push to be held, at {}, waited because {reason}; 'mship presence away' holds none",
            output::local_time(at)
        )
    });
    let detail = commands::presence::text(&status) + &last.unwrap_or_default();
    Ok(Some(Check("presence").ok(detail)))
}

fn route(RouteStatus { device, last, .. }: RouteStatus) -> Finding {
    let (check, name) = (Check("push"), device.as_ref().map_or("ntfy", |name| name.as_str()));
    let Some(Attempt { at, outcome, detail }) = last else {
        return check.ok(format!("{name}: nothing sent yet"));
    };
    let detail = format!("{name}, {}: {}", output::local_time(at), output::inline(&detail));
    match (outcome, &device) {
        (PushOutcome::Accepted, _) => check.ok(detail),
        (PushOutcome::Delayed, _) => {
            check.warning(detail, "check the network; it will be tried again")
        }
        (PushOutcome::Refused | PushOutcome::Gone, Some(_)) => {
            check.failure(detail, "turn notifications off and on in the app's settings")
        }
        (PushOutcome::Refused | PushOutcome::Gone, None) => {
            check.failure(detail, "check --ntfy and its token")
        }
    }
}
