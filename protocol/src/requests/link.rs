//! Requests about the link to an external broker.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    DeviceName, HostId, Secret, WorkspaceId,
    seal::{PublicKey, SecretKey},
    to_json,
};

/// Asks how each workspace's link is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Links {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkStatus {
    pub workspace: WorkspaceId,
    pub state: LinkState,
    pub since: Timestamp,
    /// Why the link is down, or the latest thing that went wrong since it came up.
    pub trouble: Option<LinkError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    /// The first try has not ended.
    Connecting,
    /// The link's own publishes came back from the broker.
    Up,
    /// The last try failed, and more will follow.
    Down,
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}: {detail}")]
pub struct LinkError {
    pub cause: Cause,
    pub detail: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    #[error("the broker cannot be reached")]
    Unreachable,
    #[error("the broker refused the user name or password")]
    Credentials,
    #[error("TLS failed on a certificate")]
    Certificate,
    #[error("the broker's access rules deny this host")]
    Denied,
    #[error("another host claims this workspace id")]
    Conflict,
    #[error("a message is too large for the broker")]
    TooLarge,
    #[error("the mailbox cannot store messages")]
    Store,
}

/// Asks for an invitation to pair through the link of `through`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Invite {
    pub through: WorkspaceId,
    /// Whether the device will reach that workspace alone.
    pub confined: bool,
}

/// All that a device needs to find the host and pair with it, once.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Invitation {
    /// The broker's WebSocket address.
    pub broker: String,
    /// The devices' login at the broker, which is never the host's.
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub host_id: HostId,
    pub workspace: WorkspaceId,
    pub secret: SecretKey,
}

impl Invitation {
    /// What follows `#pair=` in the link.
    pub fn code(&self) -> String {
        data_encoding::BASE64URL_NOPAD.encode(&to_json(self))
    }
}

/// The one request that an invitation's key can seal.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Pair {
    /// A suggestion for the device's name.
    #[serde(default)]
    pub name: String,
    pub public_key: PublicKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Paired {
    pub device: DeviceName,
    pub public_key: PublicKey,
}
