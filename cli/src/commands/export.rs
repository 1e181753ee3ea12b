//! `mship export`

use anyhow::Result;
use mship_protocol::{Seq, requests::transfer::Export};

use crate::{context::Context, output, progress::Progress};

/// How much is read before it is printed. With no `serve`, each round opens the store anew.
const ROUND_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship export > mailbox.jsonl")]
pub struct Args {}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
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
