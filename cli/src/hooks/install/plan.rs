//! Works out every change of an install or an uninstall before any is made, so that a file that
//! cannot be understood leaves all as it was.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use mship_config::{read_if_present, write_atomically};

use super::{exclude::Exclusions, json, program, toml};
use crate::harness::{
    Harness,
    setup::{Content, File, Location, Target},
};

/// A file of [`Content::Whole`] without this text is the user's own.
const MARK: &str = "Written by `mship hooks install`";

#[derive(Default)]
pub struct Plan {
    pub edits: Vec<Edit>,
    /// The user's own files that stand where ours would.
    foreign: Vec<PathBuf>,
    /// The files that git is to ignore.
    ignored: Vec<PathBuf>,
    /// The files that it need not ignore any more.
    unignored: Vec<PathBuf>,
}

/// A file that has to change.
pub struct Edit {
    pub path: PathBuf,
    /// None if the file is to be removed.
    pub content: Option<String>,
    /// Empty folders are removed up to this one.
    root: PathBuf,
}

impl Plan {
    pub fn install(harness: &'static dyn Harness, target: &Target) -> Result<Plan> {
        let mut plan = Plan::default();
        for file in harness.files(target) {
            let found = Found::read(harness, file)?;
            let path = found.file.path().to_owned();
            if found.is_foreign() {
                plan.foreign.push(path);
                continue;
            }
            if found.file.is_private || found.without_ours()?.is_none() {
                plan.ignored.push(path);
            }
            plan.set(&found, Some(found.with_ours(target.project.is_none())?));
        }
        Ok(plan)
    }

    /// Keeps the files that an install at one of the `others` uses too.
    pub fn uninstall(
        harness: &'static dyn Harness,
        target: &Target,
        others: &[Target],
    ) -> Result<Plan> {
        let files = harness.files(&Target { is_removal: true, ..target.clone() });
        let is_other_install = |other: &&Target| {
            Found::hooks_of(harness, other).is_ok_and(|found| {
                found.file.path() != files[0].path() && found.has_hooks().unwrap_or(false)
            })
        };
        let in_use = others.iter().filter(is_other_install).flat_map(|it| harness.files(it));
        let in_use: HashSet<_> = in_use.map(|file| file.location.path).collect();

        let mut plan = Plan::default();
        for file in files.into_iter().filter(|file| !in_use.contains(file.path())) {
            let found = Found::read(harness, file)?;
            let rest = found.without_ours()?;
            if rest.is_none() || !found.file.is_private {
                plan.unignored.push(found.file.path().to_owned());
            }
            plan.set(&found, rest);
        }
        Ok(plan)
    }

    /// Adds the edits that keep a project's `git status` clear of the user's own set-up.
    pub fn add_exclusions(&mut self, target: &Target) -> Result<()> {
        let Some(project) = &target.project else { return Ok(()) };
        let Some(mut exclusions) = Exclusions::of(&project.path)? else { return Ok(()) };
        self.ignored.iter().for_each(|path| exclusions.add(path));
        self.unignored.iter().for_each(|path| exclusions.remove(path));
        if let Some((path, text)) = exclusions.into_change() {
            self.edits.push(Edit { root: path.clone(), path, content: Some(text) });
        }
        Ok(())
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let paths = self.foreign.iter().map(|path| path.display());
        paths.map(|path| format!("kept {path}, which is not ours; remove it to get ours"))
    }

    fn set(&mut self, found: &Found, content: Option<String>) {
        if content != found.text {
            let Location { root, path } = found.file.location.clone();
            self.edits.push(Edit { path, content, root });
        }
    }
}

/// One of a harness's files, as it is now.
pub struct Found {
    harness: &'static dyn Harness,
    file: File,
    text: Option<String>,
}

impl Found {
    /// The file that holds the hooks.
    pub fn hooks_of(harness: &'static dyn Harness, target: &Target) -> Result<Found> {
        Found::read(harness, harness.files(target).swap_remove(0))
    }

    fn read(harness: &'static dyn Harness, file: File) -> Result<Found> {
        Ok(Found { harness, text: read_if_present(file.path())?, file })
    }

    pub fn has_hooks(&self) -> Result<bool> {
        Ok(!self.hooks()?.is_empty())
    }

    /// The command of each of our hooks, or the text of a file that is all ours.
    pub fn hooks(&self) -> Result<Vec<String>> {
        self.explained(|| match self.file.content {
            Content::Json { allows_comments, .. } => Ok(self.json(allows_comments)?.hooks()),
            _ => Ok(Vec::from_iter(self.text.clone().filter(|_| !self.is_foreign()))),
        })
    }

    fn is_foreign(&self) -> bool {
        matches!(self.file.content, Content::Whole(_))
            && self.text.as_ref().is_some_and(|text| !text.contains(MARK))
    }

    fn with_ours(&self, is_global: bool) -> Result<String> {
        let program = program::name(self.file.is_private || is_global)?;
        self.explained(|| match &self.file.content {
            Content::Whole(text) => Ok(text.clone()),
            Content::Json { parts, allows_comments } => {
                let settings = self.json(*allows_comments)?;
                let runner = json::Runner { harness: self.harness, program: &program, is_global };
                parts.iter().try_for_each(|part| settings.add(part, &runner))?;
                Ok(settings.text())
            }
            Content::TomlServer { table, fields } => {
                toml::with_server(self.text.as_deref().unwrap_or_default(), table, &program, fields)
            }
        })
    }

    /// None if nothing is left, so that the file can go.
    fn without_ours(&self) -> Result<Option<String>> {
        // A file that does not name mship has nothing of ours, and need not even be valid.
        let Some(text) = self.text.as_ref().filter(|text| text.contains("mship")) else {
            return Ok(self.text.clone());
        };
        let (rest, is_blank) = match &self.file.content {
            Content::Whole(_) => return Ok(self.is_foreign().then(|| text.clone())),
            Content::Json { parts, allows_comments } => {
                let settings = self.explained(|| self.json(*allows_comments))?;
                parts.iter().for_each(|part| settings.remove(part));
                (settings.text(), settings.is_blank(parts))
            }
            Content::TomlServer { table, .. } => {
                let rest = self.explained(|| toml::without_server(text, table))?;
                let is_blank = rest.trim().is_empty();
                (rest, is_blank)
            }
        };
        // Settings are often a link into a folder of dotfiles, and must stay one.
        let stays = !is_blank || rest == *text || self.file.path().is_symlink();
        Ok(stays.then_some(rest))
    }

    fn json(&self, allows_comments: bool) -> Result<json::Settings> {
        json::Settings::parse(self.text.as_deref(), allows_comments)
    }

    fn explained<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let path = self.file.path().display();
        work().with_context(|| format!("cannot understand {path}, and left it as it is"))
    }
}

impl Edit {
    pub fn apply(&self) -> Result<()> {
        let failed = || format!("cannot change {}", self.path.display());
        if let Some(content) = &self.content {
            // A link is written through.
            let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
            fs::create_dir_all(target.parent().with_context(failed)?).with_context(failed)?;
            return Ok(write_atomically(&target, content.as_bytes())?);
        }
        fs::remove_file(&self.path).with_context(failed)?;
        let is_below_root = |folder: &&Path| *folder != self.root;
        // This stops at the first folder that is not empty.
        self.path.ancestors().skip(1).take_while(is_below_root).try_for_each(fs::remove_dir).ok();
        Ok(())
    }
}
