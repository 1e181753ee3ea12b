//! Requests that administer the host. Only commands on the host may make them.

use serde::{Deserialize, Serialize};

use crate::{
    Device, DeviceName, DeviceRole, Listener, Receipt, SecretHash, State, Submission, WorkspaceId,
    call,
};

/// Starts or stops serving a workspace. Its history stays either way.
#[derive(Debug, Serialize, Deserialize)]
pub struct Serve {
    pub workspace: WorkspaceId,
    pub served: bool,
}
call!(Serve, "serve" -> ());

/// Asks for what `state` and `listener` say.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {}
call!(Status, "status" -> WorkspaceStatus);

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkspaceStatus {
    pub state: State,
    pub listener: Listener,
}

/// Writes to the inbox as the operator. `thread_id` may be a unique prefix.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submit(pub Submission);
call!(Submit, "submit" -> Receipt);

/// Makes a credential. The caller keeps the secret; the host learns only its hash.
#[derive(Debug, Serialize, Deserialize)]
pub struct AddDevice {
    pub name: DeviceName,
    pub role: DeviceRole,
    pub workspace: Option<WorkspaceId>,
    pub secret: SecretHash,
}
call!(AddDevice, "add_device" -> ());

/// Lists devices by name.
#[derive(Debug, Serialize, Deserialize)]
pub struct Devices {}
call!(Devices, "devices" -> Vec<Device>);

/// Ends a credential and its connections.
#[derive(Debug, Serialize, Deserialize)]
pub struct RevokeDevice {
    pub name: DeviceName,
}
call!(RevokeDevice, "revoke_device" -> ());
