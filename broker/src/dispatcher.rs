//! Puts each published message into its subscribers' queues.
//!
//! A client's publish is delivered at once. The application's messages are queued and delivered by a
//! task, so that the application's thread pays for neither lazy payloads nor the fan-out.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::{runtime::Handle, task::yield_now};

use crate::{
    Message, Outcome,
    session::Session,
    subscriptions::{Subscriptions, recipients},
};

/// If more messages than this are queued, the next caller delivers them itself.
const MAX_QUEUED: usize = 4096;

/// Writing to more sockets than this takes long enough to delay other clients.
const SMALL_FAN_OUT: usize = 32;

/// How long the writes of a large fan-out are put off, so that small ones go first.
const LARGE_FAN_OUT_DELAY: Duration = Duration::from_millis(5);

pub struct Dispatcher {
    runtime: Handle,
    /// Locked before `queue`, and before any session.
    subscriptions: Mutex<Subscriptions>,
    /// The application's undelivered messages. While there are any, a task is due to deliver them.
    queue: Mutex<VecDeque<Message>>,
}

impl Dispatcher {
    pub fn new(runtime: Handle) -> Dispatcher {
        Dispatcher { runtime, subscriptions: Mutex::default(), queue: Mutex::default() }
    }

    /// Queues the application's messages for delivery in order.
    pub fn enqueue(self: &Arc<Self>, messages: Vec<Message>) {
        let mut queue = self.queue.lock();
        let queued = queue.len();
        queue.extend(messages);
        drop(queue);
        if queued > MAX_QUEUED {
            drop(self.flush());
        } else if queued == 0 {
            let this = self.clone();
            self.runtime.spawn(async move {
                if !this.deliver_queued(&mut this.subscriptions.lock(), SMALL_FAN_OUT) {
                    // Lets the connections that were just notified write first.
                    yield_now().await;
                    drop(this.flush());
                }
            });
        }
    }

    /// Delivers everything that is queued and returns the locked subscriptions, so that a change to
    /// them takes effect after all earlier publishes.
    pub fn flush(&self) -> MutexGuard<'_, Subscriptions> {
        let mut subscriptions = self.subscriptions.lock();
        self.deliver_queued(&mut subscriptions, usize::MAX);
        subscriptions
    }

    /// Delivers a client's publish or will.
    pub fn deliver(&self, message: Message) -> Outcome {
        let message = Arc::new(message);
        let mut subscriptions = self.flush();
        if message.retain && !subscriptions.retained.store(&message) {
            return Outcome::Failed("no room for retained messages".to_owned());
        }
        for (session, merged) in recipients(&subscriptions.matching(&message.topic), message.from) {
            session.state.lock().enqueue(&message, &merged);
            session.changed.notify_one();
        }
        Outcome::Accepted
    }

    /// Delivers queued messages in order. Returns false if it stopped before one that has more than
    /// `max_fan_out` subscribers.
    fn deliver_queued(&self, subscriptions: &mut Subscriptions, max_fan_out: usize) -> bool {
        let mut messages = mem::take(&mut *self.queue.lock());
        let mut by_topic = HashMap::new();
        while let Some(message) = messages.pop_front() {
            if !by_topic.contains_key(&message.topic) {
                let matching = subscriptions.matching(&message.topic);
                if matching.iter().map(|it| it.len()).sum::<usize>() > max_fan_out {
                    messages.push_front(message);
                    let mut queue = self.queue.lock();
                    messages.append(&mut queue);
                    *queue = messages;
                    return false;
                }
                by_topic.insert(message.topic.clone(), recipients(&matching, None));
            }
            let message = Arc::new(message);
            if subscriptions.record(&message) {
                let recipients = &by_topic[&message.topic];
                for (session, merged) in recipients {
                    session.state.lock().enqueue(&message, merged);
                    if recipients.len() <= SMALL_FAN_OUT {
                        session.changed.notify_one();
                    }
                }
            }
        }
        let large = by_topic.into_values().filter(|recipients| recipients.len() > SMALL_FAN_OUT);
        let sessions: Vec<_> = large.flatten().map(|(session, _)| session).collect();
        if !sessions.is_empty() {
            self.runtime.spawn(notify_later(sessions));
        }
        true
    }
}

/// Notifies a few sessions at a time, so that no other task has to queue behind all of them.
async fn notify_later(sessions: Vec<Arc<Session>>) {
    tokio::time::sleep(LARGE_FAN_OUT_DELAY).await;
    for chunk in sessions.chunks(SMALL_FAN_OUT / 2) {
        chunk.iter().for_each(|session| session.changed.notify_one());
        yield_now().await;
    }
}
