//! `mship backup`

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use mship_config::{Home, Settings, write_atomically};
use mship_protocol::requests::store::{BackedUp, Backup};
use serde_json::json;

use crate::{context::Context, output, tailscale};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship backup ~/backups/mship-$(date +%F)")]
pub struct Args {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let (home, backup) = (&context.home, Home::in_folder(&self.folder)?);
        let is_used = fs::read_dir(backup.folder()).is_ok_and(|mut files| files.next().is_some());
        ensure!(!is_used, "{} is not empty; name a new folder", backup.folder().display());
        ensure!(home.store().exists(), "there is no store at {}", home.store().display());
        backup.prepare()?;
        let BackedUp { lost, first_lost } =
            context.client_of(None)?.call(&Backup { path: backup.store() })?;

        copy(&home.registry(), &backup.registry())?;
        copy(&home.settings(), &backup.settings())?;
        copy(&tailscale::route_file(home), &tailscale::route_file(&backup))?;
        // A file that the settings name by a relative path has to stay beside them. One in the
        // state folder, such as a password that `setup` has saved, keeps its name there.
        let (mut original, mut copied) = (Settings::load(home)?, Settings::load(&backup)?);
        for (from, to) in original.files().zip(copied.files()) {
            let relative = to.strip_prefix(backup.folder()).or(from.strip_prefix(home.folder()));
            if let Some(path) = relative.ok().filter(|path| path.iter().all(|part| part != "..")) {
                copy(from, &backup.folder().join(path))?;
            }
        }
        first_lost.iter().for_each(|loss| output::warn(format_args!("lost: {loss}")));
        ensure!(
            lost == 0,
            "{lost} files have gone from this host; all else is backed up to {}",
            backup.folder().display()
        );
        context.print(&json!({"folder": backup.folder()}), |_| {
            format!(
                "backed up to {}\nIt holds every conversation and device's key, and works as MSHIP_HOME. \
                Used there, it still admits the devices that you revoke from now on.",
                backup.folder().display()
            )
        })
    }
}

/// Copies a file, if it exists.
fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.exists() {
        let content = fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        write_atomically(to, &content)?;
    }
    Ok(())
}
