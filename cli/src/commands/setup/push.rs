//! The step that sends a test notification, which the phone confirms.

use std::time::Duration;

use anyhow::{Context as _, Result};
use mship_protocol::{
    DeviceName,
    requests::push::{Attempt, PushOutcome, PushStatus, RouteTest, TestRoute},
};

use super::{Session, call, dialogue::Status, wait_for};
use crate::{
    client::Client,
    commands::pair::{NOT_SERVING, address::AppAddress},
    output,
};

const STEP: &str = "push";

pub fn run(session: &mut Session, devices: &[DeviceName], timeout: Duration) -> Result<()> {
    let Session { context, dialogue, .. } = session;
    let client = &mut context.client_of(None)?;
    let running = client.running_serve()?.context(NOT_SERVING)?;
    let has_ntfy = running.settings.ntfy.is_some();
    let has_https = AppAddress::of(running.http, &running.settings).url.scheme() == "https";
    let mut targets = subscribed(client, devices)?;
    if targets.is_empty() && !has_ntfy {
        if !has_https {
            let text = format!(
                "nothing notifies you, since browsers allow that only over HTTPS.\n\
                For notifications in the ntfy app, set ntfy in {}, and run this again.",
                context.home.settings().display()
            );
            return dialogue.say(STEP, Status::Warning, text);
        }
        dialogue.say(STEP, Status::Waiting, "turn notifications on in the app")?;
        let turned_on = wait_for(timeout, || {
            Ok(Some(subscribed(client, devices)?).filter(|it| !it.is_empty()))
        })?;
        targets = turned_on.context(
            "notifications are off. Turn them on in the app's settings, or pair another phone \
            with 'mship setup --pair'.",
        )?;
    }
    for device in targets.into_iter().map(Some).chain(has_ntfy.then_some(None)) {
        let name = device.as_ref().map_or("ntfy".to_owned(), DeviceName::to_string);
        dialogue.say(STEP, Status::Waiting, format!("sending a test notification to {name}"))?;
        let is_ntfy = device.is_none();
        let (status, text) = describe_test(call(client, &TestRoute { device })?, is_ntfy);
        dialogue.say(STEP, status, format!("{name}: {text}"))?;
    }
    Ok(())
}

/// Those of `devices` that have a push subscription.
fn subscribed(client: &mut Client, devices: &[DeviceName]) -> Result<Vec<DeviceName>> {
    let routes = call(client, &PushStatus {})?.into_iter().filter(|route| route.active);
    Ok(routes.filter_map(|route| route.device).filter(|it| devices.contains(it)).collect())
}

/// What is known of a test, and no more.
fn describe_test(RouteTest { attempt, is_shown }: RouteTest, is_ntfy: bool) -> (Status, String) {
    let Some(Attempt { outcome, detail, .. }) = attempt else {
        return (Status::Failure, "the push service does not answer; check the network".into());
    };
    match outcome {
        PushOutcome::Accepted if is_shown => (Status::Ok, "the test notification arrived".into()),
        PushOutcome::Accepted if is_ntfy => {
            (Status::Warning, "the server took the test. Only you can see if it arrived.".into())
        }
        PushOutcome::Accepted => (
            Status::Failure,
            "the push service took the test, but the phone has not confirmed it.\n\
            Check that the phone is online and can open the app."
                .into(),
        ),
        _ => {
            let detail = output::inline(&detail);
            (Status::Failure, format!("the test was not sent ({detail}); see 'mship doctor'"))
        }
    }
}
