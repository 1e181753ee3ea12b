//! `mship export`

use std::{fmt::Display, fs, mem};

use anyhow::{Context as _, Result, ensure};
use mship_bridge::{Salvaged, StoredFile};
use mship_protocol::{
    Attachment, Message, Seq, limits,
    requests::transfer::{Export, FilePart},
};
use serde::Serialize;

use crate::{
    client::{Client, part_offsets},
    context::Context,
    output,
    progress::Progress,
};

/// How much is read before it is printed. With no `serve`, each round opens the store anew.
const ROUND_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship export > mailbox.jsonl")]
pub struct Args {
    /// Read what is intact in a damaged store, and name what is lost; exit 1 if anything is
    #[arg(long)]
    salvage: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        if self.salvage {
            return salvage(context);
        }
        let mut exporter =
            Exporter { client: context.client()?, lines: String::new(), lost_files: 0 };
        let progress = Progress::new("exporting");
        let mut next = Some(Seq(0));
        while let Some(after) = next {
            let page = exporter.client.call(&Export { after })?;
            progress.show(after.0, page.seq.0);
            for record in &page.records {
                for file in &record.message.files {
                    exporter.add_file(file, &record.message)?;
                }
                exporter.add(record)?;
            }
            next = page.next;
        }
        exporter.print()?;
        ensure!(exporter.lost_files == 0, "{} files could not be exported", exporter.lost_files);
        Ok(())
    }
}

struct Exporter {
    client: Client,
    /// What has yet to be printed.
    lines: String,
    lost_files: usize,
}

impl Exporter {
    fn add(&mut self, line: &impl Serialize) -> Result<()> {
        self.lines += &(serde_json::to_string(line)? + "\n");
        if self.lines.len() >= ROUND_BYTES { self.print() } else { Ok(()) }
    }

    /// A file that cannot be read is named, and the export goes on.
    fn add_file(&mut self, file: &Attachment, message: &Message) -> Result<()> {
        for offset in part_offsets(file) {
            match self.client.download(file, offset) {
                Ok(data) => self.add(&FilePart { file: file.clone(), offset, data })?,
                Err(error) => {
                    output::warn(format_args!("lost: {}", lost(file, message, &error)));
                    self.lost_files += 1;
                    break;
                }
            }
        }
        Ok(())
    }

    fn print(&mut self) -> Result<()> {
        self.client.close_store();
        let lines = mem::take(&mut self.lines);
        if lines.is_empty() { Ok(()) } else { output::text(lines.trim_end()) }
    }
}

fn lost(file: &Attachment, message: &Message, error: &dyn Display) -> String {
    format!("the file {:?} in thread {} ({error})", file.name, message.thread_id)
}

fn salvage(context: &Context) -> Result<()> {
    let (workspace, store) = (context.workspace()?, context.home.store());
    let file = fs::read(&store).with_context(|| format!("cannot read {}", store.display()))?;
    let Salvaged { records, mut losses } = mship_bridge::salvage(&file, &workspace.id);
    for record in &records {
        for file in &record.message.files {
            let stored = StoredFile::new(&store, &workspace.id, file);
            for offset in part_offsets(file) {
                match stored.read(offset, limits::BODY_BYTES) {
                    Ok(data) => output::json(&FilePart { file: file.clone(), offset, data })?,
                    Err(error) => {
                        losses.push(lost(file, &record.message, &error));
                        break;
                    }
                }
            }
        }
        output::json(record)?;
    }
    losses.iter().for_each(|loss| output::warn(format_args!("lost: {loss}")));
    output::warn(format_args!(
        "{} messages were salvaged. Once you have salvaged every workspace: stop 'mship serve', move {} \
        away, run 'mship init --new-store', import each file and pair your devices again",
        records.len(),
        store.display()
    ));
    ensure!(losses.is_empty(), "not all of '{}' could be salvaged", workspace.id);
    Ok(())
}
