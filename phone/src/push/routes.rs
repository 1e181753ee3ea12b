//! What the store keeps of each route: where it leads, how far it has come, and its last attempt.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mship_bridge::{Core, Notice, Refusal, store::Table};
use mship_protocol::{Device, DeviceName, Reply, Seq, WorkspaceId};
use serde::{Deserialize, Serialize};

use super::{
    calls::{Attempt, Outcome, RouteStatus},
    webpush::Subscription,
};

const ROUTES: Table<String, Row> = Table::new("push_route");

/// One way of telling the operator. Each goes at its own pace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Device(DeviceName),
    Ntfy,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    WebPush(Subscription),
    /// The topic is a setting, and is not stored.
    Ntfy,
}

#[derive(Serialize, Deserialize)]
struct Row {
    route: Route,
    /// The credential that subscribed. Its name may be given out again.
    owner: Option<Device>,
    /// None once the subscription has ended.
    target: Option<Target>,
    opened_at: Timestamp,
    /// Messages up to here are dealt with.
    progress: BTreeMap<WorkspaceId, Seq>,
    last: Option<Attempt>,
}

/// What a route has to do next.
pub enum Next {
    Idle,
    /// Messages were passed over, and there may be more.
    Again,
    Push(Target, WorkspaceId, Box<Reply>),
}

impl Route {
    fn key(&self) -> String {
        match self {
            Route::Device(name) => format!("device/{name}"),
            Route::Ntfy => "ntfy".to_owned(),
        }
    }

    fn row(&self, core: &Core) -> Result<Option<Row>, Refusal> {
        match core.store.get(ROUTES, &self.key())? {
            Some(row) if row.is_owned(core)? => Ok(Some(row)),
            _ => Ok(None),
        }
    }

    pub fn target(&self, core: &Core) -> Result<Option<Target>, Refusal> {
        Ok(self.row(core)?.and_then(|row| row.target))
    }

    /// Points the route at `target`, and says whether that is a change. A route that was open
    /// keeps its pending pushes. Any other starts from now.
    pub fn open(
        &self,
        core: &mut Core,
        owner: Option<Device>,
        target: Target,
    ) -> Result<bool, Refusal> {
        let (opened_at, progress) = match self.row(core)? {
            Some(row) if row.target.as_ref() == Some(&target) => return Ok(false),
            Some(row) if row.target.is_some() => (row.opened_at, row.progress),
            _ => (core.now.wall, heads(core)?),
        };
        // A browser that was paired again would otherwise get every push twice.
        for twin in core.store.all(ROUTES)?.iter().filter(|it| it.target.as_ref() == Some(&target))
        {
            twin.route.close(core);
        }
        let (route, target) = (self.clone(), Some(target));
        Row { route, owner, target, opened_at, progress, last: None }.save(core);
        Ok(true)
    }

    pub fn close(&self, core: &mut Core) {
        core.store.remove(ROUTES, &self.key());
    }

    /// The oldest message that is due, of all the workspaces that the route may know of.
    pub fn next(&self, core: &mut Core) -> Result<Next, Refusal> {
        let Some(mut row) = self.row(core)? else { return Ok(Next::Idle) };
        let Some(target) = row.target.clone() else { return Ok(Next::Idle) };
        let reaches = |id: &&WorkspaceId| row.owner.as_ref().is_none_or(|it| it.reaches(id));
        let workspaces: Vec<_> = core.workspaces().filter(reaches).cloned().collect();

        let (before, mut due) = (row.progress.clone(), Vec::new());
        for id in workspaces {
            let mailbox = core.mailbox(&id)?;
            let mut done = match row.progress.get(&id) {
                Some(done) => *done,
                // It was not served when the route opened, but may have been earlier.
                None => mailbox.last_before(row.opened_at)?,
            };
            match mailbox.next_notice(done)? {
                Some(Notice::Due(reply)) => due.push((id.clone(), reply)),
                Some(Notice::Skip(through)) => done = through,
                None => {}
            }
            row.progress.insert(id, done);
        }
        let has_moved = row.progress != before;
        if has_moved {
            row.save(core);
        }
        Ok(match due.into_iter().min_by_key(|(_, reply)| reply.message.created_at) {
            Some((workspace, reply)) => Next::Push(target, workspace, reply),
            None if has_moved => Next::Again,
            None => Next::Idle,
        })
    }

    /// Notes that the message `done` is dealt with, and how an attempt went. Notes nothing if the
    /// route has left `target` meanwhile, so that the new target gets the push.
    pub fn record(
        &self,
        core: &mut Core,
        target: &Target,
        done: Option<(WorkspaceId, Seq)>,
        attempt: Option<Attempt>,
    ) -> Result<(), Refusal> {
        if let Some(mut row) = self.row(core)?.filter(|row| row.target.as_ref() == Some(target)) {
            if let Some((workspace, seq)) = done {
                row.progress.entry(workspace).and_modify(|done| *done = seq.max(*done));
            }
            row.target.take_if(|_| attempt.as_ref().is_some_and(|it| it.outcome == Outcome::Gone));
            row.last = attempt.or(row.last);
            row.save(core);
        }
        Ok(())
    }
}

impl Row {
    fn is_owned(&self, core: &Core) -> Result<bool, Refusal> {
        let Some(owner) = &self.owner else { return Ok(true) };
        Ok(core.device(&owner.name)?.as_ref() == Some(owner))
    }

    fn save(&self, core: &mut Core) {
        core.store.put(ROUTES, &self.route.key(), self);
    }
}

/// Removes the routes of revoked devices, and describes the others.
pub fn prune(core: &mut Core) -> Result<Vec<RouteStatus>, Refusal> {
    let mut kept = Vec::new();
    for row in core.store.all(ROUTES)? {
        if row.is_owned(core)? {
            let device = row.owner.map(|owner| owner.name);
            kept.push(RouteStatus { device, active: row.target.is_some(), last: row.last });
        } else {
            row.route.close(core);
        }
    }
    Ok(kept)
}

fn heads(core: &mut Core) -> Result<BTreeMap<WorkspaceId, Seq>, Refusal> {
    let workspaces: Vec<_> = core.workspaces().cloned().collect();
    workspaces.into_iter().map(|id| Ok((id.clone(), core.mailbox(&id)?.state().seq))).collect()
}
