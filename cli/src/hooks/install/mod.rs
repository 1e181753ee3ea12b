//! `mship hooks`: puts the hooks, the skill and the agent's permissions into a harness's settings,
//! and takes them out. Each harness lists its files in [`Harness::files`].

mod exclude;
mod json;
mod plan;
mod program;
mod status;
mod targets;
mod toml;

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use mship_config::{Home, Workspace};
use mship_os::programs;
use serde::Serialize;

use crate::{
    context::Context,
    harness::{self, Harness},
    output,
};
pub use plan::{Edit, Plan};
pub use status::{Installation, State, has_global_hooks, installations};

/// Most harnesses read their settings only at their start.
pub const RESTART: &str = "Restart any of its agents that are running.";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship hooks install --agent codex")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add or update the hooks, the skill and the permissions for the agent's own commands
    #[command(after_help = "Example:\n  mship hooks install --global --agent codex")]
    Install(Options),
    /// Remove them
    #[command(after_help = "Example:\n  mship hooks uninstall")]
    Uninstall(Options),
    /// Say whose hooks are installed, and whether they are current
    #[command(after_help = "Example:\n  mship hooks status")]
    Status,
}

#[derive(clap::Args)]
struct Options {
    /// The agent's harness
    #[arg(long, value_name = "NAME", default_value = harness::ALL[0].profile().name)]
    agent: &'static dyn Harness,

    /// Use your own settings instead of this workspace's, for every workspace and worktree
    #[arg(long)]
    global: bool,

    /// Print what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    agent: &'static str,
    dry_run: bool,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    path: PathBuf,
    removed: bool,
    /// Only a dry run prints a file, since settings can hold keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        match self.action {
            Action::Install(options) => options.change(context, false),
            Action::Uninstall(options) => options.change(context, true),
            Action::Status => {
                let workspace = context.workspace_if_any(".".as_ref())?;
                let line = |it: &Installation| format!("{:10}{}", it.agent, it.text());
                let all = installations(&context.home, workspace.as_ref())?;
                context.print(&all, |all| all.iter().map(line).join("\n"))
            }
        }
    }
}

/// The edits of an install or an uninstall in `workspace`, or with none, in the user's own settings.
pub fn plan(
    home: &Home,
    harness: &'static dyn Harness,
    workspace: Option<&Workspace>,
    is_removal: bool,
) -> Result<Plan> {
    let target = workspace.map_or_else(|| targets::global(home), targets::current)?;
    let mut plan = match is_removal {
        true => Plan::uninstall(harness, &target, &targets::all(home)?)?,
        false => Plan::install(harness, &target)?,
    };
    plan.add_exclusions(&target)?;
    Ok(plan)
}

/// Whether the user has the harness: its program is on the `PATH`, or its settings' folder exists.
pub fn is_harness_present(harness: &'static dyn Harness) -> bool {
    let has_folder = |target| harness.files(&target)[0].path().parent().is_some_and(Path::exists);
    programs::find(harness.profile().name).is_some() || targets::user().is_ok_and(has_folder)
}

impl Options {
    fn change(self, context: &Context, is_removal: bool) -> Result<()> {
        let Options { agent, global, dry_run } = self;
        let workspace = (!global).then(|| context.workspace()).transpose()?;
        let plan = plan(&context.home, agent, workspace.as_ref(), is_removal)?;
        plan.warnings().for_each(output::warn);
        if !is_removal && !programs::is_on_path() {
            output::warn("this mship is not the one on your PATH, which the agent will run");
        }
        if is_removal && !global && has_global_hooks(agent) {
            output::warn("the global hooks still run here; add --global to remove those");
        }
        if !dry_run {
            plan.edits.iter().try_for_each(Edit::apply)?;
        }
        let next_step = (!is_removal && !dry_run).then(|| agent.profile().next_step);
        let change = |Edit { path, content, .. }| Change {
            path,
            removed: content.is_none(),
            content: content.filter(|_| dry_run),
        };
        let changes = plan.edits.into_iter().map(change).collect();
        let report = Report { agent: agent.profile().name, dry_run, changes };
        context.print(&report, |report| report.text(next_step))
    }
}

impl Report {
    fn text(&self, next_step: Option<&str>) -> String {
        let lines = self.changes.iter().map(|Change { path, removed, content }| {
            let path = path.display();
            match (content, removed) {
                (Some(content), _) => format!("would write {path}:\n{content}"),
                (None, true) if self.dry_run => format!("would remove {path}"),
                (None, true) => format!("removed {path}"),
                (None, false) => format!("wrote {path}"),
            }
        });
        let text = output::list(lines, "\n", "nothing to change");
        next_step.map(|step| format!("{text}\n{step}\n{RESTART}")).unwrap_or(text)
    }
}
