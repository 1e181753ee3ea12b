//! Who subscribes to what, and the retained messages. No I/O.
//!
//! The table is locked before any session.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Bound,
    sync::Arc,
};

use rumqttd::protocol::RetainForwardRule;
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    Message,
    account::AccountId,
    limits::RETAINED_BYTES,
    router::{Route, Router},
    session::{Grant, Options, Session, SessionId, State},
    topic,
};

/// The holders of one filter under one credential, who all have the same rights.
pub type Subscribers = HashMap<SessionId, (Arc<Session>, Options)>;

#[derive(Default)]
pub struct Table {
    subscribers: HashMap<Arc<str>, HashMap<AccountId, Subscribers>>,
    /// The filters that the router has not learnt, or has no room for. They are matched here.
    unrouted: HashSet<Arc<str>>,
    retained: BTreeMap<Arc<str>, Arc<Message>>,
    /// The size of the retained messages that came from clients.
    retained_bytes: usize,
    /// The latest mark on each topic of marked messages.
    marks: BTreeMap<Arc<str>, u64>,
}

/// What [`Table::record`] made of a message.
pub enum Recorded {
    Deliver,
    /// The host cleared a topic on which nothing was retained.
    NoNews,
    NoRoom,
}

impl Table {
    pub fn has_subscribers(&self) -> bool {
        !self.subscribers.is_empty()
    }

    /// Hands the router the filters that it has not learnt, as far as it has room.
    pub fn teach(&mut self, router: &mut Router) {
        if !router.is_full() {
            self.unrouted.retain(|filter| !router.learn(filter));
        }
    }

    /// Adds or replaces a subscription. It holds for everything delivered from now on.
    pub fn subscribe(
        &mut self,
        session: &Arc<Session>,
        filter: Arc<str>,
        (options, share): (Options, OwnedSemaphorePermit),
        retained: RetainForwardRule,
    ) {
        let state = &mut *session.state.lock();
        if !self.subscribers.contains_key(&filter) {
            self.unrouted.insert(filter.clone());
        }
        let accounts = self.subscribers.entry(filter.clone()).or_default();
        let subscribers = accounts.entry(session.account).or_default();
        let is_new = subscribers.insert(session.id, (session.clone(), options)).is_none();
        state.filters.insert(filter.clone(), (options, share));
        for (topic, &mark) in matching(&self.marks, &filter) {
            if session.identity.may_receive(topic) {
                state.follow(topic, mark, mark);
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
        state.unfollow(filter);
        existed
    }

    /// Ends all of a session's subscriptions. It keeps its place on topics of marked messages.
    pub fn clear(&mut self, session: &Session) {
        let filters = std::mem::take(&mut session.state.lock().filters);
        filters.keys().for_each(|filter| self.remove(session, filter));
    }

    fn remove(&mut self, session: &Session, filter: &str) {
        let Some(accounts) = self.subscribers.get_mut(filter) else { return };
        let subscribers = accounts.entry(session.account).or_default();
        subscribers.remove(&session.id);
        if subscribers.is_empty() {
            accounts.remove(&session.account);
        }
        if accounts.is_empty() {
            self.subscribers.remove(filter);
            self.unrouted.remove(filter);
        }
    }

    /// Puts a session from an earlier run at the marks that it had reached.
    pub fn rewind(&self, session: &Session, marks: &BTreeMap<Arc<str>, u64>) {
        let mut state = session.state.lock();
        state.persistent = true;
        let unpublished = marks.iter().filter(|(topic, _)| !self.marks.contains_key(*topic));
        for (topic, &latest) in self.marks.iter().chain(unpublished) {
            if session.identity.may_receive(topic) {
                state.follow(topic, marks.get(topic).copied().unwrap_or(0), latest);
            }
        }
    }

    /// Sends a session the retained messages of all its filters again.
    pub fn refresh(&self, session: &Session) {
        let state = &mut *session.state.lock();
        for (filter, options) in state.options() {
            self.send_retained(session, state, &filter, &options);
        }
    }

    fn send_retained(&self, session: &Session, state: &mut State, filter: &str, options: &Options) {
        let mut grant = Grant::default();
        grant.add(options);
        for (topic, message) in matching(&self.retained, filter) {
            if state.overflowed {
                break;
            }
            if session.identity.may_receive(topic) {
                state.offer_retained(message, &grant);
            }
        }
    }

    /// Notes a message's mark, and retains it if it asks for that.
    pub fn record(&mut self, message: &Arc<Message>) -> Recorded {
        if let Some(mark) = message.mark {
            let latest = self.marks.entry(message.topic.clone()).or_default();
            *latest = mark.max(*latest);
        }
        if !message.retain {
            return Recorded::Deliver;
        }
        let cost = |message: &Arc<Message>| message.from.map_or(0, |_| message.size());
        let others = self.retained_bytes - self.retained.get(&message.topic).map_or(0, cost);
        if message.payload.is_empty() {
            self.retained_bytes = others;
            if self.retained.remove(&message.topic).is_none() && message.from.is_none() {
                return Recorded::NoNews;
            }
        } else if others + cost(message) <= RETAINED_BYTES {
            self.retained.insert(message.topic.clone(), message.clone());
            self.retained_bytes = others + cost(message);
        } else {
            let expired = self.retained.extract_if(.., |_, retained| retained.expired());
            let freed: usize = expired.map(|(_, retained)| cost(&retained)).sum();
            self.retained_bytes -= freed;
            return if freed > 0 { self.record(message) } else { Recorded::NoRoom };
        }
        Recorded::Deliver
    }

    /// Those who subscribe to `topic` and may receive it, given the router's answer for it.
    pub fn subscribers(&self, topic: &str, route: &Route) -> Vec<&Subscribers> {
        let matches = |filter: &&Arc<str>| topic::matches(topic, filter);
        let filters: HashSet<&Arc<str>> = match route {
            Some(routed) => routed.iter().chain(self.unrouted.iter().filter(matches)).collect(),
            None => self.subscribers.keys().filter(matches).collect(),
        };
        let accounts = filters.into_iter().filter_map(|filter| self.subscribers.get(filter));
        let may_receive = |subscribers: &&Subscribers| {
            subscribers.values().next().is_some_and(|(any, _)| any.identity.may_receive(topic))
        };
        accounts.flat_map(HashMap::values).filter(may_receive).collect()
    }
}

/// The entries whose topic matches `filter`.
fn matching<'a, T>(
    topics: &'a BTreeMap<Arc<str>, T>,
    filter: &'a str,
) -> impl Iterator<Item = (&'a Arc<str>, &'a T)> {
    let stem = topic::stem(filter);
    topics
        .range::<str, _>((Bound::Included(stem), Bound::Unbounded))
        .take_while(move |(topic, _)| topic.starts_with(stem))
        .filter(move |(topic, _)| topic::matches(topic, filter))
}
