//! Removing a row only unlinks it: its bytes stay in the file until their page is reused.
//! Scrubbing rewrites the file without them.

use std::fs;

use super::{Disk, Store, StoreError, Table, disk::sync_folder};

/// Present from a deletion until the scrub, so that a crash between them forgets nothing.
const TRACES: Table<(), ()> = Table::new("traces");

/// A file of this size takes about a tenth of a second to rewrite.
const PROMPT_BYTES: u64 = 16 << 20;

impl Store {
    /// Asks that the rows removed so far leave nothing behind in the file.
    pub fn want_scrub(&mut self) {
        self.put(TRACES, &(), &());
    }

    /// Scrubs if that was asked for. A large file waits until the store `is_closing`, since
    /// nothing is served meanwhile. Call this with no uncommitted writes.
    pub fn scrub_if_due(&mut self, is_closing: bool) -> Result<(), StoreError> {
        if self.get(TRACES, &())?.is_none() {
            return Ok(());
        }
        let size = fs::metadata(&self.path).map_err(|error| self.fail(error))?.len();
        if size > PROMPT_BYTES && !is_closing {
            return Ok(());
        }
        let mut overlay = self.overlay.clone();
        overlay.insert(TRACES.key(&()).into(), None);
        let disk = Disk::rewrite(&self.path, self.rows()?, &overlay).map_err(|it| self.fail(it))?;
        (self.overlay, self.overlay_bytes) = Default::default();
        self.open = sync_folder(&self.path).and_then(|()| Ok((disk.rows()?, disk)));
        self.check()
    }
}
