//! The commands that an agent's harness runs, and their installation.
//!
//! A hook never fails a turn: an error goes to standard error, and the exit code is 0. What to do
//! is decided once for all harnesses; [`harness`] has what differs between them.

mod approve;
mod dialog;
mod handover;
mod harness;
mod idle;
mod input;
pub mod install;
mod turn;

use std::{
    ffi::OsString,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Subcommand;
use mship_config::Workspace;
use mship_protocol::requests::hooks::ToolCall;
use serde_json::Value;

use crate::{
    client::Client,
    context::{self, Context},
    exit::Exit,
    output,
};
use harness::Harness;
use input::Input;

/// The longest that a hook may delay a turn, even if its input or `serve` hangs.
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
    Withdraw(Caller),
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
    /// The harness that runs this hook
    #[arg(long, value_name = "NAME", default_value = harness::ALL[0].profile().name)]
    runtime: &'static dyn Harness,

    /// The harness's process, unless a variable names the agent
    #[arg(long, value_name = "PID")]
    harness_pid: Option<String>,
}

/// One run of a hook in a workspace.
struct Run<'a> {
    context: &'a Context,
    workspace: Workspace,
    /// The agent is outside the workspace's folder, so its commands have to name the workspace.
    is_outside_workspace: bool,
    harness: &'static dyn Harness,
    agent_pid: Option<u32>,
    input: Input,
}

impl Hook {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let watchdog = watchdog();
        let Some(run) = self.caller().prepare(context)? else { return Ok(Exit::Success) };
        match self {
            Hook::Drain(_) => turn::drain(&run)?,
            Hook::Steer(_) => turn::steer(&run)?,
            Hook::Start(_) => turn::start(&run)?,
            Hook::Withdraw(_) => turn::withdraw_cards(&run, &mut run.client()?)?,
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
            | Hook::Withdraw(caller)
            | Hook::Failed(caller)
            | Hook::Idle(idle::Args { caller, .. })
            | Hook::Approve(approve::Args { caller, .. }) => caller,
        }
    }
}

impl Caller {
    /// Reads the harness's input. Returns `None` outside a workspace, even for bad input, and when
    /// another harness runs this one's hook.
    fn prepare<'a>(&self, context: &'a Context) -> Result<Option<Run<'a>>> {
        let (input, harness) = (Input::read(), self.runtime);
        let named = input.as_ref().map(|input| harness.folders(input)).unwrap_or_default();
        let mut folders = existing_folders(&named).into_iter();
        let found = folders.find_map(|folder| context.workspace_if_any(folder).transpose());
        let is_outside_workspace = found.is_none();
        // An agent that has changed to a folder elsewhere still has its project's mail.
        let of_project = || context.workspace_if_any(&harness.project_folder()?).ok()?;
        let Some(workspace) = found.transpose()?.or_else(of_project) else { return Ok(None) };
        let input = input?;
        if !harness.is_source_of(&input) && harness::ALL.iter().any(|it| it.is_source_of(&input)) {
            return Ok(None);
        }
        // Another harness's variable would name the agent that started this one.
        let agent_pid = context::pid_in(context::AGENT_PID)
            .or_else(|| context::pid_in(harness.profile().pid_variable?))
            .or_else(|| self.harness_pid.as_ref()?.parse().ok());
        Ok(Some(Run { context, workspace, is_outside_workspace, harness, agent_pid, input }))
    }
}

/// Replaces each deleted folder with its nearest existing ancestor. Defaults to the current folder.
fn existing_folders(named: &[PathBuf]) -> Vec<&Path> {
    let existing = named.iter().filter_map(|folder| folder.ancestors().find(|it| it.exists()));
    let folders: Vec<_> = existing.collect();
    if folders.is_empty() { vec![Path::new(".")] } else { folders }
}

impl Run<'_> {
    fn client(&self) -> Result<Client> {
        Client::new(self.context.home.clone(), Some(self.workspace.id.clone()), self.agent_pid)
    }

    /// An id that is the same for the hooks of one event, and differs in the agent's next turn.
    fn event_id(&self) -> u64 {
        hash(
            ["hook_event_name", "prompt_id", "last_assistant_message"].map(|it| self.input.raw(it)),
        )
    }

    /// An id that is the same at a tool call's prompt and with its result.
    fn call_id(&self, tool: &str, input: &Value) -> ToolCall {
        ToolCall(hash((self.input.raw("agent_id"), tool, self.harness.stable_input(tool, input))))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Ends the process after [`TURN_LIMIT`], unless the returned sender is dropped first.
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
