//! A small file beside the store that says which file that is, and how many commits it has.
//!
//! It is written after each commit's fsync and has none of its own. So it can lag behind the store,
//! but is ahead only if a commit that was acknowledged has gone, as redb drops a damaged last one.

use std::{
    fs::{self, File, Metadata, TryLockError},
    io::Read,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
    time::UNIX_EPOCH,
};

use jiff::Timestamp;
use mship_protocol::{requests::store::IncidentKind, to_json};
use serde::{Deserialize, Serialize};

use super::StoreErrorKind;

/// Each write covers the one before, and is within one sector.
const BYTES: usize = 200;

/// A mark whose file changed this long after mship wrote it has been copied back. A power cut can
/// make the two differ by about half of it.
const COPIED_SECONDS: i64 = 60;

pub struct Mark {
    file: File,
    /// None if there was no mark, as in a backup.
    state: Option<State>,
    /// The next commit deals with the incident.
    is_taken: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct State {
    commits: u64,
    /// See [`identity`]. None while another file is taking the store's place.
    store: Option<u128>,
    /// When the store's file last changed, if it was closed. No copy can keep this time.
    closed: Option<(i64, i64)>,
    /// When this was written, in Unix seconds.
    written: i64,
    /// What was found on opening, until a commit has dealt with it.
    incident: Option<IncidentKind>,
}

impl Mark {
    /// Opens the mark of the store at `path`, and locks out other processes until dropped.
    pub fn lock(path: &Path) -> Result<Mark, StoreErrorKind> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        let mut file = options.open(path.with_extension("mark"))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreErrorKind::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Mark { file, state: serde_json::from_slice(&bytes).ok(), is_taken: false })
    }

    /// Finds out whether the store was replaced. Call this before opening it, which changes it.
    pub fn before_open(&mut self, path: &Path) -> Result<(), StoreErrorKind> {
        let store = fs::metadata(path)?;
        self.is_taken = false;
        let Some(state) = &mut self.state else { return Ok(()) };
        let is_same = match state.closed.take() {
            Some(time) => time == change_time(&store),
            // A copy over the file keeps the file's identity, and brings back an old mark too.
            None => {
                state.store.is_none_or(|known| known == identity(&store))
                    && self.file.metadata()?.ctime() < state.written.saturating_add(COPIED_SECONDS)
            }
        };
        if !is_same {
            state.incident = Some(IncidentKind::Restored);
        }
        // Otherwise a power cut could leave it saying that the store is closed.
        self.write()?;
        Ok(self.file.sync_data()?)
    }

    /// The store has `commits`. One that `needs_mark` and has none is a copy.
    pub fn after_open(&mut self, commits: u64, needs_mark: bool) {
        let copied =
            State { incident: needs_mark.then_some(IncidentKind::Restored), ..State::default() };
        let state = self.state.get_or_insert(copied);
        // redb drops one commit at most.
        match state.commits.saturating_sub(commits) {
            0 => {}
            1 => _ = state.incident.get_or_insert(IncidentKind::LostCommit),
            _ => state.incident = Some(IncidentKind::Restored),
        }
        state.commits = commits;
    }

    /// Forgets the store before this one.
    pub fn reset(&mut self) -> Result<(), StoreErrorKind> {
        self.state = Some(State::default());
        self.set_store(None)
    }

    /// Says which file the store is, or with none, that it is about to be replaced.
    pub fn set_store(&mut self, store: Option<&Metadata>) -> Result<(), StoreErrorKind> {
        self.state.get_or_insert_default().store = store.map(identity);
        self.write()?;
        if store.is_none() {
            // Otherwise a power cut could leave it naming the file that was replaced.
            self.file.sync_data()?;
        }
        Ok(())
    }

    /// Returns what was found on opening. The next commit must deal with it.
    pub fn take_incident(&mut self) -> Option<IncidentKind> {
        self.is_taken = true;
        self.state?.incident
    }

    pub fn after_commit(&mut self, commits: u64) -> Result<(), StoreErrorKind> {
        let state = self.state.get_or_insert_default();
        state.commits = commits;
        state.incident.take_if(|_| self.is_taken);
        self.write()
    }

    pub fn after_close(&mut self, store: &Metadata) -> Result<(), StoreErrorKind> {
        self.state.get_or_insert_default().closed = Some(change_time(store));
        self.write()
    }

    fn write(&mut self) -> Result<(), StoreErrorKind> {
        if let Some(state) = &mut self.state {
            state.written = Timestamp::now().as_second();
        }
        let mut bytes = to_json(&self.state);
        bytes.resize(BYTES, b' ');
        Ok(self.file.write_all_at(&bytes, 0)?)
    }
}

impl Drop for Mark {
    /// Closing is not enough while a child process that is just starting has a copy of the descriptor.
    fn drop(&mut self) {
        self.file.unlock().ok();
    }
}

/// When the file was made, where the file system knows that: some number inodes anew on each mount.
fn identity(file: &Metadata) -> u128 {
    let birth = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    birth.map_or(file.ino().into(), |time| time.as_nanos())
}

fn change_time(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}
