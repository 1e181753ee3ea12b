//! What the links keep across restarts.

use std::collections::VecDeque;

use mship_protocol::{Device, Seq, WorkspaceId};

use crate::{
    BridgeError, Core,
    schema::{REDELIVERY_IDS, RedeliveryId, SENT, SESSIONS, SessionRow},
};

impl Core {
    /// The persistent sessions whose credentials still hold. The others are removed.
    pub fn sessions(&mut self) -> Result<Vec<SessionRow>, BridgeError> {
        let devices = self.devices()?;
        let mut rows = self.store.all(SESSIONS)?;
        for revoked in rows.extract_if(.., |row| !devices.contains(&row.device)) {
            self.save_session(revoked.device, revoked.client_id, None);
        }
        Ok(rows)
    }

    pub fn save_session(
        &mut self,
        device: Device,
        client_id: String,
        session: Option<serde_json::Value>,
    ) {
        let key = format!("{}/{client_id}", device.name);
        match session {
            Some(session) => {
                self.store.put(SESSIONS, &key, &SessionRow { device, client_id, session })
            }
            None => self.store.remove(SESSIONS, &key),
        }
    }

    /// The last reply that the external broker has taken. A newly linked workspace starts from now.
    pub fn last_sent(&mut self, id: &WorkspaceId) -> Result<Seq, BridgeError> {
        let now = self.mailbox(id)?.history().state().seq;
        Ok(self.store.get_or_put(SENT, id, || now)?)
    }

    pub fn save_last_sent(&mut self, id: &WorkspaceId, seq: Seq) {
        self.store.put(SENT, id, &seq);
    }

    pub fn redelivery_ids(&self, id: &WorkspaceId) -> Result<VecDeque<RedeliveryId>, BridgeError> {
        Ok(self.store.get(REDELIVERY_IDS.of(id), &())?.unwrap_or_default())
    }

    pub fn save_redelivery_ids(&mut self, id: &WorkspaceId, ids: &VecDeque<RedeliveryId>) {
        self.store.put(REDELIVERY_IDS.of(id), &(), ids);
    }
}
