//! Storage for tests that loses power and runs out of room.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use mship_protocol::requests::store::IncidentKind;
use redb::{BackendError, StorageBackend};

use super::{Disk, Draft, Migration, Overlay, Store, StoreError, StoreErrorKind};

#[derive(Clone, Debug, Default)]
pub struct Unreliable(Arc<Mutex<Medium>>);

#[derive(Debug, Default)]
struct Medium {
    /// What reads see.
    live: Vec<u8>,
    /// What is sure to survive a power cut.
    synced: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    /// How many more writes and syncs succeed.
    allowance: Option<usize>,
    syncs: usize,
}

impl Unreliable {
    pub fn open(&self) -> Store {
        self.open_with(crate::schema::MIGRATIONS).unwrap()
    }

    pub fn open_with(&self, migrations: &[Migration]) -> Result<Store, StoreError> {
        Store::new("(in memory)".as_ref(), Box::new(self.clone()), migrations)
    }

    /// Another disk with the same bytes, but for one bit.
    pub fn with_flipped_bit(&self, bit: usize) -> Unreliable {
        let mut live = self.bytes();
        live[bit / 8] ^= 1 << (bit % 8);
        Unreliable(Arc::new(Mutex::new(Medium { live, ..Medium::default() })))
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.medium().live.clone()
    }

    /// Makes writing fail after so many more operations, or with none, work again.
    pub fn allow(&self, operations: Option<usize>) {
        self.medium().allowance = operations;
    }

    pub fn syncs(&self) -> usize {
        self.medium().syncs
    }

    /// Cuts the power under `user`. Of the unsynced writes, those that `luck` has a bit for land.
    pub fn cut_power(&self, user: impl Sized, luck: u64) {
        self.allow(Some(0));
        drop(user);
        let mut medium = self.medium();
        let Medium { synced, unsynced, .. } = &mut *medium;
        for (index, (at, data)) in unsynced.drain(..).enumerate() {
            if luck >> (index % 64) & 1 == 1 {
                synced.resize(synced.len().max(at + data.len()), 0);
                synced[at..][..data.len()].copy_from_slice(&data);
            }
        }
        let length = medium.live.len().max(medium.synced.len());
        medium.synced.resize(length, 0);
        medium.live = medium.synced.clone();
        medium.allowance = None;
    }

    fn medium(&self) -> MutexGuard<'_, Medium> {
        self.0.lock().unwrap()
    }

    fn writable(&self) -> io::Result<MutexGuard<'_, Medium>> {
        let mut medium = self.medium();
        if let Some(left) = &mut medium.allowance {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(medium)
    }
}

impl super::Medium for Unreliable {
    fn open(&mut self, latest: u64) -> Result<(Disk, Overlay), StoreErrorKind> {
        let is_new = self.medium().live.is_empty();
        let mut disk = if is_new {
            Disk::create(self.clone(), latest)
        } else {
            Disk::open(self.clone(), latest)
        }?;
        let journal = disk.read_journal()?;
        Ok((disk, journal))
    }

    fn take_incident(&mut self) -> Option<IncidentKind> {
        None
    }

    fn after_commit(&mut self, _: u64) -> Result<(), StoreErrorKind> {
        Ok(())
    }

    fn replace(&mut self, _: Draft) -> Result<(), StoreErrorKind> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }

    fn close(&mut self, disk: Disk) -> Result<(), StoreErrorKind> {
        super::error::catch_damage(|| {
            drop(disk);
            Ok(())
        })
    }
}

impl StorageBackend for Unreliable {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.medium().live.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let medium = self.medium();
        let bytes = medium.live.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
        out.copy_from_slice(bytes.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.writable()?.live.resize(length as usize, 0);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut medium = self.writable()?;
        medium.synced = medium.live.clone();
        medium.unsynced.clear();
        medium.syncs += 1;
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut medium = self.writable()?;
        medium.live[offset as usize..][..data.len()].copy_from_slice(data);
        medium.unsynced.push((offset as usize, data.to_vec()));
        Ok(())
    }
}
