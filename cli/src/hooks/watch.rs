//! Reports the events for which a harness runs no hook.

use std::{
    env,
    io::Write,
    os::unix::process::CommandExt,
    process::{self, Command, Stdio},
    thread::{self, JoinHandle},
};

use anyhow::{Context as _, Result};
use mship_protocol::Liveness;

use super::Run;

/// Watches from another thread, for at most as long as this hook lives.
pub fn in_thread(run: &Run) -> Result<Option<JoinHandle<()>>> {
    let (harness, input) = (run.harness, run.input.clone());
    let Some(mut client) = run.client(Liveness::Unknown)? else { return Ok(None) };
    Ok(Some(thread::spawn(move || {
        let mut report = |event| {
            client.call(&event).ok();
            client.close_store();
        };
        // An error means that there is nothing to watch, or no longer.
        harness.watch(&input, &mut report).ok();
    })))
}

/// Starts `_watch` with this hook's input. It outlives the hook, which the harness waits for.
pub fn in_process(run: &Run) -> Result<()> {
    let Some(harness) = run.process() else { return Ok(()) };
    let mut command = Command::new(env::current_exe()?);
    command.args(["_watch", "--global", "--runtime", run.harness.profile().name]);
    command.arg(format!("--harness-pid={}", harness.pid));
    command.args(run.context.named.iter().map(|name| format!("--workspace={name}")));
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let mut stdin = command.spawn()?.stdin.context("'mship _watch' has no input")?;
    Ok(stdin.write_all(run.input.to_json()?.as_bytes())?)
}

/// `_watch` itself. It ends with the harness at the latest.
pub fn run(run: &Run) -> Result<()> {
    let Some(harness) = run.process() else { return Ok(()) };
    harness.on_exit(|| process::exit(0))?;
    if let Some(thread) = in_thread(run)? {
        thread.join().ok();
    }
    Ok(())
}
