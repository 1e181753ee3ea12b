//! The hooks that do not wait. Each reports one event, and does what the bridge answers.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;
use mship_protocol::{
    Liveness, Seq, fit_text, preview,
    requests::{
        agent::{Inbox, InboxPage, Scope, Select, ShownBy},
        hooks::{Directive, HookEvent, PromptSource},
    },
};

use super::{
    Run,
    handover::{Handover, OPENING, hook_folder, is_wanted},
    idle::{RENEWAL, RING},
};
use crate::{
    client::{Client, Unresponsive},
    harness::{StopOutput, TurnEnd},
    output,
};

/// More threads than fit any harness's limit. No hook reads on past them.
const ENOUGH_THREADS: usize = 256;

/// How long a hook waits for `serve` between turns, and around a tool call.
const TURN_TIMEOUT: Duration = Duration::from_secs(6);
const TOOL_TIMEOUT: Duration = Duration::from_secs(2);
/// Once `serve` has failed to answer, hooks wait this many times less until it answers again.
const UNRESPONSIVE_DIVISOR: u32 = 25;

pub const STOPPED: &str =
    "The operator has stopped this agent through mship. Run no more tools, and end your turn.";

pub fn prompt(run: &Run) -> Option<HookEvent> {
    let text = run.input.text("prompt");
    let source = match run.harness.prompt_source(&text) {
        // Some harnesses submit a hook's own continuation as a prompt.
        _ if text.starts_with(OPENING) || run.harness.continues_turn(&text) => return None,
        Some(PromptSource::Other) if text.contains(RING) => PromptSource::Ring,
        // A harness that does not mark a ring submits it as it is. A person may quote it.
        None if text.trim() == RING => PromptSource::Ring,
        None if text.trim() == RENEWAL => PromptSource::Other,
        source => source.unwrap_or_else(|| PromptSource::Typed(preview(&text))),
    };
    Some(HookEvent::Prompt { source, turn: run.harness.turn_id(&run.input) })
}

pub fn tool_start(run: &Run) -> Option<HookEvent> {
    let (tool, input) = run.input.tool()?;
    let detail = run.harness.tool_detail(&tool, &input).map(|detail| preview(&detail));
    Some(HookEvent::ToolStart {
        call: run.call_id(&tool, &input),
        tool: preview(&tool),
        detail,
        in_subagent: run.input.is_subagent(),
    })
}

/// After tool calls, or with none in the input, when no turn is running.
pub fn tool_end(run: &Run, takes_mail: bool) -> Option<HookEvent> {
    let in_subagent = run.input.is_subagent();
    let Some(tools) = run.input.tools().or(takes_mail.then(Vec::new)) else {
        return (!in_subagent).then_some(HookEvent::Idle);
    };
    if run.harness.was_interrupted(&run.input) {
        return Some(HookEvent::Idle);
    }
    let calls = tools.iter().map(|(tool, input)| run.call_id(tool, input)).collect();
    // A batch also has the calls that were denied.
    let have_run = !run.input.is_batch();
    Some(HookEvent::ToolEnd {
        calls,
        have_run,
        takes_mail: takes_mail && !in_subagent,
        in_subagent,
    })
}

/// Unless it `knows_turn`, the hook is a lone `_drain`.
pub fn turn_end(run: &Run, knows_turn: bool) -> Option<HookEvent> {
    Some(match run.harness.turn_end(&run.input) {
        TurnEnd::Completed { is_continuation, .. } if !knows_turn => {
            HookEvent::Drain { is_continuation }
        }
        TurnEnd::Completed { text, tasks, schedules, .. } => {
            HookEvent::TurnEnd { text: fit_text(&text), tasks, schedules }
        }
        TurnEnd::Failed => failed(run),
        TurnEnd::NotYet => return None,
        TurnEnd::Aborted => HookEvent::Idle,
    })
}

pub fn failed(run: &Run) -> HookEvent {
    HookEvent::Failed { error: run.harness.failure(&run.input) }
}

/// Reports `event`, and writes the hook's output.
pub fn report(run: &Run, event: &HookEvent) -> Result<()> {
    let is_about_tool = matches!(event, HookEvent::ToolStart { .. } | HookEvent::ToolEnd { .. });
    if run.input.is_subagent() && !is_about_tool && !matches!(event, HookEvent::Blocked { .. }) {
        return Ok(());
    }
    let marker = run.context.home.folder().join("unresponsive");
    let was_unresponsive = marker.exists();
    let timeout = if is_about_tool { TOOL_TIMEOUT } else { TURN_TIMEOUT };
    let Some(mut client) = run.client(event_liveness(run, event))? else { return Ok(()) };
    client.deadline =
        Some(Instant::now() + timeout / if was_unresponsive { UNRESPONSIVE_DIVISOR } else { 1 });

    let directive = client.call(event);
    match &directive {
        Err(error) if error.is::<Unresponsive>() => _ = fs::write(marker, ""),
        Ok(_) if was_unresponsive => _ = fs::remove_file(marker),
        _ => {}
    }
    client.deadline = None;
    let (harness, input) = (run.harness, &run.input);
    let start =
        |text: Option<&str>| harness.start_output(input, text).iter().try_for_each(output::json);
    match directive? {
        Directive::Nothing if matches!(event, HookEvent::Start) => start(None),
        Directive::Nothing => Ok(()),
        Directive::Announce(threads) => start(Some(&announcement(threads))),
        Directive::HandOver(page) => hand_over(run, &mut client, event, page, false),
        Directive::Remind(page) => hand_over(run, &mut client, event, page, true),
        // Such a harness would cancel the whole turn that the ring has come into.
        Directive::CancelRing { is_mid_turn: true } if harness.profile().rings_only_when_idle => {
            Ok(())
        }
        Directive::CancelRing { .. } => {
            output::json(&harness.cancel_output("mship: that mail has been shown already."))
        }
        Directive::Stop if !is_about_tool => output::json(&harness.cancel_output(STOPPED)),
        Directive::Stop => match harness.stop_output(input, event, STOPPED) {
            Some(stop) => write_stop(run, &mut client, &stop),
            None => Ok(()),
        },
    }
}

/// Writes the output that stops the agent. No hook reports the end of a turn that a hook has ended,
/// so this does.
pub fn write_stop(run: &Run, client: &mut Client, stop: &StopOutput) -> Result<()> {
    output::json(&stop.output)?;
    if stop.ends_turn && !run.input.is_subagent() {
        client.call(&HookEvent::Idle)?;
    }
    Ok(())
}

fn event_liveness(run: &Run, event: &HookEvent) -> Liveness {
    match event {
        HookEvent::End { .. } | HookEvent::IdleSince(_) => Liveness::Unknown,
        HookEvent::Prompt { source: PromptSource::Typed(_), .. } => Liveness::Opened,
        _ => run.liveness(),
    }
}

fn announcement(threads: usize) -> String {
    let threads = if threads == 1 { "1 thread".to_owned() } else { format!("{threads} threads") };
    format!(
        "The operator has unanswered mail in mship, in {threads}. `mship inbox` shows it, and the \
        receiving-messages skill says how to answer."
    )
}

fn hand_over(
    run: &Run,
    client: &mut Client,
    event: &HookEvent,
    page: InboxPage,
    is_reminder: bool,
) -> Result<()> {
    let inbox = |select| Inbox { scope: Scope::Deliverable, select, after: Seq(0) };
    let select = if is_reminder { Select::Unanswered } else { Select::New };
    let mut mail = client.mail_from(&inbox(select), page, ENOUGH_THREADS)?;
    if is_reminder && !mail.is_whole {
        // New mail is the newest, and must not be crowded out by mail that is merely unanswered.
        let first = client.call(&inbox(Select::New))?;
        let mut new = client.mail_from(&inbox(Select::New), first, ENOUGH_THREADS)?.threads;
        new.retain(|new| mail.threads.iter().all(|it| it.thread.id != new.thread.id));
        mail.threads.append(&mut new);
    }
    client.hand_all_files(&mut mail, |it| is_wanted(it, is_reminder), Some(&hook_folder(run)));
    let by = if is_reminder { ShownBy::Reminder } else { ShownBy::Hook };
    let Some(Handover { text, notice, marks }) =
        Handover::of(&mail, is_reminder, &run.harness.profile())
    else {
        client.show(Vec::new(), by, || Ok(()))?;
        return if is_turn_end(event) { client.call(&HookEvent::Idle).map(drop) } else { Ok(()) };
    };
    let output = match event {
        HookEvent::TurnEnd { .. } => run.harness.feedback_output(&run.input, &text, notice),
        HookEvent::Drain { .. } => run.harness.continuation_output(&text, notice),
        _ => run.harness.context_output(&run.input, &text, notice),
    };
    client.show(marks, by, || output::json(&output))
}

fn is_turn_end(event: &HookEvent) -> bool {
    matches!(event, HookEvent::TurnEnd { .. } | HookEvent::Drain { .. })
}
