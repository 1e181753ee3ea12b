//! A terminal window: a tmux server of its own, with one pane.

use std::{
    fs::File,
    path::PathBuf,
    process::{Command, Output},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    fs::{CWD, Mode, mkfifoat},
    process::Pid,
};

use super::{eventually, processes};

/// The screen shows this once the program has ended.
pub const EXITED: &str = "[the program has exited]";

/// The programs take an Enter that closely follows text for part of a paste.
const PAUSE_BEFORE_ENTER: Duration = Duration::from_millis(800);

/// How long typed text may take to show on a busy machine.
const ECHO_TIME: Duration = Duration::from_secs(10);

/// A second Escape that closely follows the first is a command of its own.
const PAUSE_BETWEEN_ANSWERS: Duration = Duration::from_secs(2);

pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    pub(super) fn new(socket: PathBuf) -> Terminal {
        Terminal { socket }
    }

    /// Runs `program` in a fresh window, with exactly its folder and variables.
    pub(super) fn open(&self, program: &Command) {
        self.close();
        // As at a user's desk, a shell owns the terminal and outlives the program.
        let shell = format!("\"$@\"; echo '{EXITED}'; exec sleep infinity");
        let mut tmux = self.tmux(&["new-session", "-d", "-x", "200", "-y", "60"]);
        tmux.args(["bash", "-mc", &shell, "bash"]);
        tmux.arg(program.get_program()).args(program.get_args());
        tmux.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let output = tmux.current_dir(program.get_current_dir().unwrap()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Closes the window, which sends its program SIGHUP.
    pub fn close(&self) {
        self.run(&["kill-server"]);
        // A server that is shutting down still accepts clients, and then drops them.
        std::fs::remove_file(&self.socket).ok();
    }

    /// What the window shows now. Empty if it is closed.
    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.run(&["capture-pane", "-p", "-J"]).stdout).into_owned()
    }

    /// Waits until the screen shows `words`.
    #[track_caller]
    pub fn expect(&self, words: &str) {
        assert!(eventually(|| self.screen().contains(words)), "no {words:?} on the screen");
    }

    /// Presses a key, by its name in tmux: `Enter`, `Escape`, `C-c`, `2`.
    #[track_caller]
    pub fn press(&self, key: &str) {
        self.send_keys(&[key]);
    }

    /// Waits for `prompt`, and presses `key` until it has gone. A program may ignore a key that
    /// comes just as its prompt appears.
    #[track_caller]
    pub fn answer(&self, prompt: &str, key: &str) {
        self.expect(prompt);
        let mut next_press = Instant::now();
        let is_answered = eventually(|| {
            let is_open = self.screen().contains(prompt);
            if is_open && Instant::now() >= next_press {
                self.press(key);
                next_press = Instant::now() + PAUSE_BETWEEN_ANSWERS;
            }
            !is_open
        });
        assert!(is_answered, "{prompt:?} is still on the screen");
    }

    /// Types one short line, and presses Enter.
    #[track_caller]
    pub(super) fn enter(&self, line: &str) {
        self.type_line(line);
        self.press("Enter");
    }

    /// Types one short line, and returns once the program is ready for Enter.
    #[track_caller]
    pub fn type_line(&self, line: &str) {
        let count = || self.screen().matches(line).count();
        let (before, began) = (count(), Instant::now());
        self.send_keys(&["-l", "--", line]);
        // The same words may be on the screen already, and may scroll away meanwhile.
        let is_typed = || count() > if began.elapsed() < ECHO_TIME { before } else { 0 };
        assert!(eventually(is_typed), "{line:?} was typed, but is not on the screen");
        thread::sleep(PAUSE_BEFORE_ENTER);
    }

    /// What is written to the result is typed at once, with no tmux process to start first.
    #[allow(dead_code, reason = "the benchmark calls it")]
    pub fn keyboard(&self) -> File {
        let path = self.socket.with_extension("keys");
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).unwrap();
        self.run(&["pipe-pane", "-I", &format!("exec cat '{}'", path.display())]);
        File::options().write(true).open(path).unwrap()
    }

    /// The process that [`Terminal::open`] started.
    #[track_caller]
    pub(super) fn program(&self) -> Pid {
        let shell = String::from_utf8(self.run(&["display", "-p", "#{pane_pid}"]).stdout).unwrap();
        let shell = shell.trim().parse().ok().and_then(Pid::from_raw).expect("no window is open");
        *processes::children(shell).first().expect("the program has exited")
    }

    #[track_caller]
    fn send_keys(&self, keys: &[&str]) {
        let output = self.run(&[&["send-keys"], keys].concat());
        assert!(output.status.success(), "{output:?}");
    }

    fn run(&self, args: &[&str]) -> Output {
        self.tmux(args).output().unwrap()
    }

    fn tmux(&self, args: &[&str]) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(args);
        tmux.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        tmux
    }
}
