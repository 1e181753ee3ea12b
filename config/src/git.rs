//! Finds a git checkout's root and a linked worktree's main checkout, as gitrepository-layout(5)
//! describes them. Hooks do this on every call, so it reads two files rather than run git.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// The top of the checkout that `folder` is in.
pub fn checkout_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// The place of `folder` in the main checkout if it is in a linked worktree, else `folder`.
pub fn in_main_checkout(folder: &Path) -> PathBuf {
    let moved = |top: &Path| {
        let mut main = main_checkout(top)?;
        main.extend(folder.strip_prefix(top).ok()?);
        Some(main)
    };
    folder.ancestors().find_map(moved).unwrap_or_else(|| folder.to_owned())
}

/// The place of `folder` in each checkout of its repository that has it.
pub fn in_every_checkout(folder: &Path) -> Vec<PathBuf> {
    let Some(top) = checkout_root(folder) else { return vec![folder.to_owned()] };
    let records = fs::read_dir(shared_git_folder(top).join("worktrees")).into_iter().flatten();
    let linked = records.flatten().filter_map(|record| {
        let link = fs::read_to_string(record.path().join("gitdir")).ok()?;
        record.path().join(link.trim_end()).parent()?.canonicalize().ok()
    });
    let within = folder.strip_prefix(top).unwrap_or(Path::new(""));
    let tops = linked.chain([top.to_owned(), in_main_checkout(top)]);
    let places: BTreeSet<PathBuf> = tops.map(|top| top.iter().chain(within).collect()).collect();
    places.into_iter().filter(|place| place.exists()).collect()
}

/// The file of patterns that git ignores in the checkout at `top`, and in its other worktrees.
/// None if its repository has gone.
pub fn exclude_file(top: &Path) -> Option<PathBuf> {
    let shared = shared_git_folder(top);
    shared.join("HEAD").exists().then(|| shared.join("info/exclude"))
}

/// A bare repository has no main checkout, so its worktrees share the repository's own folder.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let common = common_git_folder(worktree)?;
    Some(if common.ends_with(".git") { common.parent()?.to_owned() } else { common })
}

/// The branch that is checked out at `top`, the top of a checkout or of a linked worktree.
pub fn current_branch(top: &Path) -> Option<String> {
    let head =
        fs::read_to_string(linked_git_folder(top).unwrap_or(top.join(".git")).join("HEAD")).ok()?;
    // A repository in the reftable format names this branch, and keeps the real one elsewhere.
    head.trim().strip_prefix("ref: refs/heads/").filter(|it| *it != ".invalid").map(String::from)
}

/// A submodule's git folder is linked, and yet has no common one.
fn shared_git_folder(top: &Path) -> PathBuf {
    common_git_folder(top).or_else(|| linked_git_folder(top)).unwrap_or(top.join(".git"))
}

fn common_git_folder(worktree: &Path) -> Option<PathBuf> {
    let own = linked_git_folder(worktree)?;
    own.join(fs::read_to_string(own.join("commondir")).ok()?.trim()).canonicalize().ok()
}

fn linked_git_folder(worktree: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(worktree.join(".git")).ok()?;
    Some(worktree.join(link.strip_prefix("gitdir:")?.trim()))
}
