//! Who may connect from the network: credentials, [`pairing`], and the [`keyring`] for sealing.

mod keyring;
mod offers;
mod pairing;
mod revocations;

use deunicode::deunicode_with_tofu;
use itertools::Itertools;
use mship_protocol::{
    Device, DeviceName, DeviceRole, SecretHash, WorkspaceId, requests::host::AddDevice,
};

use crate::{
    BridgeError, Core, Event,
    schema::{Credential, DEVICES, REVOKED},
    store::StoreError,
};
pub use keyring::{Holder, Keyring, Opened, Reader};

/// How much of a suggested name is used.
const NAME_CHARS: usize = 32;

impl Core {
    pub fn add_device(&mut self, call: AddDevice) -> Result<(), BridgeError> {
        let AddDevice { name, role, workspace, secret } = call;
        match self.store.get(DEVICES, &name)? {
            Some(existing) if existing.secret == secret => Ok(()),
            Some(_) => Err(BridgeError::DeviceExists(name)),
            None => {
                let created_at = self.now.wall;
                let device =
                    Device { name: name.clone(), role, workspace, created_at, added_by_hand: true };
                self.store.put(DEVICES, &name, &Credential { device, secret });
                Ok(())
            }
        }
    }

    /// Adds an operator's device, under the first free name like the suggested one in Latin letters.
    fn add_paired_device(
        &mut self,
        suggested: &str,
        workspace: Option<WorkspaceId>,
        secret: SecretHash,
    ) -> Result<Device, StoreError> {
        let suggested: String =
            deunicode_with_tofu(suggested, "").to_lowercase().chars().take(NAME_CHARS).collect();
        let words = suggested.split(|c: char| !c.is_ascii_alphanumeric());
        let stem = Some(words.filter(|it| !it.is_empty()).join("-")).filter(|it| !it.is_empty());
        let stem = stem.unwrap_or("phone".into());

        let taken: Vec<_> = self.devices()?.into_iter().map(|device| device.name).collect();
        let names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}-{n}") });
        let name = names.flat_map(|name| name.parse()).find(|name| !taken.contains(name));
        let name: DeviceName = name.expect("the names never run out");

        let (role, created_at) = (DeviceRole::Operator, self.now.wall);
        let device =
            Device { name: name.clone(), role, workspace, created_at, added_by_hand: false };
        self.store.put(DEVICES, &name, &Credential { device: device.clone(), secret });
        Ok(device)
    }

    /// A repeat succeeds. A name that no device ever had does not, as the user meant another one.
    pub fn revoke_device(&mut self, name: DeviceName) -> Result<(), BridgeError> {
        let Some(device) = self.device(&name)? else {
            return self.store.get(REVOKED, &name)?.ok_or(BridgeError::NoDevice(name));
        };
        self.record_revocation(&device);
        self.remove_device(name);
        Ok(())
    }

    fn remove_device(&mut self, name: DeviceName) {
        self.store.remove(DEVICES, &name);
        self.store.put(REVOKED, &name, &());
        self.keyring.revoke(&name);
        self.emit(Event::Revoked(name));
    }

    /// A name can be revoked and given out again, also with no `serve` running. Whoever keeps
    /// rows for a device keeps the whole [`Device`], and compares it with this.
    pub fn device(&self, name: &DeviceName) -> Result<Option<Device>, StoreError> {
        Ok(self.store.get(DEVICES, name)?.map(|credential| credential.device))
    }

    pub fn devices(&self) -> Result<Vec<Device>, StoreError> {
        Ok(self.store.all(DEVICES)?.into_iter().map(|credential| credential.device).collect())
    }

    /// The device that has this name and secret.
    pub fn authenticate(
        &self,
        name: &DeviceName,
        secret: &SecretHash,
    ) -> Result<Option<Device>, StoreError> {
        let credential = self.store.get(DEVICES, name)?;
        Ok(credential.filter(|it| it.secret == *secret).map(|it| it.device))
    }
}
