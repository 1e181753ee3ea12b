//! Requests about the store as a whole. Only commands on the host may make them.

use std::{fmt, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::WorkspaceId;

/// Reads every row of the store, and returns the latest incident if it was in the last week.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verify {}

/// The store was found to have gone back in time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Incident {
    pub kind: IncidentKind,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    /// A commit that was acknowledged is not in it.
    LostCommit,
    /// Its file is not as it was left.
    Restored,
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.at.strftime("%Y-%m-%d %H:%M UTC");
        match self.kind {
            IncidentKind::LostCommit => write!(
                f,
                "on {at} the store's last change was found damaged, and was dropped. A message or \
                reply from just before mship stopped may have been lost, although it was acknowledged"
            ),
            IncidentKind::Restored => write!(
                f,
                "on {at} the store was found restored, copied or changed from outside. If it is \
                from a backup, later messages are missing, and devices revoked since then are back \
                unless the folder 'revoked' is still beside it"
            ),
        }
    }
}

/// Writes a consistent copy of the store to a new file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    pub path: PathBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BackedUp {
    /// How many files have gone from the host's disk, and so are not in the copy.
    pub lost: usize,
    /// Describes the first of them.
    pub first_lost: Vec<String>,
}

/// Lists the store's mailboxes, but for those of workspaces that were removed on purpose.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mailboxes {}

#[derive(Debug, Serialize, Deserialize)]
pub struct MailboxSize {
    pub workspace: WorkspaceId,
    pub threads: u64,
}
