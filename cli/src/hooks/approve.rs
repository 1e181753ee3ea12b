//! The hook that puts a permission prompt or a question to the operator.
//!
//! Anything but the operator's clear answer gives no output, which leaves the terminal in charge.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use itertools::Itertools;
use mship_protocol::{
    Decision, check_text,
    requests::{
        agent::Agents,
        hooks::{ApprovalCard, Choice, OpenApproval, Outcome, ReadApproval},
    },
};
use serde_json::{Value, json};

use super::{Caller, Run};
use crate::{
    client::Waiter,
    harness::dialog::{Dialog, fence},
    input, output,
};

/// The wait while the terminal shows its own prompt too.
pub const LONG_WAIT: Duration = Duration::from_secs(60 * 60);
/// The wait while the terminal delays its prompt until the hook returns.
const SHORT_WAIT: Duration = Duration::from_secs(60);

const OPTIONS: [&str; 2] = ["Allow", "Deny"];
const ALLOW: usize = 0;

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
        let (tool, input) = run.input.tool().context("cannot read the tool's name and input")?;
        let Dialog { subject, cards, output } = match run.harness.questions(&tool, &input)? {
            Some(questions) => questions,
            None => permission_dialog(run, &tool, &input)?,
        };
        let (call, in_subagent) = (run.call_id(&tool, &input), run.input.is_subagent());
        let choices = self.ask(run, &OpenApproval { subject, cards, call, in_subagent })?;
        choices.and_then(|it| output(&it)).map_or(Ok(()), |output| output::json(&output))
    }

    /// The operator's choice on each card, if they make them all in time.
    fn ask(&self, run: &Run, approval: &OpenApproval) -> Result<Option<Vec<Choice>>> {
        let usual = if run.harness.delays_prompt(&run.input) { SHORT_WAIT } else { LONG_WAIT };
        let deadline = Instant::now() + self.timeout.unwrap_or(usual).min(LONG_WAIT);

        let Some(mut waiter) = run.client(run.evidence())?.map(Waiter::new) else {
            return Ok(None);
        };
        // With no `serve`, no phone would receive the card.
        let Some(_) = waiter.client.call_serve(&Agents {})? else { return Ok(None) };
        let Some(thread) = waiter.call_until(approval, deadline)?.flatten() else {
            return Ok(None);
        };
        waiter.client.stop_vouching();
        let mut read = ReadApproval { thread, give_up: false };
        while !read.give_up {
            read.give_up = !waiter.sleep(deadline)?;
            // A `serve` that is stopping returns an error, and the next one still has the cards.
            match waiter.client.call_serve(&read).ok().flatten() {
                Some(Outcome::Answered(choices)) => return Ok(Some(choices)),
                Some(Outcome::Undecided) => break,
                Some(Outcome::Waiting) | None => {}
            }
        }
        Ok(None)
    }
}

/// One card with Allow and Deny.
fn permission_dialog<'a>(run: &'a Run, tool: &'a str, input: &'a Value) -> Result<Dialog<'a>> {
    let text = card_text(run, tool, input);
    check_text(&text).context("no card was sent, since none could show the whole input")?;
    let decision = Decision {
        options: OPTIONS.map(String::from).into(),
        recommended: None,
        allow_free_text: true,
        multi: false,
    };
    let output = move |choices: &[Choice]| {
        let choice = choices.first()?;
        let comment = Some(&choice.comment).filter(|comment| !comment.is_empty());
        Some(if choice.options == [ALLOW] {
            // An approval has no field for the model, so its comment goes to the terminal.
            let notice = comment.map(|it| format!("The operator allowed this and wrote: {it}"));
            run.harness.allow_output(tool, input, notice)
        } else {
            let reason = comment.map(|it| format!(" Their reason: {it}")).unwrap_or_default();
            run.harness.deny_output(&format!("The operator denied this.{reason}"))
        })
    };
    let subject = format!("Allow {}?", if is_plain(tool) { tool } else { "a tool" });
    Ok(Dialog { subject, cards: vec![ApprovalCard { text, decision }], output: Box::new(output) })
}

/// Shows every field under its name, and text exactly as it would be run or written. Names appear
/// outside code blocks, so if one is not plain, the whole call is shown as JSON.
fn card_text(run: &Run, tool: &str, input: &Value) -> String {
    let fields =
        input.as_object().filter(|it| is_plain(tool) && it.keys().all(|key| is_plain(key)));
    let mut parts = match fields {
        Some(fields) => {
            let fields = fields.iter().map(|(name, value)| match value {
                Value::String(text) => format!("`{name}`\n{}", fence(text)),
                other => format!("`{name}` (JSON)\n{}", fence(&format!("{other:#}"))),
            });
            [format!("Allow `{tool}`?")].into_iter().chain(fields).collect_vec()
        }
        None => {
            let call = json!({"tool": tool, "input": input});
            vec!["Allow this tool call?".to_owned(), fence(&format!("{call:#}"))]
        }
    };
    let asker = if run.input.is_subagent() { "a subagent" } else { "the agent" };
    let folder = run.input.text("cwd");
    parts.push(format!("Asked by {asker} in\n{}", fence(&folder)));
    parts.join("\n\n")
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.:".contains(&it))
}
