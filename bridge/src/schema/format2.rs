//! From format 1 to 2. Agents get ids and their own mail, pushes a log of their own, and threads
//! are listed by time.

use std::time::Duration;

use mship_os::Process;
use mship_protocol::{AgentId, AgentState, Delivery, Seq, Shown, ThreadId, WorkspaceId};
use serde::Deserialize;
use serde_json::Value;

use super::*;
use crate::{
    Now,
    mailbox::History,
    store::{Order, Store, StoreError},
};

const OLD_AGENTS: Table<(), ()> = Table::new("agents");
const OLD_LEASES: Table<WorkspaceId, Option<OldLease>> = Table::new("lease");
const OLD_CAUGHT_UP: Table<(), ()> = Table::new("caught_up");
const OLD_RECENT: Table<Seq, ThreadId> = Table::new("recent");
const OLD_THREADS: Table<ThreadId, OldThread> = Table::new("thread");
const OLD_APPROVALS: Table<ThreadId, Value> = Table::new("approval");

#[derive(Deserialize)]
struct OldLease {
    agent: Process,
    active: Duration,
}

#[derive(Deserialize)]
struct OldThread {
    #[serde(default)]
    readers: Vec<(OldAgent, Seq)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldAgent {
    Anonymous,
    Known(Process),
}

pub fn migrate(store: &mut Store) -> Result<(), StoreError> {
    let mut roster = Vec::new();
    for id in store.workspaces_with(HEAD)? {
        add_deliveries(store, &id)?;
        add_alerts(store, &id)?;
        list_by_time(store, &id)?;
        store.remove(OLD_CAUGHT_UP.of(&id), &());
        for mut approval in store.all(OLD_APPROVALS.of(&id))? {
            approval["agent"] = Value::Null;
            approval["id"] = approval["thread"].clone();
            let Ok(approval) = Approval::deserialize(approval) else { continue };
            store.put(APPROVALS.of(&id), &approval.id, &approval);
        }

        let lease = store.get(OLD_LEASES, &id)?.flatten();
        let holder = lease.map(|OldLease { agent, active }| AgentRow {
            process: Some(agent),
            name: format!("pid-{}", agent.pid),
            state: AgentState::Working,
            active,
            ..AgentRow::new(id_of(agent), id.clone(), Now::read())
        });
        // One process could hold several leases, and an agent has one workspace.
        let holder = holder.filter(|row| !roster.contains(&row.id));
        store.put(LEASES, &id, &holder.as_ref().map(|row| row.id.clone()));
        if let Some(row) = holder {
            store.put(AGENTS, &row.id, &row);
            roster.push(row.id);
        }
    }
    store.put(ROSTER, &(), &roster);
    // These were texts, which could quote the message.
    store.overwrite_all(REJECTED, &ErrorCode::Invalid)?;
    store.remove(OLD_AGENTS, &());
    Ok(())
}

fn id_of(process: Process) -> AgentId {
    AgentId::of_process(process.pid, process.started)
}

/// All unanswered mail was the lease's. What its latest reader was shown still counts.
fn add_deliveries(store: &mut Store, id: &WorkspaceId) -> Result<(), StoreError> {
    for thread in store.all(LEASE_MAIL.of(id))? {
        let shown =
            store.need(OLD_THREADS.of(id), &thread)?.readers.pop().map(|(reader, through)| {
                let reader =
                    if let OldAgent::Known(process) = reader { Some(id_of(process)) } else { None };
                Shown { reader, read: through, handed: through, printed: through }
            });
        let mut row = store.need(THREADS.of(id), &thread)?;
        let (answered, last, shown) = (row.answered, row.last_mail, shown.unwrap_or_default());
        row.deliveries = vec![Delivery { answered, last, shown, ..Delivery::default() }];
        store.put(THREADS.of(id), &thread, &row);
    }
    Ok(())
}

/// A route's position was a message's sequence number, so alerts are numbered on from those.
fn add_alerts(store: &mut Store, id: &WorkspaceId) -> Result<(), StoreError> {
    let (mut head, routes) = (store.need(HEAD.of(id), &())?, store.all(PUSH_ROUTES)?);
    let history = History { store, id, head: &head };
    let mut alerts = Vec::new();
    for message in
        store.scan(MESSAGES.of(id), ..=head.reply.unwrap_or(head.seq), Order::Descending)?
    {
        let message = message?;
        let is_pending = |route: &RouteRow| {
            let is_ahead = route
                .progress
                .get(id)
                .map_or(message.created_at >= route.opened_at, |done| message.seq > *done);
            is_ahead && route.target.is_some()
        };
        if !routes.iter().any(is_pending) {
            break;
        }
        if history.thread_of_reply(&message)?.is_some() {
            alerts.push(Alert {
                number: message.seq,
                message: message.seq,
                at: message.created_at,
            });
        }
    }
    alerts.iter().for_each(|alert| store.put(ALERTS.of(id), &alert.number, alert));
    head.alerts = head.seq;
    store.put(HEAD.of(id), &(), &head);
    Ok(())
}

/// Threads were listed by the sequence number of their latest message.
fn list_by_time(store: &mut Store, id: &WorkspaceId) -> Result<(), StoreError> {
    let (mut head, now) = (store.need(HEAD.of(id), &())?, Now::read().wall);
    for thread in store.all(OLD_RECENT.of(id))? {
        let mut row = store.need(THREADS.of(id), &thread)?;
        row.list_at(row.updated_at.min(now), &mut head);
        if row.backdated || row.listed_at.is_some() {
            store.put(THREADS.of(id), &thread, &row);
        }
        store.remove(OLD_RECENT.of(id), &row.last);
        store.put(BY_TIME.of(id), &row.position(), &thread);
    }
    store.put(HEAD.of(id), &(), &head);
    Ok(())
}
