//! The last steps: pairing a phone, and a test notification that the phone confirms.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use mship_protocol::{
    Call, DeviceName, DeviceRole, limits,
    requests::{
        host::Devices,
        link::{LinkState, Links},
        push::{Attempt, PushOutcome, PushStatus, RouteTest, TestRoute},
    },
};
use serde_json::json;

use super::{Session, dialogue::Status, wait_for};
use crate::{
    client::{Client, Running},
    commands::pair::{self, NOT_SERVING, address::AppAddress},
    output,
};

/// How long the first attempt to reach an external broker may take.
const LINK_TIME: Duration = Duration::from_secs(30);

struct Phone<'a> {
    session: &'a mut Session,
    client: Client,
    timeout: Duration,
}

pub fn connect(session: &mut Session, must_pair: bool, timeout: Duration) -> Result<()> {
    let client = session.context.client_of(None)?;
    let mut phone = Phone { session, client, timeout };
    let (running, devices) = match phone.pair(must_pair) {
        Ok(paired) => paired,
        Err(error) => return phone.session.dialogue.report("phone", Err(error)),
    };
    phone.say(
        "phone",
        Status::Ok,
        &format!("paired: {}; --pair adds another", devices.iter().join(", ")),
    )?;
    match phone.test_push(&running, &devices) {
        Ok(()) => Ok(()),
        Err(error) => phone.session.dialogue.report("push", Err(error)),
    }
}

impl Phone<'_> {
    /// Returns the device that has paired now, or else those that were paired before.
    fn pair(&mut self, must_pair: bool) -> Result<(Running, Vec<DeviceName>)> {
        let running = self.client.running_serve()?.context(NOT_SERVING)?;
        let has_tried_links = || {
            let links = call(&mut self.client, &Links {})?;
            let is_tried = links.iter().all(|link| link.state != LinkState::Connecting);
            Ok(is_tried.then_some(links))
        };
        let links = wait_for(LINK_TIME, has_tried_links)?.context("the broker does not answer")?;
        let mut down = links.into_iter().filter(|link| link.state == LinkState::Down);
        if let Some(trouble) = down.find_map(|link| link.trouble) {
            bail!("{trouble}\nCorrect that with 'mship setup --via broker'.");
        }

        let before = call(&mut self.client, &Devices {})?;
        let operators = before.iter().filter(|device| device.role >= DeviceRole::Operator);
        let since = self.session.record.address_changed_at.unwrap_or(Timestamp::MIN);
        let operators = operators.filter(|device| device.created_at >= since);
        let operators = operators.map(|device| device.name.clone()).collect_vec();
        if !operators.is_empty() && !must_pair {
            return Ok((running, operators));
        }
        if running.settings.broker.is_none() {
            mship_phone::app::files()?;
        }
        let invitation = pair::invite(&mut self.client, None, false)?;
        match &invitation.advice {
            Some(advice) if !invitation.reachable && running.settings.broker.is_some() => {
                bail!("{advice}")
            }
            _ => ensure!(
                invitation.reachable,
                "no phone can reach this host yet. For a browser on this machine, run 'mship pair'."
            ),
        }
        if self.session.dialogue.is_json {
            output::json(
                &json!({"step": "phone", "status": Status::Waiting, "link": invitation.link}),
            )?;
        } else {
            output::text("")?;
            pair::display::show(&pair::Invitation { advice: None, ..invitation })?;
            output::text("On an iPhone, add the app to the Home Screen first, and pair there.\n")?;
            self.say(
                "phone",
                Status::Waiting,
                "waiting for it to pair; you can press Ctrl-C and do this later",
            )?;
        }
        let new = wait_for(self.timeout.min(limits::PAIRING), || {
            let mut now = call(&mut self.client, &Devices {})?.into_iter();
            Ok(now.find(|it| it.role >= DeviceRole::Operator && !before.contains(it)))
        })?;
        let new = new.context("none has paired in time; 'mship setup --pair' shows a new code")?;
        Ok((running, vec![new.name]))
    }

    fn test_push(&mut self, running: &Running, devices: &[DeviceName]) -> Result<()> {
        let has_ntfy = running.settings.ntfy.is_some();
        let has_https = AppAddress::of(running.http, &running.settings).url.scheme() == "https";
        let mut subscribed = subscribed(&mut self.client, devices)?;
        if subscribed.is_empty() && !has_ntfy {
            if !has_https {
                let file = self.session.context.home.settings();
                let text = format!(
                    "nothing notifies you, since browsers allow that only over HTTPS.\n\
                    For notifications in the ntfy app, set ntfy in {}, and run this again.",
                    file.display()
                );
                return self.say("push", Status::Warning, &text);
            }
            self.say("push", Status::Waiting, "turn notifications on in the app")?;
            let turned_on = wait_for(self.timeout, || {
                Ok(Some(self::subscribed(&mut self.client, devices)?).filter(|it| !it.is_empty()))
            })?;
            subscribed = turned_on.context(
                "notifications are off. Turn them on in the app's settings, or pair another phone \
                with 'mship setup --pair'.",
            )?;
        }
        for device in subscribed.into_iter().map(Some).chain(has_ntfy.then_some(None)) {
            let name = device.as_ref().map_or("ntfy".to_owned(), DeviceName::to_string);
            self.say("push", Status::Waiting, &format!("sending a test notification to {name}"))?;
            let is_ntfy = device.is_none();
            let (status, text) =
                describe_test(call(&mut self.client, &TestRoute { device })?, is_ntfy);
            self.say("push", status, &format!("{name}: {text}"))?;
        }
        Ok(())
    }

    fn say(&mut self, step: &str, status: Status, text: &str) -> Result<()> {
        self.session.dialogue.say(step, status, text)
    }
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

fn call<C: Call>(client: &mut Client, call: &C) -> Result<C::Output> {
    client.call_serve(call)?.context("'mship serve' has stopped; see 'mship doctor'")
}
