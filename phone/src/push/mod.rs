//! Push: tells the operator of the agent's messages when the app is closed.
//!
//! There is no queue. Each route keeps its place in each workspace in the store, and its courier
//! reads on from there, so a slow service holds up nothing else and a restart loses nothing.

mod audience;
mod calls;
mod courier;
mod guard;
mod http;
mod ntfy;
mod preview;
mod routes;
mod webpush;

use std::{collections::HashMap, sync::Arc};

use mship_bridge::{Access, Bridge, Context, Event, News, Refusal};
use mship_protocol::{Call, Device, HostId, Reply, WorkspaceId};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use url::{Origin, Url};

pub use calls::{Attempt, Outcome, PushStatus, RouteStatus};
use calls::{PublicKey, PushKey, Subscribe, Test, Unsubscribe, Viewing};
use courier::{Courier, Signals};
use guard::NotPublic;
pub use http::probe;
use http::{Answer, Clients, Trust};
pub use ntfy::{NoTopic, Ntfy};
use routes::{Route, Target};
use webpush::Vapid;

pub struct Options {
    /// Push services that need be neither HTTPS nor public.
    pub allowed: Vec<Origin>,
    pub ntfy: Option<Ntfy>,
}

/// Adds the push operations to the bridge, and sends what is pending. Couriers end with the bridge.
pub async fn start(bridge: &Bridge, options: Options) -> Result<(), Refusal> {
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
        shared: Arc::new(shared),
        runtime: Handle::current(),
        couriers: Mutex::default(),
    });
    for RouteStatus { device, .. } in routes {
        pusher.courier(device.map_or(Route::Ntfy, Route::Device));
    }

    pusher
        .serve(|pusher, _, _, PushKey {}| Ok(PublicKey { key: pusher.shared.vapid.public_key() }));
    pusher.serve(Pusher::subscribe);
    pusher.serve(|_, cx, device, Unsubscribe {}| {
        Route::Device(device.name).close(cx.core);
        Ok(())
    });
    pusher.serve(Pusher::test);
    pusher.serve(Pusher::viewing);
    bridge.route(Access::Local, |cx, PushStatus {}| routes::prune(cx.core));
    bridge.listen(move |events| events.iter().for_each(|event| pusher.hear(event))).await
}

/// What all couriers use.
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

    async fn ntfy(&self, workspace: &WorkspaceId, reply: &Reply) -> Option<Answer> {
        let ntfy = self.options.ntfy.as_ref()?;
        let request = |client: &_| ntfy.request(client, &self.host, workspace, reply);
        Some(self.clients.send(Trust::Settings, request).await)
    }
}

type Handler<C> = fn(&Pusher, &mut Context, Device, C) -> Result<<C as Call>::Output, Refusal>;
type Couriers = HashMap<Route, (Arc<Signals>, AbortOnDropHandle<()>)>;

/// The side of push that runs on the bridge's writer, where nothing may wait.
struct Pusher {
    shared: Arc<Shared>,
    runtime: Handle,
    couriers: Mutex<Couriers>,
}

impl Pusher {
    /// Adds an operation that an operator's device makes for itself.
    fn serve<C: Call + 'static>(self: &Arc<Self>, handler: Handler<C>) {
        let pusher = self.clone();
        self.shared.bridge.route(Access::Operator, move |cx, call| {
            let device = cx.sender.device().ok_or(Refusal::Forbidden)?.clone();
            handler(&pusher, cx, device, call)
        });
    }

    fn subscribe(&self, cx: &mut Context, device: Device, call: Subscribe) -> Result<(), Refusal> {
        let Subscribe(subscription) = call;
        self.shared.trust(&subscription.endpoint).map_err(bad_request)?;
        subscription.encrypt(&[]).map_err(bad_request)?;
        let route = Route::Device(device.name.clone());
        if route.open(cx.core, Some(device), Target::WebPush(subscription))? {
            self.courier(route).hurry();
        }
        Ok(())
    }

    fn test(&self, cx: &mut Context, device: Device, _: Test) -> Result<(), Refusal> {
        let route = Route::Device(device.name);
        route
            .target(cx.core)?
            .ok_or_else(|| bad_request("this device has no push subscription"))?;
        self.courier(route).test();
        Ok(())
    }

    fn viewing(&self, cx: &mut Context, device: Device, call: Viewing) -> Result<(), Refusal> {
        let confirmed = match call.seq {
            // A number from the future would mute messages that nobody has seen.
            Some(seq) => Some((cx.workspace()?.clone(), seq.min(cx.mailbox()?.state().seq))),
            None => None,
        };
        self.courier(Route::Device(device.name)).audience.report(call.visible, confirmed);
        Ok(())
    }

    fn hear(&self, event: &Event) {
        match event {
            Event::Workspace(_, News::Reply(Some(_)) | News::Served) => {
                self.couriers.lock().values().for_each(|(signals, _)| signals.wake());
            }
            Event::Workspace(..) => {}
            Event::Revoked(name) => {
                self.couriers.lock().remove(&Route::Device(name.clone()));
                let bridge = self.shared.bridge.clone();
                self.runtime.spawn(async move { bridge.run(routes::prune).await });
            }
        }
    }

    /// The signals of the route's courier, which is started if need be.
    fn courier(&self, route: Route) -> Arc<Signals> {
        let mut couriers = self.couriers.lock();
        let (signals, _) = couriers.entry(route).or_insert_with_key(|route| {
            let signals = Arc::<Signals>::default();
            let courier = Courier::new(route.clone(), self.shared.clone(), signals.clone());
            (signals, AbortOnDropHandle::new(self.runtime.spawn(courier.run())))
        });
        signals.clone()
    }
}

fn bad_request(cause: impl ToString) -> Refusal {
    Refusal::BadRequest(cause.to_string())
}
