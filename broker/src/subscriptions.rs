//! Which sessions subscribe to which filters, and what a new subscription starts with. No I/O.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use rumqttd::protocol::RetainForwardRule;
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    Message,
    account::AccountId,
    retained::Retained,
    session::{MergedOptions, Options, Session, SessionId, State},
    topic::{matching_filters, matching_topics},
};

/// The subscribers to one filter from one account. They all have the same rights.
pub type Subscribers = HashMap<SessionId, (Arc<Session>, Options)>;

#[derive(Default)]
pub struct Subscriptions {
    by_filter: BTreeMap<Arc<str>, HashMap<AccountId, Subscribers>>,
    pub retained: Retained,
    /// The latest mark on each topic of marked messages.
    marks: BTreeMap<Arc<str>, u64>,
}

impl Subscriptions {
    /// Adds or replaces a subscription, and queues the retained messages that `retained` asks for.
    pub fn subscribe(
        &mut self,
        session: &Arc<Session>,
        filter: Arc<str>,
        options: Options,
        permit: OwnedSemaphorePermit,
        retained: RetainForwardRule,
    ) {
        let state = &mut *session.state.lock();
        let accounts = self.by_filter.entry(filter.clone()).or_default();
        let subscribers = accounts.entry(session.account).or_default();
        let is_new = subscribers.insert(session.id, (session.clone(), options)).is_none();
        state.filters.insert(filter.clone(), (options, permit));
        for (topic, &mark) in matching_topics(&self.marks, &filter) {
            if session.identity.may_receive(topic) {
                state.track(topic, mark, mark);
            }
        }
        if retained == RetainForwardRule::OnEverySubscribe
            || retained == RetainForwardRule::OnNewSubscribe && is_new
        {
            self.send_retained(session, state, &filter, &options);
        }
    }

    /// Returns whether there was such a subscription.
    pub fn unsubscribe(&mut self, session: &Session, filter: &str) -> bool {
        self.remove(session, filter);
        let mut state = session.state.lock();
        let existed = state.filters.remove(filter).is_some();
        state.untrack(filter);
        existed
    }

    /// Removes all of a session's subscriptions. It keeps its position on topics of marked
    /// messages.
    pub fn clear(&mut self, session: &Session) {
        let filters = std::mem::take(&mut session.state.lock().filters);
        filters.keys().for_each(|filter| self.remove(session, filter));
    }

    fn remove(&mut self, session: &Session, filter: &str) {
        let Some(accounts) = self.by_filter.get_mut(filter) else { return };
        let subscribers = accounts.entry(session.account).or_default();
        subscribers.remove(&session.id);
        if subscribers.is_empty() {
            accounts.remove(&session.account);
        }
        if accounts.is_empty() {
            self.by_filter.remove(filter);
        }
    }

    /// Flags a session as restored, and sets its positions to the marks that it had acknowledged.
    pub fn restore(&self, session: &Session, marks: &BTreeMap<Arc<str>, u64>) {
        let mut state = session.state.lock();
        state.persistent = true;
        state.restored = true;
        state.saved = true;
        let unpublished = marks.iter().filter(|(topic, _)| !self.marks.contains_key(*topic));
        for (topic, &latest) in self.marks.iter().chain(unpublished) {
            if session.identity.may_receive(topic) {
                state.track(topic, marks.get(topic).copied().unwrap_or(0), latest);
            }
        }
    }

    /// Sends a session the retained messages of all its filters again.
    pub fn resend_retained(&self, session: &Session) {
        let state = &mut *session.state.lock();
        for (filter, options) in state.options() {
            self.send_retained(session, state, &filter, &options);
        }
    }

    fn send_retained(&self, session: &Session, state: &mut State, filter: &str, options: &Options) {
        let mut merged = MergedOptions::default();
        merged.add(options);
        for (topic, message) in matching_topics(&self.retained.by_topic, filter) {
            if state.overflowed {
                break;
            }
            if session.identity.may_receive(topic) {
                state.enqueue_retained(message, &merged);
            }
        }
    }

    /// Records the mark of an application's message, and retains the message if it asks for that.
    /// Returns whether to deliver it: clearing a topic with no retained message is not delivered.
    pub fn record(&mut self, message: &Arc<Message>) -> bool {
        if let Some(mark) = message.mark {
            let latest = self.marks.entry(message.topic.clone()).or_default();
            *latest = mark.max(*latest);
        }
        if !message.retain {
            return true;
        }
        let was_retained = self.retained.by_topic.contains_key(&message.topic);
        self.retained.store(message) && (was_retained || !message.payload.is_empty())
    }

    /// Each session, once for each of its filters.
    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.by_filter
            .values()
            .flat_map(HashMap::values)
            .flatten()
            .map(|(_, (session, _))| &**session)
    }

    /// The subscribers whose filter matches `topic` and who may receive it.
    pub fn matching(&self, topic: &str) -> Vec<&Subscribers> {
        let may_receive = |subscribers: &&Subscribers| {
            subscribers.values().next().is_some_and(|(any, _)| any.identity.may_receive(topic))
        };
        let filters = matching_filters(&self.by_filter, topic).into_iter();
        filters.flat_map(HashMap::values).filter(may_receive).collect()
    }
}

/// Each session in `matching` once, with its options merged. `from` is the publisher's session.
pub fn recipients(
    matching: &[&Subscribers],
    from: Option<SessionId>,
) -> Vec<(Arc<Session>, MergedOptions)> {
    let mut recipients = HashMap::new();
    for (&id, (session, options)) in matching.iter().copied().flatten() {
        if !(options.no_local && from == Some(id)) {
            let new = || (session.clone(), MergedOptions::default());
            recipients.entry(id).or_insert_with(new).1.add(options);
        }
    }
    recipients.into_values().collect()
}
