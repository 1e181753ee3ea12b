//! `mship service`

use std::{env, fs, process};

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;
use mship_config::{Registry, Settings, write_atomically};
use mship_os::service::{Manager, Step};

use crate::{context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship service install --dry-run")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// Print what would be done, and do nothing
    #[arg(long, global = true)]
    dry_run: bool,

    /// The service manager [default: this system's]
    #[arg(long, global = true)]
    manager: Option<Manager>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start 'serve' now and at each login, with the settings in config.toml
    #[command(after_help = "Example:\n  mship service install")]
    Install,
    /// Stop the service and remove it; your history stays
    #[command(after_help = "Example:\n  mship service uninstall")]
    Uninstall,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let manager = self.manager.unwrap_or(Manager::NATIVE);
        let steps = match self.action {
            Action::Install => {
                // A service that cannot start would fail where nobody is looking.
                Settings::load(&context.home)?;
                let has_work = !Registry::load(&context.home)?.workspaces.is_empty();
                ensure!(
                    has_work || self.dry_run,
                    "there is no workspace yet; run 'mship init' first"
                );
                manager.install(&env::current_exe()?, context.home.folder())?
            }
            Action::Uninstall if !manager.file()?.exists() => {
                return output::text("the service is not installed");
            }
            Action::Uninstall => manager.uninstall()?,
        };
        for step in steps {
            output::text(&describe(&step, self.dry_run))?;
            if !self.dry_run {
                perform(&step)?;
            }
        }
        Ok(())
    }
}

fn describe(step: &Step, dry_run: bool) -> String {
    match step {
        Step::Write(file, text) if dry_run => format!("write {}:\n{text}", file.display()),
        Step::Write(file, _) => format!("write {}", file.display()),
        Step::Remove(file) => format!("remove {}", file.display()),
        Step::Run(words) | Step::Try(words) => format!("run {}", words.iter().join(" ")),
    }
}

fn perform(step: &Step) -> Result<()> {
    match step {
        Step::Write(file, text) => {
            file.parent().map(fs::create_dir_all).transpose()?;
            Ok(write_atomically(file, text.as_bytes())?)
        }
        Step::Remove(file) => Ok(fs::remove_file(file)?),
        Step::Run(words) => execute(words),
        Step::Try(words) => execute(words).or(Ok(())),
    }
}

fn execute(words: &[String]) -> Result<()> {
    let (program, args) = words.split_first().context("a step has no program")?;
    let ran = process::Command::new(program).args(args).output();
    let ran = ran.with_context(|| format!("cannot run {program}"))?;
    ensure!(ran.status.success(), "{program} failed: {}", String::from_utf8_lossy(&ran.stderr));
    Ok(())
}
