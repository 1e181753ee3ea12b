//! The hooks that run within a turn, and so never wait.

use std::{
    fs::File,
    io::{self, Write},
};

use anyhow::{Context as _, Result};
use mship_protocol::{
    Seq,
    calls::{
        agent::{Inbox, Select},
        hooks::{ReportStall, Withdraw},
    },
};

use super::{Run, handover::Handover};
use crate::{
    client::{Client, Mail},
    output,
};

/// More threads than fit any harness's cap. No hook reads on past them.
const ENOUGH_THREADS: usize = 256;

/// Why a hook hands mail over, which decides what it hands over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// Mail that the agent has not been shown.
    News,
    /// The same, from an idle hook that found it as soon as it began. The hook that ends the turn
    /// may be starting beside it, and must not take that mail for overdue.
    NewsAtOnce,
    /// That, and what the agent was shown and has not answered.
    EndOfTurn,
}

pub fn drain(run: &Run) -> Result<()> {
    match run.input.status.as_deref() {
        Some("error") => return failed(run),
        // Whoever stopped the agent does not want it started again.
        Some("aborted") => return Ok(()),
        _ if run.input.agent_id.is_some() => return Ok(()),
        _ => {}
    }
    let mut client = run.client()?;
    settle(run, &mut client)?;
    // In a continuation only new mail counts, so the hook cannot loop and misses nothing.
    let occasion = if run.input.is_continuation() { Occasion::News } else { Occasion::EndOfTurn };
    let write = |text: &str| output::json(&run.harness.continuation(text));
    hand_over(run, &mut client, occasion, write).map(drop)
}

pub fn steer(run: &Run) -> Result<()> {
    let mut client = run.client()?;
    settle(run, &mut client)?;
    if run.input.agent_id.is_none() {
        hand_over(run, &mut client, Occasion::News, |text| add_context(run, text))?;
    }
    Ok(())
}

/// Gives a count and no text. The model reads this only with its first prompt, which may never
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

/// No event says that a prompt was answered at the terminal. The tool's result shows it, and so
/// does any event between turns.
pub fn settle(run: &Run, client: &mut Client) -> Result<()> {
    match run.input.calls() {
        Some(calls) => client.call(&Withdraw::Calls(calls)),
        None if run.input.agent_id.is_none() => client.call(&Withdraw::Turn),
        None => Ok(()),
    }
}

pub fn failed(run: &Run) -> Result<()> {
    if run.input.agent_id.is_some() {
        return Ok(());
    }
    let mut client = run.client()?;
    settle(run, &mut client)?;
    let is_name =
        |it: &String| it.len() < 64 && it.chars().all(|c| c == '_' || c.is_alphanumeric());
    let error = run.input.error().filter(is_name);
    let error = error.map_or("an error".to_owned(), |name| format!("an API error (`{name}`)"));
    let text =
        format!("mship: the agent's turn ended on {error}. Your message is still unanswered.");
    client.call(&ReportStall { text })
}

/// Gives the agent its mail through `write`, and says whether there was any.
///
/// Hooks of one agent run side by side. One that has found mail takes a lock and reads again, so
/// that each new message is handed over once and a hook with no mail takes no lock.
pub fn hand_over(
    run: &Run,
    client: &mut Client,
    occasion: Occasion,
    write: impl FnOnce(&str) -> Result<()>,
) -> Result<bool> {
    let before = client.first_mail(&inbox(Select::New), 1)?;
    let mut remind = occasion == Occasion::EndOfTurn && before.unanswered > 0;
    if before.threads.is_empty() && !remind {
        return Ok(false);
    }

    client.close_store();
    let mut lock = run.context.home.lock_file(&format!("handover-{}", run.workspace.id))?;
    lock.lock().context("cannot take a lock")?;
    let event = format!("{:?} {}", run.agent_pid, run.input.event());
    let mut mail = client.first_mail(&inbox(Select::New), ENOUGH_THREADS)?;
    if remind {
        let was_overtaken = oldest_new(&before).is_some_and(|seq| oldest_new(&mail) != Some(seq));
        remind = !(take_note(&mut lock)? == event || was_overtaken);
    }
    if remind {
        let mut all = client.first_mail(&inbox(Select::Unanswered), ENOUGH_THREADS)?;
        mail.threads.retain(|new| all.threads.iter().all(|it| it.thread.id != new.thread.id));
        all.threads.append(&mut mail.threads);
        mail = all;
    }

    let Some(Handover { text, marks }) = Handover::of(&mail, !remind, run) else {
        return Ok(false);
    };
    if occasion == Occasion::NewsAtOnce {
        take_note(&mut lock)?;
        lock.write_all(event.as_bytes())?;
    }
    client.show(marks, || write(&text))?;
    Ok(true)
}

/// Reads what an earlier holder of a lock wrote in its file, and empties the file.
pub fn take_note(lock: &mut File) -> io::Result<String> {
    let note = io::read_to_string(&mut *lock)?;
    lock.set_len(0)?;
    Ok(note)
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
    output::json(&run.harness.context(run.input.hook_event_name.as_deref(), text))
}
