//! Copies the live rows into a new file: for a backup, and to rewrite the store.
//!
//! Removing a row only unlinks it, and its bytes stay in the file until their page is reused. A
//! rewrite leaves them behind. It runs on a thread of its own while commits go on, and ends with one
//! commit of all that was written meanwhile.

use std::{ops::Bound, path::Path, sync::Arc, thread};

use redb::Database;

use super::{
    Order, Rows, Store, StoreError, StoreErrorKind, checksum,
    disk::{Disk, Overlay, ROWS},
    file::Draft,
    folded::Folded,
};

/// How much is copied in one transaction. While that is open, redb reuses no page of the old file.
const BATCH_BYTES: usize = 4 << 20;

/// Once this much was written during a rewrite, the writer has to wait for it.
const BACKLOG_BYTES: usize = 32 << 20;

type Insert<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<(), StoreErrorKind>;

pub struct Rewrite {
    copy: flume::Receiver<Result<(Draft, Disk), StoreErrorKind>>,
    /// The writes since it began.
    backlog: Overlay,
    backlog_bytes: usize,
}

impl Rewrite {
    pub fn note(&mut self, keys: &[Arc<[u8]>], overlay: &Overlay) {
        for key in keys {
            self.backlog_bytes += key.len() + overlay[key].value().map_or(0, <[u8]>::len);
            self.backlog.insert(key.clone(), overlay[key].clone());
        }
    }
}

impl Store {
    /// Commits, and starts a rewrite. `on_ready` is called when [`Store::finish_rewrite`] is due.
    pub fn begin_rewrite(
        &mut self,
        on_ready: impl FnOnce() + Send + 'static,
    ) -> Result<(), StoreError> {
        // The copy must not include a row whose removal is only in the journal.
        self.write_out(true)?;
        let Some(Disk { database, .. }) = &self.disk else { return self.check() };
        let (database, path, format) = (database.clone(), self.path().to_owned(), self.format);
        let (done, copy) = flume::bounded(1);
        let run = move || {
            done.send(copy_live(database, &path, format)).ok();
            on_ready();
        };
        thread::Builder::new()
            .name("rewrite".into())
            .spawn(run)
            .map_err(|error| self.fail(error))?;
        self.rewrite = Some(Rewrite { copy, backlog: Overlay::new(), backlog_bytes: 0 });
        Ok(())
    }

    pub fn is_rewriting(&self) -> bool {
        self.rewrite.is_some()
    }

    /// Puts the copy in the store's place if it is ready, or after a wait if the caller `waits`.
    /// Returns whether it has. Call this right after a commit.
    pub fn finish_rewrite(&mut self, waits: bool) -> Result<bool, StoreError> {
        let is_due =
            |it: &mut Rewrite| waits || !it.copy.is_empty() || it.backlog_bytes > BACKLOG_BYTES;
        let Some(Rewrite { copy, backlog, .. }) = self.rewrite.take_if(is_due) else {
            return Ok(false);
        };
        let complete = || {
            let (draft, mut disk) = copy.recv().unwrap_or(Err(StoreErrorKind::Bug))?;
            disk.commits = self.disk.as_ref().ok_or(StoreErrorKind::Locked)?.commits;
            disk.fold(&backlog, self.format)?;
            Ok::<_, StoreErrorKind>((draft, disk))
        };
        let (draft, disk) = complete().map_err(|kind| self.fail(kind))?;
        self.rows.overlay = Arc::default();
        self.overlay_bytes = 0;
        let replaced = self.medium.replace(draft);
        let old = (self.disk.take(), self.rows.folded.clone());
        self.set_disk(replaced.map(|()| disk))?;
        // Closing a large file that has no name any more frees its blocks, which takes a while.
        thread::Builder::new().spawn(move || drop(old)).ok();
        Ok(true)
    }
}

impl Rows {
    /// Writes this snapshot as a store of its own at `path`.
    pub fn copy_to(&self, path: &Path) -> Result<(), StoreError> {
        let (folded, mut after) = (self.folded()?, Bound::Unbounded);
        let mut copy = || {
            let (draft, mut disk) = Draft::new(path, self.format)?;
            while copy_batch(folded, &disk, &mut after, &self.overlay)? {}
            disk.fold(&self.overlay, self.format)?;
            drop(disk);
            draft.install()
        };
        copy().map_err(|kind| match kind {
            StoreErrorKind::Damaged(_) => self.fail(kind),
            kind => StoreError { path: path.to_owned(), kind },
        })
    }
}

/// Each batch is read from the latest commit. The backlog makes the whole consistent.
fn copy_live(
    database: Arc<Database>,
    path: &Path,
    format: u64,
) -> Result<(Draft, Disk), StoreErrorKind> {
    let ((draft, disk), mut after) = (Draft::new(path, format)?, Bound::Unbounded);
    while copy_batch(&Folded::new(&database)?, &disk, &mut after, &Overlay::new())? {}
    Ok((draft, disk))
}

/// Copies some rows past `after` that are not `outdated`, and moves it on. Returns whether more follow.
fn copy_batch(
    from: &Folded,
    to: &Disk,
    after: &mut Bound<Vec<u8>>,
    outdated: &Overlay,
) -> Result<bool, StoreErrorKind> {
    let rows = from.range([after.clone(), Bound::Unbounded], Order::Ascending)?;
    insert_rows(to, |insert| {
        let mut bytes = 0;
        for row in rows {
            let row = row?;
            let (key, value) = (row.key(), row.value()?);
            if !outdated.contains_key(key) {
                insert(key, value)?;
            }
            bytes += key.len() + value.len();
            if bytes >= BATCH_BYTES {
                *after = Bound::Excluded(key.to_vec());
                return Ok(true);
            }
        }
        Ok(false)
    })
}

/// Commits the rows that `fill` inserts.
pub fn insert_rows<T>(
    disk: &Disk,
    fill: impl FnOnce(Insert) -> Result<T, StoreErrorKind>,
) -> Result<T, StoreErrorKind> {
    let transaction = disk.database.begin_write()?;
    let mut rows = transaction.open_table(ROWS)?;
    let result =
        fill(&mut |key, value| Ok(rows.insert(key, &*checksum::add(key, value)).map(drop)?))?;
    drop(rows);
    transaction.commit()?;
    Ok(result)
}
