//! Push: tells the operator of the agent's messages when the app is closed.
//!
//! There is no queue. Each route keeps its position in each workspace in the store, and its worker
//! reads on from there, so a slow service holds up nothing else and a restart loses nothing.

mod guard;
mod http;
mod ntfy;
mod plain;
mod preview;
mod visibility;
mod webpush;
mod worker;

use std::{collections::HashMap, sync::Arc, time::Duration};

use mship_bridge::{
    Bridge, BridgeError, Context, Event, WorkspaceEvent,
    push::{self as routes, Route, Target},
};
use mship_protocol::{
    DeviceName, HostId, RequestId,
    requests::push::{
        Attempt, PushOutcome, PushShown, PushUnsubscribe, RouteStatus, RouteTest, Subscription,
        VapidKey, Viewing,
    },
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{runtime::Handle, sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use url::{Origin, Url};

use guard::NotPublic;
use http::{Clients, PushResponse, Trust};
pub use http::{crypto_provider, probe};
pub use ntfy::{NoTopic, Ntfy};
use webpush::Vapid;
use worker::{PushWorker, Signals};

/// How long a caller waits for the outcome of a test.
const TEST_WAIT: Duration = Duration::from_secs(10);
/// How much longer it waits for the device to say that it has shown the test.
const SHOWN_WAIT: Duration = Duration::from_secs(45);

pub struct Options {
    /// Push services that need be neither HTTPS nor public.
    pub allowed: Vec<Origin>,
    pub ntfy: Option<Ntfy>,
}

/// What all workers use.
struct Shared {
    bridge: Bridge,
    host: HostId,
    vapid: Vapid,
    options: Options,
    clients: Clients,
}

impl Shared {
    fn trust(&self, endpoint: &Url) -> Result<Trust, NotPublic> {
        if self.options.allowed.contains(&endpoint.origin()) {
            return Ok(Trust::Settings);
        }
        guard::check(endpoint).map(|()| Trust::Device)
    }

    async fn ntfy(&self, message: impl FnOnce(&Ntfy) -> Value) -> Option<PushResponse> {
        let ntfy = self.options.ntfy.as_ref()?;
        let request = |client: &_| ntfy.request(client, message(ntfy));
        Some(self.clients.send(Trust::Settings, request).await)
    }
}

type Workers = HashMap<Route, (Arc<Signals>, AbortOnDropHandle<()>)>;

/// Handles the push requests and the bridge's events. Both run on the writer, where nothing may wait.
pub struct Pusher {
    shared: Arc<Shared>,
    runtime: Handle,
    workers: Mutex<Workers>,
}

impl Pusher {
    /// Starts a worker for each route, which sends what is pending. Workers end with the bridge.
    pub async fn start(bridge: &Bridge, options: Options) -> Result<Arc<Pusher>, BridgeError> {
        let has_ntfy = options.ntfy.is_some();
        let (host, vapid, routes) = bridge
            .run(move |core| {
                if has_ntfy {
                    Route::Ntfy.open(core, None, Target::Ntfy)?;
                } else {
                    Route::Ntfy.close(core);
                }
                Ok((core.host.clone(), Vapid::load(core)?, routes::prune(core)?))
            })
            .await?;
        let shared =
            Shared { bridge: bridge.clone(), host, vapid, options, clients: Clients::default() };
        let pusher = Arc::new(Pusher {
            shared: shared.into(),
            runtime: Handle::current(),
            workers: Mutex::default(),
        });
        for RouteStatus { device, .. } in routes {
            pusher.worker(device.map_or(Route::Ntfy, Route::Device));
        }
        let subscriber = pusher.clone();
        bridge
            .subscribe(move |events| events.iter().for_each(|it| subscriber.on_event(it)))
            .await?;
        Ok(pusher)
    }

    pub fn public_key(&self) -> VapidKey {
        VapidKey { key: self.shared.vapid.public_key() }
    }

    /// Returns the latest attempt, so that the device learns of pushes that failed.
    pub fn subscribe(
        &self,
        cx: &mut Context,
        subscription: Subscription,
    ) -> Result<Option<Attempt>, BridgeError> {
        self.shared.trust(&subscription.endpoint).map_err(bad_request)?;
        webpush::encrypt(&subscription, &[]).map_err(bad_request)?;
        let (route, device) = (route_of(cx)?, cx.caller.device()?.clone());
        let target = Target::WebPush(subscription);
        let last = route.last_attempt(cx.core, &target)?;
        if route.open(cx.core, Some(device), target)? {
            self.worker(route).retry_now();
        }
        Ok(last)
    }

    pub fn unsubscribe(&self, cx: &mut Context, _: PushUnsubscribe) -> Result<(), BridgeError> {
        route_of(cx).map(|route| route.close(cx.core))
    }

    pub fn test(&self, cx: &mut Context) -> Result<PendingTest, BridgeError> {
        let route = route_of(cx)?;
        route
            .target(cx.core)?
            .ok_or_else(|| bad_request("this device has no push subscription"))?;
        Ok(PendingTest(self.worker(route).test(None)))
    }

    /// Sends a test that the device is asked to confirm.
    pub async fn test_route(&self, device: Option<DeviceName>) -> Result<RouteTest, BridgeError> {
        let route = device.map_or(Route::Ntfy, Route::Device);
        let (can_confirm, stored) = (route != Route::Ntfy, route.clone());
        let target = self.shared.bridge.run(move |core| stored.target(core)).await?;
        target.ok_or_else(|| bad_request(format!("{route} gets no notifications")))?;

        let (signals, id) = (self.worker(route), RequestId::random());
        let attempt = PendingTest(signals.test(Some(id.clone()))).outcome().await;
        let is_accepted = attempt.as_ref().is_some_and(|it| it.outcome == PushOutcome::Accepted);
        let mut shown = signals.shown_test.subscribe();
        let confirmed = timeout(SHOWN_WAIT, shown.wait_for(|shown| shown.as_ref() == Some(&id)));
        let is_shown = can_confirm && is_accepted && confirmed.await.is_ok_and(|it| it.is_ok());
        Ok(RouteTest { attempt, is_shown })
    }

    pub fn shown(&self, cx: &mut Context, call: PushShown) -> Result<(), BridgeError> {
        self.worker(route_of(cx)?).shown_test.send_replace(Some(call.test));
        Ok(())
    }

    pub fn viewing(&self, cx: &mut Context, call: Viewing) -> Result<(), BridgeError> {
        let confirmed = match call.seq {
            // A number from the future would mute messages that nobody has seen.
            Some(seq) => {
                Some((cx.caller.workspace()?.clone(), seq.min(cx.mailbox()?.history().state().seq)))
            }
            None => None,
        };
        self.worker(route_of(cx)?).visibility.report(call.visible, confirmed);
        Ok(())
    }

    fn on_event(&self, event: &Event) {
        match event {
            Event::Workspace(_, WorkspaceEvent::PushDue | WorkspaceEvent::Served) => {
                self.workers.lock().values().for_each(|(signals, _)| signals.wake());
            }
            Event::Workspace(..) => {}
            Event::Revoked(name) => {
                self.workers.lock().remove(&Route::Device(name.clone()));
                let bridge = self.shared.bridge.clone();
                self.runtime.spawn(async move { bridge.run(routes::prune).await });
            }
        }
    }

    /// The signals of the route's worker, which is started if need be.
    fn worker(&self, route: Route) -> Arc<Signals> {
        let mut workers = self.workers.lock();
        let (signals, _) = workers.entry(route).or_insert_with_key(|route| {
            let signals = Arc::<Signals>::default();
            let worker = PushWorker::new(route.clone(), self.shared.clone(), signals.clone());
            (signals, AbortOnDropHandle::new(self.runtime.spawn(worker.run())))
        });
        signals.clone()
    }
}

/// A test notification that is queued.
pub struct PendingTest(watch::Receiver<Option<Attempt>>);

impl PendingTest {
    /// Returns None if the push service does not answer in time.
    pub async fn outcome(mut self) -> Option<Attempt> {
        timeout(TEST_WAIT, self.0.changed()).await.ok()?.ok()?;
        self.0.borrow().clone()
    }
}

fn route_of(cx: &Context) -> Result<Route, BridgeError> {
    Ok(Route::Device(cx.caller.device()?.name.clone()))
}

fn bad_request(cause: impl ToString) -> BridgeError {
    BridgeError::BadRequest(cause.to_string())
}
