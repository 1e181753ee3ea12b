//! An empty file for each revoked device, in a folder beside the store. No backup has or replaces
//! these, so a store that is restored in place can revoke those devices again.

use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
};

use mship_protocol::Device;

use crate::{Core, store::StoreError};

impl Core {
    /// A failure is only logged, since it must not keep the device from being revoked.
    pub(super) fn record_revocation(&self, device: &Device) {
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(self.revocations())?;
            let mut options = File::options();
            options.write(true).create(true).truncate(false).mode(0o600);
            options.open(self.revocation_of(device))?;
            File::open(self.revocations())?.sync_all()
        };
        if let Err(error) = write() {
            tracing::warn!("cannot write in {}: {error}", self.revocations().display());
        }
    }

    /// Call this when the store has gone back in time.
    pub(crate) fn repeat_revocations(&mut self) -> Result<(), StoreError> {
        for device in self.devices()? {
            if self.revocation_of(&device).exists() {
                self.remove_device(device.name);
            }
        }
        Ok(())
    }

    fn revocations(&self) -> PathBuf {
        self.store.path().with_file_name("revoked")
    }

    /// The time tells apart the devices that have had one name.
    fn revocation_of(&self, Device { name, created_at, .. }: &Device) -> PathBuf {
        self.revocations().join(format!("{name}.{}", created_at.as_microsecond()))
    }
}
