//! Finds a worktree's repository, as gitrepository-layout(5) describes it, and believes none of the
//! links on the way: the agent can write them, and could point them at another of the user's repositories.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
    time::Instant,
};

use itertools::iproduct;
use mship_config::{Registry, Workspace, checkout_root};
use rustix::fs::OFlags;
use walkdir::WalkDir;

use super::Error;

/// The most that is read of a configuration file or a link file.
const SMALL_FILE_BYTES: u64 = 1 << 20;

pub const FOREIGN_GIT_FOLDER: Error =
    Error::Refused("its '.git' leads to a repository that does not name this worktree as its own");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// `.git` is a folder.
    Plain,
    /// Made by `git worktree add`.
    Linked,
    /// `.git` names a folder elsewhere, whose `core.worktree` has yet to be checked.
    Submodule,
}

pub struct Checkout {
    pub top: PathBuf,
    /// The workspace's folder from `top`. Empty if all of the worktree is in the workspace.
    pub within: PathBuf,
    /// The folders of other workspaces that are inside `within`, also from `top`.
    pub nested: Vec<PathBuf>,
    pub layout: Layout,
    /// The git folder with this worktree's `HEAD` and index.
    pub own: PathBuf,
    /// The git folder with the objects, refs and configuration.
    pub common: PathBuf,
}

impl Checkout {
    /// The checkout around `folder`, which is only the agent's word, and so must belong to `workspace`.
    pub fn find(
        folder: &Path,
        workspace: &Workspace,
        registry: &Registry,
    ) -> Result<Checkout, Error> {
        let folder = folder.canonicalize().map_err(|_| Error::FolderGone)?;
        let top = checkout_root(&folder).ok_or(Error::NoRepository)?.to_owned();
        let (layout, own, common) = git_folders(&top)?;
        // A bare repository stands in for the main checkout that it lacks.
        let main = common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&common);
        let within = |top: &Path| match top.starts_with(&workspace.path) {
            true => Some(PathBuf::new()),
            false => workspace.path.strip_prefix(top).ok().map(Path::to_owned),
        };
        let main = Some(main).filter(|_| layout == Layout::Linked);
        let within = main.and_then(within).or_else(|| within(&top));
        let within = within.ok_or(Error::OutsideWorkspace)?;
        if registry.around(&top.join(&within)).is_ok_and(|it| it != workspace) {
            return Err(Error::OutsideWorkspace);
        }
        let nested = iproduct!(&registry.workspaces, main.into_iter().chain([&*top]))
            .filter_map(|(other, top)| other.path.strip_prefix(top).ok())
            .filter(|other| other.starts_with(&within) && *other != within)
            .map(Path::to_owned)
            .collect();
        Ok(Checkout { top, within, nested, layout, own, common })
    }

    /// Whether `path`, which is from `top`, is in this workspace and in no other.
    pub fn shows(&self, path: &Path) -> bool {
        path.starts_with(&self.within) && !self.nested.iter().any(|it| path.starts_with(it))
    }

    /// The folder of objects, if all in it are this repository's own. Another repository's objects
    /// would show its files, as deleted ones.
    pub fn objects(&self, deadline: Instant) -> Result<PathBuf, Error> {
        let objects = self.common.join("objects");
        for entry in WalkDir::new(&objects).follow_root_links(false) {
            match entry {
                Ok(entry) if entry.path_is_symlink() => {
                    return Err(Error::Refused("its objects are behind a symbolic link"));
                }
                _ if Instant::now() > deadline => return Err(Error::TimedOut),
                // Git can open a file in a folder that cannot be listed.
                Err(error)
                    if error.io_error().is_none_or(|it| it.kind() != ErrorKind::NotFound) =>
                {
                    return Err(Error::Io(error.into()));
                }
                _ => {}
            }
        }
        if !read_small(&objects.join("info/alternates"))?.trim_ascii().is_empty() {
            return Err(Error::Refused("it borrows objects from another repository"));
        }
        Ok(objects)
    }
}

fn git_folders(top: &Path) -> Result<(Layout, PathBuf, PathBuf), Error> {
    let dot_git = top.join(".git");
    if fs::symlink_metadata(&dot_git)?.is_dir() {
        return Ok((Layout::Plain, dot_git.clone(), dot_git));
    }
    let link = read_small(&dot_git)?;
    let own = link.strip_prefix(b"gitdir:").and_then(|path| resolve(top, path));
    let own = own.ok_or(FOREIGN_GIT_FOLDER)?;
    let back_link = read_small(&own.join("gitdir"))?;
    if back_link.is_empty() {
        return Ok((Layout::Submodule, own.clone(), own));
    }
    // The place of a worktree's folder says whose it is. Its `commondir` file could say anything.
    let common = own.parent().filter(|it| it.ends_with("worktrees")).and_then(Path::parent);
    match common.map(Path::to_owned) {
        Some(common) if resolve(&own, &back_link) == Some(dot_git) => {
            Ok((Layout::Linked, own, common))
        }
        _ => Err(FOREIGN_GIT_FOLDER),
    }
}

/// Where a path that is written in a file in `folder` leads.
pub fn resolve(folder: &Path, path: &[u8]) -> Option<PathBuf> {
    folder.join(OsStr::from_bytes(path.trim_ascii())).canonicalize().ok()
}

/// Opens a regular file, if there is one. It does not block on a named pipe.
pub fn open_regular(path: &Path) -> io::Result<Option<File>> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    match File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path) {
        Ok(file) => Ok(file.metadata()?.is_file().then_some(file)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// A missing file reads as empty.
pub fn read_small(path: &Path) -> Result<Vec<u8>, Error> {
    open_regular(path)?.map_or(Ok(Vec::new()), |file| read_at_most(file, SMALL_FILE_BYTES))
}

pub fn read_at_most(source: impl Read, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let length = source.take(limit + 1).read_to_end(&mut bytes)?;
    if length as u64 > limit { Err(Error::TooLarge) } else { Ok(bytes) }
}
