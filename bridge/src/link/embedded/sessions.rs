//! The persistent sessions of devices, kept in the store across restarts.

use mship_broker::SavedSession;
use mship_protocol::Device;
use serde::{Deserialize, Serialize};

use crate::{Core, Refusal, store::Table};

const SESSIONS: Table<String, Row> = Table::new("session");

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub device: Device,
    pub client_id: String,
    pub session: SavedSession,
}

fn key(device: &Device, client_id: &str) -> String {
    format!("{}/{client_id}", device.name)
}

/// The sessions whose credentials still hold. The others are removed.
pub fn load(core: &mut Core) -> Result<Vec<Row>, Refusal> {
    let devices = core.devices()?;
    let mut rows = core.store.all(SESSIONS)?;
    for revoked in rows.extract_if(.., |row| !devices.contains(&row.device)) {
        core.store.remove(SESSIONS, &key(&revoked.device, &revoked.client_id));
    }
    Ok(rows)
}

pub fn save(
    core: &mut Core,
    device: Device,
    client_id: String,
    session: Option<SavedSession>,
) -> Result<(), Refusal> {
    let key = key(&device, &client_id);
    match session {
        Some(session) => core.store.put(SESSIONS, &key, &Row { device, client_id, session }),
        None => core.store.remove(SESSIONS, &key),
    }
    Ok(())
}
