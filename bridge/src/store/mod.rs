//! Typed, ordered rows in one redb file, committed in groups. It knows nothing of mailboxes.
//!
//! A message touches half a dozen indexes. Updating each B-tree at every commit would cost more
//! as history grows, so a commit appends its writes to a short journal instead, and they stay in
//! memory as an overlay on the rows. Every so often a commit folds the overlay into the rows.
//! Either kind of commit is one redb transaction and one fsync.

mod checksum;
mod copy;
mod disk;
mod error;
mod file;
mod folded;
mod mark;
mod remains;
mod rows;
mod table;
#[cfg(test)]
mod tests;
#[cfg(test)]
pub(crate) mod unreliable;

use std::{fs, mem, ops::Deref, path::Path, sync::Arc};

use mship_protocol::{RunId, requests::store::IncidentKind};
use serde::{Serialize, de::DeserializeOwned};

use copy::Rewrite;
use disk::{Disk, Overlay, Write};
pub use error::{StoreError, StoreErrorKind};
use file::{Draft, StoreFile};
use folded::Folded;
pub use remains::Remains;
pub use rows::{Order, Rows};
pub use table::{Key, Table};

/// A commit folds once the overlay or the journal has this many rows, or this many bytes were
/// written. Higher numbers make folds rarer and longer.
const FOLD_ROWS: usize = if cfg!(feature = "no-journal") { 0 } else { 1024 };
const FOLD_BYTES: usize = 1 << 20;

/// Rewrites the rows of one format into those of the next.
pub type Migration = fn(&mut Store) -> Result<(), StoreError>;

/// Where the store is kept: in a file, or for tests in memory.
trait Medium: Send {
    /// Returns the database and its journal. `latest` is the highest format that is known.
    fn open(&mut self, latest: u64) -> Result<(Disk, Overlay), StoreErrorKind>;
    fn take_incident(&mut self) -> Option<IncidentKind>;
    /// Fails if the commit must not be acknowledged.
    fn after_commit(&mut self, commits: u64) -> Result<(), StoreErrorKind>;
    fn replace(&mut self, draft: Draft) -> Result<(), StoreErrorKind>;
    fn close(&mut self, disk: Disk) -> Result<(), StoreErrorKind>;
}

/// The writing side of the store. It dereferences to the [`Rows`], uncommitted writes included.
pub struct Store {
    rows: Rows,
    /// None from a failed commit until [`Store::reopen`] succeeds.
    disk: Option<Disk>,
    medium: Box<dyn Medium>,
    run: RunId,
    rewrite: Option<Rewrite>,
    overlay_bytes: usize,
    /// The key of each write since the last commit, and the overlay entry that it replaced.
    undo_log: Vec<(Arc<[u8]>, Option<Write>)>,
}

/// A point between two commits that the store can go back to.
pub struct Savepoint(usize);

impl Deref for Store {
    type Target = Rows;

    fn deref(&self) -> &Rows {
        &self.rows
    }
}

impl Store {
    /// Opens the store at `path`, or makes it, and locks out other processes until dropped.
    pub fn open(path: &Path, migrations: &[Migration]) -> Result<Store, StoreError> {
        let file = StoreFile::lock(path, latest_format(migrations));
        let file = file.map_err(|kind| StoreError { path: path.to_owned(), kind })?;
        Store::new(path, Box::new(file), migrations)
    }

    /// The due migrations and the new format number are one commit, so a crash keeps the old format.
    fn new(
        path: &Path,
        medium: Box<dyn Medium>,
        migrations: &[Migration],
    ) -> Result<Store, StoreError> {
        let (rows, undo_log) = (Rows::closed(path, latest_format(migrations)), Vec::new());
        let mut store = Store {
            rows,
            disk: None,
            medium,
            run: RunId::random(),
            rewrite: None,
            overlay_bytes: 0,
            undo_log,
        };
        store.reopen()?;
        let found = store.disk.as_ref().map_or(store.format, |disk| disk.format);
        for migrate in &migrations[found as usize - 1..] {
            migrate(&mut store)?;
        }
        if found < store.format {
            store.write_out(true)?;
        }
        Ok(store)
    }

    /// Goes back to what is on disk. redb needs this after a failed write.
    pub fn reopen(&mut self) -> Result<(), StoreError> {
        // The old handles hold the file's lock.
        self.set_disk(Err(StoreErrorKind::Locked)).ok();
        self.finish_rewrite(true).ok();
        self.undo_log.clear();
        let disk = self.medium.open(self.rows.format).map(|(disk, journal)| {
            self.overlay_bytes = journal.values().flat_map(Write::value).map(<[u8]>::len).sum();
            self.rows.overlay = Arc::new(journal);
            disk
        });
        self.set_disk(disk)
    }

    /// Differs for each time that the store is opened.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// Returns what opening the store has shown of its past. The next commit must deal with it.
    pub fn take_incident(&mut self) -> Option<IncidentKind> {
        self.medium.take_incident()
    }

    fn set_disk(&mut self, disk: Result<Disk, StoreErrorKind>) -> Result<(), StoreError> {
        let folded =
            disk.as_ref().map_err(Clone::clone).and_then(|disk| Folded::new(&disk.database));
        self.rows.folded = folded.map(Arc::new);
        self.disk = disk.ok();
        self.check()
    }

    /// Writes a row. Reads see it at once; it is durable after the next commit.
    pub fn put<K: Key, V: Serialize>(&mut self, table: Table<K, V>, key: &K, value: &V) {
        self.write(table.key(key), Write::Put(mship_protocol::to_json(value).into()));
    }

    /// Reads a row, which `make` provides if there is none.
    pub fn get_or_put<K: Key, V: Serialize + DeserializeOwned>(
        &mut self,
        table: Table<K, V>,
        key: &K,
        make: impl FnOnce() -> V,
    ) -> Result<V, StoreError> {
        Ok(self.get(table, key)?.unwrap_or_else(|| {
            let value = make();
            self.put(table, key, &value);
            value
        }))
    }

    pub fn remove<K: Key, V>(&mut self, table: Table<K, V>, key: &K) {
        self.write(table.key(key), Write::Remove);
    }

    /// Gives each row of `table`, in every workspace, the same value. This is for migrations.
    pub fn overwrite_all<K: Key, V: Serialize>(
        &mut self,
        table: Table<K, V>,
        value: &V,
    ) -> Result<(), StoreError> {
        for key in self.keys_named(table.name())? {
            self.write(key, Write::Put(mship_protocol::to_json(value).into()));
        }
        Ok(())
    }

    fn write(&mut self, key: Vec<u8>, write: Write) {
        let key: Arc<[u8]> = key.into();
        self.overlay_bytes += key.len() + write.value().map_or(0, <[u8]>::len);
        let replaced = Arc::make_mut(&mut self.rows.overlay).insert(key.clone(), write);
        self.undo_log.push((key, replaced));
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.undo_log.len())
    }

    /// Undoes every write since `savepoint`.
    pub fn roll_back(&mut self, savepoint: Savepoint) {
        for (key, replaced) in self.undo_log.drain(savepoint.0..).rev() {
            let overlay = Arc::make_mut(&mut self.rows.overlay);
            match replaced {
                Some(write) => overlay.insert(key, write),
                None => overlay.remove(&key),
            };
        }
    }

    /// How much memory writes have taken since the last fold.
    pub fn buffered_bytes(&self) -> usize {
        self.overlay_bytes
    }

    /// Makes every write since the last commit durable, or none. After a failure, the store
    /// refuses everything until it is reopened.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        if self.undo_log.is_empty() { self.check() } else { self.write_out(false) }
    }

    fn write_out(&mut self, must_fold: bool) -> Result<(), StoreError> {
        let mut keys: Vec<_> = self.undo_log.drain(..).map(|(key, _)| key).collect();
        keys.sort_unstable();
        keys.dedup();
        let Some(mut disk) = self.disk.take() else { return self.check() };
        // An open read transaction would keep redb from reusing the pages that this commit frees.
        self.rows.folded = Err(StoreErrorKind::Locked);
        let overlay = &mut self.rows.overlay;
        if let Some(rewrite) = &mut self.rewrite {
            rewrite.note(&keys, overlay);
        }
        let is_full = overlay.len().max(disk.journal_entries as usize) >= FOLD_ROWS
            || self.overlay_bytes >= FOLD_BYTES;
        let written = if is_full || must_fold {
            self.overlay_bytes = 0;
            let overlay = mem::take(overlay);
            disk.fold(&overlay, self.rows.format)
        } else {
            disk.append(&keys, overlay)
        };
        let written = written.and_then(|()| self.medium.after_commit(disk.commits));
        self.set_disk(written.map(|()| disk))
    }

    pub fn file_bytes(&self) -> Result<u64, StoreError> {
        Ok(fs::metadata(self.path()).map_err(|error| self.fail(error))?.len())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.rows.folded = Err(StoreErrorKind::Locked);
        if let Some(disk) = self.disk.take() {
            // Every commit is on disk, so at worst the next opening takes this for a crash.
            self.medium.close(disk).ok();
        }
    }
}

fn latest_format(migrations: &[Migration]) -> u64 {
    migrations.len() as u64 + 1
}
