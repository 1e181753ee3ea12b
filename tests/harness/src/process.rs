//! Child processes that end with the test.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Instant,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::PATIENCE;

/// A process that has ended.
#[derive(Debug)]
pub struct Finished {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> Finished {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }

    /// The output of a process that succeeded.
    #[track_caller]
    pub fn json(self) -> Value {
        let done = self.ok();
        serde_json::from_str(&done.stdout).unwrap_or_else(|error| panic!("{error}: {done:?}"))
    }

    /// Checks the exit code, and that standard error has `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &str) -> Finished {
        assert!(self.code == Some(code) && self.stderr.contains(words), "{self:?}");
        self
    }
}

/// A running process, killed when dropped.
pub struct Background {
    child: Child,
    stdout: Lines,
    stderr: Lines,
}

impl Background {
    /// Starts `command` with nothing on its standard input.
    pub fn start(command: &mut Command) -> Background {
        Background::with_input(command, b"")
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Background {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
        thread::spawn(move || stdin.write_all(&input));
        let stdout = Lines::of(child.stdout.take().unwrap());
        let stderr = Lines::of(child.stderr.take().unwrap());
        Background { child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the next line of standard output that has `words`.
    #[track_caller]
    pub fn expect_output(&mut self, words: &str) -> String {
        self.stdout.until(words).unwrap_or_else(|| panic!("no {words:?}: {:?}", self.kill()))
    }

    /// Waits for the next line of standard error that has `words`.
    #[track_caller]
    pub fn expect_log(&mut self, words: &str) -> String {
        self.stderr.until(words).unwrap_or_else(|| panic!("no {words:?}: {:?}", self.kill()))
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        let (stdout, stderr) = (self.stdout.all(), self.stderr.all());
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr }
    }

    /// Stops it with SIGTERM, and checks that it ends well.
    #[track_caller]
    pub fn stop(&mut self) -> Finished {
        self.signal(Signal::TERM);
        self.finish().ok()
    }

    /// `kill -9`
    pub fn kill(&mut self) -> Finished {
        self.child.kill().unwrap();
        self.finish()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// One output stream, read as it comes so that the process never blocks on it.
struct Lines {
    incoming: Receiver<String>,
    seen: String,
}

impl Lines {
    fn of(stream: impl Read + Send + 'static) -> Lines {
        let (lines, incoming) = mpsc::channel();
        thread::spawn(move || {
            let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
            while stream.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
                lines.send(String::from_utf8_lossy(&line).into_owned()).ok();
                line.clear();
            }
        });
        Lines { incoming, seen: String::new() }
    }

    fn next(&mut self, deadline: Instant) -> Result<String, RecvTimeoutError> {
        let line =
            self.incoming.recv_timeout(deadline.saturating_duration_since(Instant::now()))?;
        self.seen += &line;
        Ok(line)
    }

    fn until(&mut self, words: &str) -> Option<String> {
        let deadline = Instant::now() + PATIENCE;
        std::iter::from_fn(|| self.next(deadline).ok()).find(|line| line.contains(words))
    }

    #[track_caller]
    fn all(&mut self) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.next(deadline) {
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => return self.seen.clone(),
                Err(RecvTimeoutError::Timeout) => panic!("still running after: {}", self.seen),
            }
        }
    }
}
