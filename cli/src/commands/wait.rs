//! `mship inbox wait`

use std::time::{Duration, Instant};

use anyhow::Result;
use mship_protocol::{
    Since,
    calls::agent::{ClaimMode, Select},
};
use serde_json::json;

use crate::{
    client::{Waiter, Woken},
    context::Context,
    output,
};

/// Stands in for any longer timeout, which a clock could not count to.
const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Wait for mail, then print it as one line of JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship inbox wait --since \"$CURSOR\" --timeout 50")]
pub struct Args {
    /// The last wait's cursor, or an ISO time: mail before it that you were shown wakes no more
    #[arg(long, value_name = "CURSOR")]
    since: Option<Since>,

    /// Seconds to wait
    #[arg(long, default_value = "50", value_name = "SECONDS", value_parser = seconds)]
    timeout: Duration,

    /// Take the lease from whoever holds it
    #[arg(long)]
    takeover: bool,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?.min(FOREVER))
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let deadline = Instant::now() + self.timeout;
        let select = self.since.map_or(Select::Unanswered, Select::NewOrSince);
        let mode = if self.takeover { ClaimMode::Takeover } else { ClaimMode::Polite };
        let mut waiter = Waiter::new(context.client()?);
        match waiter.wait(select, mode, deadline)? {
            Woken::Mail(mail) => {
                let cursor = mail.cursor.to_string();
                let result = json!({"threads": mail.threads, "cursor": cursor, "timed_out": false});
                waiter.client.show(mail.marks(), || output::json(&result))?;
                waiter.finish()
            }
            Woken::TimedOut(cursor) => {
                waiter.finish()?;
                output::json(
                    &json!({"threads": [], "cursor": cursor.to_string(), "timed_out": true}),
                )
            }
            Woken::StoodDown { holder_pid, holder_is_you, cursor } => {
                drop(waiter);
                let mut result = json!({
                    "threads": [],
                    "cursor": cursor.to_string(),
                    "timed_out": false,
                    "skipped_duplicate_listener": true,
                    "holder_pid": holder_pid,
                });
                if holder_is_you {
                    result["holder_is_you"] = true.into();
                }
                output::json(&result)
            }
        }
    }
}
