//! The commands that an agent's harness runs, and their installation.
//!
//! A hook never fails a turn: an error goes to standard error, and the exit code is 0. A hook only
//! reports an event: the bridge decides what to do, and [`harness`] has what differs between harnesses.

mod approve;
mod event;
mod handover;
mod idle;
pub mod install;
mod permission;
mod watch;

use std::{
    env,
    ffi::OsString,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Subcommand;
use mship_config::{ConfigError, Registry, Workspace};
use mship_os::Process;
use mship_protocol::{
    Identity, Liveness,
    requests::hooks::{HookEvent, ToolCall},
};
use serde_json::Value;

use crate::{
    client::{Client, OtherVersion},
    context::Context,
    exit::Exit,
    harness::{self, Harness, Input},
    identity, output,
};

/// The longest that a hook may delay a turn, even if its input or `serve` hangs.
const TURN_LIMIT: Duration = Duration::from_secs(8);

/// How long a hook outside any workspace waits to learn that its agent has joined one.
const OUTSIDE_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Hook {
    /// At the agent's start: tells it of unanswered mail
    #[command(name = "_start", hide = true)]
    Start(Caller),
    /// With each prompt: hands the agent its new mail
    #[command(name = "_prompt", hide = true)]
    Prompt(Caller),
    /// Before a tool call: notes it, or refuses it if the agent was stopped
    #[command(name = "_tool", hide = true)]
    ToolStart(Caller),
    /// After a tool call or an interruption: withdraws the cards of prompts that have gone
    #[command(name = "_settle", hide = true)]
    ToolEnd(Caller),
    /// Before the model's next request: the same, and hands the agent its new mail
    #[command(name = "_steer", hide = true)]
    Steer(Caller),
    /// At a notification: notes that the agent is blocked or idle
    #[command(name = "_notice", hide = true)]
    Notice(Caller),
    /// At the end of a turn: sends its last text on, or reminds the agent of its mail
    #[command(name = "_finish", hide = true)]
    Finish(Caller),
    /// At the end of a turn, as the only hook: hands the agent its unanswered mail
    #[command(name = "_drain", hide = true)]
    Drain(Caller),
    /// After an API error: tells the operator
    #[command(name = "_failed", hide = true)]
    Failed(Caller),
    /// At the conversation's end
    #[command(name = "_end", hide = true)]
    End(Caller),
    /// In the background: waits for new mail, and wakes the agent
    #[command(name = "_idle", hide = true)]
    Idle(idle::Args),
    /// Started by `_notice`: waits for the user to refuse the prompt
    #[command(name = "_watch", hide = true)]
    Watch(Caller),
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

    /// This hook is in the user's own settings, and not in a project's
    #[arg(long)]
    global: bool,
}

/// One run of a hook.
struct Run<'a> {
    context: &'a Context,
    /// None outside any workspace, where only an agent that has joined one is served.
    workspace: Option<Workspace>,
    harness: &'static dyn Harness,
    identity: Identity,
    input: Input,
}

impl Hook {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let watchdog = watchdog();
        let Some(run) = self.caller().prepare(context)? else { return Ok(Exit::Success) };
        let can_notify = matches!(self, Hook::Start(_) | Hook::Prompt(_));
        let event = match self {
            Hook::Start(_) => Some(HookEvent::Start),
            Hook::Prompt(_) => event::prompt(&run),
            Hook::ToolStart(_) => event::tool_start(&run),
            Hook::ToolEnd(_) => event::tool_end(&run, false),
            Hook::Steer(_) => event::tool_end(&run, true),
            Hook::Notice(_) => run.harness.notice(&run.input),
            Hook::Finish(_) => event::turn_end(&run, true),
            Hook::Drain(_) => event::turn_end(&run, false),
            Hook::Failed(_) => Some(event::failed(&run)),
            Hook::End(_) => {
                Some(HookEvent::End { is_cleared: run.input.text("reason") == "clear" })
            }
            Hook::Idle(args) => {
                drop(watchdog);
                return args.wait(&run);
            }
            Hook::Watch(_) => {
                drop(watchdog);
                return watch::run(&run).map(|()| Exit::Success);
            }
            Hook::Approve(args) => {
                drop(watchdog);
                return args.wait(&run).map(|()| Exit::Success);
            }
        };
        let reported = event.iter().try_for_each(|event| event::report(&run, event));
        // Harnesses hide a hook's standard error, and this fault lasts until someone acts.
        if let Err(error) = &reported
            && error.is::<OtherVersion>()
            && can_notify
        {
            output::json(&harness::notice_output(error.to_string()))?;
        }
        reported?;
        if matches!(event, Some(HookEvent::Blocked { .. }))
            && run.harness.profile().needs_prompt_watcher
        {
            watch::in_process(&run)?;
        }
        Ok(Exit::Success)
    }

    fn caller(&self) -> &Caller {
        use Hook::*;
        match self {
            Start(it) | Prompt(it) | ToolStart(it) | ToolEnd(it) | Steer(it) => it,
            Notice(it) | Finish(it) | Drain(it) | Failed(it) | End(it) | Watch(it) => it,
            Idle(idle::Args { caller, .. }) | Approve(approve::Args { caller, .. }) => caller,
        }
    }
}

impl Caller {
    /// Reads the harness's input. Returns `None` for a one-shot run, when another harness runs this
    /// one's hook, when a global hook does its work, and for bad input outside a workspace.
    fn prepare<'a>(&self, context: &'a Context) -> Result<Option<Run<'a>>> {
        let (input, harness) = (Input::read(), self.runtime);
        let current = existing_folders(
            input.as_ref().map(|input| harness.folders(input)).unwrap_or_default(),
        );
        // An agent belongs to the workspace in which it began.
        let project = harness.project_folder().filter(|folder| folder.exists());
        let first = project.iter().chain(&current).next().map_or(Path::new("."), PathBuf::as_path);
        let registry = Registry::load_for(&context.home, first)?;
        let workspace = match &context.named {
            Some(name) => Some(registry.named(name)?),
            None => project
                .iter()
                .chain(&current)
                .find_map(|folder| workspace_around(&registry, folder).transpose())
                .transpose()?,
        };
        let input = match input {
            _ if registry.workspaces.is_empty() => return Ok(None),
            Err(_) if workspace.is_none() => return Ok(None),
            input => input?,
        };

        let mut hook = identity::conversation(harness, harness.session(&input));
        hook.pid = hook.pid.or_else(|| self.harness_pid.as_ref()?.parse().ok());
        let is_foreign =
            !harness.is_source_of(&input) && harness::ALL.iter().any(|it| it.is_source_of(&input));
        // Only an install writes `--harness-pid`. A hook without it may be any program's.
        let is_replaced =
            !self.global && self.harness_pid.is_some() && install::has_global_hooks(harness);
        if is_foreign || is_replaced || harness.is_one_shot(hook.pid) {
            return Ok(None);
        }
        let is_inside = |folder: &&PathBuf| {
            context.named.is_some() || registry.around(folder).ok() == workspace
        };
        // A subagent may have a worktree of its own.
        let folder =
            current.iter().chain(&project).find(is_inside).filter(|_| !input.is_subagent());
        let identity = identity::of_hook(hook, folder.map(PathBuf::as_path));
        Ok(Some(Run { context, workspace: workspace.cloned(), harness, identity, input }))
    }
}

fn workspace_around<'a>(
    registry: &'a Registry,
    folder: &Path,
) -> Result<Option<&'a Workspace>, ConfigError> {
    match registry.around(folder) {
        Err(ConfigError::Outside(_)) => Ok(None),
        found => found.map(Some),
    }
}

/// Replaces each deleted folder with its nearest existing ancestor. Defaults to the current folder.
fn existing_folders(named: Vec<PathBuf>) -> Vec<PathBuf> {
    let existing = named.iter().filter_map(|folder| folder.ancestors().find(|it| it.exists()));
    let folders: Vec<_> = existing.map(PathBuf::from).collect();
    if folders.is_empty() { Vec::from_iter(env::current_dir()) } else { folders }
}

impl Run<'_> {
    /// None if the agent is in no workspace.
    fn client(&self, liveness: Liveness) -> Result<Option<Client>> {
        let (home, workspace) =
            (self.context.home.clone(), self.workspace.as_ref().map(|it| it.id.clone()));
        let mut client =
            Client::new(home, workspace, Some(Identity { liveness, ..self.identity.clone() }))?;
        // Hooks that are set up for every folder must stay silent and quick where mship is not used.
        client.deadline = Some(Instant::now() + OUTSIDE_TIMEOUT);
        let is_served = self.workspace.is_some() || client.follow_agent().unwrap_or(false);
        client.deadline = None;
        Ok(is_served.then_some(client))
    }

    /// What this hook's event shows about its conversation.
    fn liveness(&self) -> Liveness {
        match self.input.text("source").as_str() {
            "clear" => Liveness::Cleared,
            "startup" | "resume" => Liveness::Opened,
            _ => Liveness::Running,
        }
    }

    /// The harness's process.
    fn process(&self) -> Option<Process> {
        identity::agent_pid(&self.identity).and_then(Process::find)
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
