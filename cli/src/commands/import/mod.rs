//! `mship import`

mod files;
mod lines;
mod mothership;

use std::{
    fs::File,
    io::{self, BufReader},
    mem,
    path::PathBuf,
};

use anyhow::{Context as _, Result, ensure};
use mship_protocol::{
    limits,
    requests::transfer::{FilePart, Import, Imported, Record},
    to_json,
};
use serde::Serialize;

use crate::{client::Client, context::Context, exit::Exit, output, progress::Progress};

/// The most that one request carries, and so also the largest record. The largest message that a
/// mailbox accepts is smaller.
const BATCH_BYTES: usize = limits::PACKET_BYTES * 3 / 4;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mship import mailbox.jsonl\n  mship import .mothership/messages"
)]
pub struct Args {
    /// A file from 'mship export', - for standard input, or a .mothership/messages folder
    path: PathBuf,

    /// Also bring back the threads that were deleted here
    #[arg(long)]
    deleted: bool,
}

#[derive(Default, Serialize)]
struct Tally {
    added: u64,
    known: u64,
    failed: u64,
}

/// Sends records in batches, and names what could not be taken.
struct Importer {
    client: Client,
    progress: Progress,
    /// Each record with where it was read.
    batch: Vec<(String, Record)>,
    batch_bytes: usize,
    tally: Tally,
    restores_deleted: bool,
    /// How many messages were left out because they were deleted here.
    deleted: u64,
    /// The parts of files that have yet to be uploaded, each with where it was read.
    parts: Vec<(String, FilePart)>,
    files: files::FileStates,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (client, progress) = (context.client()?, Progress::new("importing"));
        let mut importer = Importer {
            client,
            progress,
            batch: Vec::new(),
            batch_bytes: 0,
            tally: Tally::default(),
            restores_deleted: self.deleted,
            deleted: 0,
            parts: Vec::new(),
            files: files::FileStates::new(),
        };
        let name = self.path.display().to_string();
        if self.path.is_dir() {
            mothership::read(&self.path, &mut importer)
        } else if name == "-" {
            lines::read(io::stdin().lock(), "standard input", None, &mut importer)
        } else {
            let file = File::open(&self.path).with_context(|| format!("cannot read {name}"))?;
            let length = file.metadata()?.len();
            lines::read(BufReader::new(file), &name, Some(length), &mut importer)
        }?;
        importer.finish_files(&name, &[])?;

        let Importer { progress, mut tally, deleted, .. } = importer;
        drop(progress);
        if deleted > 0 {
            tally.failed += deleted;
            output::warn(format_args!(
                "{deleted} messages were left out, since their threads were deleted here; --deleted brings them back"
            ));
        }
        let printed = context.print(&tally, |Tally { added, known, failed }| {
            format!("{added} messages added, {known} were there already, {failed} failed")
        });
        Exit::after(printed, tally.failed == 0)
    }
}

impl Importer {
    /// Takes the records that were read at `place`, all or none, or the reason why there are none.
    fn take(&mut self, place: &str, records: Result<Vec<Record>>) -> Result<()> {
        let measure = |record: Record| {
            let bytes = to_json(&record).len();
            ensure!(bytes <= BATCH_BYTES, "message '{}' is too large", record.message.id);
            Ok((record, bytes))
        };
        match records.and_then(|all| all.into_iter().map(measure).collect::<Result<Vec<_>>>()) {
            Err(error) => self.fail(place, &format!("{error:#}")),
            Ok(records) => {
                for (record, bytes) in records {
                    if self.batch_bytes + bytes > BATCH_BYTES {
                        self.flush()?;
                    }
                    self.batch_bytes += bytes;
                    let files = record.message.files.clone();
                    self.batch.push((place.to_owned(), record));
                    if !files.is_empty() {
                        self.finish_files(place, &files)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        let (places, records): (Vec<_>, _) = mem::take(&mut self.batch).into_iter().unzip();
        let outcomes =
            self.client.call(&Import { records, restores_deleted: self.restores_deleted })?;
        // The input may be slow, or come from an export that needs the store too.
        self.client.close_store();
        for (place, outcome) in places.iter().zip(outcomes) {
            match outcome {
                Imported::Added => self.tally.added += 1,
                Imported::Known => self.tally.known += 1,
                Imported::Deleted => self.deleted += 1,
                Imported::Refused(cause) => self.fail(place, &cause),
            }
        }
        Ok(())
    }

    fn fail(&mut self, place: &str, cause: &str) {
        self.tally.failed += 1;
        self.progress.suspend(|| output::warn(format_args!("{place}: {cause}")));
    }
}
