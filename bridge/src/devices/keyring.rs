//! The keys of paired devices and of open invitations, by the id that a sealed payload names.

use std::{collections::HashMap, sync::Arc, time::Duration};

use mship_protocol::{
    Device, DeviceName, WorkspaceId,
    seal::{Direction, Envelope, Key, KeyId, SecretKey},
};
use parking_lot::Mutex;

use super::offers::Offers;
use crate::{
    Core, Now,
    schema::{DeviceKey, KEYS},
    store::StoreError,
};

/// How long after asking for the agents a device is sent their activity.
const WATCH_TIME: Duration = Duration::from_mins(2);

#[derive(Clone, PartialEq)]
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

/// Only the writer changes it. Links read it from any thread.
#[derive(Default)]
pub struct Keyring {
    devices: Mutex<HashMap<KeyId, (Arc<Key>, Holder)>>,
    pub(super) offers: Mutex<Offers>,
    /// When each device last asked for the list of agents.
    watchers: Mutex<HashMap<DeviceName, Now>>,
}

impl Keyring {
    /// Opens what was published to the host on `topic`.
    pub fn open(&self, topic: &str, payload: &[u8]) -> Opened {
        let Some(envelope) = Envelope::parse(payload) else { return Opened::Unsealed };
        let device = self.devices.lock().get(&envelope.key).cloned();
        let invited = || Some((self.offers.lock().key(envelope.key)?, Holder::Invited));
        let Some((key, holder)) = device.or_else(invited) else { return Opened::Foreign };
        match key.open(Direction::ToHost, topic, &envelope) {
            Some(plain) => Opened::Genuine { key, holder, plain },
            None => Opened::Forged,
        }
    }

    /// The keys of the devices that may read `workspace`.
    pub fn readers(&self, workspace: &WorkspaceId) -> Vec<Arc<Key>> {
        self.keys(|holder| matches!(holder, Holder::Device(device) if device.reaches(workspace)))
    }

    /// Those of them that are looking at agents.
    pub fn watchers(&self, workspace: &WorkspaceId, now: Now) -> Vec<Arc<Key>> {
        let watchers = self.watchers.lock();
        let is_looking = |it: &Device| {
            watchers.get(&it.name).is_some_and(|asked| now.remaining(WATCH_TIME, *asked).is_some())
        };
        self.keys(|holder| matches!(holder, Holder::Device(it) if it.reaches(workspace) && is_looking(it)))
    }

    pub(crate) fn note_watching(&self, device: &Device, now: Now) {
        self.watchers.lock().insert(device.name.clone(), now);
    }

    pub fn revoked(&self) -> Vec<Arc<Key>> {
        self.keys(|holder| *holder == Holder::Revoked)
    }

    /// Whether `device` was paired through a broker, which can replay its messages.
    pub(crate) fn has_key(&self, device: &Device) -> bool {
        !self.keys(|holder| matches!(holder, Holder::Device(it) if it == device)).is_empty()
    }

    fn keys(&self, is_wanted: impl Fn(&Holder) -> bool) -> Vec<Arc<Key>> {
        let devices = self.devices.lock();
        devices.values().filter(|(_, holder)| is_wanted(holder)).map(|it| it.0.clone()).collect()
    }

    pub(super) fn revoke(&self, name: &DeviceName) {
        for (_, holder) in self.devices.lock().values_mut() {
            if matches!(holder, Holder::Device(device) if device.name == *name) {
                *holder = Holder::Revoked;
            }
        }
    }
}

impl Core {
    /// Makes the keyring agree with the store: at the start, and after a failed commit.
    pub(crate) fn load_keys(&self) -> Result<(), StoreError> {
        let mut devices = HashMap::new();
        for DeviceKey { device, secret } in self.store.all(KEYS)? {
            let current = self.device(&device.name)?.filter(|current| *current == device);
            let key = Key::new(&secret);
            devices.insert(key.id(), (key.into(), current.map_or(Holder::Revoked, Holder::Device)));
        }
        *self.keyring.devices.lock() = devices;
        // A device that took an invitation may not be on disk, so its result must not be repeated.
        self.keyring.offers.lock().drop_taken();
        Ok(())
    }

    pub(super) fn add_key(&mut self, device: Device, secret: SecretKey) {
        let key = Key::new(&secret);
        self.store.put(KEYS, &key.id().to_string(), &DeviceKey { device: device.clone(), secret });
        self.keyring.devices.lock().insert(key.id(), (key.into(), Holder::Device(device)));
    }
}
