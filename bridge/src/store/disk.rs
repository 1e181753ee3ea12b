//! The redb database in the file: its tables, its format version and its two kinds of commit.

use std::{collections::BTreeMap, mem, sync::Arc};

use redb::{Builder, Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use super::{StoreErrorKind, checksum, error::catch_damage};

/// Writes that are not yet in the rows.
pub type Overlay = BTreeMap<Arc<[u8]>, Write>;
/// A key and its new value, which is empty if the key was removed. Without checksums it is none then.
type JournalWrite<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone)]
pub enum Write {
    Put(Arc<[u8]>),
    Remove,
}

impl Write {
    pub fn value(&self) -> Option<&[u8]> {
        match self {
            Write::Put(value) => Some(value),
            Write::Remove => None,
        }
    }
}

pub const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
const JOURNAL: TableDefinition<u64, Vec<JournalWrite>> = TableDefinition::new("journal");
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const FORMAT: &str = "format";
/// How many commits there were up to the last fold. A store without it has no checksums either.
const COMMITS: &str = "commits";

/// redb's page cache, which is most of what a large store costs in memory.
pub const CACHE_BYTES: usize = 32 << 20;

pub struct Disk {
    pub database: Arc<Database>,
    pub format: u64,
    pub has_checksums: bool,
    pub commits: u64,
    pub journal_entries: u64,
}

impl Disk {
    /// Makes an empty store in `backend`.
    pub fn create(backend: impl StorageBackend, format: u64) -> Result<Disk, StoreErrorKind> {
        let database = builder().create_with_backend(backend)?;
        let transaction = database.begin_write()?;
        transaction.open_table(META)?.insert(FORMAT, format)?;
        transaction.open_table(META)?.insert(COMMITS, 0)?;
        transaction.open_table(ROWS)?;
        transaction.open_table(JOURNAL)?;
        transaction.commit()?;
        Disk::new(database, format)
    }

    /// `latest` is the highest format that the caller knows.
    pub fn open(backend: impl StorageBackend, latest: u64) -> Result<Disk, StoreErrorKind> {
        catch_damage(|| Disk::new(builder().create_with_backend(backend)?, latest))
    }

    fn new(database: Database, latest: u64) -> Result<Disk, StoreErrorKind> {
        let (format, commits) = read_meta(&database, latest)?;
        let (has_checksums, commits) = (commits.is_some(), commits.unwrap_or(0));
        Ok(Disk { database: database.into(), format, has_checksums, commits, journal_entries: 0 })
    }

    /// The writes since the last fold. Call this once, after opening.
    pub fn read_journal(&mut self) -> Result<Overlay, StoreErrorKind> {
        catch_damage(|| {
            let mut overlay = Overlay::new();
            for entry in self.database.begin_read()?.open_table(JOURNAL)?.iter()? {
                let (number, writes) = entry?;
                if number.value() != self.journal_entries {
                    return Err(StoreErrorKind::Damaged("its journal has a gap".into()));
                }
                self.journal_entries += 1;
                self.commits += 1;
                for (key, stored) in writes.value() {
                    let stored = stored.unwrap_or_default();
                    let value =
                        if self.has_checksums { checksum::check(key, stored)? } else { stored };
                    let write =
                        if value.is_empty() { Write::Remove } else { Write::Put(value.into()) };
                    overlay.insert(key.into(), write);
                }
            }
            Ok(overlay)
        })
    }

    /// Makes the writes of `keys` in `overlay` durable as one journal entry.
    pub fn append(&mut self, keys: &[Arc<[u8]>], overlay: &Overlay) -> Result<(), StoreErrorKind> {
        let stored = |key: &Arc<[u8]>| checksum::add(key, overlay[key].value().unwrap_or_default());
        let values: Vec<_> = keys.iter().map(stored).collect();
        let writes: Vec<_> =
            keys.iter().zip(&values).map(|(key, it)| (&**key, Some(&**it))).collect();
        catch_damage(|| {
            let transaction = self.database.begin_write()?;
            transaction.open_table(JOURNAL)?.insert(self.journal_entries, writes)?;
            self.journal_entries += 1;
            self.commits += 1;
            Ok(transaction.commit()?)
        })
    }

    /// Makes `overlay` durable in the rows, and empties the journal, which it includes.
    pub fn fold(&mut self, overlay: &Overlay, format: u64) -> Result<(), StoreErrorKind> {
        catch_damage(|| {
            let transaction = self.database.begin_write()?;
            let mut rows = transaction.open_table(ROWS)?;
            for (key, write) in overlay {
                match write {
                    Write::Put(value) => rows.insert(&**key, &*checksum::add(key, value))?,
                    Write::Remove => rows.remove(&**key)?,
                };
            }
            drop(rows);
            if mem::take(&mut self.journal_entries) > 0 {
                transaction.delete_table(JOURNAL)?;
                transaction.open_table(JOURNAL)?;
            }
            self.format = format;
            self.commits += 1;
            transaction.open_table(META)?.insert(FORMAT, format)?;
            transaction.open_table(META)?.insert(COMMITS, self.commits)?;
            Ok(transaction.commit()?)
        })
    }
}

pub fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// The format, and the number of commits if the store counts them.
pub fn read_meta(
    database: &impl ReadableDatabase,
    latest: u64,
) -> Result<(u64, Option<u64>), StoreErrorKind> {
    let meta = database.begin_read()?.open_table(META)?;
    match meta.get(FORMAT)?.map(|format| format.value()) {
        Some(found) if found > latest => Err(StoreErrorKind::Newer { found, latest }),
        Some(found @ 1..) => Ok((found, meta.get(COMMITS)?.map(|commits| commits.value()))),
        _ => Err(StoreErrorKind::Damaged("it has no format version".into())),
    }
}
