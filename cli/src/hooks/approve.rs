//! The hook that puts a permission prompt or a question to the operator.
//!
//! Anything but the operator's clear answer gives no output, which leaves the terminal in charge.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use mship_protocol::requests::{
    agent::Agents,
    hooks::{GiveUp, OpenApproval, Outcome, ReadApproval},
};

use super::{
    Caller, Run,
    event::{STOPPED, write_stop},
    permission,
};
use crate::{client::Waiter, harness::dialog::Dialog, input, output};

/// The wait while the terminal shows its own prompt too, or presence is set to `away`.
pub const LONG_WAIT: Duration = Duration::from_hours(7 * 24);
/// The wait while the terminal delays its prompt until the hook returns.
const SHORT_WAIT: Duration = Duration::from_mins(1);
/// How long `serve` has to answer one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub caller: Caller,

    /// Seconds to wait for the operator, up to a week
    #[arg(long, env = "MSHIP_APPROVAL_TIMEOUT", value_name = "SECONDS", value_parser = input::seconds)]
    timeout: Option<Duration>,
}

impl Args {
    pub(super) fn wait(&self, run: &Run) -> Result<()> {
        let (tool, input) = run.input.tool().context("cannot read the tool's name and input")?;
        let Some(mut waiter) = run.client(run.liveness())?.map(Waiter::new) else { return Ok(()) };
        // With no `serve`, no phone would receive the card.
        waiter.client.deadline = Some(Instant::now() + REQUEST_TIMEOUT);
        let Some(_) = waiter.client.call_serve(&Agents {})? else { return Ok(()) };

        let Dialog { cards, output } = match run.harness.questions(&tool, &input)? {
            Some(questions) => questions,
            None => permission::dialog(run, &tool, &input),
        };
        let (call, in_subagent) = (run.call_id(&tool, &input), run.input.is_subagent());
        let delays_prompt = run.harness.delays_prompt(&run.input);
        // A harness ends the hook with SIGTERM when its prompt is refused at the terminal.
        waiter.interrupt_on_sigterm()?;

        let has_notice = run.harness.profile().notifies_of_prompts && !delays_prompt;
        let open = OpenApproval { cards, call, in_subagent, delays_prompt, has_notice };
        match self.ask(&mut waiter, &open)? {
            Outcome::Answered(choices) => output(&choices).iter().try_for_each(output::json),
            Outcome::Stopped => {
                write_stop(run, &mut waiter.client, &run.harness.stop_prompt_output(STOPPED))
            }
            Outcome::Waiting { .. } | Outcome::Undecided => Ok(()),
        }
    }

    /// Opens the cards, and waits until they close or the time is up.
    fn ask(&self, waiter: &mut Waiter, open: &OpenApproval) -> Result<Outcome> {
        let start = Instant::now();
        let deadline = |is_away: bool| {
            let usual = if open.delays_prompt && !is_away { SHORT_WAIT } else { LONG_WAIT };
            start + self.timeout.unwrap_or(usual).min(LONG_WAIT)
        };
        waiter.client.deadline = Some(start + REQUEST_TIMEOUT);
        let opened = waiter.call_until(open, start + REQUEST_TIMEOUT)?;
        let Some(Outcome::Waiting { approval, is_away }) = opened else {
            return Ok(opened.unwrap_or(Outcome::Undecided));
        };
        waiter.client.stop_reporting_liveness();

        let (mut read, mut until) = (ReadApproval { approval, give_up: None }, deadline(is_away));
        while read.give_up.is_none() {
            if !waiter.sleep(until)? {
                let is_cancelled = waiter.interrupt.is_cancelled();
                read.give_up =
                    Some(if is_cancelled { GiveUp::Cancelled } else { GiveUp::TimedOut });
            }
            waiter.client.deadline = Some(Instant::now() + REQUEST_TIMEOUT);
            // A `serve` that is stopping returns an error, and the next one still has the cards.
            match waiter.client.call_serve(&read).ok().flatten() {
                Some(Outcome::Waiting { is_away, .. }) => until = deadline(is_away),
                Some(outcome) => return Ok(outcome),
                // Without a `serve`, nobody can end `away`, and the prompt must still appear.
                None if open.delays_prompt => until = until.min(Instant::now() + SHORT_WAIT),
                None => {}
            }
        }
        Ok(Outcome::Undecided)
    }
}
