//! A session's life around its connections: resuming, saving, the will, expiry.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use rumqttd::protocol::{PublishProperties, RetainForwardRule};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use crate::{
    Access, Broker, Identity, Message, Outcome, Publish, SavedSession, account::Seat,
    session::Session,
};

pub struct Will {
    pub message: Message,
    pub properties: Option<PublishProperties>,
    pub delay: Duration,
}

/// What passes from one holder of a client id to the next.
pub struct Handover {
    session: Arc<Session>,
    will: Option<Will>,
}

/// The holding of a session, by a connection and for `expiry` after it.
pub struct Tenure {
    pub broker: Broker,
    pub seat: Seat,
    pub session: Arc<Session>,
    pub will: Option<Will>,
    pub expiry: Duration,
}

impl Tenure {
    /// Takes up the session that the seat's last holder left, or starts one. Also returns whether
    /// the client may count on its earlier subscriptions.
    pub async fn begin(
        broker: Broker,
        identity: Arc<dyn Identity>,
        (seat, former): (Seat, Option<Handover>),
        clean_start: bool,
        expiry: Duration,
    ) -> (Tenure, bool) {
        let mut present = former.is_some() && !clean_start;
        let (session, will) = match former {
            Some(Handover { session, will }) => (session, will),
            None => (Session::new(identity.clone(), &seat.account), None),
        };
        let mut tenure = Tenure { broker, seat, session, will, expiry };
        if clean_start {
            tenure.end().await;
            tenure.session = Session::new(identity, &tenure.seat.account);
        }
        tenure.will = None;

        let Tenure { broker, session, .. } = &tenure;
        if session.state.lock().overflowed {
            // Saying that there is no session is MQTT's only way to own up to a gap.
            broker.subscriptions().clear(session);
            let mut state = session.state.lock();
            state.overflowed = false;
            state.unreleased.clear();
            present = false;
        }
        session.state.lock().connect(!expiry.is_zero());
        if std::mem::take(&mut session.state.lock().restored) {
            broker.subscriptions().refresh(session);
        }
        tenure.save(None).await;
        (tenure, present)
    }

    /// Brings back a session from an earlier run, and holds it for the rest of its time.
    pub fn restore(broker: Broker, identity: Arc<dyn Identity>, seat: Seat, saved: SavedSession) {
        let session = Session::new(identity, &seat.account);
        for (filter, options) in saved.filters {
            if let Ok(share) = seat.account.filters.clone().try_acquire_owned() {
                broker.subscriptions().subscribe(
                    &session,
                    filter,
                    (options, share),
                    RetainForwardRule::Never,
                );
            }
        }
        broker.subscriptions().rewind(&session, &saved.marks);
        {
            let mut state = session.state.lock();
            (state.restored, state.saved) = (true, true);
        }
        let away = saved.left_at.and_then(|left| left.elapsed().ok()).unwrap_or_default();
        let expiry = Duration::from_secs(saved.expiry_secs).saturating_sub(away);
        let tenure = Tenure { broker: broker.clone(), seat, session, will: None, expiry };
        broker.0.tasks.spawn(tenure.linger());
    }

    /// Gives the host a copy of a persistent session. `left_at` is None while it is connected.
    pub async fn save(&self, left_at: Option<SystemTime>) {
        let copy = {
            let mut state = self.session.state.lock();
            let keep = !self.expiry.is_zero() && !state.filters.is_empty();
            if !std::mem::replace(&mut state.saved, keep) && !keep {
                return;
            }
            keep.then(|| SavedSession {
                filters: state.options(),
                marks: state.marks(),
                expiry_secs: self.expiry.as_secs(),
                left_at,
            })
        };
        let identity = &self.session.identity;
        if let Err(error) = identity.save(&self.seat.client_id, copy).await {
            warn!("cannot save a session of '{}': {error}", identity.account());
        }
    }

    /// Follows the end of the connection.
    pub async fn leave(mut self) {
        if self.expiry.is_zero() {
            return self.end().await;
        }
        self.save(Some(SystemTime::now())).await;
        // A task of its own, so that the connection's buffers are freed.
        self.broker.clone().0.tasks.spawn(self.linger());
    }

    /// Holds the session until it expires or somebody wants its id.
    async fn linger(mut self) {
        self.seat.go_offline();
        let left = Instant::now();
        let evicted = self.seat.evicted.clone();
        if let Some(delay) = self.will.as_ref().map(|will| will.delay.min(self.expiry))
            && evicted.run_until_cancelled(sleep_until(left + delay)).await.is_some()
        {
            self.send_will().await;
        }
        evicted.run_until_cancelled(sleep_until(left + self.expiry)).await;
        if self.broker.0.stopping.is_cancelled() {
            return self.broker.subscriptions().clear(&self.session);
        }
        let handover = Handover { session: self.session.clone(), will: self.will.take() };
        if let Some(unwanted) = self.seat.hand_over(handover) {
            self.will = unwanted.will;
            self.end().await;
        }
    }

    async fn end(&mut self) {
        // Most sessions are a command's, which never subscribes and need not wait for the table.
        if !self.session.state.lock().filters.is_empty() {
            self.broker.subscriptions().clear(&self.session);
        }
        self.send_will().await;
        self.save(None).await;
    }

    /// Neither a revoked client nor the broker's own shutdown sends one.
    async fn send_will(&mut self) {
        let will = self.will.take().filter(|_| !self.seat.account.closed.is_cancelled());
        let Some(Will { message, properties, .. }) = will else { return };
        let identity = self.session.identity.clone();
        let topic = message.topic.clone();
        let outcome = match identity.access(&topic) {
            Access::Forbidden => Outcome::Forbidden,
            Access::Route => {
                let message = Message { from: Some(self.session.id), ..message };
                self.broker.0.dispatcher.deliver(message.with_properties(properties))
            }
            Access::Take | Access::Request => {
                let (retain, payload) = (message.retain, Ok(message.payload.clone()));
                identity.take(Publish { topic: topic.to_string(), retain, payload }).await
            }
        };
        self.broker.note_outcome(self.session.identity.account(), &topic, &outcome);
    }
}
