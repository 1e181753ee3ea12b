//! The hook that waits beside an agent at no cost in tokens, and rings when mail comes. The ring
//! holds no mail, since a harness may drop it: the hook of the prompt that it causes hands that over.

use std::time::{Duration, Instant};

use anyhow::Result;
use mship_os::Process;
use mship_protocol::requests::hooks::{Listen, ListenAction, Listened};
use rustix::process::{Pid, Signal, kill_process};

use super::{Caller, Run, watch};
use crate::{client::Waiter, exit::Exit, input, output};

/// The hook's timeout in the settings: 23 days, which is about all that a JavaScript timer holds.
pub const TIMEOUT_SECONDS: u64 = 2_000_000;

pub const RING: &str = "mship has mail from the operator for you. `mship inbox` shows it.";

pub const RENEWAL: &str = "There is no mail. mship's idle hook has run for long, and ending this turn \
    starts a fresh one. Nothing else needs doing.";

/// How long the hook that hands mail over with a prompt may lag behind the idle hook beside it.
const PROMPT_TIME: Duration = Duration::from_secs(3);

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
        // With no process to watch, the hook would outlive its agent.
        let can_wait = !run.input.is_subagent() && run.process().is_some();
        let Some(client) = run.client(run.liveness())?.filter(|_| can_wait) else {
            return Ok(Exit::Success);
        };
        let deadline = Instant::now() + self.renew_after;
        let mut waiter = Waiter::new(client);
        waiter.interrupt_on_sigterm()?;

        let only_when_idle = run.harness.profile().rings_only_when_idle;
        let is_turn_beginning = only_when_idle && run.input.has("prompt");
        let turn_is_known = Instant::now() + PROMPT_TIME;
        let mut call =
            Listen { waiter: waiter.id.clone(), is_first: true, only_when_idle, is_turn_beginning };
        let mut listened = waiter.client.call(&call).ok();
        waiter.client.close_store();
        watch::in_thread(run)?;
        let mut interrupted = None;
        let exit = loop {
            if let Some(Listened { action, older_hook }) = listened {
                call.is_first = false;
                waiter.client.stop_reporting_liveness();
                waiter.client.close_store();
                older_hook.into_iter().for_each(end_hook);
                match action {
                    ListenAction::Exit => break Exit::Success,
                    ListenAction::Ring => break run.harness.ring(&run.input, RING)?,
                    ListenAction::Interrupt { turn }
                        if interrupted.replace(turn.clone()) != Some(turn.clone()) =>
                    {
                        match run.harness.interrupt(&run.input, turn.as_deref()) {
                            Ok(Some(exit)) => break exit,
                            Ok(None) => {}
                            // Its tools are refused all the same.
                            Err(error) => output::warn(format_args!("{error:#}")),
                        }
                    }
                    ListenAction::Interrupt { .. } | ListenAction::Wait => {}
                }
            }
            // A change of the lease, or the return of `serve`, ends the sleep as mail does.
            let is_woken =
                waiter.sleep(if call.is_turn_beginning { turn_is_known } else { deadline })?;
            let was_turn_beginning = call.is_turn_beginning;
            call.is_turn_beginning &= Instant::now() < turn_is_known;
            match is_woken || (was_turn_beginning && !waiter.interrupt.is_cancelled()) {
                // An error, such as that of a `serve` that is stopping, passes too.
                true => listened = waiter.client.call_serve(&call).ok().flatten(),
                false if waiter.interrupt.is_cancelled() => break Exit::Success,
                false => break run.harness.ring(&run.input, RENEWAL)?,
            }
        };
        // The ring must reach the agent, whatever becomes of the lease.
        waiter.finish().ok();
        Ok(exit)
    }
}

/// The older hook may be waiting for a `serve`, where no wake reaches it.
fn end_hook((pid, started): (u32, u64)) {
    if let Some(pid) =
        Pid::from_raw(pid.cast_signed()).filter(|_| Process { pid, started }.is_alive())
    {
        kill_process(pid, Signal::TERM).ok();
    }
}
