//! Typed, ordered rows in one redb file, committed in groups.
//!
//! A message touches half a dozen indexes. Updating each B-tree at every commit would cost more
//! as history grows, so a commit appends its writes to a short journal instead, and they stay in
//! memory, laid over the rows. Every so often a commit folds the overlay into the rows. Either
//! kind of commit is one redb transaction and one fsync.

mod disk;
mod error;
mod scrub;
mod table;
#[cfg(test)]
mod tests;
#[cfg(test)]
pub(crate) mod unreliable;

use std::{
    collections::BTreeMap,
    mem,
    ops::{Bound, RangeBounds},
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::{Either, EitherOrBoth, Itertools};
use redb::{ReadableTable, StorageBackend};
use serde::{Serialize, de::DeserializeOwned};

use disk::{Disk, Rows};
pub use error::{Fault, StoreError};
pub use table::{Key, Table};

/// The version of the file's layout and of every row in it.
pub const FORMAT: u64 = 1;

/// A commit folds once the overlay or the journal has this many rows, or this many bytes were
/// written. Higher numbers make folds rarer and longer.
const FOLD_ROWS: usize = 1024;
const FOLD_BYTES: usize = 1 << 20;

/// Writes that are not yet in the rows. None stands for a removal.
type Overlay = BTreeMap<Arc<[u8]>, Option<Vec<u8>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

pub struct Store {
    path: PathBuf,
    connect: Box<dyn Fn() -> Result<Disk, Fault> + Send>,
    /// What went wrong, from a failed commit until [`Store::reopen`] succeeds.
    open: Result<(Rows, Disk), Fault>,
    overlay: Overlay,
    overlay_bytes: usize,
    uncommitted: Vec<Arc<[u8]>>,
}

impl Store {
    /// Opens the store at `path`, or makes it, and locks out other processes until dropped.
    pub fn open(path: &Path) -> Result<Store, StoreError> {
        let file = path.to_owned();
        Store::new(path, move || Disk::open(&file))
    }

    /// Opens a store on storage other than a file. `backend` is called at each opening.
    pub fn with_backend<B: StorageBackend>(
        backend: impl Fn() -> B + Send + 'static,
    ) -> Result<Store, StoreError> {
        Store::new(Path::new("(in memory)"), move || Disk::open_backend(backend()))
    }

    fn new(
        path: &Path,
        connect: impl Fn() -> Result<Disk, Fault> + Send + 'static,
    ) -> Result<Store, StoreError> {
        let mut store = Store {
            path: path.to_owned(),
            connect: Box::new(connect),
            open: Err(Fault::Locked),
            overlay: Overlay::new(),
            overlay_bytes: 0,
            uncommitted: Vec::new(),
        };
        store.reopen()?;
        Ok(store)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails from a failed commit until the store is reopened.
    pub fn check(&self) -> Result<(), StoreError> {
        self.rows().map(drop)
    }

    /// Goes back to what is on disk. redb needs this after a failed write.
    pub fn reopen(&mut self) -> Result<(), StoreError> {
        // The old handle holds the file's lock.
        self.open = Err(Fault::Locked);
        self.uncommitted.clear();
        self.open = (self.connect)().and_then(|mut disk| {
            self.overlay = disk.read_journal()?;
            self.overlay_bytes = self.overlay.values().flatten().map(Vec::len).sum();
            Ok((disk.rows()?, disk))
        });
        self.check()
    }

    pub fn get<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        key: &K,
    ) -> Result<Option<V>, StoreError> {
        let (rows, key) = (self.rows()?, table.key(key));
        match self.overlay.get(&*key) {
            Some(value) => value.as_deref().map(|value| self.decode(table, value)).transpose(),
            None => {
                let value = rows.get(&*key).map_err(|error| self.fail(error))?;
                value.map(|value| self.decode(table, value.value())).transpose()
            }
        }
    }

    /// Reads a row that another row refers to, so that its absence is damage.
    pub fn need<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        key: &K,
    ) -> Result<V, StoreError> {
        let missing = || self.fail(Fault::Damaged(format!("a '{}' row is missing", table.name())));
        self.get(table, key)?.ok_or_else(missing)
    }

    /// The values whose keys are in `range`, read as they are asked for.
    pub fn scan<'a, K: Key, V: DeserializeOwned, R: RangeBounds<K>>(
        &'a self,
        table: Table<'a, K, V>,
        range: R,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<V, StoreError>> + use<'a, K, V, R>, StoreError> {
        let [low, high] = table.bounds(range.start_bound(), range.end_bound());
        let bounds = ordered(low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice));
        let folded = self.rows()?.range(bounds).map_err(|error| self.fail(error))?;
        let recent = self.overlay.range::<[u8], _>(bounds);

        let merged = in_order(folded, order).merge_join_by(in_order(recent, order), move |a, b| {
            match (a, order) {
                (Ok((key, _)), Order::Ascending) => key.value().cmp(b.0),
                (Ok((key, _)), Order::Descending) => key.value().cmp(b.0).reverse(),
                (Err(_), _) => std::cmp::Ordering::Less,
            }
        });
        Ok(merged.filter_map(move |row| match row {
            EitherOrBoth::Left(Err(error)) => Some(Err(self.fail(error))),
            EitherOrBoth::Left(Ok((_, value))) => Some(self.decode(table, value.value())),
            EitherOrBoth::Right((_, value)) | EitherOrBoth::Both(_, (_, value)) => {
                value.as_deref().map(|value| self.decode(table, value))
            }
        }))
    }

    /// Every value of a table that is known to be small.
    pub fn all<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
    ) -> Result<Vec<V>, StoreError> {
        self.scan(table, .., Order::Ascending)?.collect()
    }

    /// Writes a row. Reads see it at once; it is durable after the next commit. Nothing undoes a
    /// single write, so an operation does all that can fail before its first.
    pub fn put<K: Key, V: Serialize>(&mut self, table: Table<K, V>, key: &K, value: &V) {
        self.write(table.key(key), Some(mship_protocol::to_json(value)));
    }

    pub fn remove<K: Key, V>(&mut self, table: Table<K, V>, key: &K) {
        self.write(table.key(key), None);
    }

    fn write(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        let key: Arc<[u8]> = key.into();
        self.overlay_bytes += key.len() + value.as_ref().map_or(0, Vec::len);
        self.uncommitted.push(key.clone());
        self.overlay.insert(key, value);
    }

    /// How much memory writes have taken since the last fold.
    pub fn buffered_bytes(&self) -> usize {
        self.overlay_bytes
    }

    /// Makes every write since the last commit durable, or none. After a failure, the store
    /// refuses everything until it is reopened.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        if !self.uncommitted.is_empty() {
            let open = mem::replace(&mut self.open, Err(Fault::Locked));
            self.open = open.and_then(|(rows, mut disk)| {
                // A reader would keep redb from reusing the pages that this commit frees.
                drop(rows);
                self.write_out(&mut disk)?;
                Ok((disk.rows()?, disk))
            });
        }
        self.check()
    }

    fn write_out(&mut self, disk: &mut Disk) -> Result<(), Fault> {
        let mut keys = mem::take(&mut self.uncommitted);
        if self.overlay.len() >= FOLD_ROWS
            || self.overlay_bytes >= FOLD_BYTES
            || disk.journal_entries >= FOLD_ROWS as u64
        {
            self.overlay_bytes = 0;
            return disk.fold(&mem::take(&mut self.overlay));
        }
        keys.sort_unstable();
        keys.dedup();
        disk.append(keys.iter().map(|key| (&**key, self.overlay[key].as_deref())).collect())
    }

    fn rows(&self) -> Result<&Rows, StoreError> {
        self.open.as_ref().map(|(rows, _)| rows).map_err(|fault| self.fail(fault.clone()))
    }

    fn decode<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        value: &[u8],
    ) -> Result<V, StoreError> {
        serde_json::from_slice(value).map_err(|error| {
            self.fail(Fault::Damaged(format!("a '{}' row: {error}", table.name())))
        })
    }

    fn fail(&self, fault: impl Into<Fault>) -> StoreError {
        fault.into().at(&self.path)
    }
}

type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// Turns a backward range, which a client can ask for and `BTreeMap` panics on, into an empty one.
fn ordered<'a>(low: Bound<&'a [u8]>, high: Bound<&'a [u8]>) -> Bounds<'a> {
    use Bound::{Excluded, Included};
    match (low, high) {
        (Included(a), Included(b)) if a == b => (low, high),
        (Included(a) | Excluded(a), Included(b) | Excluded(b)) if a >= b => {
            (Included(a), Excluded(a))
        }
        _ => (low, high),
    }
}

fn in_order<I: DoubleEndedIterator>(items: I, order: Order) -> impl Iterator<Item = I::Item> {
    match order {
        Order::Ascending => Either::Left(items),
        Order::Descending => Either::Right(items.rev()),
    }
}
