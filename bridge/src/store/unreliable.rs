//! Storage for tests that loses power and runs out of room.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use redb::{BackendError, StorageBackend};

use super::{Disk, Migration, Store, StoreError};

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
        let medium = self.clone();
        let connect = move |format| Disk::open_backend(medium.clone(), format);
        Store::new("(in memory)".as_ref(), Box::new(connect), migrations)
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

impl StorageBackend for Unreliable {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.medium().live.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        out.copy_from_slice(&self.medium().live[offset as usize..][..out.len()]);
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
