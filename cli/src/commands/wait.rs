//! `mship inbox wait`

use std::time::{Duration, Instant};

use anyhow::Result;
use mship_protocol::{
    Since,
    requests::agent::{ClaimMode, Select},
};
use serde_json::{Value, json};

use crate::{
    client::{Waiter, Woken},
    context::Context,
    input, output,
};

/// Wait for mail, then print it as one line of JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship inbox wait --since \"$CURSOR\" --timeout 50")]
pub struct Args {
    /// The last wait's cursor, or an ISO time: mail before it that you were shown wakes no more
    #[arg(long, value_name = "CURSOR")]
    since: Option<Since>,

    /// Seconds to wait
    #[arg(long, default_value = "50", value_name = "SECONDS", value_parser = input::seconds)]
    timeout: Duration,

    /// Take the lease from whoever holds it
    #[arg(long)]
    takeover: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mode = if self.takeover { ClaimMode::Takeover } else { ClaimMode::Polite };
        wait(Waiter::new(context.client()?), self.since, mode, self.timeout, output::json)
    }
}

/// Waits, and gives the result to `write`.
pub fn wait(
    mut waiter: Waiter,
    since: Option<Since>,
    mode: ClaimMode,
    timeout: Duration,
    write: impl FnOnce(&Value) -> Result<()>,
) -> Result<()> {
    let select = since.map_or(Select::Unanswered, Select::NewOrSince);
    match waiter.wait(select, mode, Instant::now() + timeout)? {
        Woken::Mail(mail) => {
            let cursor = mail.cursor.to_string();
            let result = json!({"threads": mail.threads, "cursor": cursor, "timed_out": false});
            waiter.deliver(&mail, || write(&result))
        }
        Woken::TimedOut(cursor) => {
            waiter.finish()?;
            write(&json!({"threads": [], "cursor": cursor.to_string(), "timed_out": true}))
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
            write(&result)
        }
    }
}
