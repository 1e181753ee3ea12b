//! Finds the files that differ from a commit, untracked ones too, and their patches.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs,
    io::ErrorKind,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use data_encoding::BASE64URL_NOPAD;
use itertools::Itertools;
use mship_protocol::{
    limits::DIFF_FILE_BYTES,
    requests::changes::{FileContent, FileStatus},
};

use super::{Error, checkout::open_regular, git::fields, shadow::Shadow};

/// Untracked files past this many are listed without being read.
const COUNTED_UNTRACKED: usize = 2000;

/// No system opens a longer path.
const PATH_BYTES: usize = 4096;

const SUBMODULE_MODE: &str = "160000";

/// A changed file's path, and its path before a rename. Neither can lead out of the worktree.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChangedPath {
    pub path: PathBuf,
    pub from: Option<PathBuf>,
}

impl ChangedPath {
    /// Takes a path, or the old and the new one. Git does not check the paths in an index that it
    /// reads, and would compare `../secret` like any other.
    fn new(paths: &[&[u8]]) -> Option<ChangedPath> {
        let checked = |path: &[u8]| {
            let mut names = path.split(|byte| *byte == b'/');
            let is_inside = names.all(|name| !matches!(name, b"" | b"." | b".."));
            (is_inside && path.len() <= PATH_BYTES).then(|| PathBuf::from(OsStr::from_bytes(path)))
        };
        match paths {
            [path] => Some(ChangedPath { path: checked(path)?, from: None }),
            [from, path] => Some(ChangedPath { path: checked(path)?, from: Some(checked(from)?) }),
            _ => None,
        }
    }

    fn from_git(paths: &[&[u8]]) -> Result<ChangedPath, Error> {
        ChangedPath::new(paths)
            .ok_or(Error::Refused("it has a path that no file of the worktree can have"))
    }

    pub fn parse(id: &str) -> Result<ChangedPath, Error> {
        let bytes = BASE64URL_NOPAD.decode(id.as_bytes()).map_err(|_| Error::BadFileId)?;
        ChangedPath::new(&fields(&bytes).take(3).collect_vec()).ok_or(Error::BadFileId)
    }

    pub fn encode(&self) -> String {
        let paths = self.paths().into_iter().map(|it| it.as_os_str().as_bytes());
        BASE64URL_NOPAD.encode(&paths.collect_vec().join(&0))
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.from.as_deref().into_iter().chain([self.path.as_path()]).collect()
    }
}

pub struct Entry {
    pub id: ChangedPath,
    pub status: FileStatus,
    pub content: FileContent,
    pub added: u64,
    pub removed: u64,
}

impl Entry {
    /// A file that is not in the private index, and so is never read.
    fn left_out(id: ChangedPath, content: FileContent) -> Entry {
        Entry { id, status: FileStatus::Added, content, added: 0, removed: 0 }
    }
}

/// The files at or under `paths` that differ from `base`, ordered by path.
pub fn entries(shadow: &Shadow, base: &str, paths: &[&Path]) -> Result<Vec<Entry>, Error> {
    let mut entries = add_untracked(shadow, paths)?;
    entries.extend(remove_unreadable(shadow, paths)?);
    let output =
        shadow.git.run(&mut diff(shadow, &["--raw", "--numstat", "-z"], base, paths), &[])?;
    let mut fields = fields(&output).peekable();

    // First comes ":<old mode> <new mode> <old id> <new id> <status>" and the paths, for each file.
    let mut headers = HashMap::new();
    while let Some(header) = fields.next_if(|it| it.starts_with(b":")) {
        let header = str::from_utf8(&header[1..]).ok().and_then(|it| it.split(' ').collect_tuple());
        let (old_mode, new_mode, old_object, _, status) = header.ok_or(Error::Git)?;
        let (status, path_count) = match status.chars().next() {
            Some('A') => (FileStatus::Added, 1),
            Some('D') => (FileStatus::Deleted, 1),
            Some('R') => (FileStatus::Renamed, 2),
            _ => (FileStatus::Modified, 1),
        };
        let id = ChangedPath::from_git(&fields.by_ref().take(path_count).collect_vec())?;
        headers.insert(id, (status, [old_mode, new_mode].contains(&SUBMODULE_MODE), old_object));
    }

    // Then "<added>\t<removed>\t<path>". A rename's two paths follow as fields of their own.
    let mut old_binaries = Vec::new();
    while let Some(counts) = fields.next() {
        let counts = counts.splitn(3, |byte| *byte == b'\t').collect_tuple();
        let (added, removed, path) = counts.ok_or(Error::Git)?;
        let paths = if path.is_empty() { fields.by_ref().take(2).collect() } else { vec![path] };
        let id = ChangedPath::from_git(&paths)?;
        let Some((status, is_submodule, old_object)) = headers.remove(&id) else { continue };
        let number = |digits| str::from_utf8(digits).ok()?.parse().ok();
        let (content, (added, removed)) = match number(added).zip(number(removed)) {
            _ if is_submodule => (FileContent::Repository, (0, 0)),
            Some(lines) => (FileContent::Text, lines),
            None if status != FileStatus::Deleted && is_huge(shadow, &id) => {
                (FileContent::Huge, (0, 0))
            }
            None => {
                old_binaries.push((entries.len(), old_object));
                (FileContent::Binary, (0, 0))
            }
        };
        entries.push(Entry { id, status, content, added, removed });
    }
    mark_formerly_huge(shadow, &mut entries, &old_binaries)?;
    mark_filtered(shadow, &mut entries)?;
    entries.sort_by(|a, b| a.id.path.cmp(&b.id.path));
    // A file that was taken out of the index and left out of the comparison is there twice.
    entries.dedup_by(|second, first| {
        let is_same = first.id.path == second.id.path && first.status == FileStatus::Added;
        if is_same {
            first.status = FileStatus::Modified;
        }
        is_same
    });
    Ok(entries)
}

/// The patch of a file that [`entries`] has just returned.
pub fn patch(shadow: &Shadow, base: &str, entry: &Entry) -> Result<Vec<u8>, Error> {
    // Where a folder has taken a file's place or the reverse, the path also fits the files in that folder.
    let filter = match entry.status {
        FileStatus::Added => "--diff-filter=A",
        FileStatus::Deleted => "--diff-filter=D",
        FileStatus::Renamed => "--diff-filter=R",
        FileStatus::Modified => "--diff-filter=adr",
    };
    shadow.git.run(&mut diff(shadow, &["--patch", filter], base, &entry.id.paths()), &[])
}

fn diff(shadow: &Shadow, options: &[&str], base: &str, paths: &[&Path]) -> Command {
    // With any lesser `--ignore-submodules`, git runs itself in each submodule, under that one's configuration.
    let mut command =
        shadow.command(&["diff", "--ignore-submodules=dirty", "--find-renames", "--no-abbrev"]);
    command.args(options).arg(base).args(pathspecs(shadow, paths));
    command
}

/// Selects `paths` without the workspaces that are nested in them. An empty path stands for the
/// whole worktree.
fn pathspecs(shadow: &Shadow, paths: &[&Path]) -> Vec<OsString> {
    let spec = |magic: &str, path: &Path| [magic.as_ref(), path.as_os_str()].join(OsStr::new(""));
    let included = paths.iter().filter(|it| !it.as_os_str().is_empty());
    let is_in_paths = |nested: &&PathBuf| paths.iter().any(|it| nested.starts_with(it));
    let excluded = shadow.checkout.nested.iter().filter(is_in_paths);
    let included = included.map(|it| spec(":(literal)", it));
    let excluded = excluded.map(|it| spec(":(literal,exclude)", it));
    ["--".into()].into_iter().chain(included).chain(excluded).collect()
}

/// Puts untracked files into the private index, so that git compares them and finds renames among
/// them. Returns those that are left out, and so never read.
fn add_untracked(shadow: &Shadow, paths: &[&Path]) -> Result<Vec<Entry>, Error> {
    let mut list = shadow.command(&["ls-files", "-z", "--others", "--exclude-standard"]);
    let output = shadow.git.run(list.args(pathspecs(shadow, paths)), &[])?;
    let (mut counted, mut left_out) = (Vec::new(), Vec::new());
    for path in fields(&output) {
        let folder = path.strip_suffix(b"/");
        let id = ChangedPath::from_git(&[folder.unwrap_or(path)])?;
        let content = if folder.is_some() {
            FileContent::Repository
        } else if counted.len() == COUNTED_UNTRACKED {
            FileContent::Uncounted
        } else if is_huge(shadow, &id) {
            FileContent::Huge
        } else if is_unreadable(shadow, &id) {
            FileContent::Unreadable
        } else {
            counted.push(path);
            continue;
        };
        left_out.push(Entry::left_out(id, content));
    }
    if !counted.is_empty() {
        // Any object id does, since git reads the file of an entry that has no size and time.
        // `git add --intent-to-add` would touch the repository's copy of the empty blob.
        let prefix = format!("100644 {}\t", shadow.empty_tree()?);
        let input = counted.iter().flat_map(|path| [prefix.as_bytes(), path, b"\0"]).collect_vec();
        let mut add = shadow.command(&["update-index", "-z", "--index-info"]);
        shadow.git.run(&mut add, &input.concat())?;
    }
    Ok(left_out)
}

/// Takes the tracked files that git would fail to read out of the private index, and returns them.
fn remove_unreadable(shadow: &Shadow, paths: &[&Path]) -> Result<Vec<Entry>, Error> {
    let mut list = shadow.command(&["diff-files", "-z", "--name-only", "--ignore-submodules=all"]);
    let output = shadow.git.run(list.args(pathspecs(shadow, paths)), &[])?;
    let (mut input, mut left_out) = (Vec::new(), Vec::new());
    for path in fields(&output).dedup() {
        let id = ChangedPath::from_git(&[path])?;
        if is_unreadable(shadow, &id) {
            input.extend([path, b"\0"].concat());
            left_out.push(Entry::left_out(id, FileContent::Unreadable));
        }
    }
    if !input.is_empty() {
        let mut remove = shadow.command(&["update-index", "-z", "--force-remove", "--stdin"]);
        shadow.git.run(&mut remove, &input)?;
    }
    Ok(left_out)
}

/// One such file would make the whole of `git diff` fail.
fn is_unreadable(shadow: &Shadow, id: &ChangedPath) -> bool {
    let path = shadow.checkout.top.join(&id.path);
    match fs::symlink_metadata(&path) {
        Ok(found) => found.is_file() && open_regular(&path).is_err(),
        Err(error) => error.kind() == ErrorKind::PermissionDenied,
    }
}

fn is_huge(shadow: &Shadow, id: &ChangedPath) -> bool {
    let file = fs::symlink_metadata(shadow.checkout.top.join(&id.path));
    file.is_ok_and(|it| it.len() > DIFF_FILE_BYTES)
}

/// Git calls a file binary also if its old version is huge. `binaries` are indexes and old object ids.
fn mark_formerly_huge(
    shadow: &Shadow,
    entries: &mut [Entry],
    binaries: &[(usize, &str)],
) -> Result<(), Error> {
    if binaries.is_empty() {
        return Ok(());
    }
    let objects = binaries.iter().map(|(_, object)| object).join("\n");
    let mut sizes = shadow.command(&["cat-file", "--batch-check=%(objectsize)"]);
    let sizes = shadow.git.run(&mut sizes, objects.as_bytes())?;
    for ((index, _), size) in binaries.iter().zip(String::from_utf8_lossy(&sizes).lines()) {
        if size.parse().is_ok_and(|size: u64| size > DIFF_FILE_BYTES) {
            entries[*index].content = FileContent::Huge;
        }
    }
    Ok(())
}

/// No filter runs, so git has compared such a file with its stored form, such as a pointer or ciphertext.
fn mark_filtered(shadow: &Shadow, entries: &mut [Entry]) -> Result<(), Error> {
    let is_compared = |it: &&mut Entry| {
        it.status != FileStatus::Added
            && matches!(it.content, FileContent::Text | FileContent::Binary | FileContent::Huge)
    };
    let compared = entries.iter_mut().filter(is_compared).collect_vec();
    if compared.is_empty() {
        return Ok(());
    }
    let paths = compared.iter().flat_map(|it| [it.id.path.as_os_str().as_bytes(), b"\0"]);
    let mut check = shadow.command(&["check-attr", "-z", "--stdin", "filter"]);
    let output = shadow.git.run(&mut check, &paths.collect_vec().concat())?;
    let has_filter = |value: &[u8]| !matches!(value, b"unspecified" | b"unset" | b"set");
    let filtered: HashSet<_> =
        fields(&output).tuples().filter(|(_, _, value)| has_filter(value)).map(|it| it.0).collect();
    for entry in compared {
        if filtered.contains(entry.id.path.as_os_str().as_bytes()) {
            entry.content = FileContent::Filtered;
            entry.added = 0;
            entry.removed = 0;
        }
    }
    Ok(())
}
