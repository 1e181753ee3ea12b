//! Finds this program and others, by the paths that their users know.

use std::{
    env,
    ffi::OsStr,
    io,
    path::{self, Path, PathBuf},
};

/// Where a Mac may have Tailscale, although launchd's `PATH` does not lead there.
const TAILSCALE_ON_MACOS: [&str; 3] = [
    "/opt/homebrew/bin/tailscale",
    "/usr/local/bin/tailscale",
    "/Applications/Tailscale.app/Contents/MacOS/Tailscale",
];

/// The program that a shell would run for `name`. Symbolic links are not resolved.
pub fn find(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    path::absolute(which::which(name).ok()?).ok()
}

pub fn tailscale() -> Option<PathBuf> {
    let elsewhere = TAILSCALE_ON_MACOS.into_iter().filter(|_| cfg!(target_os = "macos"));
    ["tailscale"].into_iter().chain(elsewhere).find_map(find)
}

/// Whether the `mship` on the `PATH` is this program.
pub fn is_on_path() -> bool {
    find("mship").is_some_and(|found| is_this_program(&found))
}

/// The path by which the user runs this program. That is often a symbolic link, which an upgrade
/// points at a new file while it deletes the old one.
pub fn own_path() -> io::Result<PathBuf> {
    let names = ["mship".into()].into_iter().chain(env::args_os().next());
    // An installed hook is recognised by its program's name.
    let fits = |found: &PathBuf| found.ends_with("mship") && is_this_program(found);
    names.filter_map(find).find(fits).map_or_else(env::current_exe, Ok)
}

fn is_this_program(path: &Path) -> bool {
    let this = env::current_exe().and_then(|this| this.canonicalize());
    this.is_ok_and(|this| path.canonicalize().is_ok_and(|real| real == this))
}
