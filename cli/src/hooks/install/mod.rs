//! `mship hooks`: puts the hooks and the skill into a workspace, and takes them out.

mod settings;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use itertools::Itertools;
use mship_config::{Workspace, in_main_checkout, read_if_present, write_atomically};
use serde::Serialize;

use crate::harness::{self, Harness};
use crate::{context::Context, output};
use settings::Settings;

const SKILL: &str = include_str!("skill.md");
const SKILL_FILE: &str = "receiving-messages/SKILL.md";
/// A skill file without this text is the user's own.
const SKILL_MARK: &str = "Written by `mship hooks install`";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship hooks install --agent codex")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add or update the hooks, the skill and the permissions for the agent's own commands
    #[command(after_help = "Example:\n  mship hooks install --agent codex --dry-run")]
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

    /// Print what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// A file that has to change.
#[derive(Serialize)]
struct Edit {
    path: PathBuf,
    /// None if the file is to be removed.
    content: Option<String>,
}

#[derive(Serialize)]
struct Report {
    agent: &'static str,
    dry_run: bool,
    changes: Vec<Edit>,
}

/// The state of one harness's hooks in a workspace.
#[derive(Serialize)]
pub struct Installation {
    pub agent: &'static str,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    Absent,
    Current,
    /// `mship hooks install` would change something.
    Outdated,
    Unreadable {
        error: String,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let workspace = context.workspace()?;
        let (Options { agent, dry_run }, installing) = match self.action {
            Action::Install(options) => (options, true),
            Action::Uninstall(options) => (options, false),
            Action::Status => {
                let line = |it: &Installation| format!("{:8}{}", it.agent, it.text());
                let all = installations(&workspace);
                return context.print(&all, |all| all.iter().map(line).join("\n"));
            }
        };
        let files = Files::read(&workspace, agent)?;
        if installing && files.has_foreign_skill() {
            let skill = files.skill.path.display();
            output::warn(format_args!("kept {skill}, which is not ours; remove it to get ours"));
        }
        if installing && !is_on_path() {
            output::warn("this mship is not the one on your PATH, which the agent will run");
        }
        let changes = files.edits(installing)?;
        if !dry_run {
            changes.iter().try_for_each(Edit::apply)?;
        }
        let next_step = (installing && !dry_run).then(|| agent.profile().next_step);
        let report = Report { agent: agent.profile().name, dry_run, changes };
        context.print(&report, |report| report.text(next_step))
    }
}

/// The state of each harness's hooks in `workspace`.
pub fn installations(workspace: &Workspace) -> Vec<Installation> {
    let state = |agent| -> Result<State> {
        let files = Files::read(workspace, agent)?;
        Ok(match files.parse()?.has_hooks() {
            false => State::Absent,
            true if files.edits(true)?.is_empty() => State::Current,
            true => State::Outdated,
        })
    };
    let unreadable = |error| State::Unreadable { error: format!("{error:#}") };
    let installation = |&harness: &&'static dyn Harness| Installation {
        agent: harness.profile().name,
        state: state(harness).unwrap_or_else(unreadable),
    };
    harness::ALL.iter().map(installation).collect()
}

/// One harness's two files as they are now.
struct Files {
    harness: &'static dyn Harness,
    settings: Edit,
    skill: Edit,
}

impl Files {
    fn read(workspace: &Workspace, harness: &'static dyn Harness) -> Result<Files> {
        let (folder, profile) = (folder_of(workspace), harness.profile());
        let read = |path: PathBuf| anyhow::Ok(Edit { content: read_if_present(&path)?, path });
        let settings = read(folder.join(profile.settings))?;
        Ok(Files { harness, settings, skill: read(folder.join(profile.skills).join(SKILL_FILE))? })
    }

    fn parse(&self) -> Result<Settings> {
        Settings::parse(self.harness, self.settings.content.as_deref()).context(self.parse_error())
    }

    fn parse_error(&self) -> String {
        format!("cannot understand {}, and left it as it is", self.settings.path.display())
    }

    fn has_foreign_skill(&self) -> bool {
        self.skill.content.as_ref().is_some_and(|text| !text.contains(SKILL_MARK))
    }

    fn edits(&self, installing: bool) -> Result<Vec<Edit>> {
        let settings = self.parse()?;
        let before = settings.text();
        match installing {
            true => settings.install(&program(self.harness)?).context(self.parse_error())?,
            false => settings.uninstall(),
        }
        let mut edits = Vec::new();
        if settings.text() != before {
            let content = (!settings.is_blank()).then(|| settings.text());
            edits.push(Edit { path: self.settings.path.clone(), content });
        }
        let skill = installing.then(|| SKILL.to_owned());
        if !self.has_foreign_skill() && skill != self.skill.content {
            edits.push(Edit { path: self.skill.path.clone(), content: skill });
        }
        Ok(edits)
    }
}

impl Edit {
    fn apply(&self) -> Result<()> {
        let failed = || format!("cannot change {}", self.path.display());
        // Settings are often a link into a folder of dotfiles, and must stay one.
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let folder = target.parent().with_context(failed)?;
        match &self.content {
            Some(content) => {
                fs::create_dir_all(folder).with_context(failed)?;
                write_atomically(&target, content.as_bytes())?;
            }
            None if self.path.is_symlink() && !self.path.ends_with(SKILL_FILE) => {
                write_atomically(&target, b"{}\n")?;
            }
            None => {
                fs::remove_file(&self.path).with_context(failed)?;
                // Only empty folders are removed, and none above the harness's own.
                let depth = if self.path.ends_with(SKILL_FILE) { 3 } else { 1 };
                self.path.ancestors().skip(1).take(depth).try_for_each(fs::remove_dir).ok();
            }
        }
        Ok(())
    }
}

impl Report {
    fn text(&self, next_step: Option<&str>) -> String {
        let lines =
            self.changes.iter().map(|Edit { path, content }| match (content, self.dry_run) {
                (Some(content), true) => format!("would write {}:\n{content}", path.display()),
                (None, true) => format!("would remove {}", path.display()),
                (Some(_), false) => format!("wrote {}", path.display()),
                (None, false) => format!("removed {}", path.display()),
            });
        let text = output::list(lines, "\n", "nothing to change");
        next_step.map(|step| format!("{text}\n{step}")).unwrap_or(text)
    }
}

impl Installation {
    /// The state in words, with its remedy.
    pub fn text(&self) -> String {
        match &self.state {
            State::Absent => "not installed".to_owned(),
            State::Current => "installed".to_owned(),
            State::Outdated => {
                format!("outdated; run 'mship hooks install --agent {}'", self.agent)
            }
            State::Unreadable { error } => error.clone(),
        }
    }
}

/// The workspace's folder, or the same folder in the current linked worktree, which has its own
/// settings.
fn folder_of(workspace: &Workspace) -> PathBuf {
    let here = env::current_dir().unwrap_or_default();
    let in_worktree = here.ancestors().find(|folder| in_main_checkout(folder) == workspace.path);
    in_worktree.unwrap_or(&workspace.path).to_owned()
}

/// How a hook's shell finds mship: by name, which survives upgrades and suits every user of a
/// committed file. Only a private file names a binary that is not on the path.
fn program(harness: &'static dyn Harness) -> Result<String> {
    if is_on_path() || !harness.profile().is_private {
        return Ok("mship".to_owned());
    }
    let binary = env::current_exe().context("cannot find this program's file")?;
    Ok(shlex::try_quote(binary.to_str().context("this program's path is not UTF-8")?)?.into_owned())
}

fn is_on_path() -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders).find_map(|folder| real(&folder.join("mship")));
    found.is_some() && found == env::current_exe().ok().and_then(|this| real(&this))
}
