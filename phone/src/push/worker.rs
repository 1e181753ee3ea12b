//! The task that takes one route's pushes to its service, in order, one at a time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use mship_bridge::{
    BridgeError,
    push::{Item, Next, Push, Route, Target},
};
use mship_protocol::{
    RequestId, Seq, WorkspaceId,
    requests::push::{Attempt, MessagePush, PushOutcome, Subscription},
    to_json,
};
use parking_lot::Mutex;
use reqwest::{StatusCode, header};
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use super::{
    Shared,
    http::PushResponse,
    preview::Preview,
    visibility::Visibility,
    webpush::{self, Token},
};

/// How long a service keeps a push for a phone that is off.
const TIME_TO_LIVE: Duration = Duration::from_hours(7 * 24);

/// The pause after a failure doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LAST_PAUSE: Duration = Duration::from_mins(1);
/// The last pause if the service says that it is sent too much.
const LAST_THROTTLED_PAUSE: Duration = Duration::from_hours(1);

/// A push of this age is given up if it is throttled.
const THROTTLED_AGE: Duration = Duration::from_hours(24);

/// What the rest of `serve` tells a worker.
#[derive(Default)]
pub struct Signals {
    pub visibility: Visibility,
    work: Notify,
    retry_now: watch::Sender<()>,
    wants_test: AtomicBool,
    /// The id with which the device is to confirm the next test.
    test_id: Mutex<Option<RequestId>>,
    last_test: watch::Sender<Option<Attempt>>,
    /// The id of the last test that the device has confirmed.
    pub shown_test: watch::Sender<Option<RequestId>>,
}

impl Signals {
    /// A message may be due.
    pub fn wake(&self) {
        self.work.notify_one();
    }

    /// The same, and a pause after a failure ends now.
    pub fn retry_now(&self) {
        self.retry_now.send_replace(());
        self.wake();
    }

    /// The receiver changes when the test has been tried.
    pub fn test(&self, id: Option<RequestId>) -> watch::Receiver<Option<Attempt>> {
        if id.is_some() {
            *self.test_id.lock() = id;
        }
        let outcome = self.last_test.subscribe();
        self.wants_test.store(true, Ordering::SeqCst);
        self.retry_now();
        outcome
    }
}

pub struct PushWorker {
    route: Route,
    shared: Arc<Shared>,
    signals: Arc<Signals>,
    token: Option<Token>,
}

enum Step {
    Idle,
    Done,
    Failed {
        /// The pause that the service asked for, or zero.
        asked: Duration,
        is_throttled: bool,
    },
}

impl PushWorker {
    pub fn new(route: Route, shared: Arc<Shared>, signals: Arc<Signals>) -> PushWorker {
        PushWorker { route, shared, signals, token: None }
    }

    /// Runs until the bridge stops. If it is cancelled, a push in flight is sent again next time.
    pub async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut retry_now = self.signals.retry_now.subscribe();
            let (asked, is_throttled) = match self.step().await {
                Ok(Step::Failed { asked, is_throttled }) => (asked, is_throttled),
                Ok(step) => {
                    pause = FIRST_PAUSE;
                    if let Step::Idle = step {
                        self.signals.work.notified().await;
                    }
                    continue;
                }
                Err(BridgeError::Stopped) => return,
                Err(error) => {
                    warn!("cannot push to {}: {error}", self.route);
                    (Duration::ZERO, false)
                }
            };
            pause = pause.min(if is_throttled { LAST_THROTTLED_PAUSE } else { LAST_PAUSE });
            let end = Timestamp::now() + pause.max(asked);
            if asked > LAST_PAUSE {
                warn!("nothing is pushed to {} until {end:.0}, as the service asks", self.route);
            }
            tokio::select! {
                _ = timeout(pause.max(asked), retry_now.changed()) => {}
                () = wall_clock_passes(end) => {}
            }
            pause *= 2;
        }
    }

    async fn step(&mut self) -> Result<Step, BridgeError> {
        if self.signals.wants_test.swap(false, Ordering::SeqCst) {
            return self.test().await;
        }
        let route = self.route.clone();
        let Push { target, at, items, through } =
            match self.shared.bridge.run(move |core| route.next(core)).await? {
                Next::Idle => return Ok(Step::Idle),
                Next::Again => return Ok(Step::Done),
                Next::Push(push) => *push,
            };
        let mut unseen = Vec::new();
        for item in items {
            let age = Timestamp::now().duration_since(at).try_into().unwrap_or_default();
            if !self.signals.visibility.has_seen(&item.workspace, item.reply.message.seq, age).await
            {
                unseen.push(item);
            }
        }
        let answer = self.push(&target, &unseen).await;
        self.record(target, through, at, answer).await
    }

    /// A test is tried once, whether or not the app is in view.
    async fn test(&mut self) -> Result<Step, BridgeError> {
        let route = self.route.clone();
        let target = self.shared.bridge.run(move |core| route.target(core)).await?;
        let Some(target) = target else { return Ok(Step::Done) };
        let (title, body) = ("mship", "Notifications work.");
        let answer = match &target {
            Target::WebPush(subscription) => {
                let mut payload =
                    json!({"host_id": self.shared.host, "title": title, "body": body});
                if let Some(id) = self.signals.test_id.lock().take() {
                    payload["test"] = json!(id);
                }
                Some(self.web_push(subscription, to_json(&payload)).await)
            }
            Target::Ntfy => self.shared.ntfy(|_| json!({"title": title, "message": body})).await,
        };
        let attempt = answer.as_ref().map(PushResponse::to_attempt);
        let step = self.record(target, Vec::new(), Timestamp::now(), answer).await;
        self.signals.last_test.send_replace(attempt);
        step
    }

    /// A tap on the notification opens the last item's thread.
    async fn push(&mut self, target: &Target, items: &[Item]) -> Option<PushResponse> {
        let (shared, last) = (self.shared.clone(), items.last()?);
        let Target::WebPush(subscription) = target else {
            return shared.ntfy(|ntfy| ntfy.message(&shared.host, last, items)).await;
        };
        let (workspace, message, preview) =
            (&last.workspace, &last.reply.message, Preview::of_all(last, items));
        let payload = |Preview { title, body, actions }: &Preview| {
            to_json(&MessagePush {
                host_id: shared.host.clone(),
                title: title.clone(),
                body: body.clone(),
                workspace: workspace.clone(),
                thread_id: message.thread_id.clone(),
                id: message.id.clone(),
                seq: message.seq,
                kind: message.kind,
                report: message.report,
                agent: message.agent.clone(),
                actions: actions.clone(),
            })
        };
        let answer = self.web_push(subscription, payload(&preview)).await;
        if answer.status == Some(StatusCode::PAYLOAD_TOO_LARGE) {
            return Some(self.web_push(subscription, payload(&preview.shrunk())).await);
        }
        Some(answer)
    }

    async fn web_push(&mut self, subscription: &Subscription, payload: Vec<u8>) -> PushResponse {
        let endpoint = &subscription.endpoint;
        // The settings may have changed since the device subscribed.
        let (trust, body) =
            match (self.shared.trust(endpoint), webpush::encrypt(subscription, &payload)) {
                (Ok(trust), Ok(body)) => (trust, body),
                (Err(error), _) => return PushResponse::unsent(PushOutcome::Refused, &error),
                (_, Err(error)) => return PushResponse::unsent(PushOutcome::Refused, &error),
            };
        let token = self.shared.vapid.token(endpoint, Timestamp::now(), self.token.take());
        let token = &self.token.insert(token).header;
        let sent = self.shared.clients.send(trust, |client| {
            client
                .post(endpoint.clone())
                .header(header::AUTHORIZATION, token)
                .header(header::CONTENT_TYPE, "application/octet-stream")
                .header(header::CONTENT_ENCODING, "aes128gcm")
                .header("ttl", TIME_TO_LIVE.as_secs())
                .header("urgency", "high")
                .body(body)
        });
        let answer = sent.await;
        match answer.status {
            Some(StatusCode::NOT_FOUND | StatusCode::GONE) => {
                PushResponse { outcome: PushOutcome::Gone, ..answer }
            }
            _ => answer,
        }
    }

    /// Stores the service's answer, if it was asked, and moves the route `through` the push unless it is to be retried.
    async fn record(
        &self,
        target: Target,
        through: Vec<(WorkspaceId, Seq)>,
        due_at: Timestamp,
        mut answer: Option<PushResponse>,
    ) -> Result<Step, BridgeError> {
        let (mut step, mut done) = (Step::Done, through);
        if let Some(answer) = answer.as_mut().filter(|it| it.outcome == PushOutcome::Delayed) {
            let is_throttled = answer.is_throttled();
            step = Step::Failed { asked: answer.retry_after.unwrap_or_default(), is_throttled };
            if is_throttled && due_at + THROTTLED_AGE <= Timestamp::now() {
                answer.outcome = PushOutcome::Refused;
            } else {
                done.clear();
            }
        }
        if answer.as_ref().is_some_and(|it| it.outcome == PushOutcome::Gone) {
            done.clear();
        }
        let attempt = answer.as_ref().map(PushResponse::to_attempt);
        let (route, stored) = (self.route.clone(), attempt.clone());
        self.shared.bridge.run(move |core| route.record(core, &target, done, stored)).await?;

        if let Some(Attempt { outcome, detail, .. }) = attempt {
            let route = &self.route;
            match outcome {
                PushOutcome::Accepted => debug!("pushed to {route}"),
                PushOutcome::Delayed => warn!("a push to {route} is delayed: {detail:?}"),
                PushOutcome::Refused => warn!("a push to {route} was refused: {detail:?}"),
                PushOutcome::Gone => {
                    warn!("the push subscription of {route} has ended: {detail:?}")
                }
            }
        }
        Ok(step)
    }
}

/// Ends a long pause on time although the host has slept, which stops Tokio's timers.
async fn wall_clock_passes(end: Timestamp) {
    while Timestamp::now() < end {
        sleep(LAST_PAUSE).await;
    }
}
