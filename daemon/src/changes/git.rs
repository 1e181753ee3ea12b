//! Runs one git command, with limits on its time, memory and output.

use std::{
    env,
    fs::File,
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Instant,
};

use tempfile::tempfile_in;

use super::{Error, checkout::read_at_most};

const OUTPUT_BYTES: u64 = 16 << 20;
const LOGGED_BYTES: u64 = 1000;

/// Limits git to 1 GiB of data where the system enforces that, and to 20 seconds of processor time
/// in case `serve` is killed first. The standard library cannot set limits without `unsafe`.
const LIMITED_GIT: &str = r#"{ ulimit -d 1048576; ulimit -t 20; } 2>/dev/null; exec git "$@""#;

/// The shell's exit code for a command that it cannot find.
const NOT_FOUND: i32 = 127;

pub struct Git {
    /// The private git folder. Commands start there, so a relative `PATH` finds nothing of the agent's.
    pub folder: PathBuf,
    pub deadline: Instant,
}

impl Git {
    /// A command that sees the user's own configuration, and no repository but the private one.
    pub fn command_as_user(&self) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", LIMITED_GIT, "git", "--no-pager"]).current_dir(&self.folder);
        command.env_clear().env("GIT_DIR", &self.folder);
        for name in ["PATH", "HOME", "XDG_CONFIG_HOME"] {
            command.envs(env::var_os(name).map(|value| (name, value)));
        }
        command
    }

    /// A command that sees only the private configuration. A worktree's attributes could otherwise
    /// choose one of the user's filters, such as Git LFS, which reads the repository's settings.
    pub fn command(&self) -> Command {
        let mut command = self.command_as_user();
        command.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("GIT_ALLOW_PROTOCOL", ""),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        command
    }

    /// Returns the command's output. That is empty if it exits with 1, which is how git's queries
    /// say that they found nothing.
    pub fn run(&self, command: &mut Command, input: &[u8]) -> Result<Vec<u8>, Error> {
        let (stdin, mut stderr) = (file_with(&self.folder, input)?, tempfile_in(&self.folder)?);
        command.stdin(stdin).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let mut child = command.spawn()?;
        let stdout = child.stdout.take().expect("it is piped");
        let (sender, receiver) = mpsc::sync_channel(1);
        let reader =
            thread::Builder::new().spawn(move || sender.send(read_at_most(stdout, OUTPUT_BYTES)));
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let output = match reader {
            Ok(_) => receiver.recv_timeout(time_left).unwrap_or(Err(Error::TimedOut)),
            Err(error) => Err(error.into()),
        };
        if output.is_err() {
            child.kill()?;
        }
        let status = child.wait()?;
        let output = output?;
        match status.code() {
            Some(0) => Ok(output),
            Some(1) if output.is_empty() => Ok(output),
            Some(NOT_FOUND) => Err(Error::NoGit),
            _ => {
                let mut message = Vec::new();
                stderr.rewind()?;
                stderr.take(LOGGED_BYTES).read_to_end(&mut message)?;
                let message = String::from_utf8_lossy(&message);
                tracing::warn!(%status, "git could not read a worktree: {:?}", message.trim());
                Err(Error::Git)
            }
        }
    }
}

fn file_with(folder: &Path, content: &[u8]) -> Result<File, Error> {
    let mut file = tempfile_in(folder)?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// The fields of output in which each ends with a NUL.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|byte| *byte == 0).map(|it| it.strip_suffix(b"\0").unwrap_or(it))
}
