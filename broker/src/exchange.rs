//! Who subscribes to what, the retained messages, and the task that delivers every publish.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Bound,
    sync::Arc,
};

use parking_lot::Mutex;
use rumqttd::protocol::RetainForwardRule;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::{
    Message, Outcome,
    limits::RETAINED_BYTES,
    router::{Router, RouterDied},
    session::{Grant, Options, Session, SessionId, State},
    topic,
};

/// How many batches wait for delivery before their publishers have to.
const BACKLOG: usize = 16;

/// How many batches go through the router together.
const GROUP: usize = 256;

type Subscribers = HashMap<SessionId, (Arc<Session>, Options)>;
type Recipients = Vec<(Arc<Session>, Grant)>;

pub struct Batch {
    messages: Vec<Message>,
    done: oneshot::Sender<Outcome>,
    _undelivered: Arc<()>,
}

pub struct Exchange {
    /// Locked before any session.
    table: Mutex<Table>,
    batches: flume::Sender<Batch>,
    /// Each batch holds a clone until it is delivered.
    undelivered: Arc<()>,
}

#[derive(Default)]
struct Table {
    subscribers: HashMap<Arc<str>, Subscribers>,
    /// The filters that the router has not learnt, or has no room for. They are matched here.
    unrouted: HashSet<Arc<str>>,
    retained: BTreeMap<Arc<str>, Arc<Message>>,
    /// The size of the retained messages that came from clients.
    retained_bytes: usize,
    /// The latest mark on each topic of marked messages.
    marks: BTreeMap<Arc<str>, u64>,
}

impl Exchange {
    /// The receiver is for [`Exchange::run`].
    pub fn new() -> (Exchange, flume::Receiver<Batch>) {
        let (batches, receiver) = flume::bounded(BACKLOG);
        (Exchange { table: Mutex::default(), batches, undelivered: Arc::default() }, receiver)
    }

    /// Resolves once the messages are in their subscribers' queues. The first poll fixes the order.
    pub async fn publish(&self, messages: Vec<Message>) -> Outcome {
        let (batch, outcome) = self.batch(messages);
        // If this fails it drops the batch, which is reported below.
        self.batches.send_async(batch).await.ok();
        outcome.await.unwrap_or_else(|_| Outcome::Failed(RouterDied.to_string()))
    }

    pub fn publish_blocking(&self, messages: Vec<Message>) {
        self.batches.send(self.batch(messages).0).ok();
    }

    /// Waits until all that has been published so far is delivered.
    pub async fn settle(&self) {
        if Arc::strong_count(&self.undelivered) > 1 {
            self.publish(Vec::new()).await;
        }
    }

    fn batch(&self, messages: Vec<Message>) -> (Batch, oneshot::Receiver<Outcome>) {
        let (done, outcome) = oneshot::channel();
        (Batch { messages, done, _undelivered: self.undelivered.clone() }, outcome)
    }

    /// Delivers batches for as long as the router lives.
    pub async fn run(&self, mut router: Router, batches: flume::Receiver<Batch>) -> RouterDied {
        loop {
            let first = tokio::select! {
                Ok(batch) = batches.recv_async() => batch,
                died = router.died() => return died,
            };
            let batches = [first].into_iter().chain(batches.try_iter().take(GROUP)).collect();
            if let Err(died) = self.deliver(&mut router, batches).await {
                return died;
            }
        }
    }

    async fn deliver(&self, router: &mut Router, batches: Vec<Batch>) -> Result<(), RouterDied> {
        let messages = batches.iter().flat_map(|batch| &batch.messages);
        let topics: HashSet<&Arc<str>> = messages.map(|message| &message.topic).collect();
        let topics: Vec<Arc<str>> = topics.into_iter().cloned().collect();
        let has_subscribers = {
            let mut table = self.table.lock();
            if !router.is_full() {
                table.unrouted.retain(|filter| !router.learn(filter));
            }
            !table.subscribers.is_empty()
        };
        // An empty batch is a health check, which has to reach the router.
        let routes = match has_subscribers || topics.is_empty() {
            true => router.route(&topics).await?,
            false => vec![None; topics.len()],
        };
        let routes: HashMap<_, _> = topics.into_iter().zip(routes).collect();

        let mut table = self.table.lock();
        let mut recipients = HashMap::new();
        for Batch { messages, done, .. } in batches {
            let mut outcome = Outcome::Accepted;
            for message in messages.into_iter().map(Arc::new) {
                let clears_nothing = message.from.is_none()
                    && message.retain
                    && message.payload.is_empty()
                    && !table.retained.contains_key(&message.topic);
                if !table.record(&message) {
                    outcome = Outcome::Failed("no room for more retained messages".to_owned());
                    continue;
                }
                if clears_nothing {
                    continue;
                }
                let recipients = recipients
                    .entry((message.topic.clone(), message.from))
                    .or_insert_with(|| table.recipients(&message, &routes[&message.topic]));
                for (session, grant) in recipients {
                    session.state.lock().offer(&message, grant);
                    session.changed.notify_one();
                }
            }
            // The publisher may have stopped waiting.
            let _ = done.send(outcome);
        }
        Ok(())
    }

    /// Adds or replaces a subscription. It holds for everything delivered from now on.
    pub fn subscribe(
        &self,
        session: &Arc<Session>,
        filter: Arc<str>,
        (options, share): (Options, OwnedSemaphorePermit),
        retained: RetainForwardRule,
    ) {
        let table = &mut *self.table.lock();
        let state = &mut *session.state.lock();
        if !table.subscribers.contains_key(&filter) {
            table.unrouted.insert(filter.clone());
        }
        let subscribers = table.subscribers.entry(filter.clone()).or_default();
        let is_new = subscribers.insert(session.id, (session.clone(), options)).is_none();
        state.filters.insert(filter.clone(), (options, share));
        for (topic, &mark) in matching(&table.marks, &filter) {
            if session.identity.may_receive(topic) {
                state.follow(topic, mark, mark);
            }
        }
        if retained == RetainForwardRule::OnEverySubscribe
            || retained == RetainForwardRule::OnNewSubscribe && is_new
        {
            table.send_retained(session, state, &filter, &options);
        }
    }

    /// Returns whether there was such a subscription.
    pub fn unsubscribe(&self, session: &Session, filter: &str) -> bool {
        let mut table = self.table.lock();
        let mut state = session.state.lock();
        table.remove(session, filter);
        let existed = state.filters.remove(filter).is_some();
        state.unfollow(filter);
        existed
    }

    /// Ends all of a session's subscriptions. It keeps its place on topics of marked messages.
    pub fn clear(&self, session: &Session) {
        let filters = std::mem::take(&mut session.state.lock().filters);
        for filter in filters.keys() {
            self.table.lock().remove(session, filter);
        }
    }

    /// Puts a session from an earlier run at the marks that it had reached.
    pub fn rewind(&self, session: &Session, marks: &BTreeMap<Arc<str>, u64>) {
        let table = self.table.lock();
        let mut state = session.state.lock();
        state.persistent = true;
        let unpublished = marks.iter().filter(|(topic, _)| !table.marks.contains_key(*topic));
        for (topic, &latest) in table.marks.iter().chain(unpublished) {
            if session.identity.may_receive(topic) {
                state.follow(topic, marks.get(topic).copied().unwrap_or(0), latest);
            }
        }
    }

    /// Sends a session the retained messages of all its filters again.
    pub fn refresh(&self, session: &Session) {
        let table = self.table.lock();
        let state = &mut *session.state.lock();
        let filters: Vec<_> = state.filters.iter().map(|(it, held)| (it.clone(), held.0)).collect();
        for (filter, options) in filters {
            table.send_retained(session, state, &filter, &options);
        }
    }
}

impl Table {
    /// Notes a message's mark, and retains it if it asks for that. False if there is no room.
    fn record(&mut self, message: &Arc<Message>) -> bool {
        if let Some(mark) = message.mark {
            let latest = self.marks.entry(message.topic.clone()).or_default();
            *latest = mark.max(*latest);
        }
        if !message.retain {
            return true;
        }
        let cost = |message: &Arc<Message>| message.from.map_or(0, |_| message.size());
        let others = self.retained_bytes - self.retained.get(&message.topic).map_or(0, cost);
        if message.payload.is_empty() {
            self.retained.remove(&message.topic);
            self.retained_bytes = others;
        } else if others + cost(message) <= RETAINED_BYTES {
            self.retained.insert(message.topic.clone(), message.clone());
            self.retained_bytes = others + cost(message);
        } else {
            let expired = self.retained.extract_if(.., |_, retained| retained.expired());
            let freed: usize = expired.map(|(_, retained)| cost(&retained)).sum();
            self.retained_bytes -= freed;
            return freed > 0 && self.record(message);
        }
        true
    }

    /// Who gets `message`, given the router's answer for its topic if there is one.
    fn recipients(&self, message: &Message, routed: &Option<Vec<Arc<str>>>) -> Recipients {
        let matches = |filter: &&Arc<str>| topic::matches(&message.topic, filter);
        let filters: HashSet<&Arc<str>> = match routed {
            Some(routed) => routed.iter().chain(self.unrouted.iter().filter(matches)).collect(),
            None => self.subscribers.keys().filter(matches).collect(),
        };
        let mut recipients = HashMap::new();
        let subscribers = filters.into_iter().filter_map(|filter| self.subscribers.get(filter));
        for (&id, (session, options)) in subscribers.flatten() {
            let is_own = options.no_local && message.from == Some(id);
            if !is_own && session.identity.may_receive(&message.topic) {
                let new = || (session.clone(), Grant::default());
                recipients.entry(id).or_insert_with(new).1.add(options);
            }
        }
        recipients.into_values().collect()
    }

    fn send_retained(&self, session: &Session, state: &mut State, filter: &str, options: &Options) {
        let mut grant = Grant::default();
        grant.add(options);
        for (topic, message) in matching(&self.retained, filter) {
            if session.identity.may_receive(topic) {
                state.offer_retained(message, &grant);
            }
        }
    }

    fn remove(&mut self, session: &Session, filter: &str) {
        let Some(subscribers) = self.subscribers.get_mut(filter) else { return };
        subscribers.remove(&session.id);
        if subscribers.is_empty() {
            self.subscribers.remove(filter);
            self.unrouted.remove(filter);
        }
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
