//! `mship service`

use std::{
    fs, process, thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;
use mship_config::{Home, Registry, Settings, write_atomically};
use mship_os::{
    programs,
    service::{Manager, Step},
};

use crate::{context::Context, output};

/// launchd gives a job 20 seconds to end.
const RETRY_TIME: Duration = Duration::from_secs(25);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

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
                if !self.dry_run {
                    ensure_it_can_start(&context.home)?;
                }
                install_steps(manager, &context.home)?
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

/// A service that cannot start would fail where nobody is looking.
pub fn ensure_it_can_start(home: &Home) -> Result<()> {
    Settings::load(home)?;
    let has_work = !Registry::load(home)?.workspaces.is_empty();
    ensure!(has_work, "there is no workspace yet; run 'mship init' in your project first");
    Ok(())
}

pub fn install_steps(manager: Manager, home: &Home) -> Result<Vec<Step>> {
    Ok(manager.install(&programs::own_path()?, &home.log())?)
}

fn describe(step: &Step, dry_run: bool) -> String {
    match step {
        Step::Write(file, text) if dry_run => format!("write {}:\n{text}", file.display()),
        Step::Write(file, _) => format!("write {}", file.display()),
        Step::Remove(file) => format!("remove {}", file.display()),
        Step::Run(words) | Step::Try(words) | Step::Retry(words, _) => {
            format!("run {}", words.iter().join(" "))
        }
    }
}

pub fn perform(step: &Step) -> Result<()> {
    match step {
        Step::Write(file, text) => {
            file.parent().map(fs::create_dir_all).transpose()?;
            Ok(write_atomically(file, text.as_bytes())?)
        }
        Step::Remove(file) => Ok(fs::remove_file(file)?),
        Step::Run(words) => execute(words, None),
        Step::Try(words) => execute(words, None).or(Ok(())),
        Step::Retry(words, code) => execute(words, Some(*code)),
    }
}

fn execute(words: &[String], retried_code: Option<i32>) -> Result<()> {
    let (program, args) = words.split_first().context("a step has no program")?;
    let began = Instant::now();
    loop {
        let ran = process::Command::new(program).args(args).output();
        let ran = ran.with_context(|| format!("cannot run {program}"))?;
        let is_retried = retried_code.is_some() && ran.status.code() == retried_code;
        if !is_retried || began.elapsed() > RETRY_TIME {
            let said = String::from_utf8_lossy(&ran.stderr);
            ensure!(ran.status.success(), "{program} failed: {}", said.trim());
            return Ok(());
        }
        thread::sleep(RETRY_PAUSE);
    }
}
