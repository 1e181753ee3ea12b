//! The commands that an agent's harness runs, and their installation.
//!
//! A hook never fails a turn: an error goes to standard error, and the exit code is 0. What to do
//! is decided once for all harnesses; [`harness`] has what differs between them.

mod approve;
mod handover;
mod harness;
mod idle;
mod input;
pub mod install;
mod turn;

use std::{
    env,
    ffi::OsString,
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Subcommand;
use mship_config::Workspace;

use crate::{
    client::Client,
    commands::Exit,
    context::{self, Context},
    output,
};
use harness::Harness;
use input::Input;

/// The longest that a hook holds up a turn, whatever its input or `serve` do.
const TURN_LIMIT: Duration = Duration::from_secs(8);

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Hook {
    /// At the end of a turn: hands the agent its unanswered mail
    #[command(name = "_drain", hide = true)]
    Drain(Caller),
    /// After tool calls: hands the agent its new mail
    #[command(name = "_steer", hide = true)]
    Steer(Caller),
    /// At the agent's start: tells it of unanswered mail
    #[command(name = "_start", hide = true)]
    Start(Caller),
    /// After a prompt has left the terminal: withdraws its card
    #[command(name = "_settle", hide = true)]
    Settle(Caller),
    /// After an API error: tells the operator why no answer comes
    #[command(name = "_failed", hide = true)]
    Failed(Caller),
    /// In the background: waits for new mail, and wakes the agent with exit code 2
    #[command(name = "_idle", hide = true)]
    Idle(idle::Args),
    /// At a permission prompt: waits for the operator's decision
    #[command(name = "_approve", hide = true)]
    Approve(approve::Args),
}

#[derive(clap::Args)]
pub struct Caller {
    /// The harness whose format to speak
    #[arg(long, value_name = "NAME", default_value = "claude")]
    runtime: Harness,

    /// The harness's process, unless a variable names the agent
    #[arg(long, value_name = "PID")]
    harness_pid: Option<String>,
}

/// One run of a hook in a workspace.
struct Run<'a> {
    context: &'a Context,
    workspace: Workspace,
    /// The agent is outside the workspace's folder, so its commands have to name the workspace.
    is_away: bool,
    harness: Harness,
    agent_pid: Option<u32>,
    input: Input,
}

impl Hook {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let watchdog = watchdog();
        let Some(run) = self.caller().begin(context)? else { return Ok(Exit::Success) };
        match self {
            Hook::Drain(_) => turn::drain(&run)?,
            Hook::Steer(_) => turn::steer(&run)?,
            Hook::Start(_) => turn::start(&run)?,
            Hook::Settle(_) => turn::settle(&run, &mut run.client()?)?,
            Hook::Failed(_) => turn::failed(&run)?,
            Hook::Idle(args) => {
                drop(watchdog);
                return args.wait(&run);
            }
            Hook::Approve(args) => {
                drop(watchdog);
                args.wait(&run)?;
            }
        }
        Ok(Exit::Success)
    }

    fn caller(&self) -> &Caller {
        match self {
            Hook::Drain(caller)
            | Hook::Steer(caller)
            | Hook::Start(caller)
            | Hook::Settle(caller)
            | Hook::Failed(caller)
            | Hook::Idle(idle::Args { caller, .. })
            | Hook::Approve(approve::Args { caller, .. }) => caller,
        }
    }
}

impl Caller {
    /// Reads the harness's input. Gives none where a hook has no business, and is then silent
    /// even about bad input.
    fn begin<'a>(&self, context: &'a Context) -> Result<Option<Run<'a>>> {
        let input = Input::read();
        let mut folders = input.as_ref().unwrap_or(&Input::default()).folders().into_iter();
        let found = folders.find_map(|folder| context.workspace_if_any(&folder).transpose());
        let is_away = found.is_none();
        // An agent that has changed to a folder elsewhere still has its project's mail.
        let of_project = || {
            let project = env::var_os("CLAUDE_PROJECT_DIR")?;
            context.workspace_if_any(project.as_ref()).ok()?
        };
        let Some(workspace) = found.transpose()?.or_else(of_project) else { return Ok(None) };
        let (input, harness) = (input?, self.runtime);
        // Cursor runs Claude Code's hooks as well as its own.
        if input.cursor_version.is_some() && harness != Harness::Cursor {
            return Ok(None);
        }
        let named = match harness {
            Harness::Claude => context.agent_pid,
            // A `CLAUDE_PID` here is of the agent that started this one.
            _ => context::pid_in(context::AGENT_PID),
        };
        let agent_pid = named.or_else(|| self.harness_pid.as_ref()?.parse().ok());
        Ok(Some(Run { context, workspace, is_away, harness, agent_pid, input }))
    }
}

impl Run<'_> {
    fn client(&self) -> Result<Client> {
        Client::new(self.context.home.clone(), Some(self.workspace.id.clone()), self.agent_pid)
    }
}

/// Ends the process after [`TURN_LIMIT`], unless the result is dropped first.
fn watchdog() -> mpsc::Sender<()> {
    let (armed, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(TURN_LIMIT) == Err(RecvTimeoutError::Timeout) {
            output::warn(format_args!("the hook gave up after {} s", TURN_LIMIT.as_secs()));
            process::exit(0);
        }
    });
    armed
}

/// Whether arguments that `cli` could not parse were meant for a hook: the first word among them
/// that could be a subcommand begins with `_`.
pub fn is_hook(cli: &clap::Command, args: impl Iterator<Item = OsString>) -> bool {
    let mut is_value = false;
    for arg in args {
        let arg = arg.to_string_lossy();
        if Hook::has_subcommand(&arg) || (!is_value && arg.starts_with('_')) {
            return true;
        }
        if !is_value && cli.find_subcommand(&*arg).is_some() {
            return false;
        }
        is_value = arg == "--workspace";
    }
    false
}
