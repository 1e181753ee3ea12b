//! Everything that differs between Linux and macOS. No other crate asks which system it is on.
//!
//! - [`Process`] identifies a process, finds its ancestors and reports its exit.
//! - [`FileWatcher`] waits for a file to be written to.
//! - [`programs`] finds this program and others.
//! - [`service`] has the files and commands that keep `serve` running under systemd or launchd.
//! - The systems' limits on socket paths and open files are below.

mod process;
pub mod programs;
pub mod service;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod system;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use process::Process;
pub use system::FileWatcher;

/// The longest Unix socket path that both systems accept.
pub const SOCKET_PATH_BYTES: usize = 103;

/// Enough file descriptors for the broker's limits, and the most that every macOS grants.
const OPEN_FILES: u64 = 10_240;

/// Raises this process's limit on open files as far as the system allows. The usual soft limit,
/// 1,024 on Linux and 256 on macOS, is below the number of connections that the broker accepts.
pub fn raise_open_files_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    for wanted in [Some(maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES)), maximum] {
        if wanted > current && current.is_some() {
            setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum }).ok();
        }
    }
}
