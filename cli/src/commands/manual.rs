//! `mship completions` and `mship man`, both made from the definitions of the commands.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::{Cli, output};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  mship completions bash > ~/.local/share/bash-completion/completions/mship"
)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "mship", &mut script);
        output::text(str::from_utf8(&script)?.trim_end())
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship man ~/.local/share/man/man1")]
pub struct Man {
    /// Where to write a page for each command
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Result<()> {
        if let Some(folder) = self.folder {
            return fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .with_context(|| format!("cannot write to {}", folder.display()));
        }
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page)?;
        output::text(str::from_utf8(&page)?.trim_end())
    }
}
