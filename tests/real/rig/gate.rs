//! A command that runs for as long as the test wants.

use std::{os::fd::OwnedFd, path::PathBuf};

use rustix::fs::{CWD, Mode, OFlags, mkfifoat, open};

use super::{Agent, eventually};

/// A named pipe in an agent's folder.
pub struct Gate(PathBuf);

impl Gate {
    pub const COMMAND: &str = "cat gate";

    pub fn new(agent: &Agent) -> Gate {
        let path = agent.folder.join("gate");
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).unwrap();
        Gate(path)
    }

    /// Waits until [`Gate::COMMAND`] runs. It ends when the result is dropped.
    #[track_caller]
    pub fn expect_command(&self) -> OwnedFd {
        let mut writer = None;
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let has_reader = eventually(|| {
            writer = open(&self.0, flags, Mode::empty()).ok();
            writer.is_some()
        });
        assert!(has_reader, "the command did not start");
        writer.unwrap()
    }
}
