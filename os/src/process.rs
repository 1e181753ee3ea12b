//! Looks up processes, and watches for their exit.

use std::{collections::BTreeMap, io, iter, thread};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// One process. Its start time distinguishes it from a later process with the same PID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub started: u64,
}

impl Process {
    /// The live process with this PID, if it can be seen from here.
    pub fn find(pid: u32) -> Option<Process> {
        look_up(pid).map(|(process, _)| process)
    }

    /// The process with this PID, its parent, and so on upwards.
    pub fn lineage(pid: u32) -> impl Iterator<Item = Process> {
        // The bound guards against a loop, which PIDs reused during the walk could make.
        iter::successors(look_up(pid), |(_, parent)| look_up(*parent)).map(|(it, _)| it).take(128)
    }

    /// Whether no live process has this PID. The PID 0 stands for a process in a namespace that
    /// cannot be seen from here, of which nothing is known.
    pub fn has_ended(pid: u32) -> bool {
        pid != 0 && Process::find(pid).is_none()
    }

    pub fn is_alive(self) -> bool {
        Process::find(self.pid) == Some(self)
    }

    /// Calls `callback` from another thread once the process has ended.
    ///
    /// A watch cannot be cancelled, and `mship mcp` asks for one with each call. So all callbacks
    /// for one process share a thread and a descriptor.
    pub fn on_exit(self, callback: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut watches = WATCHES.lock();
        if !watches.contains_key(&self) {
            let handle = waitpid_any::WaitHandle::open(self.pid.cast_signed());
            // Checked after opening, since the PID may have been reused before that.
            let handle = self.is_alive().then_some(handle).transpose()?;
            thread::Builder::new().name("agent-watch".into()).spawn(move || self.watch(handle))?;
        }
        watches.entry(self).or_default().push(Box::new(callback));
        Ok(())
    }

    fn watch(self, handle: Option<waitpid_any::WaitHandle>) {
        if let Some(mut handle) = handle {
            while handle.wait().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
        }
        let callbacks = WATCHES.lock().remove(&self);
        callbacks.into_iter().flatten().for_each(|callback| callback());
    }
}

/// The callbacks of each watched process.
type Watches = BTreeMap<Process, Vec<Box<dyn FnOnce() + Send>>>;

static WATCHES: Mutex<Watches> = Mutex::new(Watches::new());

/// A live process and its parent's PID. The start is in ticks since boot, which no clock step moves.
#[cfg(target_os = "linux")]
fn look_up(pid: u32) -> Option<(Process, u32)> {
    let stat = procfs::process::Process::new(pid.try_into().ok()?).ok()?.stat().ok()?;
    let ended = matches!(stat.state, 'Z' | 'X');
    (!ended).then_some((Process { pid, started: stat.starttime }, stat.ppid.cast_unsigned()))
}

/// A live process and its parent's PID.
#[cfg(not(target_os = "linux"))]
fn look_up(pid: u32) -> Option<(Process, u32)> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

    let id = Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    let only = ProcessesToUpdate::Some(&[id]);
    system.refresh_processes_specifics(only, false, ProcessRefreshKind::nothing());
    let found = system.process(id).filter(|it| it.status() != ProcessStatus::Zombie)?;
    Some((Process { pid, started: found.start_time() }, found.parent().map_or(0, Pid::as_u32)))
}
