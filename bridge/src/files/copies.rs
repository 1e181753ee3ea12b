//! An agent's copy of a file: `.mship/files/<key>/<name>` in its own folder.
//!
//! The agent can put anything on that path, at any time. So each step is opened relative to the
//! one before, and none follows a symbolic link.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, ErrorKind, Write},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use mship_protocol::{FileId, FileKey};
use rustix::{
    fs::{
        AtFlags, Dir, FileType, Mode, OFlags, fstatvfs, mkdirat, openat, renameat, statat, unlinkat,
    },
    io::Errno,
};

use super::check_room;

/// Where the copies are, within an agent's folder.
pub const COPIES: &str = ".mship/files";

/// Gemini CLI reads no file that git ignores. It drops the space before the second pattern, which
/// then takes the first back. Git keeps the space, so there that pattern negates nothing.
const GITIGNORE: &str =
    "*\n# With its space, the next line lets Gemini CLI read these files.\n !*\n";

/// File systems take 255 bytes, but a model has to repeat the name.
const NAME_BYTES: usize = 80;

/// Opens the folder `within`, which is relative to `base` and passes no symbolic link.
/// `base` must be absolute and have none either.
pub fn open_folder(base: &Path, within: &Path) -> io::Result<OwnedFd> {
    let top = rustix::fs::open(base, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    if base.canonicalize()? != base {
        return Err(io::Error::other(format!("{} leads through a symbolic link", base.display())));
    }
    within.iter().try_fold(top, |parent, name| open_child(&parent, name))
}

fn open_child(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(parent, name, flags, Mode::empty()).map_err(|error| match error {
        Errno::LOOP | Errno::NOTDIR => io::Error::new(
            ErrorKind::NotADirectory,
            format!("{} is a symbolic link or no folder", name.display()),
        ),
        error => error.into(),
    })
}

fn make_child(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    match mkdirat(parent, name, Mode::RWXU) {
        Ok(()) | Err(Errno::EXIST) => open_child(parent, name),
        Err(error) => Err(error.into()),
    }
}

/// `O_EXCL` follows no link, and so writes to nothing that was there before.
fn create(folder: &OwnedFd, name: &str) -> Result<File, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    openat(folder, name, flags, Mode::RUSR | Mode::WUSR).map(File::from)
}

/// The size of `name`, if that is a regular file.
fn regular_size(folder: &OwnedFd, name: &str) -> Option<u64> {
    let found = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    let is_regular = FileType::from_raw_mode(found.st_mode) == FileType::RegularFile;
    u64::try_from(found.st_size).ok().filter(|_| is_regular)
}

/// Puts what `fill` writes in place as `name`, whole or not at all.
fn replace<E: From<io::Error>>(
    folder: &OwnedFd,
    name: &str,
    fill: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let draft = format!(".part-{}", FileId::random());
    let mut file = create(folder, &draft).map_err(io::Error::from)?;
    let rename = || renameat(folder, &draft, folder, name);
    let written = fill(&mut file).and_then(|()| Ok(rename().map_err(io::Error::from)?));
    if written.is_err() {
        unlinkat(folder, &draft, AtFlags::empty()).ok();
    }
    written
}

/// The folder of the copy `key`, in the agent's folder `base`.
pub fn folder_of(base: &Path, key: &FileKey) -> PathBuf {
    base.join(COPIES).join(key.as_str())
}

/// Where `base`, which had the copy `key`, is now if it has moved with one of `folders`.
pub fn find_moved(base: &Path, key: &FileKey, folders: &[PathBuf]) -> Option<PathBuf> {
    let endings = base.ancestors().filter_map(|above| base.strip_prefix(above).ok());
    let mut places = endings.cartesian_product(folders).map(|(ending, top)| top.join(ending));
    places.find(|place| folder_of(place, key).exists())
}

/// The place for one copy.
pub struct AgentCopy {
    folder: OwnedFd,
    name: String,
    pub path: PathBuf,
}

impl AgentCopy {
    /// Makes the folders, and has git ignore them.
    pub fn prepare(base: &Path, key: &FileKey, name: &str) -> io::Result<AgentCopy> {
        let top = open_folder(base, Path::new(""))?;
        let copies =
            Path::new(COPIES).iter().try_fold(top, |parent, it| make_child(&parent, it))?;
        // Git reads no `.gitignore` that is a symbolic link.
        if regular_size(&copies, ".gitignore").is_none_or(|size| size == 0) {
            replace(&copies, ".gitignore", |file| file.write_all(GITIGNORE.as_bytes()))?;
        }
        make_child(&copies, key.as_str().as_ref())?;
        AgentCopy::open(base, key, name)
    }

    /// Fails unless the folders are there.
    pub fn open(base: &Path, key: &FileKey, name: &str) -> io::Result<AgentCopy> {
        let (folder, name) = (open_folder(base, &folder_of(Path::new(""), key))?, safe_name(name));
        Ok(AgentCopy { path: folder_of(base, key).join(&name), folder, name })
    }

    /// Whether a regular file of this size is there.
    pub fn exists(&self, size: u64) -> bool {
        regular_size(&self.folder, &self.name) == Some(size)
    }

    /// Puts the `size` bytes that `fill` writes in place, whole or not at all.
    pub fn write<E: From<io::Error>>(
        &self,
        size: u64,
        fill: impl FnOnce(&mut File) -> Result<(), E>,
    ) -> Result<(), E> {
        check_room(&fstatvfs(&self.folder).map_err(io::Error::from)?, size)?;
        replace(&self.folder, &self.name, fill)
    }
}

/// Removes the folder of the copy `key`, but not a folder that the agent has made within it.
pub fn remove(base: &Path, key: &FileKey) -> io::Result<()> {
    let opened = open_folder(base, Path::new(COPIES))
        .and_then(|copies| Ok((open_child(&copies, key.as_str().as_ref())?, copies)));
    let (folder, copies) = match opened {
        // No copy is ever written through a symbolic link.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(());
        }
        opened => opened?,
    };
    for entry in Dir::read_from(&folder)? {
        // This fails for folders. Removing the whole then reports whatever is left.
        unlinkat(&folder, entry?.file_name(), AtFlags::empty()).ok();
    }
    Ok(unlinkat(&copies, key.as_str(), AtFlags::REMOVEDIR)?)
}

/// `name` as one part of a path that needs no quotes in a shell, is not hidden, and keeps its ending.
fn safe_name(name: &str) -> String {
    let is_kept = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-');
    let name: String = name.chars().map(|c| if is_kept(c) { c } else { '_' }).collect();
    match name.trim_start_matches(['.', '-', '_']) {
        "" => "file".to_owned(),
        name => mship_protocol::abridge(name, NAME_BYTES, "_"),
    }
}
