//! The log of messages to push. Each push route reads it at its own pace.

use std::time::Duration;

use jiff::Timestamp;
use mship_protocol::{Kind, Reply, Seq};

use super::{History, Mailbox};
use crate::{
    WorkspaceEvent,
    schema::{ALERTS, Alert, HEAD, MESSAGES, THREADS},
    store::{Order, StoreError},
};

/// A note this young notifies even if it was read: a screen left open elsewhere reads at once.
const FRESH: Duration = Duration::from_mins(1);

/// The most alerts that are looked at for one notification.
const SCANNED_ALERTS: usize = 256;

/// What to push next of one workspace.
pub struct Due {
    /// One message, or several reports that fell due together. Empty if all were needless.
    pub replies: Vec<Reply>,
    pub at: Timestamp,
    /// The last alert that this deals with.
    pub through: Seq,
}

impl Mailbox<'_> {
    /// Has the message `seq` pushed, unless that has become needless.
    pub(crate) fn alert(&mut self, seq: Seq) -> Result<(), StoreError> {
        let Some(reply) = self.history().worth_pushing(seq, self.now)? else { return Ok(()) };
        self.head.alerts = self.head.alerts.next();
        self.store.put(HEAD.of(self.id), &(), &self.head);
        let alert = Alert { number: self.head.alerts, message: seq, at: self.now };
        self.store.put(ALERTS.of(self.id), &alert.number, &alert);
        if reply.message.report.is_some() {
            self.emit(WorkspaceEvent::Report(Box::new(reply)));
        }
        self.emit(WorkspaceEvent::PushDue);
        Ok(())
    }
}

impl History<'_> {
    pub(crate) fn last_alert(&self) -> Seq {
        self.head.alerts
    }

    /// The last alert before `time`. It costs as much as has been pushed since.
    pub(crate) fn last_alert_before(&self, time: Timestamp) -> Result<Seq, StoreError> {
        let mut alerts = self.store.scan(ALERTS.of(self.id), .., Order::Descending)?;
        let last = alerts.find(|alert| !alert.as_ref().is_ok_and(|it| it.at >= time));
        Ok(last.transpose()?.map_or(Seq(0), |alert| alert.number))
    }

    /// Returns none if there is no alert past `after`.
    pub(crate) fn next_due(&self, after: Seq, now: Timestamp) -> Result<Option<Due>, StoreError> {
        let mut due: Option<Due> = None;
        for alert in self
            .store
            .scan(ALERTS.of(self.id), after.next().., Order::Ascending)?
            .take(SCANNED_ALERTS)
        {
            let Alert { number, message, at } = alert?;
            let reply = self.worth_pushing(message, now)?;
            let is_report = |reply: &Reply| reply.message.report.is_some();
            let due = due.get_or_insert(Due { replies: Vec::new(), at, through: number });
            if due.replies.first().is_some_and(|first| {
                !(is_report(first) && reply.iter().all(is_report) && at == due.at)
            }) {
                break;
            }
            due.replies.extend(reply);
            due.at = at;
            due.through = number;
        }
        Ok(due)
    }

    /// The message `seq`, unless it was deleted, read or closed.
    fn worth_pushing(&self, seq: Seq, now: Timestamp) -> Result<Option<Reply>, StoreError> {
        let Some(message) = self.store.get(MESSAGES.of(self.id), &seq)? else { return Ok(None) };
        let thread = self.store.need(THREADS.of(self.id), &message.thread_id)?;
        let is_due = match message.kind {
            Kind::Note => thread.seen < message.seq || now < message.created_at + FRESH,
            Kind::NeedsYou | Kind::Decision => thread.cards.iter().any(|it| it.id == message.id),
        };
        Ok(is_due.then_some(Reply { message, subject: thread.subject }))
    }
}
