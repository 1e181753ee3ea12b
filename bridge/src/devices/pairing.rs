//! Pairing. A command on the host makes an offer, and a device exchanges it for a credential:
//! a code for a password, or an invitation for a key.

use mship_protocol::{
    DeviceName, Secret, WorkspaceId, limits,
    requests::{
        host::PairingCode,
        link::{Invite, Pair, Paired},
    },
    seal::{Direction, Handshake, KeyId, SecretKey},
};

use super::offers::Grant;
use crate::{BridgeError, Core};

impl Core {
    pub fn offer_code(&mut self, workspace: Option<WorkspaceId>) -> PairingCode {
        let code = self.keyring.offers.lock().add_code(Grant { workspace }, self.now);
        PairingCode { code, expires_at: self.now.wall + limits::PAIRING }
    }

    /// Returns the new device's user name and password.
    pub fn redeem_code(
        &mut self,
        code: &str,
        name: &str,
    ) -> Result<(DeviceName, Secret), BridgeError> {
        let grant =
            self.keyring.offers.lock().redeem(code, self.now).ok_or(BridgeError::WrongCode)?;
        let password = Secret::random();
        let device = self.add_paired_device(name, grant.workspace, password.hash())?;
        tracing::info!("paired device '{}'", device.name);
        Ok((device.name, password))
    }

    /// Returns the invitation's secret.
    pub fn invite(&mut self, call: &Invite) -> Result<SecretKey, BridgeError> {
        self.check_served(&call.through)?;
        let grant = Grant { workspace: call.confined.then(|| call.through.clone()) };
        Ok(self.keyring.offers.lock().add_invitation(grant, self.now))
    }

    /// Makes the key exchange that the invitation with the key `id` has sealed.
    pub fn accept_invitation(&mut self, id: KeyId, call: Pair) -> Result<Paired, BridgeError> {
        let keyring = self.keyring.clone();
        let mut offers = keyring.offers.lock();
        let (grant, invitation) =
            offers.invitation(id, self.now).ok_or(BridgeError::SpentInvitation)?;
        if let Some((taker, paired)) = &invitation.taken {
            return (*taker == call.public_key)
                .then(|| paired.clone())
                .ok_or(BridgeError::SpentInvitation);
        }

        let handshake = Handshake::new(SecretKey::random());
        let public_key = handshake.public_key();
        let secret = handshake.finish(Direction::ToDevice, &invitation.secret, &call.public_key);
        let secret =
            secret.ok_or_else(|| BridgeError::BadRequest("public_key: not usable".into()))?;
        // Nobody learns this password: the device speaks only through the link.
        let password = Secret::random().hash();
        let device = self.add_paired_device(&call.name, grant.workspace.clone(), password)?;
        tracing::info!("paired device '{}' through the broker", device.name);

        let paired = Paired { device: device.name.clone(), public_key };
        invitation.taken = Some((call.public_key, paired.clone()));
        self.add_key(device, secret)?;
        Ok(paired)
    }
}
