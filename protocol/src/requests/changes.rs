//! What an agent has changed in its git worktree.

use serde::{Deserialize, Serialize};

/// What the worktree is compared with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Baseline {
    /// The last commit, which leaves what is uncommitted.
    #[default]
    Head,
    /// The commit at which the branch began, or the last commit if that cannot be told.
    BranchPoint,
}

/// Lists the files that differ, in the order of their paths.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Changes {
    /// An agent's id or name.
    pub agent: String,
    #[serde(default)]
    pub since: Baseline,
    /// The `next` of the page before.
    #[serde(default)]
    pub through: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ChangedFilePage {
    /// The workspace's folder within the worktree, if it is not the top. No other file is listed.
    pub within: Option<String>,
    /// The branch that the agent's began from, if the files are compared with that point.
    pub base_branch: Option<String>,
    pub total: ChangeTotal,
    pub files: Vec<ChangedFile>,
    pub next: Option<String>,
}

/// The sums over all pages.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ChangeTotal {
    pub files: usize,
    pub added: u64,
    pub removed: u64,
    /// How many of the files are `uncounted`.
    pub uncounted: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ChangedFile {
    /// Names the file in a [`Diff`] request, since a path need not be UTF-8.
    pub id: String,
    /// From the top of the worktree, for display.
    pub path: String,
    /// The path before a rename.
    pub from: Option<String>,
    pub status: FileStatus,
    pub content: FileContent,
    /// Lines, which only `text` has.
    pub added: u64,
    pub removed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum FileStatus {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum FileContent {
    Text,
    Binary,
    /// One of its versions is larger than [`crate::limits::DIFF_FILE_BYTES`].
    Huge,
    /// `serve` may not open it.
    Unreadable,
    /// Git stores it through a filter such as Git LFS, which `serve` does not run. So it cannot be
    /// compared, and may only have been touched.
    Filtered,
    /// A submodule, or another repository inside this one.
    Repository,
    /// One of very many untracked files. It is read only when its diff is asked for.
    Uncounted,
}

/// Reads the diff of one changed file.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Diff {
    pub agent: String,
    #[serde(default)]
    pub since: Baseline,
    /// The `id` of a [`ChangedFile`].
    pub file: String,
    /// The `next` of the page before.
    #[serde(default)]
    pub through: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DiffPage {
    /// The file as it is now. None if it no longer differs.
    pub file: Option<ChangedFile>,
    /// Whole lines, each of which begins with `+`, `-`, a space, `@` or `\`.
    pub diff: String,
    /// Pages fit together only if this is the same on each.
    pub version: String,
    pub next: Option<usize>,
}
