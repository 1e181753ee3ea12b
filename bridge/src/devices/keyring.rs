//! The keys of paired devices and of open invitations, by the id that a sealed payload names.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use mship_protocol::{
    Device, DeviceName, Generation, WorkspaceId,
    seal::{Direction, Envelope, Form, Key, KeyId, Nonce, Preferences, SecretKey},
};
use parking_lot::Mutex;

use super::offers::Offers;
use crate::{
    Core, Now,
    schema::{DeviceKey, GENERATION, KEYS},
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

/// Someone for whom payloads are sealed.
#[derive(Clone)]
pub struct Reader {
    pub key: Arc<Key>,
    pub preferences: Preferences,
}

/// What a payload turned out to be.
pub enum Opened {
    Unsealed,
    /// Sealed with a key that this host does not have, perhaps for another host.
    Foreign,
    /// It names one of our keys, but was not sealed with it for this topic.
    Forged,
    Genuine {
        reader: Reader,
        holder: Holder,
        form: Form,
        nonce: Nonce,
        plain: Vec<u8>,
    },
}

/// Only the writer changes it. Links read it from any thread.
#[derive(Default)]
pub struct Keyring {
    devices: Mutex<BTreeMap<KeyId, (Reader, Holder)>>,
    generation: Mutex<Option<Generation>>,
    /// The keys whose messages must name it.
    need_generation: Mutex<BTreeSet<KeyId>>,
    pub(super) offers: Mutex<Offers>,
    /// When each device last asked for the list of agents.
    watchers: Mutex<HashMap<DeviceName, Now>>,
}

impl Keyring {
    /// Opens what was published to the host on `topic`.
    pub fn open(&self, topic: &str, payload: &[u8]) -> Opened {
        let Some(envelope) = Envelope::parse(payload) else { return Opened::Unsealed };
        let device = self.devices.lock().get(&envelope.key).cloned();
        let invited = || {
            let key = self.offers.lock().key(envelope.key)?;
            Some((Reader { key, preferences: Preferences::default() }, Holder::Invited))
        };
        let Some((reader, holder)) = device.or_else(invited) else { return Opened::Foreign };
        let Envelope { form, nonce, .. } = envelope;
        match reader.key.open(Direction::ToHost, topic, &envelope) {
            Some(plain) => Opened::Genuine { reader, holder, form, nonce, plain },
            None => Opened::Forged,
        }
    }

    pub fn generation(&self) -> Option<Generation> {
        self.generation.lock().clone()
    }

    /// Whether a message under `key` that names `generation` could be a replay of a forgotten one.
    pub fn is_stale(&self, key: KeyId, generation: Option<Generation>) -> bool {
        match generation {
            Some(_) => generation != self.generation(),
            None => self.need_generation.lock().contains(&key),
        }
    }

    /// The devices that may read `workspace`.
    pub fn readers(&self, workspace: &WorkspaceId) -> Vec<Reader> {
        self.select(|holder| matches!(holder, Holder::Device(device) if device.reaches(workspace)))
    }

    /// Those of them that are looking at agents.
    pub fn watchers(&self, workspace: &WorkspaceId, now: Now) -> Vec<Reader> {
        let watchers = self.watchers.lock();
        let is_looking = |it: &Device| {
            watchers.get(&it.name).is_some_and(|asked| now.remaining(WATCH_TIME, *asked).is_some())
        };
        self.select(|holder| matches!(holder, Holder::Device(it) if it.reaches(workspace) && is_looking(it)))
    }

    pub(crate) fn note_watching(&self, device: &Device, now: Now) {
        self.watchers.lock().insert(device.name.clone(), now);
    }

    pub fn revoked(&self) -> Vec<Reader> {
        self.select(|holder| *holder == Holder::Revoked)
    }

    /// Whether `device` was paired through a broker, which can replay its messages.
    pub(crate) fn has_key(&self, device: &Device) -> bool {
        !self.select(|holder| matches!(holder, Holder::Device(it) if it == device)).is_empty()
    }

    fn select(&self, is_wanted: impl Fn(&Holder) -> bool) -> Vec<Reader> {
        let devices = self.devices.lock();
        devices.values().filter(|(_, holder)| is_wanted(holder)).map(|it| it.0.clone()).collect()
    }

    /// Adds a key, or replaces what is known of it.
    pub fn insert(&self, reader: Reader, holder: Holder) {
        self.devices.lock().insert(reader.key.id(), (reader, holder));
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
    pub(crate) fn load_keys(&mut self) -> Result<(), StoreError> {
        let (mut devices, mut need_generation) = (BTreeMap::new(), BTreeSet::new());
        for row in self.store.all(KEYS)? {
            let needs_generation = row.needs_generation;
            let entry = self.keyring_entry(row)?;
            need_generation.extend(needs_generation.then(|| entry.0.key.id()));
            devices.insert(entry.0.key.id(), entry);
        }
        *self.keyring.devices.lock() = devices;
        *self.keyring.need_generation.lock() = need_generation;
        let generation = self.store.get_or_put(GENERATION, &(), Generation::random)?;
        *self.keyring.generation.lock() = Some(generation);
        // A device that took an invitation may not be on disk, so its result must not be repeated.
        self.keyring.offers.lock().drop_taken();
        Ok(())
    }

    /// After a restore, a broker could replay the sealed messages whose ids have been forgotten.
    /// This makes them stale, once the keys are loaded again.
    pub(crate) fn begin_generation(&mut self) -> Result<(), StoreError> {
        self.store.put(GENERATION, &(), &Generation::random());
        for row in self.store.all(KEYS)? {
            self.save_key(DeviceKey { needs_generation: true, ..row })?;
        }
        Ok(())
    }

    pub(super) fn add_key(&mut self, device: Device, secret: SecretKey) -> Result<(), StoreError> {
        self.save_key(DeviceKey {
            device,
            secret,
            preferences: Preferences::default(),
            needs_generation: false,
        })
    }

    pub fn save_preferences(&mut self, id: KeyId, new: Preferences) -> Result<(), StoreError> {
        let Some(row) = self.store.get(KEYS, &id.to_string())? else { return Ok(()) };
        self.save_key(DeviceKey { preferences: new, ..row })
    }

    fn save_key(&mut self, row: DeviceKey) -> Result<(), StoreError> {
        self.store.put(KEYS, &Key::new(&row.secret).id().to_string(), &row);
        let (reader, holder) = self.keyring_entry(row)?;
        self.keyring.insert(reader, holder);
        Ok(())
    }

    fn keyring_entry(&self, row: DeviceKey) -> Result<(Reader, Holder), StoreError> {
        let DeviceKey { device, secret, preferences, .. } = row;
        let current = self.device(&device.name)?.filter(|current| *current == device);
        let reader = Reader { key: Key::new(&secret).into(), preferences };
        Ok((reader, current.map_or(Holder::Revoked, Holder::Device)))
    }
}
