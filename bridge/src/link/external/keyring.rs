//! The keys of paired devices and of open invitations, by the id that a sealed payload names.

use std::{collections::HashMap, sync::Arc};

use mship_protocol::{
    Device, DeviceName, WorkspaceId,
    seal::{Bits, Direction, Envelope, Key, KeyId},
};
use serde::{Deserialize, Serialize};

use super::pairing::Offer;
use crate::{
    Core,
    store::{StoreError, Table},
};

/// A row outlives its device's revocation, so that the device can be told of it.
const KEYS: Table<String, Row> = Table::new("key");

#[derive(Serialize, Deserialize)]
struct Row {
    device: Device,
    secret: Bits,
}

#[derive(Clone)]
pub enum Holder {
    Device(Device),
    Revoked,
    Invited,
}

/// What a payload turned out to be.
pub enum Opened {
    Unsealed,
    /// Sealed with a key that this host does not have, perhaps for another host.
    Foreign,
    /// It names one of our keys, but was not sealed with it for this topic.
    Forged,
    Genuine {
        key: Arc<Key>,
        holder: Holder,
        plain: Vec<u8>,
    },
}

pub struct Keyring {
    /// Each device's key, and the device unless it was revoked.
    devices: HashMap<KeyId, (Arc<Key>, Option<Device>)>,
    /// Oldest first. They are never written to disk.
    pub offers: Vec<Offer>,
}

impl Keyring {
    pub fn load(core: &Core) -> Result<Keyring, StoreError> {
        let mut keyring = Keyring { devices: HashMap::new(), offers: Vec::new() };
        for Row { device, secret } in core.store.all(KEYS)? {
            let standing = core.device(&device.name)?.filter(|current| *current == device);
            let key = Key::new(&secret);
            keyring.devices.insert(key.id(), (key.into(), standing));
        }
        Ok(keyring)
    }

    pub fn add(&mut self, core: &mut Core, device: Device, secret: Bits) {
        let key = Key::new(&secret);
        core.store.put(KEYS, &key.id().to_string(), &Row { device: device.clone(), secret });
        self.devices.insert(key.id(), (key.into(), Some(device)));
    }

    pub fn revoke(&mut self, name: &DeviceName) {
        for (_, device) in self.devices.values_mut() {
            device.take_if(|device| device.name == *name);
        }
    }

    /// The keys of the devices that may read `workspace`.
    pub fn readers(&self, workspace: &WorkspaceId) -> Vec<Arc<Key>> {
        let reads = |device: &Option<Device>| device.iter().any(|it| it.reaches(workspace));
        self.devices.values().filter(|(_, it)| reads(it)).map(|(key, _)| key.clone()).collect()
    }

    pub fn revoked(&self) -> Vec<KeyId> {
        self.devices.iter().filter(|(_, (_, it))| it.is_none()).map(|(id, _)| *id).collect()
    }

    pub fn find(&self, id: KeyId) -> Option<(Arc<Key>, Holder)> {
        if let Some((key, device)) = self.devices.get(&id) {
            return Some((key.clone(), device.clone().map_or(Holder::Revoked, Holder::Device)));
        }
        let offer = self.offers.iter().find(|offer| offer.key.id() == id)?;
        Some((offer.key.clone(), Holder::Invited))
    }
}

impl super::Shared {
    /// Opens what was published to the host on `topic`.
    pub(super) fn open(&self, topic: &str, payload: &[u8]) -> Opened {
        let Some(envelope) = Envelope::parse(payload) else { return Opened::Unsealed };
        let Some((key, holder)) = self.keyring.lock().find(envelope.key) else {
            return Opened::Foreign;
        };
        match key.open(Direction::ToHost, topic, &envelope) {
            Some(plain) => Opened::Genuine { key, holder, plain },
            None => Opened::Forged,
        }
    }
}

impl Core {
    /// Whether `device` was paired through a broker, which can send its messages again.
    pub(crate) fn seals(&self, device: &Device) -> Result<bool, StoreError> {
        Ok(self.store.all(KEYS)?.iter().any(|row| row.device == *device))
    }
}
