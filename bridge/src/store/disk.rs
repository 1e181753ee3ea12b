//! The redb file: its tables, its format version, and opening it without doing harm.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io, mem,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    sync::Arc,
};

use redb::{
    Builder, Database, DatabaseError, ReadOnlyTable, ReadableDatabase, ReadableTable,
    TableDefinition, backends::FileBackend,
};

use super::StoreErrorKind;

/// Writes that are not yet in the rows.
pub(super) type Overlay = BTreeMap<Arc<[u8]>, Write>;
pub(super) type FoldedTable = ReadOnlyTable<&'static [u8], &'static [u8]>;
/// A key, and its new value or none if it was removed.
type JournalWrite<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone)]
pub(super) enum Write {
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

/// The rows as of the last fold.
pub(super) struct Folded {
    pub table: FoldedTable,
    /// Keeps the file open for a snapshot that outlives a rewrite.
    _database: Arc<Database>,
}

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
const JOURNAL: TableDefinition<u64, Vec<JournalWrite>> = TableDefinition::new("journal");

/// redb's page cache, which is most of what a large store costs in memory.
const CACHE_BYTES: usize = 32 << 20;

/// Files up to this size have every checksum verified when opened, at about 1 ms a megabyte.
/// redb verifies larger ones only after a crash.
const VERIFY_BYTES: u64 = 32 << 20;

pub(super) struct Disk {
    database: Arc<Database>,
    pub format: u64,
    pub journal_entries: u64,
}

impl Disk {
    /// Opens the file at `path`, or makes it. A file that is refused is not written to, except
    /// that redb must recover one left by a crash before anything can be read from it.
    pub fn open(path: &Path, latest: u64) -> Result<Disk, StoreErrorKind> {
        if !path.try_exists()? {
            create(path, latest)?;
        }
        let verify = fs::metadata(path)?.len() <= VERIFY_BYTES;
        match builder().set_check_integrity_on_open(verify).open_read_only(path) {
            Ok(database) => _ = read_format(&database, latest)?,
            Err(DatabaseError::RepairAborted) => {}
            Err(error) => return Err(error.into()),
        }
        let file = File::options().read(true).write(true).open(path)?;
        let opened = file.metadata()?.ino();
        let database = builder().create_with_backend(FileBackend::new(file))?;
        // The last holder may have put a rewritten file in this one's place.
        if fs::metadata(path)?.ino() != opened {
            return Err(StoreErrorKind::Locked);
        }
        Disk::new(database, latest)
    }

    /// Copies the live rows into a new file that takes the place of `path`. The old file's free
    /// pages, which still hold what was deleted, go with it.
    pub fn rewrite(
        path: &Path,
        rows: &FoldedTable,
        overlay: &Overlay,
        format: u64,
    ) -> Result<Disk, StoreErrorKind> {
        let draft = path.with_extension("new");
        let copy = || {
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(true).mode(0o600);
            let database =
                builder().create_with_backend(FileBackend::new(options.open(&draft)?))?;
            initialise(&database, format)?;
            let transaction = database.begin_write()?;
            let mut copied = transaction.open_table(ROWS)?;
            for row in rows.iter()? {
                let (key, value) = row?;
                if !overlay.contains_key(key.value()) {
                    copied.insert(key.value(), value.value())?;
                }
            }
            drop(copied);
            transaction.commit()?;
            let mut disk = Disk::new(database, format)?;
            disk.fold(overlay, format)?;
            fs::rename(&draft, path)?;
            Ok(disk)
        };
        copy().inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    #[cfg(test)]
    pub fn open_backend(
        backend: impl redb::StorageBackend,
        latest: u64,
    ) -> Result<Disk, StoreErrorKind> {
        let fresh = backend.len().map_err(|error| StoreErrorKind::Io(error.to_string()))? == 0;
        let database = builder().create_with_backend(backend)?;
        if fresh {
            initialise(&database, latest)?;
        }
        Disk::new(database, latest)
    }

    fn new(database: Database, latest: u64) -> Result<Disk, StoreErrorKind> {
        let format = read_format(&database, latest)?;
        Ok(Disk { database: database.into(), format, journal_entries: 0 })
    }

    pub fn folded(&self) -> Result<Arc<Folded>, StoreErrorKind> {
        let table = self.database.begin_read()?.open_table(ROWS)?;
        Ok(Arc::new(Folded { table, _database: self.database.clone() }))
    }

    /// The writes since the last fold.
    pub fn read_journal(&mut self) -> Result<Overlay, StoreErrorKind> {
        let mut overlay = Overlay::new();
        for entry in self.database.begin_read()?.open_table(JOURNAL)?.iter()? {
            let (number, writes) = entry?;
            self.journal_entries = number.value() + 1;
            let writes = writes.value().into_iter();
            let write =
                |value: Option<&[u8]>| value.map_or(Write::Remove, |it| Write::Put(it.into()));
            overlay.extend(writes.map(|(key, value)| (key.into(), write(value))));
        }
        Ok(overlay)
    }

    /// Makes `writes` durable as one journal entry.
    pub fn append(&mut self, writes: Vec<JournalWrite>) -> Result<(), StoreErrorKind> {
        let transaction = self.database.begin_write()?;
        transaction.open_table(JOURNAL)?.insert(self.journal_entries, writes)?;
        self.journal_entries += 1;
        Ok(transaction.commit()?)
    }

    /// Makes `overlay` durable in the rows, and empties the journal, which it includes.
    pub fn fold(&mut self, overlay: &Overlay, format: u64) -> Result<(), StoreErrorKind> {
        let transaction = self.database.begin_write()?;
        let mut rows = transaction.open_table(ROWS)?;
        for (key, write) in overlay {
            match write {
                Write::Put(value) => rows.insert(&**key, &**value)?,
                Write::Remove => rows.remove(&**key)?,
            };
        }
        drop(rows);
        if mem::take(&mut self.journal_entries) > 0 {
            transaction.delete_table(JOURNAL)?;
            transaction.open_table(JOURNAL)?;
        }
        if mem::replace(&mut self.format, format) != format {
            transaction.open_table(META)?.insert("format", format)?;
        }
        Ok(transaction.commit()?)
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// Builds the store under another name first. An empty or half-made file at `path` is therefore
/// always damage, and is never mistaken for an empty mailbox.
fn create(path: &Path, format: u64) -> Result<(), StoreErrorKind> {
    let draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
    let database = builder().create(draft.path())?;
    initialise(&database, format)?;
    database.close()?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ => sync_folder(path),
    }
}

/// Makes the name `path` durable.
pub(super) fn sync_folder(path: &Path) -> Result<(), StoreErrorKind> {
    Ok(File::open(folder_of(path))?.sync_all()?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

fn initialise(database: &Database, format: u64) -> Result<(), StoreErrorKind> {
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert("format", format)?;
    transaction.open_table(ROWS)?;
    transaction.open_table(JOURNAL)?;
    Ok(transaction.commit()?)
}

fn read_format(database: &impl ReadableDatabase, latest: u64) -> Result<u64, StoreErrorKind> {
    let meta = database.begin_read()?.open_table(META)?;
    match meta.get("format")?.map(|format| format.value()) {
        Some(found) if found > latest => Err(StoreErrorKind::Newer { found, latest }),
        Some(found @ 1..) => Ok(found),
        _ => Err(StoreErrorKind::Damaged("it has no format version".into())),
    }
}
