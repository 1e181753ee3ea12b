//! Linux: processes from `/proc`, and changes of a file from inotify.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use rustix::fs::inotify;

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

/// Waits for writes to one file.
pub struct FileWatcher(File);

impl FileWatcher {
    pub fn new(path: &Path) -> io::Result<FileWatcher> {
        let events = inotify::init(inotify::CreateFlags::CLOEXEC)?;
        inotify::add_watch(&events, path, inotify::WatchFlags::MODIFY)?;
        Ok(FileWatcher(events.into()))
    }

    /// Returns once the file may have changed since the last call, or since `new`.
    pub fn wait(&mut self) -> io::Result<()> {
        self.0.read(&mut [0; 4096]).map(drop)
    }
}
