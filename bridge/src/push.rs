//! Each push route's position in the mailboxes, and so what it has to send next. The sending itself
//! is in the `phone` crate.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::Timestamp;
use mship_protocol::{
    Device, Reply, Secret, Seq, WorkspaceId,
    requests::push::{Attempt, PushOutcome, RouteStatus},
};

pub use crate::schema::{Route, Target};
use crate::{
    BridgeError, Core,
    mailbox::Due,
    schema::{PUSH_KEY, PUSH_ROUTES, RouteRow},
};

/// How long the pushes for a subscription that has ended wait for the browser to make a new one.
const RENEWAL_TIME: Duration = Duration::from_hours(1);

/// What a route has to do next.
pub enum Next {
    Idle,
    /// Messages were passed over, and there may be more.
    Again,
    Push(Box<Push>),
}

/// One notification.
pub struct Push {
    pub target: Target,
    /// When it fell due.
    pub at: Timestamp,
    /// One message, or several reports.
    pub items: Vec<Item>,
    /// For [`Route::record`].
    pub through: Vec<(WorkspaceId, Seq)>,
}

pub struct Item {
    pub workspace: WorkspaceId,
    pub reply: Reply,
    pub agent_name: Option<String>,
}

impl Route {
    fn key(&self) -> String {
        match self {
            Route::Device(name) => format!("device/{name}"),
            Route::Ntfy => "ntfy".to_owned(),
        }
    }

    fn row(&self, core: &Core) -> Result<Option<RouteRow>, BridgeError> {
        match core.store.get(PUSH_ROUTES, &self.key())? {
            Some(row) if row.is_owned(core)? => Ok(Some(row)),
            _ => Ok(None),
        }
    }

    pub fn target(&self, core: &Core) -> Result<Option<Target>, BridgeError> {
        Ok(self.row(core)?.and_then(|row| row.target))
    }

    /// The latest attempt to push to `target`, or the one that ended the route's subscription.
    pub fn last_attempt(
        &self,
        core: &Core,
        target: &Target,
    ) -> Result<Option<Attempt>, BridgeError> {
        let row = self.row(core)?.filter(|row| row.target.as_ref().is_none_or(|it| it == target));
        Ok(row.and_then(|row| row.last))
    }

    /// Points the route at `target`, and says whether that is a change. A route that was open,
    /// or whose subscription has only just ended, keeps its pending pushes. Any other starts from now.
    pub fn open(
        &self,
        core: &mut Core,
        owner: Option<Device>,
        target: Target,
    ) -> Result<bool, BridgeError> {
        let is_recent = |attempt: &Attempt| core.now.wall < attempt.at + RENEWAL_TIME;
        let (opened_at, progress) = match self.row(core)? {
            Some(row) if row.target.as_ref() == Some(&target) => return Ok(false),
            Some(row) if row.target.is_some() || row.last.as_ref().is_some_and(is_recent) => {
                (row.opened_at, row.progress)
            }
            _ => (core.now.wall, heads(core)?),
        };
        // A browser that was paired again would otherwise get every push twice.
        for twin in
            core.store.all(PUSH_ROUTES)?.iter().filter(|it| it.target.as_ref() == Some(&target))
        {
            twin.route.close(core);
        }
        let (route, target) = (self.clone(), Some(target));
        RouteRow { route, owner, target, opened_at, progress, last: None }.save(core);
        Ok(true)
    }

    pub fn close(&self, core: &mut Core) {
        core.store.remove(PUSH_ROUTES, &self.key());
    }

    /// The oldest push that is due, of all the workspaces that the route may know of.
    pub fn next(&self, core: &mut Core) -> Result<Next, BridgeError> {
        let Some(mut row) = self.row(core)? else { return Ok(Next::Idle) };
        let Some(target) = row.target.clone() else { return Ok(Next::Idle) };
        let reaches = |id: &&WorkspaceId| row.owner.as_ref().is_none_or(|it| it.reaches(id));
        let workspaces: Vec<_> = core.workspaces().filter(reaches).cloned().collect();

        let now = core.now.wall;
        let (before, mut pending) = (row.progress.clone(), Vec::new());
        for id in workspaces {
            let mailbox = core.mailbox(&id)?;
            let mut done = match row.progress.get(&id) {
                Some(done) => *done,
                // It was not served when the route opened, but may have been earlier.
                None => mailbox.history().last_alert_before(row.opened_at)?,
            };
            match mailbox.history().next_due(done, now)? {
                Some(due) if due.replies.is_empty() => done = due.through,
                due => pending.extend(due.map(|due| (id.clone(), due))),
            }
            row.progress.insert(id, done);
        }
        let has_moved = row.progress != before;
        if has_moved {
            row.save(core);
        }

        // Reports that fell due together make one notification, whatever their workspaces.
        let is_reports = |due: &Due| due.replies.iter().all(|it| it.message.report.is_some());
        pending.sort_by_key(|(_, due)| due.at);
        let Some((at, combines)) = pending.first().map(|(_, due)| (due.at, is_reports(due))) else {
            return Ok(if has_moved { Next::Again } else { Next::Idle });
        };
        let mut push = Push { target, at, items: Vec::new(), through: Vec::new() };
        for (workspace, due) in pending {
            if push.items.is_empty() || (combines && due.at == at && is_reports(&due)) {
                for reply in due.replies {
                    let agent =
                        reply.message.agent.as_ref().map(|id| core.agents.resolve(&core.store, id));
                    let agent_name = agent.transpose()?.flatten().map(|row| row.name);
                    push.items.push(Item { workspace: workspace.clone(), reply, agent_name });
                }
                push.through.push((workspace, due.through));
            }
        }
        Ok(Next::Push(Box::new(push)))
    }

    /// Notes that the alerts through `done` are dealt with, and how an attempt went. Notes nothing if the
    /// route has left `target` meanwhile, so that the new target gets the push.
    pub fn record(
        &self,
        core: &mut Core,
        target: &Target,
        done: Vec<(WorkspaceId, Seq)>,
        attempt: Option<Attempt>,
    ) -> Result<(), BridgeError> {
        if let Some(mut row) = self.row(core)?.filter(|row| row.target.as_ref() == Some(target)) {
            for (workspace, seq) in done {
                row.progress.entry(workspace).and_modify(|done| *done = seq.max(*done));
            }
            row.target
                .take_if(|_| attempt.as_ref().is_some_and(|it| it.outcome == PushOutcome::Gone));
            row.last = attempt.or(row.last);
            row.save(core);
        }
        Ok(())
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

impl RouteRow {
    fn is_owned(&self, core: &Core) -> Result<bool, BridgeError> {
        let Some(owner) = &self.owner else { return Ok(true) };
        Ok(core.device(&owner.name)?.as_ref() == Some(owner))
    }

    fn save(&self, core: &mut Core) {
        core.store.put(PUSH_ROUTES, &self.route.key(), self);
    }
}

/// Removes the routes of revoked devices, and describes the others.
pub fn prune(core: &mut Core) -> Result<Vec<RouteStatus>, BridgeError> {
    let mut kept = Vec::new();
    for row in core.store.all(PUSH_ROUTES)? {
        if row.is_owned(core)? {
            let device = row.owner.map(|owner| owner.name);
            kept.push(RouteStatus { device, active: row.target.is_some(), last: row.last });
        } else {
            row.route.close(core);
        }
    }
    Ok(kept)
}

/// The host's VAPID key, made by `generate` if there is none yet.
pub fn key(core: &mut Core, generate: fn() -> Secret) -> Result<Secret, BridgeError> {
    Ok(core.store.get_or_put(PUSH_KEY, &(), generate)?)
}

fn heads(core: &mut Core) -> Result<BTreeMap<WorkspaceId, Seq>, BridgeError> {
    let workspaces: Vec<_> = core.workspaces().cloned().collect();
    workspaces
        .into_iter()
        .map(|id| Ok((id.clone(), core.mailbox(&id)?.history().last_alert())))
        .collect()
}
