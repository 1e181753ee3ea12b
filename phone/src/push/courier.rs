//! The task that takes one route's pushes to its service, in order, one at a time.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use mship_bridge::Refusal;
use mship_protocol::{Reply, Seq, WorkspaceId, to_json};
use reqwest::{StatusCode, header};
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};
use tracing::{debug, warn};

use super::{
    Shared,
    audience::Audience,
    calls::{Attempt, Outcome},
    http::Answer,
    preview::Preview,
    routes::{Next, Route, Target},
    webpush::{Subscription, Token},
};

/// How long a service keeps a push for a phone that is off.
const TIME_TO_LIVE: Duration = Duration::from_hours(7 * 24);

/// The pause after a failure doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LAST_PAUSE: Duration = Duration::from_mins(1);
/// A service may ask for a longer one, up to this.
const ASKED_PAUSE: Duration = Duration::from_hours(1);

/// What the rest of `serve` tells a courier.
#[derive(Default)]
pub struct Signals {
    pub audience: Audience,
    work: Notify,
    hurry: watch::Sender<()>,
    wants_test: AtomicBool,
}

impl Signals {
    /// A message may be due.
    pub fn wake(&self) {
        self.work.notify_one();
    }

    /// The same, and a pause after a failure ends now.
    pub fn hurry(&self) {
        self.hurry.send_replace(());
        self.wake();
    }

    pub fn test(&self) {
        self.wants_test.store(true, Ordering::SeqCst);
        self.hurry();
    }
}

pub struct Courier {
    route: Route,
    shared: Arc<Shared>,
    signals: Arc<Signals>,
    token: Option<Token>,
}

enum Step {
    Idle,
    Done,
    /// With the pause that the service asked for.
    Failed(Option<Duration>),
}

impl Courier {
    pub fn new(route: Route, shared: Arc<Shared>, signals: Arc<Signals>) -> Courier {
        Courier { route, shared, signals, token: None }
    }

    /// Runs until the bridge stops. If it is cancelled, a push in flight is sent again next time.
    pub async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut hurry = self.signals.hurry.subscribe();
            let asked = match self.step().await {
                Ok(Step::Failed(asked)) => asked.unwrap_or_default().min(ASKED_PAUSE),
                Ok(step) => {
                    pause = FIRST_PAUSE;
                    if let Step::Idle = step {
                        self.signals.work.notified().await;
                    }
                    continue;
                }
                Err(Refusal::Stopped) => return,
                Err(refusal) => {
                    warn!("cannot push to {}: {refusal}", self.route);
                    Duration::ZERO
                }
            };
            timeout(pause.max(asked), hurry.changed()).await.ok();
            pause = LAST_PAUSE.min(pause * 2);
        }
    }

    async fn step(&mut self) -> Result<Step, Refusal> {
        if self.signals.wants_test.swap(false, Ordering::SeqCst) {
            return self.test().await;
        }
        let route = self.route.clone();
        let (target, workspace, reply) =
            match self.shared.bridge.run(move |core| route.next(core)).await? {
                Next::Idle => return Ok(Step::Idle),
                Next::Again => return Ok(Step::Done),
                Next::Push(target, workspace, reply) => (target, workspace, reply),
            };
        let seq = reply.message.seq;
        let age = Timestamp::now().duration_since(reply.message.created_at).try_into();
        let answer =
            match self.signals.audience.has_seen(&workspace, seq, age.unwrap_or_default()).await {
                true => None,
                false => self.push(&target, &workspace, &reply).await,
            };
        self.record(target, Some((workspace, seq)), answer).await
    }

    /// A test is tried once, whether or not the app is in view.
    async fn test(&mut self) -> Result<Step, Refusal> {
        let route = self.route.clone();
        let target = self.shared.bridge.run(move |core| route.target(core)).await?;
        let Some(Target::WebPush(subscription)) = target else { return Ok(Step::Done) };
        let (host, body) = (&self.shared.host, "Notifications work.");
        let payload = json!({"host_id": host, "title": "mship", "body": body});
        let answer = self.web_push(&subscription, to_json(&payload)).await;
        self.record(Target::WebPush(subscription), None, Some(answer)).await
    }

    async fn push(
        &mut self,
        target: &Target,
        workspace: &WorkspaceId,
        reply: &Reply,
    ) -> Option<Answer> {
        let shared = self.shared.clone();
        let Target::WebPush(subscription) = target else {
            return shared.ntfy(workspace, reply).await;
        };
        let (message, preview) = (&reply.message, Preview::of(reply));
        let payload = |Preview { title, body, actions }: &Preview| {
            to_json(&json!({
                "host_id": shared.host, "workspace": workspace, "thread_id": message.thread_id,
                "id": message.id, "seq": message.seq, "kind": message.kind,
                "title": title, "body": body, "actions": actions,
            }))
        };
        let answer = self.web_push(subscription, payload(&preview)).await;
        if answer.status == Some(StatusCode::PAYLOAD_TOO_LARGE) {
            return Some(self.web_push(subscription, payload(&preview.shrunk())).await);
        }
        Some(answer)
    }

    async fn web_push(&mut self, subscription: &Subscription, payload: Vec<u8>) -> Answer {
        let endpoint = &subscription.endpoint;
        // The settings may have changed since the device subscribed.
        let (trust, body) = match (self.shared.trust(endpoint), subscription.encrypt(&payload)) {
            (Ok(trust), Ok(body)) => (trust, body),
            (Err(error), _) => return Answer::unsent(Outcome::Refused, &error),
            (_, Err(error)) => return Answer::unsent(Outcome::Refused, &error),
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
                Answer { outcome: Outcome::Gone, ..answer }
            }
            _ => answer,
        }
    }

    /// Stores the service's answer, if it was asked, and passes `message` unless it is to be retried.
    async fn record(
        &self,
        target: Target,
        message: Option<(WorkspaceId, Seq)>,
        answer: Option<Answer>,
    ) -> Result<Step, Refusal> {
        let step = match &answer {
            Some(Answer { outcome: Outcome::Delayed, retry_after, .. }) => {
                Step::Failed(*retry_after)
            }
            _ => Step::Done,
        };
        let done = message.filter(|_| matches!(step, Step::Done));
        let attempt = answer.map(|Answer { outcome, detail, .. }| Attempt {
            at: Timestamp::now(),
            outcome,
            detail,
        });
        let (route, stored) = (self.route.clone(), attempt.clone());
        self.shared.bridge.run(move |core| route.record(core, &target, done, stored)).await?;

        if let Some(Attempt { outcome, detail, .. }) = attempt {
            let route = &self.route;
            match outcome {
                Outcome::Accepted => debug!("pushed to {route}"),
                Outcome::Delayed => warn!("a push to {route} is delayed: {detail:?}"),
                Outcome::Refused => warn!("a push to {route} was refused: {detail:?}"),
                Outcome::Gone => warn!("the push subscription of {route} has ended: {detail:?}"),
            }
        }
        Ok(step)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Route::Device(name) => write!(f, "device '{name}'"),
            Route::Ntfy => f.write_str("ntfy"),
        }
    }
}
