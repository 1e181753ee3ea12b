//! The state of each workspace's link to the external broker, for `status` and the log.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use mship_protocol::{
    WorkspaceId,
    requests::link::{Cause, LinkError, LinkState, LinkStatus},
};
use parking_lot::Mutex;

#[derive(Default)]
pub struct LinkStatuses(pub Mutex<BTreeMap<WorkspaceId, Report>>);

impl LinkStatuses {
    pub fn all(&self) -> Vec<LinkStatus> {
        self.0.lock().values().map(Report::read).collect()
    }
}

/// One link's status. What changes it is logged, and what only repeats itself is not.
#[derive(Clone)]
pub struct Report(Arc<Mutex<LinkStatus>>);

impl Report {
    pub fn new(workspace: WorkspaceId) -> Report {
        let (state, since) = (LinkState::Connecting, Timestamp::now());
        Report(Arc::new(Mutex::new(LinkStatus { workspace, state, since, trouble: None })))
    }

    pub fn read(&self) -> LinkStatus {
        self.0.lock().clone()
    }

    pub fn up(&self) {
        let status = &mut *self.0.lock();
        tracing::info!(workspace = %status.workspace, "the link is up");
        // Learning a broker's size limit can take a reconnect, which must not erase the finding.
        status.trouble.take_if(|it| it.cause != Cause::TooLarge);
        (status.state, status.since) = (LinkState::Up, Timestamp::now());
    }

    pub fn down(&self, trouble: LinkError) {
        let status = &mut *self.0.lock();
        if status.state != LinkState::Down {
            (status.state, status.since, status.trouble) = (LinkState::Down, trouble.at, None);
        }
        note(status, trouble, "the link is down: ");
    }

    /// Something went wrong that leaves the link up.
    pub fn remark(&self, trouble: LinkError) {
        note(&mut self.0.lock(), trouble, "");
    }
}

fn note(status: &mut LinkStatus, new: LinkError, prefix: &str) {
    if status
        .trouble
        .as_ref()
        .is_none_or(|old| (old.cause, &old.detail) != (new.cause, &new.detail))
    {
        tracing::warn!(workspace = %status.workspace, "{prefix}{new}");
    }
    status.trouble = Some(new);
}
