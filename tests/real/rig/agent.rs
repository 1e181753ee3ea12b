//! One agent program, with its folder, its terminal and its model.

use std::{
    env,
    ffi::OsString,
    iter,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;
use mship_harness::{Background, Finished, Site};

use super::{
    Harness, eventually,
    model::Model,
    processes,
    terminal::{EXITED, Terminal},
};

const ENTER_AGAIN_AFTER: Duration = Duration::from_secs(5);

pub struct Agent {
    pub model: Model,
    pub terminal: Terminal,
    pub folder: PathBuf,
    name: String,
    harness: &'static dyn Harness,
    variables: Vec<(OsString, OsString)>,
}

impl Agent {
    pub(super) fn new(
        site: &Site,
        harness: &'static dyn Harness,
        name: &str,
        folder: PathBuf,
        model: Model,
    ) -> Agent {
        let mut template = site.program(harness.name());
        template.env("LANG", "C.UTF-8").env("SHELL", "/bin/bash");
        harness.set_variables(&mut template, &model.url);
        let variables =
            template.get_envs().map(|(name, value)| (name.into(), value.unwrap().into()));
        let terminal = Terminal::new(site.root().join(format!("{name}.tmux")));
        let name = name.to_owned();
        Agent { model, terminal, folder, name, harness, variables: variables.collect() }
    }

    /// Any program, in this agent's folder and with its variables.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env_clear().envs(self.variables.clone());
        command
    }

    /// The agent program itself.
    pub fn command(&self, args: &[&str]) -> Command {
        let programs = env::var_os("MSHIP_REAL_PROGRAMS").expect("use tests/real/run");
        let mut command = self.program(Path::new(&programs).join(self.harness.name()));
        command.args(args);
        command
    }

    /// Runs `mship hooks install` for this harness, with more flags.
    #[track_caller]
    pub fn install(&self, flags: &[&str]) {
        let mut mship = self.program("mship");
        mship.args(["hooks", "install", "--agent", self.harness.name()]).args(flags);
        Background::start(&mut mship).finish().ok();
    }

    /// Starts a new conversation in the terminal, and waits for the prompt.
    #[track_caller]
    pub fn start(&self) {
        self.start_with(&[]);
    }

    /// The same with more flags.
    #[track_caller]
    pub fn start_with(&self, flags: &[&str]) {
        self.start_as(self.command(self.harness.controls().start).args(flags));
    }

    /// Resumes the last conversation in this folder, and waits until its `old_words` show. Gemini
    /// CLI shows its prompt sooner, but can lose an Enter until then.
    #[track_caller]
    pub fn resume(&self, old_words: &str) {
        self.start_as(&self.command(self.harness.controls().resume));
        self.terminal.expect(old_words);
    }

    /// Runs any command that becomes the agent program, and waits for the prompt.
    #[track_caller]
    pub fn start_as(&self, command: &Command) {
        self.terminal.open(command);
        let is_ready = eventually(|| {
            let screen = self.terminal.screen();
            assert!(!screen.contains(EXITED), "{} exited at its start", self.name);
            self.harness.get_ready(&screen, &self.terminal)
        });
        assert!(is_ready, "{} did not reach its prompt", self.name);
    }

    /// Types a prompt or a slash command of one short line, and presses Enter.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        self.terminal.enter(line);
    }

    /// `/clear`, or its equivalent. Returns once `old_words` have left the screen.
    #[track_caller]
    pub fn clear(&self, old_words: &str) {
        self.terminal.expect(old_words);
        self.run_slash_command(self.harness.controls().clear, |screen| {
            !screen.contains(old_words) && self.harness.get_ready(screen, &self.terminal)
        });
    }

    /// Quits as a user does, and waits for the program to exit.
    #[track_caller]
    pub fn quit(&self) {
        self.run_slash_command(self.harness.controls().quit, |screen| screen.contains(EXITED));
    }

    /// On a busy machine, the first Enter can go to the list of completions, so it is repeated.
    #[track_caller]
    fn run_slash_command(&self, command: &str, is_done: impl Fn(&str) -> bool) {
        self.enter(command);
        let mut pressed = Instant::now();
        let has_run = eventually(|| {
            let has_run = is_done(&self.terminal.screen());
            if !has_run && pressed.elapsed() > ENTER_AGAIN_AFTER {
                self.terminal.press("Enter");
                pressed = Instant::now();
            }
            has_run
        });
        assert!(has_run, "{} did not run {command}", self.name);
    }

    /// `kill -9` of the program in the terminal. Its hooks and daemons get no signal.
    #[track_caller]
    pub fn kill(&self) {
        let program = self.terminal.program();
        let mut doomed = vec![program];
        // A Node script only launches the real program.
        if processes::is_node(program) {
            doomed.extend(processes::children(program));
        }
        processes::kill(&doomed);
        self.terminal.expect(EXITED);
    }

    /// A whole run with no terminal, such as `claude -p` or `codex exec`.
    #[track_caller]
    pub fn one_shot(&self, prompt: &str) -> Finished {
        Background::start(self.command(self.harness.controls().one_shot).arg(prompt)).finish()
    }

    /// The same run as a line for another agent's shell, whose other variables it inherits.
    pub fn one_shot_line(&self, prompt: &str) -> String {
        let mut command = self.command(self.harness.controls().one_shot);
        command.arg(prompt);
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("'{}={}'", name.display(), value.display()));
        let words = iter::once(command.get_program()).chain(command.get_args());
        let words = variables.chain(words.map(|word| format!("'{}'", word.display()))).join(" ");
        format!("env -C '{}' {words} </dev/null", self.folder.display())
    }

    /// `claude --bg`. Returns while the conversation goes on. Only one agent of a test can do this,
    /// because the user's background service keeps the first model address that it is given.
    #[track_caller]
    pub fn start_in_background(&self, prompt: &str) {
        let mut command = self.command(self.harness.controls().start);
        Background::start(command.args(["--bg", prompt])).finish().ok();
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("\n==== {}'s screen\n{}", self.name, self.terminal.screen().trim_end());
            eprintln!("\n==== {}'s requests\n{}", self.name, self.model.report());
        }
    }
}
