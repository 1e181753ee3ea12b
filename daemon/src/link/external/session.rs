//! One connection, from CONNECT to its end.
//!
//! It first looks whether another host has the workspace id, then claims it, and is up once its
//! own publishes have come back. One loop does all, and never waits for the network but in its
//! `select!`, so reading and writing cannot hold each other up.

mod trip;

use std::{collections::BTreeSet, pin::pin, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use mship_protocol::{
    Channel, Listener, ListenerState, State, Topic,
    requests::link::{Cause, LinkError},
    to_json,
};
use rumqttc::{ConnectionError, Event, LastWill, Packet, Publish, QoS, SubscribeReasonCode};
use tokio::time::{Instant, sleep_until, timeout};

use self::trip::Trip;
use super::{
    inbox::Inbox,
    keeper::Keeper,
    outbound::{Letter, Outbound},
    presence::{Claim, Presence},
    replies::Replies,
    requests::Requests,
    trouble::{diagnose, store_failed, trouble},
    wire::Wire,
};
use crate::link::{
    home_assistant::{self, BrokerKind},
    retained_channels,
};

/// How long the broker gets to take the last words.
const GOODBYE: Duration = Duration::from_secs(2);

#[derive(PartialEq, Eq)]
enum Phase {
    Connecting,
    /// The first probe is out.
    Looking,
    /// Another host may be there, and is given time to answer that probe.
    Waiting(Instant),
    /// These topics have yet to bring back what was published on them.
    Claiming(BTreeSet<String>),
    Up,
}

struct Session<'a> {
    keeper: &'a mut Keeper,
    phase: Phase,
    wire: Wire,
    inbox: Inbox,
    requests: Requests,
    replies: Replies,
    outbound: Outbound,
    trip: Option<Trip>,
    /// Who the retained `listener` said was there before this connection.
    occupant: Option<Claim>,
    /// What this connection last retained. None makes it do so again.
    state: Option<State>,
    listener: Option<Listener>,
}

/// Gives the reason why the connection ended, unless it was told to.
pub async fn run(keeper: &mut Keeper) -> Result<(), LinkError> {
    let (shared, id) = (keeper.shared.clone(), keeper.workspace.clone());
    let will =
        LastWill::new(Channel::Listener.of(&id), keeper.claim.offline(), QoS::AtLeastOnce, true);
    let (client, events) = shared.options.dialer.dial(format!("mship-{}-{id}", shared.host), will);
    // `poll` is not cancel safe, but a stream of polls is.
    let mut events = pin!(stream::unfold(events, async |mut it| Some((it.poll().await, it))));
    let mut session = Session {
        phase: Phase::Connecting,
        wire: Wire::new(client),
        inbox: Inbox::load(shared.clone(), id.clone()).await.map_err(store_failed)?,
        requests: Requests::new(shared.clone(), id.clone()),
        replies: Replies::load(shared.bridge.clone(), id.clone()).await.map_err(store_failed)?,
        outbound: Outbound::new(shared, id),
        trip: None,
        occupant: None,
        state: None,
        listener: None,
        keeper,
    };

    let outcome = session.serve(&mut events).await;
    let gives_way = outcome.as_ref().is_err_and(|trouble| trouble.cause == Cause::Conflict);
    if (outcome.is_ok() || gives_way) && session.phase != Phase::Connecting {
        timeout(GOODBYE, session.leave(&mut events, gives_way)).await.ok();
    }
    outcome
}

trait Events: Stream<Item = Result<Event, ConnectionError>> + Unpin {}
impl<S: Stream<Item = Result<Event, ConnectionError>> + Unpin> Events for S {}

impl Session<'_> {
    async fn serve(&mut self, events: &mut impl Events) -> Result<(), LinkError> {
        loop {
            let deadline = match self.phase {
                Phase::Waiting(until) => Some(until),
                _ => self.trip.as_ref().map(|trip| trip.deadline),
            };
            tokio::select! {
                Some(event) = events.next() => match event {
                    Ok(Event::Incoming(packet)) => self.receive(packet).await?,
                    Ok(Event::Outgoing(_)) => continue,
                    Err(error) => return Err(self.lost(&error)),
                },
                Some(settled) = self.inbox.next() => self.inbox.settle(settled)?,
                Some(response) = self.requests.next() => self.outbound.respond(response),
                () = self.keeper.feed.bell.notified() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    self.time_out()?;
                }
                () = self.keeper.ending() => return Ok(()),
            }
            if self.phase != Phase::Connecting {
                self.send().await?;
            }
        }
    }

    async fn receive(&mut self, packet: Packet) -> Result<(), LinkError> {
        match packet {
            Packet::ConnAck(_) => {
                self.keeper.feed.set_connected(true);
                self.wire.subscribe(
                    [Channel::Link, Channel::Listener].map(|it| self.topic(it)),
                    QoS::AtLeastOnce,
                );
                self.phase = Phase::Looking;
                self.begin_trip(None);
            }
            Packet::SubAck(ack) if ack.return_codes.contains(&SubscribeReasonCode::Failure) => {
                return Err(self.denied("it refused a subscription"));
            }
            Packet::PubAck(_) => self.wire.landed(),
            Packet::Publish(publish) => self.route(&publish).await?,
            _ => {}
        }
        Ok(())
    }

    async fn route(&mut self, publish: &Publish) -> Result<(), LinkError> {
        let topic = Topic::parse(&publish.topic);
        let topic = topic.filter(|it| it.workspace.as_ref() == Some(&self.keeper.workspace));
        match topic.map(|it| it.channel) {
            // An empty one is a clear, mostly the link's own.
            Some(Channel::Inbox(id)) if !publish.payload.is_empty() => {
                self.trip.iter_mut().for_each(Trip::excuse);
                self.inbox.receive(publish, id, &mut self.outbound).await;
                return Ok(());
            }
            Some(Channel::Inbox(_)) => self.came_back(&publish.topic),
            Some(Channel::Request(client)) => self.requests.receive(client, publish),
            Some(Channel::Listener) => self.hear_listener(publish),
            Some(Channel::Link) => self.hear_probe(publish).await?,
            _ => {}
        }
        self.inbox.pass(publish);
        Ok(())
    }

    fn hear_listener(&mut self, publish: &Publish) {
        let presence = serde_json::from_slice::<Presence>(&publish.payload).ok();
        let claim = presence.filter(|it| it.listener.state != ListenerState::Offline);
        match claim.map(|it| it.claim) {
            Some(claim) if claim == self.keeper.claim => self.came_back(&publish.topic),
            other if self.phase == Phase::Looking => self.occupant = other,
            // A late will, or a rival's word.
            _ => (self.state, self.listener) = (None, None),
        }
    }

    fn claim(&mut self) {
        self.inbox.subscribe(&mut self.wire);
        // At QoS 0 the broker keeps no requests for later, when nobody waits for them any more.
        self.wire.subscribe([self.topic(Channel::Request("+"))], QoS::AtMostOnce);
        let proofs = [Channel::Link, Channel::Listener, trip::INBOX_PROOF];
        self.phase = Phase::Claiming(proofs.map(|it| self.topic(it)).into());
        self.begin_trip(None);
    }

    fn came_back(&mut self, topic: &str) {
        let Phase::Claiming(missing) = &mut self.phase else { return };
        missing.remove(topic);
        if !missing.is_empty() {
            return;
        }
        (self.phase, self.trip) = (Phase::Up, None);
        let Keeper { report, claim, came_up, twin, shared, workspace, .. } = &mut *self.keeper;
        report.up();
        let was_up = came_up.replace(std::time::Instant::now()).is_some();
        if was_up && self.occupant.as_ref().is_some_and(|it| it.host_id == claim.host_id) {
            let found = trouble(Cause::Conflict, "it runs on a copy of this host's store");
            report.remark(twin.insert(found).clone());
        }
        self.outbound.clear_old_replies();
        if shared.options.discovery {
            let config = home_assistant::config(workspace, BrokerKind::External);
            self.outbound.push(Letter::retained(home_assistant::topic(workspace), config));
        }
    }

    /// Sends all that is due and has room.
    async fn send(&mut self) -> Result<(), LinkError> {
        let is_up = self.phase == Phase::Up;
        if is_up {
            self.inbox.submit_backlog().await;
        }
        self.inbox.flush(&mut self.wire, is_up);
        let mut unmeasured = self.flush();
        while self.outbound.is_empty() && self.wire.has_room() {
            self.take_news();
            if is_up && self.replies.is_behind {
                self.replies.catch_up(&mut self.outbound).await.map_err(store_failed)?;
            } else if self.outbound.is_empty() {
                break;
            }
            unmeasured = self.flush();
        }
        if is_up && self.trip.is_none() {
            self.begin_trip_if_needed(unmeasured);
        }
        if self.wire.has_overflowed {
            return Err(trouble(Cause::Unreachable, "it sends far more than it takes"));
        }
        Ok(())
    }

    fn flush(&mut self) -> Option<usize> {
        self.outbound.flush(&mut self.wire, &self.keeper.gauge, &self.keeper.report)
    }

    fn take_news(&mut self) {
        let batch = self.keeper.feed.take();
        self.replies.is_behind |= batch.has_replies;
        for (channel, payload) in batch.passing {
            self.outbound.tell(channel, payload);
        }
        if !matches!(self.phase, Phase::Claiming(_) | Phase::Up) {
            return;
        }
        if self.state.replace(batch.state) != Some(batch.state) {
            self.outbound.tell(Channel::State, to_json(&batch.state));
        }
        self.publish_listener(false);
    }

    /// Goes ahead of the queue, which may be waiting for the link to come up.
    fn publish_listener(&mut self, even_if_unchanged: bool) {
        let Some(listener) = self.keeper.feed.listener() else { return };
        if self.listener.replace(listener.clone()).as_ref() != Some(&listener) || even_if_unchanged
        {
            let payload = self.keeper.claim.presence(listener);
            self.wire.publish(&self.topic(Channel::Listener), true, payload);
        }
    }

    /// Ends the connection in good order. A host that `gives_way` leaves the topics to its rival.
    async fn leave(&mut self, events: &mut impl Events, gives_way: bool) {
        self.inbox.finish().await;
        self.inbox.flush(&mut self.wire, self.phase == Phase::Up && !gives_way);
        if gives_way {
            self.inbox.unsubscribe(&mut self.wire);
        }
        let has_claimed = matches!(self.phase, Phase::Claiming(_) | Phase::Up) && !gives_way;
        if has_claimed && self.keeper.feed.removed.is_cancelled() {
            retained_channels().for_each(|channel| self.outbound.tell(channel, ""));
            if self.keeper.shared.options.discovery {
                self.outbound
                    .push(Letter::retained(home_assistant::topic(&self.keeper.workspace), ""));
            }
            self.flush();
        } else if has_claimed {
            self.take_news();
            self.flush();
            self.wire.publish(&self.topic(Channel::Listener), true, self.keeper.claim.offline());
        }
        // Some brokers drop what they have read but not yet handled when the connection ends.
        while !self.wire.is_idle() {
            match events.next().await {
                Some(Ok(Event::Incoming(Packet::PubAck(_)))) => self.wire.landed(),
                Some(Ok(_)) => {}
                _ => return,
            }
        }
        self.wire.disconnect();
        while let Some(Ok(_)) = events.next().await {}
    }

    fn lost(&mut self, error: &ConnectionError) -> LinkError {
        let mut lost = diagnose(error);
        if let Some(bytes) = self.trip.as_ref().and_then(Trip::measuring) {
            self.keeper.gauge.measured(bytes, false);
            lost.detail += &format!(", while it was sent {bytes} bytes");
        } else if !matches!(self.phase, Phase::Connecting | Phase::Up) {
            lost.detail +=
                ", just after the login, as some brokers do when access rules deny a topic";
        }
        lost
    }

    fn denied(&self, sign: &str) -> LinkError {
        let all = format!("{}{}/#", Topic::ROOT, self.keeper.workspace);
        trouble(Cause::Denied, format!("{sign}; let its user read and write {all}"))
    }

    fn topic(&self, channel: Channel) -> String {
        channel.of(&self.keeper.workspace)
    }
}
