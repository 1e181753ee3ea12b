//! `mship export`

use std::{fs, mem};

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
        let read = |it: &mut Exporter, offset| it.client.download(file, offset);
        if let Some(loss) = export_file(self, file, message, read, |it, part| it.add(part))? {
            output::warn(format_args!("lost: {loss}"));
            self.lost_files += 1;
        }
        Ok(())
    }

    fn print(&mut self) -> Result<()> {
        self.client.close_store();
        let lines = mem::take(&mut self.lines);
        if lines.is_empty() { Ok(()) } else { output::text(lines.trim_end()) }
    }
}

/// Writes the parts of `file` up to the first that cannot be read, and then describes the loss.
fn export_file<S>(
    state: &mut S,
    file: &Attachment,
    message: &Message,
    read: impl Fn(&mut S, u64) -> Result<Vec<u8>>,
    write: impl Fn(&mut S, &FilePart) -> Result<()>,
) -> Result<Option<String>> {
    for offset in part_offsets(file) {
        match read(state, offset) {
            Ok(data) => write(state, &FilePart { file: file.clone(), offset, data })?,
            Err(error) => {
                let (name, thread) = (&file.name, &message.thread_id);
                return Ok(Some(format!("the file {name:?} in thread {thread} ({error})")));
            }
        }
    }
    Ok(None)
}

fn salvage(context: &Context) -> Result<()> {
    let (workspace, store) = (context.workspace()?, context.home.store());
    let file = fs::read(&store).with_context(|| format!("cannot read {}", store.display()))?;
    let Salvaged { records, mut losses } = mship_bridge::salvage(&file, &workspace.id);
    for record in &records {
        for file in &record.message.files {
            let mut stored = StoredFile::new(&store, &workspace.id, file);
            let read = |it: &mut StoredFile, offset| Ok(it.read(offset, limits::BODY_BYTES)?);
            losses.extend(export_file(&mut stored, file, &record.message, read, |_, part| {
                output::json(part)
            })?);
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
