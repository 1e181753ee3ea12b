//! Who a message or a request came from, as its link established.

use mship_protocol::{Device, DeviceRole, WorkspaceId};

#[derive(Clone, Debug)]
pub enum Sender {
    /// A command run by this user on this machine.
    Local { pid: u32 },
    /// The holder of a credential.
    Device(Device),
    /// Whoever an external broker lets publish.
    Broker,
}

impl Sender {
    pub fn device(&self) -> Option<&Device> {
        match self {
            Sender::Device(device) => Some(device),
            Sender::Local { .. } | Sender::Broker => None,
        }
    }

    /// Whether the sender may read and write conversations in `workspace`, or with none named,
    /// in at least one.
    pub fn is_operator(&self, workspace: Option<&WorkspaceId>) -> bool {
        self.device().is_none_or(|device| {
            device.role >= DeviceRole::Operator && workspace.is_none_or(|id| device.reaches(id))
        })
    }
}
