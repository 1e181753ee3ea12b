//! The hook that puts a permission prompt or a question to the operator.
//!
//! Anything but the operator's clear answer gives no output, which leaves the terminal in charge.

mod permission;
mod questions;

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use mship_protocol::calls::{
    hooks::{ApprovalCard, Choice, OpenApproval, Outcome, ReadApproval},
    host::Status,
};
use serde_json::{Value, json};

use super::{Caller, Harness, Run};
use crate::{client::Waiter, input, output};

/// The wait while the terminal shows its own prompt too.
pub const LONG_WAIT: Duration = Duration::from_secs(60 * 60);
/// The wait while the terminal holds its prompt back until the hook returns.
const SHORT_WAIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub caller: Caller,

    /// Seconds to wait for the operator, up to an hour
    #[arg(long, env = "MSHIP_APPROVAL_TIMEOUT", value_name = "SECONDS", value_parser = input::seconds)]
    timeout: Option<Duration>,
}

impl Args {
    pub(super) fn wait(&self, run: &Run) -> Result<()> {
        if run.harness.is_unattended() {
            return Ok(());
        }
        let (tool, input) = run.input.tool().context("cannot read the tool's name and input")?;
        let ask = |subject, cards| {
            let (call, in_subagent) = (run.input.call(tool, &input), run.input.agent_id.is_some());
            self.ask(run, &OpenApproval { subject, cards, call, in_subagent })
        };
        let output = if (run.harness, tool) == (Harness::Claude, "AskUserQuestion") {
            questions::ask(&input, ask)?
        } else {
            permission::ask(run, tool, &input, ask)?
        };
        output.map_or(Ok(()), |output| output::json(&output))
    }

    /// The operator's choice on each card, if they make them all in time.
    fn ask(&self, run: &Run, approval: &OpenApproval) -> Result<Option<Vec<Choice>>> {
        let holds_prompt_back = run.harness != Harness::Claude || approval.in_subagent;
        let usual = if holds_prompt_back { SHORT_WAIT } else { LONG_WAIT };
        let deadline = Instant::now() + self.timeout.unwrap_or(usual).min(LONG_WAIT);

        let mut waiter = Waiter::new(run.client()?);
        // With no `serve`, no phone would hear of the card.
        let Some(_) = waiter.client.call_serve(&Status {})? else { return Ok(None) };
        let Some(thread) = waiter.insist(approval, deadline)?.flatten() else { return Ok(None) };
        let mut read = ReadApproval { thread, give_up: false };
        while !read.give_up {
            read.give_up = !waiter.sleep(deadline)?;
            // A `serve` that is stopping refuses, and the next one still has the cards.
            match waiter.client.call_serve(&read).ok().flatten() {
                Some(Outcome::Answered(choices)) => return Ok(Some(choices)),
                Some(Outcome::Undecided) => break,
                Some(Outcome::Waiting) | None => {}
            }
        }
        Ok(None)
    }
}

/// Opens a thread with a subject and cards, and waits for a choice on each.
trait Ask: FnOnce(String, Vec<ApprovalCard>) -> Result<Option<Vec<Choice>>> {}
impl<F: FnOnce(String, Vec<ApprovalCard>) -> Result<Option<Vec<Choice>>>> Ask for F {}

fn decided(decision: Value) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
}

/// A Markdown code block that shows all of `text`, and that nothing in it can close.
fn fence(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}\n{}\n{fence}", output::escape(text))
}
