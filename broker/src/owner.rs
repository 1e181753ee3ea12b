//! A session's lifecycle: starting or resuming it, saving it, sending its will, and expiring it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use rumqttd::protocol::{PublishProperties, RetainForwardRule};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use crate::{
    Access, Broker, Identity, Message, Outcome, Publish, SavedSession, account::ClientIdGuard,
    budget::Reservation, limits::STATE_FREE_BYTES, message::properties_size, session::Session,
};

/// What a QoS 2 publish that awaits PUBREL takes in a hash table that has just grown.
const PUBREL_BYTES: usize = 80;

pub struct Will {
    pub message: Message,
    pub properties: Option<PublishProperties>,
    pub delay: Duration,
}

/// What a connection inherits from the previous user of its client id.
pub struct Handover {
    session: Arc<Session>,
    will: Option<Will>,
}

/// Owns a session while its client is connected, and for `expiry` after that.
pub struct SessionOwner {
    pub broker: Broker,
    pub client: ClientIdGuard,
    pub session: Arc<Session>,
    pub will: Option<Will>,
    pub expiry: Duration,
    /// See [`SessionOwner::reserve_state`].
    reservation: Reservation,
}

impl SessionOwner {
    fn new(broker: Broker, client: ClientIdGuard, session: Arc<Session>, expiry: Duration) -> Self {
        let reservation = Reservation::new(client.account.state_budget.clone(), STATE_FREE_BYTES);
        SessionOwner { broker, client, session, will: None, expiry, reservation }
    }

    /// Resumes the session that the client id's previous user left, or starts a new one. Also
    /// returns CONNACK's Session Present flag.
    pub async fn begin(
        broker: Broker,
        identity: Arc<dyn Identity>,
        (client, former): (ClientIdGuard, Option<Handover>),
        clean_start: bool,
        expiry: Duration,
    ) -> (SessionOwner, bool) {
        let mut present = former.is_some() && !clean_start;
        let (session, will) = match former {
            Some(Handover { session, will }) => (session, will),
            None => (Session::new(identity.clone(), &client.account), None),
        };
        let mut owner = SessionOwner { will, ..SessionOwner::new(broker, client, session, expiry) };
        if clean_start {
            owner.end().await;
            owner.session = Session::new(identity, &owner.client.account);
        }
        owner.will = None;

        let SessionOwner { broker, session, .. } = &owner;
        if session.state.lock().overflowed {
            // Clearing Session Present is MQTT's only way to report that messages were lost.
            broker.subscriptions().clear(session);
            let mut state = session.state.lock();
            state.overflowed = false;
            state.awaiting_pubrel.clear();
            present = false;
        }
        session.state.lock().connect(!expiry.is_zero());
        if std::mem::take(&mut session.state.lock().restored) {
            broker.subscriptions().resend_retained(session);
        }
        owner.save(None).await;
        (owner, present)
    }

    /// Restores a session from an earlier run, and keeps it until it expires.
    pub fn restore(
        broker: Broker,
        identity: Arc<dyn Identity>,
        client: ClientIdGuard,
        saved: SavedSession,
    ) {
        let session = Session::new(identity, &client.account);
        let mut subscriptions = broker.subscriptions();
        for (filter, options) in saved.filters {
            if let Ok(permit) = client.account.filters.clone().try_acquire_owned() {
                subscriptions.subscribe(
                    &session,
                    filter,
                    options,
                    permit,
                    RetainForwardRule::Never,
                );
            }
        }
        subscriptions.restore(&session, &saved.marks);
        session.state.lock().awaiting_pubrel.extend(saved.awaiting_pubrel);
        let away = saved.left_at.and_then(|left| left.elapsed().ok()).unwrap_or_default();
        let expiry = Duration::from_secs(saved.expiry_secs).saturating_sub(away);
        let owner = SessionOwner::new(broker.clone(), client, session, expiry);
        broker.0.tasks.spawn(owner.keep_offline());
    }

    /// Counts the will, the QoS 2 state and `input_bytes` against the account's budget. Returns
    /// whether they fit.
    pub fn reserve_state(&mut self, input_bytes: usize) -> bool {
        let will = self.will.as_ref().map_or(0, |will| {
            will.message.size() + will.properties.as_ref().map_or(0, properties_size)
        });
        let awaiting_pubrel = &mut self.session.state.lock().awaiting_pubrel;
        awaiting_pubrel.shrink_to(2 * awaiting_pubrel.len());
        let bytes = input_bytes + will + PUBREL_BYTES * awaiting_pubrel.len();
        self.reservation.shrink(bytes);
        self.reservation.try_grow(bytes)
    }

    /// Has the application store the session if it is persistent and has subscriptions or
    /// tokens, and otherwise delete any stored copy. `left_at` is None while the client is connected.
    pub async fn save(&self, left_at: Option<SystemTime>) {
        let copy = {
            let mut state = self.session.state.lock();
            let unreleased = state.awaiting_pubrel.iter().filter(|(_, it)| it.token.is_some());
            let awaiting_pubrel: Vec<_> = unreleased.map(|(id, it)| (*id, *it)).collect();
            let is_empty = state.filters.is_empty() && awaiting_pubrel.is_empty();
            let keep = !self.expiry.is_zero() && !is_empty;
            if !std::mem::replace(&mut state.saved, keep) && !keep {
                return;
            }
            keep.then(|| SavedSession {
                filters: state.options(),
                marks: state.marks(),
                expiry_secs: self.expiry.as_secs(),
                left_at,
                awaiting_pubrel,
            })
        };
        let identity = &self.session.identity;
        if let Err(error) = identity.save(&self.client.client_id, copy).await {
            warn!("cannot save a session of '{}': {error}", identity.account());
            // An earlier copy may still be stored.
            self.session.state.lock().saved = true;
        }
    }

    /// Ends the session, or keeps it offline if it is persistent.
    pub async fn leave(mut self) {
        if self.expiry.is_zero() {
            return self.end().await;
        }
        self.save(Some(SystemTime::now())).await;
        // A task of its own, so that the connection's buffers are freed.
        self.broker.clone().0.tasks.spawn(self.keep_offline());
    }

    /// Keeps an offline session until it expires or is evicted.
    async fn keep_offline(mut self) {
        self.client.go_offline();
        let left = Instant::now();
        let evicted = self.client.evicted.clone();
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
        if let Some(unwanted) = self.client.hand_over(handover) {
            self.will = unwanted.will;
            self.end().await;
        }
    }

    async fn end(&mut self) {
        // Most sessions never subscribe, and need not wait for the subscriptions' lock.
        if !self.session.state.lock().filters.is_empty() {
            self.broker.subscriptions().clear(&self.session);
        }
        self.session.state.lock().awaiting_pubrel.clear();
        self.send_will().await;
        self.save(None).await;
    }

    /// No will is sent after a revocation or during shutdown.
    async fn send_will(&mut self) {
        let will = self.will.take().filter(|_| !self.client.account.closed.is_cancelled());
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
                identity
                    .take(Publish { topic: topic.to_string(), retain, payload, token: None })
                    .await
            }
        };
        self.broker.count_publish(self.session.identity.account(), &topic, &outcome);
    }
}
