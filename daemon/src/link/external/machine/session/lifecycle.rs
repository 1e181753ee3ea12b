//! How a session comes up and closes.
//!
//! It first looks whether another host has the workspace id, then claims the id, and is up once a
//! publish of its own has come back on each kind of topic that it needs.

use std::{collections::BTreeSet, time::Duration};

use mship_bridge::Now;
use mship_protocol::{
    Channel, HostId, ListenerState, Topic,
    requests::link::{Cause, LinkError},
    to_json,
};
use rumqttc::{Packet, Publish, QoS};

use super::Session;
use crate::link::{
    external::machine::{
        Action, Closing,
        claim::{Presence, Probe},
        echoes::ECHO_TIMEOUT,
        send_queue::OutgoingPublish,
    },
    home_assistant::{self, BrokerKind},
    retained_channels,
};

/// Clearing this shows that the host may read and clear the inbox. It comes back behind the mail
/// that waited, and is no message's id.
const INBOX_PROBE: Channel = Channel::Inbox(Some("_"));

/// These channels are tried with an empty publish, which has [`NO_KEY`] in the place of a key.
const PROBED: [Channel; 4] =
    [Channel::Receipt, Channel::Reply, Channel::Change, Channel::Response("")];
const NO_KEY: &str = "-";

/// A closing session waits this long for its commits, and this long in all.
const COMMIT_WAIT: Duration = Duration::from_secs(1);
const CLOSE_WAIT: Duration = Duration::from_secs(3);

pub enum Phase {
    Connecting,
    /// The first probe is in flight. `occupant` is the host that the retained `listener` names.
    Looking {
        occupant: Option<HostId>,
    },
    /// Another host may be there, and is given time to answer that probe.
    Waiting {
        until: Duration,
    },
    /// Nothing has come back on the `unproven` topics yet.
    Claiming {
        unproven: BTreeSet<String>,
    },
    /// The link counts as up once its first replies have come back too.
    Serving,
    Closing(Close),
}

pub struct Close {
    reason: Result<Closing, LinkError>,
    /// The retained topics are this host's to update.
    has_claim: bool,
    has_backlog_come: bool,
    began: Duration,
    step: CloseStep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CloseStep {
    Committing,
    /// Some brokers drop what they have read but not yet handled when the connection ends.
    AwaitingPubacks,
    Disconnected,
}

impl Phase {
    pub fn has_claimed(&self) -> bool {
        match self {
            Phase::Closing(close) => close.has_claim && close.step == CloseStep::Committing,
            phase => matches!(phase, Phase::Claiming { .. } | Phase::Serving),
        }
    }

    pub fn has_backlog_come(&self) -> bool {
        self.is_serving() || matches!(self, Phase::Closing(close) if close.has_backlog_come)
    }

    pub fn is_coming_up(&self) -> bool {
        matches!(self, Phase::Looking { .. } | Phase::Waiting { .. } | Phase::Claiming { .. })
    }

    pub fn is_serving(&self) -> bool {
        matches!(self, Phase::Serving)
    }

    pub fn is_closing(&self) -> bool {
        matches!(self, Phase::Closing(_))
    }

    pub fn deadline(&self) -> Option<Duration> {
        match self {
            Phase::Waiting { until } => Some(*until),
            Phase::Closing(Close { step: CloseStep::Committing, began, .. }) => {
                Some(*began + COMMIT_WAIT)
            }
            Phase::Closing(close) => Some(close.began + CLOSE_WAIT),
            _ => None,
        }
    }
}

impl Session {
    pub(super) fn look_for_rival(&mut self) {
        let topics = [Channel::Link, Channel::Listener].map(|it| self.out.topic(it));
        self.out.subscribe(topics.map(|topic| (topic, QoS::AtLeastOnce)));
        self.phase = Phase::Looking { occupant: None };
        self.probe(None);
    }

    /// Sends a probe, unless one is in flight. Its return confirms the inbox's `checkpoint`.
    pub(super) fn probe(&mut self, checkpoint: Option<u64>) {
        let topic = self.out.topic(Channel::Link);
        if !self.out.echoes.is_awaiting(|it| it == topic) {
            self.checkpoint = checkpoint;
            self.unprobed_publishes = 0;
            self.out.send_confirmed(OutgoingPublish::new(topic, self.out.link.claim.probe()));
        }
    }

    /// A publish that was awaited has come back.
    pub(super) fn handle_echo(&mut self, topic: &str) {
        let is_probe = topic == self.out.topic(Channel::Link);
        let link = &self.out.link;
        match &mut self.phase {
            Phase::Looking { occupant } if is_probe => {
                self.has_copy = occupant.as_ref() == Some(&link.claim.host_id);
                if link.has_given_way || occupant.is_some() && !self.has_copy {
                    self.phase = Phase::Waiting { until: self.out.now.uptime + ECHO_TIMEOUT };
                } else {
                    self.claim();
                }
            }
            Phase::Claiming { unproven } => {
                unproven.remove(topic);
                if unproven.is_empty() {
                    self.phase = Phase::Serving;
                    self.inbox.submit_backlog(&mut self.out);
                    self.publish_discovery();
                }
            }
            Phase::Serving if is_probe => {
                if let Some(checkpoint) = self.checkpoint.take() {
                    self.inbox.confirm(checkpoint, &mut self.out);
                }
            }
            _ => {}
        }
    }

    fn claim(&mut self) {
        let out = &mut self.out;
        let root = format!("{}{}", Topic::ROOT, out.link.config.workspace);
        let [request, state, reply] =
            [Channel::Request("+"), Channel::State, Channel::Reply].map(|it| out.topic(it));
        let mut filters =
            vec![request, state.clone(), format!("{root}/+/{NO_KEY}"), format!("{reply}/+")];
        filters.extend(out.link.config.plain.then_some(reply));
        // At QoS 0 the broker keeps none of these for later, when nobody waits for them any more.
        out.subscribe(filters.into_iter().map(|filter| (filter, QoS::AtMostOnce)));
        self.inbox.subscribe(out);

        let mut unproven = BTreeSet::from([state, out.topic(Channel::Listener)]);
        let probes = PROBED
            .map(|it| OutgoingPublish::new(format!("{root}/{}/{NO_KEY}", it.spec().name), ""));
        for probe in
            probes.into_iter().chain([OutgoingPublish::retained(out.topic(INBOX_PROBE), "")])
        {
            unproven.insert(probe.topic.clone());
            out.send_confirmed(probe);
        }
        self.phase = Phase::Claiming { unproven };
    }

    pub(super) fn handle_listener(&mut self, publish: &Publish) {
        let presence = serde_json::from_slice::<Presence>(&publish.payload).ok();
        let present = presence.filter(|it| it.listener.state != ListenerState::Offline);
        match (present.map(|it| it.claim), &mut self.phase) {
            (Some(claim), _) if claim == self.out.link.claim => {}
            (claim, Phase::Looking { occupant }) => *occupant = claim.map(|it| it.host_id),
            // The will of an earlier connection has come late, or another host has published.
            _ if !self.out.is_flooded() => {
                self.publish_state();
                self.publish_listener();
            }
            _ => {}
        }
    }

    /// Gives way to an older claim, and answers a younger one so that it gives way.
    pub(super) fn handle_probe(&mut self, publish: &Publish) {
        let Ok(Probe { claim, .. }) = serde_json::from_slice(&publish.payload) else { return };
        // What comes before the link's own first probe was kept for it while it was away.
        let is_stale = publish.retain || matches!(self.phase, Phase::Looking { .. });
        // Two runs of one host share a client id, so a probe of another run is only a replay.
        if is_stale || claim.host_id == self.out.link.claim.host_id {
            return;
        }
        let host = &claim.host_id;
        if claim < self.out.link.claim {
            let advice = "stop it, or register this folder under another id";
            let detail = format!("host {host} was there first; {advice}");
            self.begin_closing(Err(self.out.error(Cause::Conflict, detail)));
        } else {
            self.out.warn(Cause::Conflict, format!("host {host} has to wait"));
            let (topic, probe) = (self.out.topic(Channel::Link), self.out.link.claim.probe());
            self.out.answer(&topic, None, probe);
        }
    }

    pub(super) fn publish_state(&mut self) {
        if let Some(state) = &self.state {
            let topic = self.out.topic(Channel::State);
            self.out.send_latest(OutgoingPublish::retained(topic, to_json(state)));
        }
    }

    pub(super) fn publish_listener(&mut self) {
        if let Some(listener) = self.listener.clone() {
            let payload = self.out.link.claim.presence(listener);
            self.out
                .send_latest(OutgoingPublish::retained(self.out.topic(Channel::Listener), payload));
        }
    }

    pub(super) fn publish_discovery(&mut self) {
        let config = &self.out.link.config;
        if config.discovery && self.phase.is_serving() {
            let payload = home_assistant::config(&config.workspace, BrokerKind::External);
            self.out
                .send(OutgoingPublish::retained(home_assistant::topic(&config.workspace), payload));
        }
    }

    /// Takes the steps that no input leads to directly.
    pub(super) fn advance_phase(&mut self) {
        match &mut self.phase {
            Phase::Serving => {
                self.replies.advance(&mut self.out);
                if self.replies.is_proven && self.out.link.up_since.is_none() {
                    self.report_up();
                }
                if let Some(checkpoint) = self.inbox.checkpoint(&self.out) {
                    self.probe(Some(checkpoint));
                }
            }
            Phase::Closing(close) => match close.step {
                // With room to spare, the caller has run out of events.
                CloseStep::Committing if self.inbox.is_settled() && self.out.has_room() => {
                    self.publish_last();
                }
                CloseStep::AwaitingPubacks if self.out.queue.is_idle() => {
                    close.step = CloseStep::Disconnected;
                    self.out.control.push_back(Packet::Disconnect);
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn report_up(&mut self) {
        self.out.actions.push_back(Action::Up);
        self.out.link.up_since = Some(self.out.now.uptime);
        // At the first connection, the occupant may be this host's own last run.
        if self.has_copy && self.out.link.has_been_up {
            let error = self.out.error(Cause::Conflict, "it runs on a copy of this host's store");
            self.out.link.copy_conflict = Some(error.clone());
            self.out.actions.push_back(Action::Warn(error));
        }
        self.out.link.has_been_up = true;
    }

    pub(super) fn handle_phase_timeout(&mut self) {
        if self.phase.deadline().is_none_or(|deadline| self.out.now.uptime < deadline) {
            return;
        }
        match &self.phase {
            Phase::Closing(Close { step: CloseStep::Committing, .. }) => self.publish_last(),
            Phase::Closing(_) => self.fail(Cause::Unreachable, "it did not close the connection"),
            _ => self.claim(),
        }
    }

    /// Ends the session in good order, so that the broker does not publish its will.
    pub fn close(&mut self, closing: Closing, now: Now) {
        self.out.now = now;
        match &mut self.phase {
            Phase::Connecting => self.end = Some(Ok(())),
            Phase::Closing(close) => close.reason = Ok(closing),
            _ => self.begin_closing(Ok(closing)),
        }
    }

    /// With an error as its `reason`, the session leaves the topics to another host.
    fn begin_closing(&mut self, reason: Result<Closing, LinkError>) {
        if reason.is_err() {
            // Otherwise the broker would collect that host's mail for this one.
            for filter in self.inbox.filters() {
                self.out.unsubscribe(filter);
            }
        }
        self.out.echoes.forget(|_| true);
        self.out.queue.drop_bulk();
        self.phase = Phase::Closing(Close {
            has_claim: reason.is_ok() && self.phase.has_claimed(),
            has_backlog_come: reason.is_ok() && self.phase.is_serving(),
            reason,
            began: self.out.now.uptime,
            step: CloseStep::Committing,
        });
    }

    /// Publishes that the host is offline, or clears all that it retained of a removed workspace.
    fn publish_last(&mut self) {
        let (Phase::Closing(close), out) = (&mut self.phase, &mut self.out) else { return };
        close.step = CloseStep::AwaitingPubacks;
        if !close.has_claim {
            return;
        }
        if close.reason == Ok(Closing::Removed) {
            let destinations = retained_channels().flat_map(|channel| out.destinations(channel));
            let mut topics: Vec<_> = destinations.map(|(topic, _)| topic).collect();
            let config = &out.link.config;
            topics.extend(config.discovery.then(|| home_assistant::topic(&config.workspace)));
            for topic in topics {
                out.send(OutgoingPublish::retained(topic, ""));
            }
        } else {
            let offline = out.link.claim.offline(out.now.wall);
            out.send(OutgoingPublish::retained(out.topic(Channel::Listener), offline));
        }
    }

    /// Ends the session now. One that was closing ends for the reason that it had.
    pub(super) fn finish(&mut self, error: LinkError) {
        self.end.get_or_insert(match &self.phase {
            Phase::Closing(close) => close.reason.clone().map(drop),
            _ => Err(error),
        });
    }
}
