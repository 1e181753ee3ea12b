//! Credentials: who may connect from the network, and with which rights.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{DeviceName, WorkspaceId, id::random_text};

/// Each role has the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceRole {
    /// Reads counts and the listener's state, never text.
    Dashboard,
    /// Reads conversations and writes to inboxes.
    Operator,
    /// May also use any topic outside `ws/`.
    Admin,
}

impl FromStr for DeviceRole {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&text.to_lowercase()))
    }
}

impl fmt::Display for DeviceRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The holder of a credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub name: DeviceName,
    pub role: DeviceRole,
    /// The one workspace that the credential is confined to.
    pub workspace: Option<WorkspaceId>,
    pub created_at: Timestamp,
    /// `mship device add` made it, and not a pairing. Store format 1 did not record this.
    #[serde(default)]
    pub added_by_hand: bool,
}

impl Device {
    /// Whether this is the app on a phone or in a browser, and not some other MQTT client.
    pub fn is_paired(&self) -> bool {
        self.role == DeviceRole::Operator && !self.added_by_hand
    }

    pub fn reaches(&self, workspace: &WorkspaceId) -> bool {
        self.workspace.as_ref().is_none_or(|only| only == workspace)
    }
}

/// A password. It cannot be logged by accident: it has no `Display`, and `Debug` hides it.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Secret(String);

impl Secret {
    /// 160 random bits.
    pub fn random() -> Secret {
        Secret(random_text::<20>())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> SecretHash {
        SecretHash::of(self.0.as_bytes())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Secret {
        Secret(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What is stored of a secret. Secrets are random, so a slow hash would add nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SecretHash(String);

impl SecretHash {
    pub fn of(secret: &[u8]) -> SecretHash {
        SecretHash(data_encoding::HEXLOWER.encode(&Sha256::digest(secret)))
    }
}

/// Takes the same time wherever the two differ.
impl PartialEq for SecretHash {
    fn eq(&self, other: &SecretHash) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}
