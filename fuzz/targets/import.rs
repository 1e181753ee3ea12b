//! A file for `mship import`, read as an export and as a `.mothership` thread.
//!
//! `mship` is a binary crate, so its modules are compiled into this one.
#![no_main]
#![allow(dead_code)]

#[path = "../../cli/src/input.rs"]
mod input;
#[path = "../../cli/src/commands/import/lines.rs"]
mod lines;
#[path = "../../cli/src/commands/import/mothership.rs"]
mod mothership;

use anyhow::Result;
use mship_protocol::{
    requests::transfer::{FilePart, Record},
    to_json,
};

/// Has what the readers use of the command's own importer.
#[derive(Default)]
struct Importer {
    progress: Progress,
    tally: Tally,
}

#[derive(Default)]
struct Progress;

#[derive(Default)]
struct Tally {
    failed: u64,
}

impl Progress {
    fn show(&self, done: u64, all: u64) {
        assert!(done <= all);
    }
}

impl Importer {
    fn take_part(&mut self, _place: String, part: FilePart) -> Result<()> {
        assert_eq!(serde_json::from_slice::<FilePart>(&to_json(&part)).unwrap().data, part.data);
        Ok(())
    }

    /// A record that `serve` could not read back would fail its whole batch.
    fn take(&mut self, _place: &str, records: Result<Vec<Record>>) -> Result<()> {
        self.tally.failed += u64::from(records.is_err());
        for record in records.unwrap_or_default() {
            assert_eq!(serde_json::from_slice::<Record>(&to_json(&record)).unwrap(), record);
        }
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = lines::read(data, "input", Some(data.len() as u64), &mut Importer::default());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("thread.json"), data).unwrap();
    mothership::read(folder.path(), &mut Importer::default()).unwrap();
});
