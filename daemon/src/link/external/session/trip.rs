//! Round trips. A PUBACK proves nothing, but a probe that comes back shows that the broker
//! carries this host's publishes, and that it has dealt with all that was sent before.

use std::time::Duration;

use itertools::Itertools;
use mship_protocol::{
    Channel, RequestId, Seq,
    requests::link::{Cause, LinkError, LinkState, LinkStatus},
};
use rumqttc::Publish;
use tokio::time::Instant;

use super::{Phase, Session};
use crate::link::external::{presence::Probe, trouble::trouble};

/// Clearing this proves that the host may read and clear the inbox. It is no message's id.
pub const INBOX_PROOF: Channel = Channel::Inbox(Some("_"));

/// A probe is repeated after this long, since a full queue drops it.
const PATIENCE: Duration = Duration::from_secs(2);

/// How many probes may go unanswered: when the broker has nothing else to do, and when it has.
const MISSES: u32 = 3;
const BUSY_MISSES: u32 = 30;

pub struct Trip {
    id: RequestId,
    pub deadline: Instant,
    misses: u32,
    /// What its return confirms.
    reply: Option<Seq>,
    inbox: Option<u64>,
    /// The size of the padding that went ahead of it, until that comes back.
    padding: Option<usize>,
}

impl Trip {
    /// Messages are coming in, and the probe may be queued behind them.
    pub fn excuse(&mut self) {
        self.misses = 0;
    }

    pub fn measuring(&self) -> Option<usize> {
        self.padding
    }
}

impl Session<'_> {
    pub(super) fn begin_trip(&mut self, padding: Option<usize>) {
        let is_sent = self.phase == Phase::Up && self.outbound.is_empty();
        let trip = Trip {
            id: RequestId::random(),
            deadline: Instant::now() + PATIENCE,
            misses: 0,
            reply: self.replies.mark().filter(|_| is_sent),
            inbox: self.inbox.mark().filter(|_| is_sent),
            padding,
        };
        if let Some(bytes) = padding {
            // The size counts a whole publish, so the probe's own words are part of it.
            let topic = self.topic(Channel::Link);
            let own = topic.len() + self.keeper.claim.probe(&trip.id, 1).len();
            self.wire.publish(&topic, false, self.keeper.claim.probe(&trip.id, bytes - own));
        }
        self.probe(&trip.id);
        self.trip = Some(trip);
    }

    pub(super) fn begin_trip_if_needed(&mut self, unmeasured: Option<usize>) {
        let has_marks = self.replies.mark().is_some() || self.inbox.mark().is_some();
        if unmeasured.is_some() || has_marks && self.outbound.is_empty() {
            self.begin_trip(unmeasured);
        }
    }

    fn probe(&mut self, id: &RequestId) {
        if matches!(self.phase, Phase::Claiming(_)) {
            self.wire.clear(&self.topic(INBOX_PROOF));
            self.publish_listener(true);
        }
        self.wire.publish(&self.topic(Channel::Link), false, self.keeper.claim.probe(id, 0));
    }

    pub(super) async fn hear_probe(&mut self, publish: &Publish) -> Result<(), LinkError> {
        let Ok(probe) = serde_json::from_slice::<Probe>(&publish.payload) else { return Ok(()) };
        if probe.claim != self.keeper.claim {
            // What comes before the link's own first probe was kept for it while it was away.
            let is_live = self.phase != Phase::Looking && !publish.retain;
            return if is_live { self.meet(&probe) } else { Ok(()) };
        }
        let Some(trip) = self.trip.as_mut().filter(|trip| trip.id == probe.id) else {
            return Ok(());
        };
        if !probe.padding.is_empty() {
            trip.padding.take().inspect(|bytes| self.keeper.gauge.measured(*bytes, true));
            return Ok(());
        }
        match self.phase {
            Phase::Claiming(_) => self.came_back(&publish.topic),
            Phase::Up => self.confirm().await,
            _ if self.expects_rival() => {
                (self.phase, self.trip) = (Phase::Waiting(Instant::now() + PATIENCE), None);
            }
            _ => self.claim(),
        }
        Ok(())
    }

    fn expects_rival(&self) -> bool {
        let LinkStatus { state, trouble, .. } = self.keeper.report.read();
        let gave_way =
            state == LinkState::Down && trouble.is_some_and(|it| it.cause == Cause::Conflict);
        gave_way || self.occupant.iter().any(|it| it.host_id != self.keeper.claim.host_id)
    }

    async fn confirm(&mut self) {
        let Some(Trip { reply, inbox, padding, .. }) = self.trip.take() else { return };
        if let Some(mark) = reply {
            self.replies.confirm(mark).await;
        }
        if let Some(mark) = inbox {
            self.inbox.confirm(mark, &mut self.wire).await;
        }
        if let Some(bytes) = padding {
            self.keeper.gauge.measured(bytes, false);
        }
    }

    /// Gives way to an older claim, and answers a younger one so that it gives way.
    fn meet(&mut self, rival: &Probe) -> Result<(), LinkError> {
        let host = &rival.claim.host_id;
        if rival.claim < self.keeper.claim {
            let advice = "stop it, or register this folder under another id";
            return Err(trouble(Cause::Conflict, format!("host {host} was there first; {advice}")));
        }
        self.keeper.report.remark(trouble(Cause::Conflict, format!("host {host} has to wait")));
        self.probe(&RequestId::random());
        Ok(())
    }

    pub(super) fn time_out(&mut self) -> Result<(), LinkError> {
        let Some(trip) = &mut self.trip else {
            self.claim();
            return Ok(());
        };
        (trip.misses, trip.deadline) = (trip.misses + 1, Instant::now() + PATIENCE);
        let is_busy = !self.wire.is_idle() || self.inbox.is_holding();
        if trip.misses < if is_busy { BUSY_MISSES } else { MISSES } {
            let id = trip.id.clone();
            self.probe(&id);
            return Ok(());
        }
        let topics = match &self.phase {
            Phase::Claiming(missing) => missing.iter().join(" and "),
            _ => self.topic(Channel::Link),
        };
        Err(self.denied(&format!("what it published on {topics} never came back")))
    }
}
