//! `mship export`

use std::fs;

use anyhow::{Context as _, Result, ensure};
use mship_bridge::Salvaged;
use mship_protocol::{Seq, requests::transfer::Export};

use crate::{context::Context, output, progress::Progress};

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
        let (mut client, progress) = (context.client()?, Progress::new("exporting"));
        let (mut next, mut lines) = (Some(Seq(0)), String::new());
        while let Some(after) = next {
            let page = client.call(&Export { after })?;
            progress.show(after.0, page.seq.0);
            for record in &page.records {
                lines += &(serde_json::to_string(record)? + "\n");
            }
            next = page.next;
            if !lines.is_empty() && (next.is_none() || lines.len() >= ROUND_BYTES) {
                client.close_store();
                output::text(lines.trim_end())?;
                lines.clear();
            }
        }
        Ok(())
    }
}

fn salvage(context: &Context) -> Result<()> {
    let (workspace, store) = (context.workspace()?, context.home.store());
    let file = fs::read(&store).with_context(|| format!("cannot read {}", store.display()))?;
    let Salvaged { records, losses } = mship_bridge::salvage(&file, &workspace.id);
    records.iter().try_for_each(output::json)?;
    losses.iter().for_each(|loss| output::warn(format_args!("lost: {loss}")));
    output::warn(format_args!(
        "{} messages are intact. Once you have salvaged every workspace: stop 'mship serve', move {} \
        away, run 'mship init --new-store', import each file and pair your devices again",
        records.len(),
        store.display()
    ));
    ensure!(losses.is_empty(), "not all of '{}' could be salvaged", workspace.id);
    Ok(())
}
