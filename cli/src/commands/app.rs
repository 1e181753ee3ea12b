//! `mship app`

use std::{fs, path::PathBuf};

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship app export /srv/mship")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the app's files for any static HTTPS host, to be used with an external broker
    #[command(after_help = "Example:\n  mship app export /srv/mship")]
    Export {
        /// Made if need be. The app's files in it are replaced, and others are left alone
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let Action::Export { folder } = self.action;
        let mut files: Vec<_> = mship_phone::app::files()?.iter().collect();
        // The folder may be live, and the page and the workers name the assets.
        files.sort_by_key(|file| !file.path.starts_with("assets/"));
        for file in &files {
            let path = folder.join(file.path);
            fs::create_dir_all(path.parent().unwrap_or(&folder))
                .and_then(|()| fs::write(&path, file.bytes))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let (count, folder) = (files.len(), folder.display().to_string());
        context.print(&json!({"folder": folder, "files": count}), |_| {
            format!("wrote {count} files to {folder}; serve that folder over HTTPS")
        })
    }
}
