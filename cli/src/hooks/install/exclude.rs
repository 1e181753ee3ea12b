//! Our lines in a repository's `info/exclude`, which is never committed and holds for all of its
//! worktrees.

use std::path::{Path, PathBuf};

use anyhow::Result;
use mship_config::{checkout_root, exclude_file, in_every_checkout, read_if_present};

/// This stands above each of our lines, so that an uninstall takes none of the user's.
const COMMENT: &str = "# mship hooks install";

pub struct Exclusions {
    path: PathBuf,
    /// The top of each checkout, the deepest first, since a worktree may lie within another.
    checkouts: Vec<PathBuf>,
    before: String,
    text: String,
}

impl Exclusions {
    /// None if `folder` is in no repository.
    pub fn of(folder: &Path) -> Result<Option<Exclusions>> {
        let Some(top) = checkout_root(folder) else { return Ok(None) };
        let Some(path) = exclude_file(top) else { return Ok(None) };
        let text = read_if_present(&path)?.unwrap_or_default();
        let mut checkouts = in_every_checkout(top);
        checkouts.sort_by(|one, other| other.cmp(one));
        Ok(Some(Exclusions { path, checkouts, before: text.clone(), text }))
    }

    pub fn add(&mut self, file: &Path) {
        let Some(pattern) = self.relative(file).and_then(pattern) else { return };
        if self.text.lines().all(|line| line != pattern) {
            if !self.text.is_empty() && !self.text.ends_with('\n') {
                self.text.push('\n');
            }
            self.text += &format!("{COMMENT}\n{pattern}\n");
        }
    }

    /// Keeps the line while another checkout has that file.
    pub fn remove(&mut self, file: &Path) {
        let Some(relative) = self.relative(file) else { return };
        let mut copies = self.checkouts.iter().map(|top| top.join(relative));
        if let Some(pattern) = pattern(relative)
            && !copies.any(|copy| copy != file && copy.exists())
        {
            self.text = self.text.replace(&format!("{COMMENT}\n{pattern}\n"), "");
        }
    }

    /// The file and its new text, if that has changed.
    pub fn into_change(self) -> Option<(PathBuf, String)> {
        (self.text != self.before).then_some((self.path, self.text))
    }

    fn relative<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        self.checkouts.iter().find_map(|top| file.strip_prefix(top).ok())
    }
}

/// The pattern for this file alone, by gitignore(5). None if its name cannot be written as one.
fn pattern(relative: &Path) -> Option<String> {
    let name = relative.to_str().filter(|name| !name.contains('\n'))?;
    let escape = |name: String, special| name.replace(special, &format!("\\{special}"));
    Some(['\\', '*', '?', '['].into_iter().fold(format!("/{name}"), escape))
}
