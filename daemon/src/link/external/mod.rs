//! The link to an external broker: one connection for each workspace, sealed end to end.
//!
//! All of its rules are in [`machine`], which has no I/O and reads no clock. The [`driver`] gives
//! that the socket, the time and the bridge. The writer's thread leaves its events in an
//! [`event_queue`], and [`codec`] reads packets in bounded memory.

mod codec;
mod driver;
mod event_queue;
mod machine;

use std::{collections::BTreeMap, sync::Arc};

use mship_bridge::{BridgeError, Event, WorkspaceEvent};
use mship_protocol::{HostId, WorkspaceId};
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{driver::Driver, event_queue::EventQueue};
use crate::{Dispatcher, link_status::LinkStatuses, options::LinkOptions};

/// What the links of all workspaces have in common.
struct Shared {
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
    /// Links every workspace that the bridge serves, now or later. It does not wait for the broker.
    pub async fn start(
        dispatcher: &Dispatcher,
        statuses: Arc<LinkStatuses>,
        options: LinkOptions,
    ) -> Result<External, BridgeError> {
        let bridge = &dispatcher.bridge;
        let shared = Arc::new(Shared {
            dispatcher: dispatcher.clone(),
            options,
            host: bridge.run(|core| Ok(core.host.clone())).await?,
            statuses,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        let mut links =
            Links { shared: shared.clone(), drivers: BTreeMap::new(), runtime: Handle::current() };
        bridge.subscribe(move |events| events.iter().for_each(|it| links.on_event(it))).await?;
        Ok(External(shared))
    }

    /// Disconnects in good order. A broker that does not answer gets three seconds.
    pub async fn stop(self) {
        self.0.stop.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }
}

/// Starts and ends the link of each workspace, and passes it events. It runs on the writer's thread.
struct Links {
    shared: Arc<Shared>,
    drivers: BTreeMap<WorkspaceId, Arc<Driver>>,
    runtime: Handle,
}

impl Links {
    fn on_event(&mut self, event: &Event) {
        match event {
            Event::Workspace(id, event) => self.on_workspace_event(id, event),
            Event::Revoked(_) => {
                for driver in self.drivers.values() {
                    driver.update_events(EventQueue::push_revocation);
                }
            }
        }
    }

    fn on_workspace_event(&mut self, id: &WorkspaceId, event: &WorkspaceEvent) {
        match (event, self.drivers.get(id)) {
            (WorkspaceEvent::Served, None) => {
                let driver = Arc::new(Driver::new(self.shared.clone(), id.clone()));
                self.drivers.insert(id.clone(), driver.clone());
                self.shared.statuses.0.lock().insert(id.clone(), driver.status.clone());
                self.shared.tasks.spawn_on(async move { driver.run().await }, &self.runtime);
            }
            (WorkspaceEvent::Removed, Some(driver)) => {
                driver.removed.cancel();
                self.drivers.remove(id);
                self.shared.statuses.0.lock().remove(id);
            }
            (event, Some(driver)) => driver.update_events(|queue| queue.push(event)),
            (_, None) => {}
        }
    }
}
