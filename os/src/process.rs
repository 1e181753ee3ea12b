//! Looks up processes, and watches for their exit.

use std::{collections::BTreeMap, io, iter, thread};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::system::{command_line, environment, look_up, namespace_pids};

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

    /// The process that the process `caller` knows as `pid`, where the two are in another PID
    /// namespace than this process. Only an ancestor of `caller` can be found.
    pub fn find_in_namespace_of(caller: u32, pid: u32) -> Option<Process> {
        let depth = namespace_pids(caller).len().checked_sub(1)?;
        Process::lineage(caller).find(|it| namespace_pids(it.pid).get(depth) == Some(&pid))
    }

    /// Whether the process was started with the environment variable `name`.
    pub fn has_variable(self, name: &str) -> bool {
        let prefix = format!("{name}=");
        environment(self.pid).iter().any(|entry| entry.starts_with(&prefix))
    }

    /// The program and arguments of the process with this PID. Empty if there is none.
    pub fn command_line(pid: u32) -> Vec<String> {
        command_line(pid)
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
