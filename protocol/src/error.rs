//! Why a request or a message was refused.

use serde::{Deserialize, Serialize};

/// The failure of a request, or the rejection of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{error}")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WireError {
    /// For people. Its wording can change.
    pub error: String,
    #[serde(default)]
    pub code: ErrorCode,
}

/// For programs. A code keeps its meaning, and later versions may add more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ErrorCode {
    /// The host is at fault, as with a full disk. The same may succeed later.
    Unavailable,
    Forbidden,
    Revoked,
    Unsealed,
    StaleTicket,
    /// The message was sealed before the store was restored. Its sender may seal it again.
    StaleGeneration,
    BadPairingCode,
    UnknownOperation,
    /// A value is missing, malformed or not allowed here.
    Invalid,
    TooLarge,
    NoWorkspace,
    NoThread,
    AmbiguousThread,
    NoMessage,
    NoAgent,
    AmbiguousAgent,
    /// The calling agent belongs to another workspace.
    OtherWorkspace,
    /// The agent lacks the hooks that would stop it.
    CannotStop,
    /// The agent's folder has gone, or is in no git repository.
    NoRepository,
    NoCard,
    CardClosed,
    /// The answer does not fit its card.
    BadAnswer,
    IdTaken,
    /// The id was that of a message whose thread has been deleted.
    Deleted,
    /// A sealed message with this id was rejected earlier. The text has the code of that rejection.
    RejectedBefore,
    Withdrawn,
    NoDevice,
    DeviceExists,
    /// The host has no such file, or not all of it.
    NoFile,
    /// The host has no room for the file.
    Quota,
    /// The file's bytes are lost or damaged on the host's disk.
    Damaged,
    /// A code of a later version.
    #[default]
    #[serde(other)]
    Unknown,
}
