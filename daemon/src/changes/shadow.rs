//! A private git folder that stands in for the agent's during one request.
//!
//! It borrows the objects and refs, and has copies of `HEAD` and the index. It has no hooks, no
//! remotes, and of the configuration only the values in [`SETTINGS`]. So there is nothing for git to
//! run or fetch, and whatever git writes goes here.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::{self, DirBuilder, File},
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, symlink},
    },
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use mship_protocol::limits::DIFF_FILE_BYTES;
use tempfile::TempDir;

use super::{
    Error,
    checkout::{Checkout, FOREIGN_GIT_FOLDER, Layout, open_regular, read_small, resolve},
    git::{Git, fields},
};

/// The settings that are taken over. They say how to read the worktree, and none names a program.
const SETTINGS: [&str; 7] = [
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.symlinks",
];

/// How much may be copied in all. The index of a million files has about 100 MiB.
const COPIED_BYTES: u64 = 256 << 20;

type Config = BTreeMap<String, OsString>;

pub struct Shadow {
    pub checkout: Checkout,
    pub git: Git,
    /// What stands in for [`Checkout::own`].
    own: PathBuf,
    config: Config,
    _folder: TempDir,
}

impl Shadow {
    /// Makes the folder in `parent`, which must be out of a sandboxed agent's reach, as `/tmp` is not.
    pub fn new(parent: &Path, checkout: Checkout, deadline: Instant) -> Result<Shadow, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        let folder = TempDir::new_in(parent)?;
        let git = Git { folder: folder.path().to_owned(), deadline };

        let files = [checkout.common.join("config"), checkout.own.join("config.worktree")];
        let text = [read_small(&files[0])?, read_small(&files[1])?].join(&b'\n');
        let local = read_config(&git, git.command(), &["--no-includes", "--file", "-"], &text)?;
        let worktree = local.get("core.worktree");
        let worktree = worktree.and_then(|it| resolve(&checkout.own, it.as_bytes()));
        if checkout.layout == Layout::Submodule && worktree.as_ref() != Some(&checkout.top) {
            return Err(FOREIGN_GIT_FOLDER);
        }
        let mut config = read_config(&git, git.command_as_user(), &[], &[])?;
        config.extend(local);

        let own = populate(&git, &checkout, &config)?;
        Ok(Shadow { checkout, git, own, config, _folder: folder })
    }

    /// A git command for the agent's worktree.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.git.command();
        command.env("GIT_DIR", &self.own).env("GIT_WORK_TREE", &self.checkout.top);
        command.arg("-C").arg(&self.checkout.top);
        for (key, value) in self.config.iter().filter(|(key, _)| SETTINGS.contains(&key.as_str())) {
            command.arg("-c").arg([key.as_ref(), value.as_os_str()].join(OsStr::new("=")));
        }
        command.args(args);
        command
    }

    /// Runs a command that prints names of commits or refs.
    pub fn query(&self, args: &[&str]) -> Result<String, Error> {
        let output = self.git.run(&mut self.command(args), &[])?;
        Ok(String::from_utf8_lossy(output.trim_ascii_end()).into_owned())
    }

    /// The id of the empty tree, which git knows without having it stored.
    pub fn empty_tree(&self) -> Result<String, Error> {
        self.query(&["hash-object", "-t", "tree", "--stdin"])
    }
}

fn read_config(
    git: &Git,
    mut command: Command,
    from: &[&str],
    input: &[u8],
) -> Result<Config, Error> {
    command.args(["config", "--null"]).args(from).args(["--get-regexp", r"^(core|extensions)\."]);
    let output = git.run(&mut command, input)?;
    let entries = fields(&output).map(|entry| {
        let mut parts = entry.splitn(2, |byte| *byte == b'\n');
        let key = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        (key, OsStr::from_bytes(parts.next().unwrap_or(b"true")).to_owned())
    });
    Ok(entries.collect())
}

/// Fills the private folder, and returns the part of it that is the worktree's own.
fn populate(git: &Git, checkout: &Checkout, config: &Config) -> Result<PathBuf, Error> {
    let common = &git.folder;
    let mut copier = Copier { bytes_left: COPIED_BYTES };
    fs::write(common.join("config"), private_config(config))?;
    fs::create_dir(common.join("info"))?;
    // This file outranks the worktree's, which could have a text file pass for binary, or the reverse.
    fs::write(common.join("info/attributes"), "* !diff\n")?;
    fs::create_dir_all(common.join("objects/info"))?;
    symlink(checkout.objects(git.deadline)?, common.join("borrowed"))?;
    fs::write(common.join("objects/info/alternates"), "../borrowed\n")?;
    for name in ["refs", "packed-refs", "reftable"] {
        symlink(checkout.common.join(name), common.join(name))?;
    }
    for name in ["HEAD", "shallow", "info/exclude"] {
        copier.copy(&checkout.common, common, name)?;
    }

    let mut own = common.clone();
    if checkout.layout == Layout::Linked {
        own.push("worktrees/own");
        fs::create_dir_all(&own)?;
        fs::write(own.join("commondir"), "../..\n")?;
        symlink(checkout.own.join("reftable"), own.join("reftable"))?;
        copier.copy(&checkout.own, &own, "HEAD")?;
    }
    if !own.join("HEAD").exists() {
        return Err(Error::NoRepository);
    }
    copier.copy(&checkout.own, &own, "index")?;
    // A split index is in several files.
    for entry in fs::read_dir(&checkout.own)? {
        if let Some(name) = entry?.file_name().to_str().filter(|it| it.starts_with("sharedindex."))
        {
            copier.copy(&checkout.own, &own, name)?;
        }
    }
    Ok(own)
}

fn private_config(config: &Config) -> String {
    let mut text = format!(
        "[core]\nrepositoryFormatVersion = 1\nbigFileThreshold = {DIFF_FILE_BYTES}\n[extensions]\n"
    );
    for (key, value) in [("objectformat", "sha256"), ("refstorage", "reftable")] {
        if config.get(&format!("extensions.{key}")).is_some_and(|it| it == value) {
            text += &format!("{key} = {value}\n");
        }
    }
    text
}

struct Copier {
    bytes_left: u64,
}

impl Copier {
    /// Copies a file if it exists, with its time of modification. By that time, git tells which
    /// entries of an index are too recent to be believed.
    fn copy(&mut self, from: &Path, to: &Path, name: &str) -> Result<(), Error> {
        let Some(source) = open_regular(&from.join(name))? else { return Ok(()) };
        let metadata = source.metadata()?;
        // An empty file costs a block too, which limits their number.
        let cost = metadata.len().max(1 << 16);
        self.bytes_left = self.bytes_left.checked_sub(cost).ok_or(Error::TooLarge)?;
        let mut copy = File::create(to.join(name))?;
        io::copy(&mut source.take(metadata.len()), &mut copy)?;
        Ok(copy.set_modified(metadata.modified()?)?)
    }
}
