//! The one task that takes every publish through the router and into its subscribers' queues.

use std::{
    collections::{HashMap, HashSet, VecDeque, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::oneshot, task::yield_now};

use crate::{
    Message, Outcome,
    router::{Route, Router, RouterDied},
    session::{Grant, Session, SessionId},
    table::{Recorded, Subscribers, Table},
};

/// How many batches wait for delivery before their publishers have to.
const BACKLOG: usize = 16;

/// How many batches go through the router together.
const GROUP: usize = 256;

/// More subscribers of a topic than this are a crowd. Writing to all their sockets takes
/// milliseconds, so it gives way to whatever the same commit has set off for a few.
const CROWD: usize = 32;

/// The head start of the few.
const CROWD_DELAY: Duration = Duration::from_millis(5);

pub struct Batch {
    messages: VecDeque<Message>,
    outcome: Outcome,
    done: oneshot::Sender<Outcome>,
    _undelivered: Arc<()>,
}

pub struct Exchange {
    pub table: Mutex<Table>,
    batches: flume::Sender<Batch>,
    /// Each batch holds a clone until it is delivered.
    undelivered: Arc<()>,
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
        let (messages, _undelivered) = (messages.into(), self.undelivered.clone());
        (Batch { messages, outcome: Outcome::Accepted, done, _undelivered }, outcome)
    }

    /// Delivers batches for as long as the router lives.
    pub async fn run(&self, mut router: Router, queue: flume::Receiver<Batch>) -> RouterDied {
        loop {
            let first = tokio::select! {
                Ok(batch) = queue.recv_async() => batch,
                died = router.died() => return died,
            };
            let batches = [first].into_iter().chain(queue.try_iter().take(GROUP)).collect();
            let mut group = match self.route(&mut router, batches).await {
                Ok(group) => group,
                Err(died) => return died,
            };
            group.deliver(&mut self.table.lock(), CROWD);
            if !group.batches.is_empty() {
                yield_now().await;
                group.deliver(&mut self.table.lock(), usize::MAX);
                tokio::spawn(tell_crowd(group.crowd));
            }
        }
    }

    async fn route(
        &self,
        router: &mut Router,
        batches: VecDeque<Batch>,
    ) -> Result<Group, RouterDied> {
        let messages = batches.iter().flat_map(|batch| &batch.messages);
        let topics: HashSet<&Arc<str>> = messages.map(|message| &message.topic).collect();
        let topics: Vec<Arc<str>> = topics.into_iter().cloned().collect();
        let has_subscribers = {
            let mut table = self.table.lock();
            table.teach(router);
            table.has_subscribers()
        };
        // An empty batch is a health check, which has to reach the router.
        let routes = match has_subscribers || topics.is_empty() {
            true => router.route(&topics).await?,
            false => vec![None; topics.len()],
        };
        Ok(Group { batches, routes: topics.into_iter().zip(routes).collect(), crowd: Vec::new() })
    }
}

/// Batches that have been through the router together.
struct Group {
    batches: VecDeque<Batch>,
    routes: HashMap<Arc<str>, Route>,
    /// Sessions that have been given a message and not told.
    crowd: Vec<Arc<Session>>,
}

impl Group {
    /// Delivers in order, up to the first message with more than `most` subscribers.
    fn deliver(&mut self, table: &mut Table, most: usize) {
        let mut audiences = HashMap::new();
        while let Some(batch) = self.batches.front_mut() {
            while let Some(next) = batch.messages.front() {
                let audience = match audiences.entry((next.topic.clone(), next.from)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let subscribers = table.subscribers(&next.topic, &self.routes[&next.topic]);
                        if subscribers.iter().map(|it| it.len()).sum::<usize>() > most {
                            return;
                        }
                        let audience = audience(next, &subscribers);
                        if audience.len() > CROWD {
                            self.crowd.extend(audience.iter().map(|(session, _)| session.clone()));
                        }
                        new.insert(audience)
                    }
                };
                let message = Arc::new(batch.messages.pop_front().expect("it has a front"));
                match table.record(&message) {
                    Recorded::Deliver => offer(&message, audience),
                    Recorded::NoNews => {}
                    Recorded::NoRoom => {
                        batch.outcome = Outcome::Failed("no room for retained messages".to_owned());
                    }
                }
            }
            if let Some(Batch { done, outcome, .. }) = self.batches.pop_front() {
                // The publisher may have stopped waiting.
                done.send(outcome).ok();
            }
        }
    }
}

/// Those among `subscribers` who get `message`, once each.
fn audience(message: &Message, subscribers: &[&Subscribers]) -> Vec<(Arc<Session>, Grant)> {
    let mut audience = HashMap::<SessionId, _>::new();
    for (&id, (session, options)) in subscribers.iter().copied().flatten() {
        let is_own = options.no_local && message.from == Some(id);
        if !is_own {
            let new = || (session.clone(), Grant::default());
            audience.entry(id).or_insert_with(new).1.add(options);
        }
    }
    audience.into_values().collect()
}

fn offer(message: &Arc<Message>, audience: &[(Arc<Session>, Grant)]) {
    for (session, grant) in audience {
        session.state.lock().offer(message, grant);
        if audience.len() <= CROWD {
            session.changed.notify_one();
        }
    }
}

/// A few at a time, so that no other task queues behind all of them.
async fn tell_crowd(crowd: Vec<Arc<Session>>) {
    tokio::time::sleep(CROWD_DELAY).await;
    for few in crowd.chunks(CROWD / 2) {
        few.iter().for_each(|session| session.changed.notify_one());
        yield_now().await;
    }
}
