//! macOS: processes through `sysinfo`, and changes of a file. `linux.rs` describes the functions.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::Process;

fn read<T>(
    pid: u32,
    what: ProcessRefreshKind,
    get: impl FnOnce(&sysinfo::Process) -> T,
) -> Option<T> {
    let (pid, mut system) = (Pid::from_u32(pid), System::new().ok()?);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, what);
    system.process(pid).filter(|it| it.status() != ProcessStatus::Zombie).map(get)
}

pub fn look_up(pid: u32) -> Option<(Process, u32)> {
    read(pid, ProcessRefreshKind::nothing(), |it| {
        (Process { pid, started: it.start_time() }, it.parent().map_or(0, Pid::as_u32))
    })
}

pub fn namespace_pids(pid: u32) -> Vec<u32> {
    vec![pid]
}

pub fn environment(pid: u32) -> Vec<String> {
    let what = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    read(pid, what, |it| texts(it.environ())).unwrap_or_default()
}

pub fn command_line(pid: u32) -> Vec<String> {
    let what = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    read(pid, what, |it| texts(it.cmd())).unwrap_or_default()
}

fn texts(words: &[OsString]) -> Vec<String> {
    words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// Waits for writes to one file. It looks once a second, since kqueue needs unsafe code.
pub struct FileWatcher {
    path: PathBuf,
    length: u64,
}

impl FileWatcher {
    pub fn new(path: &Path) -> io::Result<FileWatcher> {
        Ok(FileWatcher { path: path.to_owned(), length: path.metadata()?.len() })
    }

    /// Returns once the file's length has changed since the last call, or since `new`.
    pub fn wait(&mut self) -> io::Result<()> {
        let before = self.length;
        while self.length == before {
            thread::sleep(Duration::from_secs(1));
            self.length = self.path.metadata()?.len();
        }
        Ok(())
    }
}
