//! Who a message or a request came from, as its link established, and what they may do.

use mship_protocol::{Device, DeviceRole, WorkspaceId, requests::Access, seal::KeyId};

#[derive(Clone, Debug)]
pub enum Sender {
    /// A command run by this user on this machine.
    Local { pid: u32 },
    /// The holder of a credential.
    Device(Device),
    /// Whoever an external broker lets publish.
    Broker,
    /// The holder of the invitation that has this key.
    Invited(KeyId),
}

impl Sender {
    pub fn device(&self) -> Option<&Device> {
        if let Sender::Device(device) = self { Some(device) } else { None }
    }

    /// Whether the sender has `access` to `workspace`, or with none named, to at least one.
    pub fn has(&self, access: Access, workspace: Option<&WorkspaceId>) -> bool {
        match (self, access) {
            (Sender::Device(device), Access::Operator | Access::Trusted | Access::Device) => {
                device.role >= DeviceRole::Operator && workspace.is_none_or(|id| device.reaches(id))
            }
            (Sender::Local { .. }, Access::Operator | Access::Trusted | Access::Local)
            | (Sender::Broker, Access::Operator)
            | (Sender::Invited(_), Access::Invited) => true,
            _ => false,
        }
    }
}
