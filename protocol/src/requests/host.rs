//! Requests that administer the host. Only commands on the host may make them.

use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{DeviceName, DeviceRole, Listener, Secret, SecretHash, State, Submission, WorkspaceId};

/// Asks the running `serve` about itself. Every version answers this.
#[derive(Debug, Serialize, Deserialize)]
pub struct About {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServeInfo<S = serde_json::Value> {
    /// Empty from the first release.
    #[serde(default)]
    pub version: String,
    pub pid: u32,
    pub http: SocketAddr,
    pub mqtt: SocketAddr,
    pub settings: S,
}

impl<S> std::fmt::Display for ServeInfo<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "running as pid {}, HTTP on {}, MQTT on {}", self.pid, self.http, self.mqtt)
    }
}

/// Starts or stops serving a workspace. Its history stays either way.
#[derive(Debug, Serialize, Deserialize)]
pub struct Serve {
    pub workspace: WorkspaceId,
    pub served: bool,
}

/// Asks for what `state` and `listener` say.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkspaceStatus {
    pub state: State,
    pub listener: Listener,
}

/// Writes to the inbox as the operator. `thread_id` may be a unique prefix.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submit(pub Submission);

/// Makes a credential. The caller keeps the secret; the host learns only its hash.
#[derive(Debug, Serialize, Deserialize)]
pub struct AddDevice {
    pub name: DeviceName,
    pub role: DeviceRole,
    pub workspace: Option<WorkspaceId>,
    pub secret: SecretHash,
}

/// Lists devices by name.
#[derive(Debug, Serialize, Deserialize)]
pub struct Devices {}

/// Ends a credential and its connections.
#[derive(Debug, Serialize, Deserialize)]
pub struct RevokeDevice {
    pub name: DeviceName,
}

/// Asks for a code that a device can exchange for a credential.
#[derive(Debug, Serialize, Deserialize)]
pub struct OfferCode {
    /// The one workspace that the credential is confined to.
    pub workspace: Option<WorkspaceId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PairingCode {
    pub code: Secret,
    pub expires_at: Timestamp,
}
