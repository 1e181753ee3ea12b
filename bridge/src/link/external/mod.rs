//! The link to an external broker: one connection for each workspace, sealed end to end.
//!
//! Inwards, a [`session`] gives each publish to [`inbox`] or [`requests`], which open it with the
//! [`keyring`] and hand it to the bridge. Outwards, the writer leaves its news in a [`feed`], and
//! [`outbound`] seals and sends it. [`presence`] finds out whether the broker really carries any
//! of this, and [`keeper`] connects again when it does not.

mod dial;
mod feed;
mod gauge;
mod inbox;
mod keeper;
mod keyring;
mod ledger;
mod outbound;
mod pairing;
mod presence;
mod replies;
mod requests;
mod session;
mod tickets;
mod trouble;
mod wire;

use std::{collections::BTreeMap, sync::Arc};

use mship_protocol::{HostId, WorkspaceId, calls::link::Links};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    dial::{Certificates, DialError, Dialer, Login},
    pairing::PhoneAccess,
};
use self::{feed::Feed, keeper::Keeper, keyring::Keyring, trouble::Report};
use crate::{Access, Bridge, Event, News, Refusal};

pub struct Options {
    pub dialer: Dialer,
    /// Also takes and sends unsealed conversations, trusting the broker's access rules.
    pub plain: bool,
    /// Announces each workspace to Home Assistant.
    pub discovery: bool,
    /// How paired devices reach the broker. Without it nobody can be invited.
    pub phone: Option<PhoneAccess>,
}

/// What the links of all workspaces have in common.
struct Shared {
    bridge: Bridge,
    options: Options,
    host: HostId,
    keyring: Mutex<Keyring>,
    links: Mutex<BTreeMap<WorkspaceId, (Arc<Feed>, Report)>>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

/// The running links.
pub struct External(Arc<Shared>);

impl External {
    /// Links every workspace that `bridge` serves, now or later. It does not wait for the broker.
    pub async fn start(bridge: &Bridge, options: Options) -> Result<External, Refusal> {
        let (host, keyring) =
            bridge.run(|core| Ok((core.host.clone(), Keyring::load(core)?))).await?;
        let shared = Arc::new(Shared {
            bridge: bridge.clone(),
            options,
            host,
            keyring: Mutex::new(keyring),
            links: Mutex::default(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });

        let asked = shared.clone();
        bridge.route(Access::Local, move |_, Links {}| {
            Ok(asked.links.lock().values().map(|(_, report)| report.read()).collect())
        });
        pairing::route(&shared);
        let (told, runtime) = (shared.clone(), Handle::current());
        bridge.listen(move |events| events.iter().for_each(|it| told.hear(it, &runtime))).await?;
        Ok(External(shared))
    }

    /// Says goodbye to the broker. One that does not answer is given a moment, no more.
    pub async fn stop(self) {
        self.0.stop.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }
}

impl Shared {
    /// Runs on the writer's thread, so a key is dead before anything later is committed.
    fn hear(self: &Arc<Self>, event: &Event, runtime: &Handle) {
        let mut links = self.links.lock();
        match event {
            Event::Revoked(name) => self.keyring.lock().revoke(name),
            Event::Workspace(id, News::Served) => {
                links.entry(id.clone()).or_insert_with(|| {
                    let keeper = Keeper::new(self.clone(), id.clone());
                    let handles = (keeper.feed.clone(), keeper.report.clone());
                    self.tasks.spawn_on(keeper.run(), runtime);
                    handles
                });
            }
            Event::Workspace(id, News::Removed) => {
                links.remove(id).inspect(|(feed, _)| feed.removed.cancel());
            }
            Event::Workspace(id, news) => {
                links.get(id).inspect(|(feed, _)| feed.push(news));
            }
        }
    }
}
