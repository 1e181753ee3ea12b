//! A scratch user whose `PATH` has only `mship` and the chosen programs of `tests/stand-ins`.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use mship_harness::{Background, Finished, Site};

/// Settings of the user's own, which keep `serve` on free ports.
pub const SETTINGS: &str = "# Mine\nhttp = \"127.0.0.1:0\" # any port\nmqtt = \"127.0.0.1:0\"\n";

pub struct Machine {
    pub site: Site,
}

impl Machine {
    pub fn with(stand_ins: &[&str]) -> Machine {
        let site = Site::bare();
        let bin = site.mkdir("bin");
        symlink(site.binary(), bin.join("mship")).unwrap();
        for name in stand_ins {
            symlink(stand_in(name), bin.join(name)).unwrap();
        }
        let machine = Machine { site };
        machine.write("state/config.toml", SETTINGS);
        machine
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.site.command(args);
        command.env("PATH", self.path("bin"));
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        Background::start(&mut self.command(args)).finish()
    }

    /// A path in the user's home folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.site.root().join(name)
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }
}

/// Ends any `serve` that `setup` or the service has started.
impl Drop for Machine {
    fn drop(&mut self) {
        self.command(&["setup", "--undo", "--yes"]).output().ok();
        self.site.program(stand_in("systemctl")).args(["--user", "stop"]).output().ok();
    }
}

fn stand_in(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stand-ins").join(name)
}
