//! The redb file: its tables, its format version, and opening it without doing harm.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use redb::{
    Builder, Database, DatabaseError, ReadOnlyTable, ReadableDatabase, ReadableTable,
    StorageBackend, TableDefinition, backends::FileBackend,
};

use super::{FORMAT, Fault, Overlay};

/// A key, and its new value or none if it was removed.
pub(super) type Write<'a> = (&'a [u8], Option<&'a [u8]>);
pub(super) type Rows = ReadOnlyTable<&'static [u8], &'static [u8]>;

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
const JOURNAL: TableDefinition<u64, Vec<Write>> = TableDefinition::new("journal");

/// redb's page cache, which is most of what a large store costs in memory.
const CACHE_BYTES: usize = 32 << 20;

/// Files up to this size have every checksum verified when opened, at about 1 ms a megabyte.
/// redb verifies larger ones only after a crash.
const VERIFY_BYTES: u64 = 32 << 20;

pub(super) struct Disk {
    database: Database,
    pub journal_entries: u64,
}

impl Disk {
    /// Opens the file at `path`, or makes it. A file that is refused is not written to, except
    /// that redb must recover one left by a crash before anything can be read from it.
    pub fn open(path: &Path) -> Result<Disk, Fault> {
        if !path.try_exists()? {
            create(path)?;
        }
        let verify = fs::metadata(path)?.len() <= VERIFY_BYTES;
        match builder().set_check_integrity_on_open(verify).open_read_only(path) {
            Ok(database) => check_format(&database)?,
            Err(DatabaseError::RepairAborted) => {}
            Err(error) => return Err(error.into()),
        }
        let file = File::options().read(true).write(true).open(path)?;
        let opened = file.metadata()?.ino();
        let database = builder().create_with_backend(FileBackend::new(file))?;
        // The last holder may have put a rewritten file in this one's place.
        if fs::metadata(path)?.ino() != opened {
            return Err(Fault::Locked);
        }
        Disk::new(database)
    }

    /// Copies the live rows into a new file that takes the place of `path`. The old file's free
    /// pages, which still hold what was deleted, go with it.
    pub fn rewrite(path: &Path, rows: &Rows, overlay: &Overlay) -> Result<Disk, Fault> {
        let draft = path.with_extension("new");
        let copy = || {
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(true).mode(0o600);
            let database =
                builder().create_with_backend(FileBackend::new(options.open(&draft)?))?;
            initialise(&database)?;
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
            let mut disk = Disk::new(database)?;
            disk.fold(overlay)?;
            fs::rename(&draft, path)?;
            Ok(disk)
        };
        copy().inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    pub fn open_backend(backend: impl StorageBackend) -> Result<Disk, Fault> {
        let fresh = backend.len().map_err(|error| Fault::Io(error.to_string()))? == 0;
        let database = builder().create_with_backend(backend)?;
        if fresh {
            initialise(&database)?;
        }
        Disk::new(database)
    }

    fn new(database: Database) -> Result<Disk, Fault> {
        check_format(&database)?;
        Ok(Disk { database, journal_entries: 0 })
    }

    /// The rows as of the last fold.
    pub fn rows(&self) -> Result<Rows, Fault> {
        Ok(self.database.begin_read()?.open_table(ROWS)?)
    }

    /// The writes since the last fold.
    pub fn read_journal(&mut self) -> Result<Overlay, Fault> {
        let mut overlay = Overlay::new();
        for entry in self.database.begin_read()?.open_table(JOURNAL)?.iter()? {
            let (number, writes) = entry?;
            self.journal_entries = number.value() + 1;
            let writes = writes.value().into_iter();
            overlay.extend(writes.map(|(key, value)| (key.into(), value.map(Vec::from))));
        }
        Ok(overlay)
    }

    /// Makes `writes` durable as one journal entry.
    pub fn append(&mut self, writes: Vec<Write>) -> Result<(), Fault> {
        let transaction = self.database.begin_write()?;
        transaction.open_table(JOURNAL)?.insert(self.journal_entries, writes)?;
        self.journal_entries += 1;
        Ok(transaction.commit()?)
    }

    /// Makes `overlay` durable in the rows, and empties the journal, which it includes.
    pub fn fold(&mut self, overlay: &Overlay) -> Result<(), Fault> {
        let transaction = self.database.begin_write()?;
        let mut rows = transaction.open_table(ROWS)?;
        for (key, value) in overlay {
            match value {
                Some(value) => rows.insert(&**key, &**value)?,
                None => rows.remove(&**key)?,
            };
        }
        drop(rows);
        transaction.delete_table(JOURNAL)?;
        transaction.open_table(JOURNAL)?;
        self.journal_entries = 0;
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
fn create(path: &Path) -> Result<(), Fault> {
    let draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
    let database = builder().create(draft.path())?;
    initialise(&database)?;
    database.close()?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ => sync_folder(path),
    }
}

/// Makes the name `path` durable.
pub(super) fn sync_folder(path: &Path) -> Result<(), Fault> {
    Ok(File::open(folder_of(path))?.sync_all()?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

fn initialise(database: &Database) -> Result<(), Fault> {
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert("format", FORMAT)?;
    transaction.open_table(ROWS)?;
    transaction.open_table(JOURNAL)?;
    Ok(transaction.commit()?)
}

fn check_format(database: &impl ReadableDatabase) -> Result<(), Fault> {
    let meta = database.begin_read()?.open_table(META)?;
    match meta.get("format")?.map(|format| format.value()) {
        Some(FORMAT) => Ok(()),
        Some(format) if format > FORMAT => Err(Fault::Newer(format)),
        _ => Err(Fault::Damaged("it has no format version".into())),
    }
}
