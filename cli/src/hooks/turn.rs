//! The hooks that run within a turn, and so never wait.

use std::{
    fs::File,
    io::{self, Write},
};

use anyhow::{Context as _, Result};
use mship_protocol::{
    Seq,
    requests::{
        agent::{Inbox, Select},
        hooks::{ReportStall, Withdraw},
    },
};

use super::{Run, handover::Handover, harness::TurnEnd};
use crate::{
    client::{Client, Mail},
    output,
};

/// The most threads that a hook reads, which is more than fit any harness's output limit.
const MAX_THREADS: usize = 256;

/// Why a hook hands mail over, which decides what it hands over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// Hands over the mail that the agent has not been shown.
    NewMail,
    /// The same, from an idle hook that found mail at its start. The end-of-turn hook may be
    /// starting at the same time, and must not remind the agent of that mail.
    IdleStart,
    /// Hands over new mail, and also mail that was shown and is still unanswered.
    EndOfTurn,
}

pub fn drain(run: &Run) -> Result<()> {
    let trigger = match run.harness.turn_end(&run.input) {
        TurnEnd::Failed => return failed(run),
        // Whoever stopped the agent does not want it started again.
        TurnEnd::Aborted => return Ok(()),
        _ if run.input.is_subagent() => return Ok(()),
        // In a continuation only new mail counts, so the hook cannot loop and misses nothing.
        TurnEnd::Completed { is_continuation: true } => Trigger::NewMail,
        TurnEnd::Completed { is_continuation: false } => Trigger::EndOfTurn,
    };
    let mut client = run.client()?;
    withdraw_cards(run, &mut client)?;
    let write = |text: &str| output::json(&run.harness.continuation_output(text));
    hand_over(run, &mut client, trigger, write).map(drop)
}

pub fn steer(run: &Run) -> Result<()> {
    let mut client = run.client()?;
    withdraw_cards(run, &mut client)?;
    if !run.input.is_subagent() {
        hand_over(run, &mut client, Trigger::NewMail, |text| add_context(run, text))?;
    }
    Ok(())
}

/// Prints a count and no message text. The model reads this only with its first prompt, which may never
/// come, so mail handed over here would count as shown and wake nobody.
pub fn start(run: &Run) -> Result<()> {
    let page = run.client()?.call(&inbox(Select::Unanswered))?;
    if page.threads.is_empty() {
        return Ok(());
    }
    let threads = match page.unanswered {
        1 => "1 thread".to_owned(),
        count => format!("{count} threads"),
    };
    let text = format!(
        "The operator has unanswered mail in mship, in {threads}. `mship inbox` shows it, and \
        the receiving-messages skill says how to answer."
    );
    add_context(run, &text)
}

/// Withdraws the cards of prompts that were answered at the terminal. No event reports such an
/// answer, but the tool's result implies it, and so does any event between turns.
pub fn withdraw_cards(run: &Run, client: &mut Client) -> Result<()> {
    match run.input.tools() {
        Some(tools) => {
            let calls = tools.iter().map(|(tool, input)| run.call_id(tool, input));
            client.call(&Withdraw::Calls(calls.collect()))
        }
        None if run.input.is_subagent() => Ok(()),
        None => client.call(&Withdraw::Turn),
    }
}

pub fn failed(run: &Run) -> Result<()> {
    if run.input.is_subagent() {
        return Ok(());
    }
    let mut client = run.client()?;
    withdraw_cards(run, &mut client)?;
    let is_name =
        |it: &String| it.len() < 64 && it.chars().all(|c| c == '_' || c.is_alphanumeric());
    let error = run.input.get("error").filter(is_name);
    let error = error.map_or("an error".to_owned(), |name| format!("an API error (`{name}`)"));
    let text =
        format!("mship: the agent's turn ended on {error}. Your message is still unanswered.");
    client.call(&ReportStall { text })
}

/// Gives the agent its mail through `write`, and returns whether there was any.
///
/// Hooks of one agent run concurrently. One that has found mail takes a lock and reads again, so
/// that each new message is handed over once and a hook with no mail takes no lock.
pub fn hand_over(
    run: &Run,
    client: &mut Client,
    trigger: Trigger,
    write: impl FnOnce(&str) -> Result<()>,
) -> Result<bool> {
    let before = client.first_mail(&inbox(Select::New), 1)?;
    let mut remind = trigger == Trigger::EndOfTurn && before.unanswered > 0;
    if before.threads.is_empty() && !remind {
        return Ok(false);
    }

    client.close_store();
    let mut lock = run.context.home.lock_file(&format!("handover-{}", run.workspace.id))?;
    lock.lock().context("cannot take a lock")?;
    let event = format!("{:?} {}", run.agent_pid, run.event_id());
    let mut mail = client.first_mail(&inbox(Select::New), MAX_THREADS)?;
    if remind {
        let was_just_shown = oldest_new(&before).is_some_and(|seq| oldest_new(&mail) != Some(seq));
        remind = !(read_and_clear(&mut lock)? == event || was_just_shown);
    }
    if remind {
        let mut all = client.first_mail(&inbox(Select::Unanswered), MAX_THREADS)?;
        mail.threads.retain(|new| all.threads.iter().all(|it| it.thread.id != new.thread.id));
        all.threads.append(&mut mail.threads);
        mail = all;
    }

    let Some(Handover { text, marks }) = Handover::of(&mail, !remind, run) else {
        return Ok(false);
    };
    if trigger == Trigger::IdleStart {
        read_and_clear(&mut lock)?;
        lock.write_all(event.as_bytes())?;
    }
    client.show(marks, || write(&text))?;
    Ok(true)
}

/// Reads what an earlier holder of a lock wrote in its file, and empties the file.
pub fn read_and_clear(lock: &mut File) -> io::Result<String> {
    let text = io::read_to_string(&mut *lock)?;
    lock.set_len(0)?;
    Ok(text)
}

fn oldest_new(mail: &Mail) -> Option<Seq> {
    let seqs = mail.threads.iter().flat_map(|it| {
        it.messages.iter().map(|message| message.seq).filter(|seq| *seq > it.shown_to_you)
    });
    seqs.min()
}

fn inbox(select: Select) -> Inbox {
    Inbox { select, after: Seq(0), hand_over: true }
}

fn add_context(run: &Run, text: &str) -> Result<()> {
    output::json(&run.harness.context_output(&run.input, text))
}
