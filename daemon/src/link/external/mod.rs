//! The link to an external broker: one connection for each workspace, sealed end to end.
//!
//! Inwards, a [`session`] gives each publish to [`inbox`] or [`requests`], which open it with the
//! bridge's keyring and hand it to the bridge. Outwards, the writer leaves its events in a [`feed`], and
//! [`outbound`] seals and sends it. [`presence`] finds out whether the broker really carries any
//! of this, and [`keeper`] connects again when it does not.

mod backlog;
mod feed;
mod gauge;
mod inbox;
mod keeper;
mod ledger;
mod outbound;
mod presence;
mod replies;
mod requests;
mod session;
mod tickets;
mod trouble;
mod wire;

use std::{collections::BTreeMap, sync::Arc};

use mship_bridge::{Bridge, BridgeError, Event, WorkspaceEvent};
use mship_protocol::{HostId, WorkspaceId};
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{feed::Feed, keeper::Keeper};
use crate::{Dispatcher, link_status::LinkStatuses, options::LinkOptions};

/// What the links of all workspaces have in common.
struct Shared {
    bridge: Bridge,
    dispatcher: Dispatcher,
    options: LinkOptions,
    host: HostId,
    statuses: Arc<LinkStatuses>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

/// The running links.
pub struct External(Arc<Shared>);

impl External {
    /// Links every workspace that `bridge` serves, now or later. It does not wait for the broker.
    pub async fn start(
        dispatcher: &Dispatcher,
        statuses: Arc<LinkStatuses>,
        options: LinkOptions,
    ) -> Result<External, BridgeError> {
        let bridge = &dispatcher.bridge;
        let shared = Arc::new(Shared {
            bridge: bridge.clone(),
            dispatcher: dispatcher.clone(),
            options,
            host: bridge.run(|core| Ok(core.host.clone())).await?,
            statuses,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        let mut links =
            Links { shared: shared.clone(), feeds: BTreeMap::new(), runtime: Handle::current() };
        bridge.subscribe(move |events| events.iter().for_each(|it| links.on_event(it))).await?;
        Ok(External(shared))
    }

    /// Says goodbye to the broker. One that does not answer is given a moment, no more.
    pub async fn stop(self) {
        self.0.stop.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }
}

/// Starts, feeds and ends the link of each workspace. It runs on the writer's thread.
struct Links {
    shared: Arc<Shared>,
    feeds: BTreeMap<WorkspaceId, Arc<Feed>>,
    runtime: Handle,
}

impl Links {
    fn on_event(&mut self, event: &Event) {
        let Event::Workspace(id, event) = event else { return };
        match (event, self.feeds.get(id)) {
            (WorkspaceEvent::Served, None) => {
                let keeper = Keeper::new(self.shared.clone(), id.clone());
                self.feeds.insert(id.clone(), keeper.feed.clone());
                self.shared.statuses.0.lock().insert(id.clone(), keeper.report.clone());
                self.shared.tasks.spawn_on(keeper.run(), &self.runtime);
            }
            (WorkspaceEvent::Removed, Some(feed)) => {
                feed.removed.cancel();
                self.feeds.remove(id);
                self.shared.statuses.0.lock().remove(id);
            }
            (event, Some(feed)) => feed.push(event),
            (_, None) => {}
        }
    }
}
