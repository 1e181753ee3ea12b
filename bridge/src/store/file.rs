//! The store's file: opening it without doing harm, replacing it, and noticing when it has gone.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use mship_protocol::requests::store::IncidentKind;
use redb::{DatabaseError, ReadableDatabase, ReadableTable, backends::FileBackend};

use super::{
    Medium, StoreErrorKind,
    copy::insert_rows,
    disk::{Disk, Overlay, ROWS, builder, read_meta},
    error::catch_damage,
    mark::Mark,
};

/// Files up to this size have redb's own checksums verified when opened, at about 1 ms a megabyte.
/// That covers its allocator too. The rows of a larger one are verified as they are read.
const VERIFY_BYTES: u64 = 32 << 20;

pub struct StoreFile {
    path: PathBuf,
    mark: Mark,
    /// Of the file that is open.
    inode: u64,
}

/// A new file that is to take a store's place. It is removed when dropped.
pub struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    /// Returns the empty store in it too. If `target` is a link, the file behind it is replaced.
    pub fn new(target: &Path, format: u64) -> Result<(Draft, Disk), StoreErrorKind> {
        let target = fs::canonicalize(target).unwrap_or(target.to_owned());
        let draft = Draft { path: target.with_added_extension("new"), target };
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        let disk = Disk::create(FileBackend::new(options.open(&draft.path)?), format)?;
        Ok((draft, disk))
    }

    /// Until now, a crash has left the target as it was. So an empty or half-made file there is
    /// always damage, and is never mistaken for an empty mailbox.
    pub fn install(self) -> Result<(), StoreErrorKind> {
        fs::rename(&self.path, &self.target)?;
        Ok(File::open(self.target.with_file_name("."))?.sync_all()?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

impl StoreFile {
    /// Locks out other processes until dropped, and makes the store at `path` if there is none.
    pub fn lock(path: &Path, format: u64) -> Result<StoreFile, StoreErrorKind> {
        let mut mark = Mark::lock(path)?;
        if !path.try_exists()? && !path.is_symlink() {
            mark.reset()?;
            Draft::new(path, format)?.0.install()?;
        }
        Ok(StoreFile { path: path.to_owned(), mark, inode: 0 })
    }

    /// A file that is refused is not written to, except that redb must recover one left by a crash
    /// before anything can be read from it.
    fn inspect(&self, latest: u64) -> Result<(), StoreErrorKind> {
        let has_checksums = |verify| {
            catch_damage(|| {
                match builder().set_check_integrity_on_open(verify).open_read_only(&self.path) {
                    Ok(database) => Ok(Some(read_meta(&database, latest)?.1.is_some())),
                    Err(DatabaseError::RepairAborted) => Ok(None),
                    Err(error) => Err(error.into()),
                }
            })
        };
        let is_small = fs::metadata(&self.path)?.len() <= VERIFY_BYTES;
        if has_checksums(is_small)? == Some(false) && !is_small {
            // Its rows are about to get checksums, which must not vouch for damage.
            has_checksums(true)?;
        }
        Ok(())
    }

    fn add_checksums(&mut self, old: &Disk, journal: &Overlay) -> Result<Disk, StoreErrorKind> {
        let (draft, mut disk) = Draft::new(&self.path, old.format)?;
        let rows = old.database.begin_read()?.open_table(ROWS)?;
        insert_rows(&disk, |insert| {
            rows.iter()?.try_for_each(|row| {
                let (key, value) = row?;
                if journal.contains_key(key.value()) {
                    Ok(())
                } else {
                    insert(key.value(), value.value())
                }
            })
        })?;
        disk.fold(journal, old.format)?;
        self.replace(draft)?;
        Ok(disk)
    }

    fn note_file(&mut self) -> Result<(), StoreErrorKind> {
        let file = fs::metadata(&self.path)?;
        self.inode = file.ino();
        self.mark.set_store(Some(&file))
    }

    fn check_is_there(&self) -> Result<fs::Metadata, StoreErrorKind> {
        match fs::metadata(&self.path) {
            Ok(file) if file.ino() == self.inode => Ok(file),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Err(StoreErrorKind::Missing),
        }
    }
}

impl Medium for StoreFile {
    fn open(&mut self, latest: u64) -> Result<(Disk, Overlay), StoreErrorKind> {
        if !self.path.try_exists()? {
            return Err(StoreErrorKind::Missing);
        }
        self.mark.before_open(&self.path)?;
        self.inspect(latest)?;
        let file = File::options().read(true).write(true).open(&self.path)?;
        self.inode = file.metadata()?.ino();
        let mut disk = Disk::open(FileBackend::new(file), latest)?;
        let journal = disk.read_journal()?;
        if !disk.has_checksums {
            self.mark.after_open(0, false);
            return Ok((self.add_checksums(&disk, &journal)?, Overlay::new()));
        }
        self.mark.after_open(disk.commits, true);
        self.note_file()?;
        Ok((disk, journal))
    }

    fn take_incident(&mut self) -> Option<IncidentKind> {
        self.mark.take_incident()
    }

    fn after_commit(&mut self, commits: u64) -> Result<(), StoreErrorKind> {
        self.check_is_there()?;
        self.mark.after_commit(commits)
    }

    fn replace(&mut self, draft: Draft) -> Result<(), StoreErrorKind> {
        self.check_is_there()?;
        self.mark.set_store(None)?;
        draft.install()?;
        self.note_file()
    }

    fn close(&mut self, disk: Disk) -> Result<(), StoreErrorKind> {
        // A snapshot that is still being read closes the file later, which then counts as a crash.
        let Some(database) = Arc::into_inner(disk.database) else { return Ok(()) };
        catch_damage(|| Ok(database.close()?))?;
        let file = self.check_is_there()?;
        self.mark.after_close(&file)
    }
}
