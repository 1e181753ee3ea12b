//! Processes on Linux, from `/proc`.

use crate::Process;

fn open(pid: u32) -> Option<procfs::process::Process> {
    procfs::process::Process::new(pid.try_into().ok()?).ok()
}

/// A live process and its parent's PID. The start is in ticks since boot, which no clock step moves.
pub fn look_up(pid: u32) -> Option<(Process, u32)> {
    let stat = open(pid)?.stat().ok()?;
    let ended = matches!(stat.state, 'Z' | 'X');
    (!ended).then_some((Process { pid, started: stat.starttime }, stat.ppid.cast_unsigned()))
}

/// The process's PID in each namespace, from this process's inwards.
pub fn namespace_pids(pid: u32) -> Vec<u32> {
    let pids = open(pid).and_then(|process| process.status().ok()?.nspid);
    pids.into_iter().flatten().map(i32::cast_unsigned).collect()
}

/// `NAME=value` for each variable that the process was started with.
pub fn environment(pid: u32) -> Vec<String> {
    let variables = open(pid).and_then(|process| process.environ().ok()).into_iter().flatten();
    variables.map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
}

pub fn command_line(pid: u32) -> Vec<String> {
    open(pid).and_then(|process| process.cmdline().ok()).unwrap_or_default()
}
