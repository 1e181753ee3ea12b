//! What is done when the store is found to have gone back in time.

use std::time::Duration;

use jiff::Timestamp;
use mship_protocol::{
    Generation, Message, MessageId, Report, Role,
    requests::store::{Incident, IncidentKind},
};

use crate::{
    Core,
    schema::{GENERATION, HEAD, INCIDENT},
    store::{Rows, StoreError},
};

/// How long the log and `doctor` mention an incident.
const RECENT: Duration = Duration::from_hours(7 * 24);

impl Core {
    /// Has every client start again, and tells the operator of a loss. Call this after the store
    /// is opened, before anything is committed or announced.
    pub(crate) fn handle_incident(&mut self) -> Result<(), StoreError> {
        let Some(kind) = self.store.take_incident() else { return Ok(()) };
        let incident = Incident { kind, at: self.now.wall };
        self.store.put(INCIDENT, &(), &incident);
        self.repeat_revocations()?;
        if kind == IncidentKind::Restored {
            // Otherwise a broker could replay the sealed messages whose ids have been forgotten.
            self.store.put(GENERATION, &(), &Generation::random());
        }
        for id in self.store.workspaces_with(HEAD)? {
            let mut mailbox = self.any_mailbox(&id)?;
            mailbox.begin_epoch();
            if kind == IncidentKind::LostCommit {
                let (id, text) = (MessageId::random(), format!("mship: {incident}."));
                let note = Message::note(id.clone(), id.into(), Role::Agent, text, incident.at);
                let report = Message { report: Some(Report::Failed), ..note };
                let seq = mailbox.post(report, "A message may have been lost".into())?;
                mailbox.alert(seq)?;
            }
        }
        Ok(())
    }

    pub(crate) fn log_incident(&self) {
        if let Ok(Some(incident)) = recent(&self.store, self.now.wall) {
            tracing::warn!("{incident}");
        }
    }
}

pub fn recent(rows: &Rows, now: Timestamp) -> Result<Option<Incident>, StoreError> {
    Ok(rows.get(INCIDENT, &())?.filter(|incident| now < incident.at + RECENT))
}
