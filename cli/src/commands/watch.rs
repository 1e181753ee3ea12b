//! `mship watch`

use anyhow::Result;
use mship_protocol::{Change, Seq};

use crate::{client::Watcher, context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship watch | jq -r '.message.text // empty'")]
pub struct Args {
    /// Begin with what has happened since this sequence number [default: now]
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut watcher = Watcher::new(context.client()?, self.since.map(Seq))?;
        if !context.json {
            output::text(&format!("Watching {}. Press Ctrl-C to stop.", context.workspace()?.id))?;
        }
        loop {
            for change in watcher.next()? {
                context.print(&change, text)?;
            }
        }
    }
}

fn text(Change { thread_id, thread, message, .. }: &Change) -> String {
    let Some(thread) = thread else { return format!("{thread_id}  deleted") };
    let head = format!("{thread_id}  {}", output::inline(&thread.subject));
    if let Some(message) = message {
        return format!("{head}\n{}", output::message(message));
    }
    let conditions = [
        (thread.awaiting_reply && thread.shown >= thread.last, "shown to the agent"),
        (thread.awaiting_reply, "awaiting a reply"),
        (thread.needs_you, "needs you"),
        (thread.needs_decision, "needs a decision"),
        (thread.unseen, "unseen"),
        (thread.archived, "archived"),
    ];
    let conditions = conditions.into_iter().filter(|it| it.0).map(|it| it.1.to_owned());
    format!("{head}  ({})", output::list(conditions, ", ", "nothing open"))
}
