//! The hook that waits beside an idle agent at no cost in tokens. The harness runs it in the
//! background, and on exit code 2 starts a turn with what it wrote to standard error.

use std::{
    io::{self, Write},
    process,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use mship_config::Home;
use mship_os::Process;
use mship_protocol::{
    requests::agent::{ClaimMode, Claimed, Select},
    to_json,
};
use rustix::process::{Pid, Signal, kill_process};

use super::{
    Caller, Run,
    turn::{self, Trigger},
};
use crate::{client::Waiter, exit::Exit, input};

/// The hook's timeout in the settings: 23 days, which is about all that a JavaScript timer holds.
pub const TIMEOUT_SECONDS: u64 = 2_000_000;

const RENEWAL: &str = "There is no mail. mship's idle hook has run for long, and ending this turn \
    starts a fresh one. Nothing else needs doing.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub caller: Caller,

    /// Seconds after which to wake the agent with no mail. Only a turn starts a new hook, and the
    /// harness ends this one at its timeout, by a clock that may also run while the machine sleeps.
    #[arg(long, default_value = "604800", value_name = "SECONDS", value_parser = input::seconds)]
    renew_after: Duration,
}

impl Args {
    pub(super) fn wait(&self, run: &Run) -> Result<Exit> {
        let can_wait = !run.harness.is_unattended() && !run.input.is_subagent();
        // With no process to watch, the hook would outlive its agent.
        let Some(agent) = run.agent_pid.and_then(Process::find).filter(|_| can_wait) else {
            return Ok(Exit::Success);
        };
        let deadline = Instant::now() + self.renew_after;
        let mut waiter = Waiter::new(run.client()?);
        waiter.interrupt_on_sigterm()?;
        replace_older_hook(&run.context.home, agent)?;

        let mut claim = waiter.claim(Select::New, ClaimMode::Replace);
        let mut claimed = waiter.client.call(&claim).ok();
        let mut trigger = Trigger::IdleStart;
        let exit = loop {
            match claimed {
                Some(Claimed::AgentGone) => break Exit::Success,
                Some(Claimed::Held(page)) if !page.threads.is_empty() || page.next.is_some() => {
                    if turn::hand_over(run, &mut waiter.client, trigger, write_stderr)? {
                        break Exit::Wake;
                    }
                }
                // A change of the lease, or the return of `serve`, ends the sleep as mail does.
                Some(Claimed::Held(_) | Claimed::StandDown { .. }) | None => {}
            }
            trigger = Trigger::NewMail;
            // From here on it queues, also behind a waiter of its own agent that took over.
            claim.mode = ClaimMode::Queue;
            if !waiter.sleep(deadline)? {
                if waiter.interrupt.is_cancelled() {
                    break Exit::Success;
                }
                write_stderr(RENEWAL)?;
                break Exit::Wake;
            }
            // An error, such as that of a `serve` that is stopping, is retried at the next wake.
            claimed = waiter.client.call_serve(&claim).ok().flatten();
        };
        // Mail that is marked as shown must reach the agent, even if releasing the lease fails.
        waiter.finish().ok();
        Ok(exit)
    }
}

fn write_stderr(text: &str) -> Result<()> {
    writeln!(io::stderr(), "{text}").context("cannot write to standard error")
}

/// Records this process as `agent`'s idle hook, and asks the one before it to end. The bridge
/// cannot do this: the older one may be queued for the lease, or waiting for `serve`.
fn replace_older_hook(home: &Home, agent: Process) -> Result<()> {
    let this = Process::find(process::id()).context("cannot look up this process")?;
    let mut lock = home.lock_file("idle")?;
    lock.lock().context("cannot take a lock")?;
    // The file is empty at first, and after a crash during a write.
    let hooks: Vec<(Process, Process)> =
        serde_json::from_str(&turn::read_and_clear(&mut lock)?).unwrap_or_default();
    let live = hooks.into_iter().filter(|(_, hook)| hook.is_alive());
    let (older, mut hooks): (Vec<_>, Vec<_>) = live.partition(|(owner, _)| *owner == agent);
    hooks.push((agent, this));
    lock.write_all(&to_json(&hooks))?;
    for pid in older.iter().filter_map(|(_, hook)| Pid::from_raw(hook.pid.cast_signed())) {
        // It may have ended by itself just now.
        kill_process(pid, Signal::TERM).ok();
    }
    Ok(())
}
