//! Finds a git checkout's root and a linked worktree's main checkout, as gitrepository-layout(5)
//! describes them. Hooks do this on every call, so it reads two files rather than run git.

use std::{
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

/// A bare repository has no main checkout, so its worktrees share the repository's own folder.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let own = linked_git_folder(worktree)?;
    let common = own.join(fs::read_to_string(own.join("commondir")).ok()?.trim());
    let common = common.canonicalize().ok()?;
    Some(if common.ends_with(".git") { common.parent()?.to_owned() } else { common })
}

/// The branch that is checked out at `top`, the top of a checkout or of a linked worktree.
pub fn current_branch(top: &Path) -> Option<String> {
    let head =
        fs::read_to_string(linked_git_folder(top).unwrap_or(top.join(".git")).join("HEAD")).ok()?;
    // A repository in the reftable format names this branch, and keeps the real one elsewhere.
    head.trim().strip_prefix("ref: refs/heads/").filter(|it| *it != ".invalid").map(String::from)
}

fn linked_git_folder(worktree: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(worktree.join(".git")).ok()?;
    Some(worktree.join(link.strip_prefix("gitdir:")?.trim()))
}
