//! What is done when the store is found to have gone back in time.

use std::time::Duration;

use jiff::Timestamp;
use mship_protocol::{
    Message, MessageId, Report, Role, WorkspaceId,
    requests::{
        operator::Sync,
        store::{Incident, IncidentKind},
    },
};

use crate::{
    BridgeError, Caller, Core,
    schema::{HEAD, INCIDENT, LOST_EPOCHS, Recovery},
    store::{Rows, StoreError},
};

/// How long the log and `doctor` mention an incident.
const RECENT: Duration = Duration::from_hours(7 * 24);

impl Core {
    /// Has every client start again, and tells the operator of a loss. Call this after the store
    /// is opened, before anything is committed or announced.
    pub(crate) fn handle_incident(&mut self) -> Result<(), StoreError> {
        self.store.take_incident().map_or(Ok(()), |kind| self.note_incident(kind))
    }

    /// A rollback of the whole file system leaves no trace on the host, so only a client can show it.
    pub(crate) fn check_cursor(&mut self, caller: &Caller, call: &Sync) -> Result<(), BridgeError> {
        let id = caller.workspace()?;
        let (Some(epoch), Some(run)) = (&call.epoch, &call.run) else { return Ok(()) };
        // A sender with fewer rights must not be able to disturb other workspaces, or devices.
        let has_all_rights = caller.sender.device().is_some_and(|it| it.workspace.is_none());
        let recovery = if has_all_rights { Recovery::Host } else { Recovery::Workspace };
        let is_done = self.store.get(LOST_EPOCHS.of(id), epoch)?.is_some_and(|it| it >= recovery);
        if is_done || !self.mailbox(id)?.history().lacks(run, call.since)? {
            return Ok(());
        }
        self.store.put(LOST_EPOCHS.of(id), epoch, &recovery);
        if recovery == Recovery::Workspace {
            tracing::warn!(workspace = %id, "a client has seen changes that the store lacks");
            self.mailbox(id)?.begin_epoch();
            return self.publish_state(id);
        }
        self.note_incident(IncidentKind::Restored)?;
        self.load_keys()?;
        self.log_incident();
        let ids: Vec<_> = self.workspaces().cloned().collect();
        ids.iter().try_for_each(|id| self.publish_state(id))
    }

    /// After a new epoch, this has connected clients sync.
    fn publish_state(&mut self, id: &WorkspaceId) -> Result<(), BridgeError> {
        if let Some(event) = self.state_event(id.clone())? {
            self.emit(event);
        }
        Ok(())
    }

    fn note_incident(&mut self, kind: IncidentKind) -> Result<(), StoreError> {
        let incident = Incident { kind, at: self.now.wall };
        self.store.put(INCIDENT, &(), &incident);
        self.repeat_revocations()?;
        if kind == IncidentKind::Restored {
            self.begin_generation()?;
        }
        for id in self.store.workspaces_with(HEAD)? {
            let ended = self.any_mailbox(&id)?.begin_epoch();
            self.store.put(LOST_EPOCHS.of(&id), &ended, &Recovery::Host);
            let mut mailbox = self.any_mailbox(&id)?;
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
