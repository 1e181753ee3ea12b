//! Pairing through the broker: an invitation seals one key exchange, which gives the device's key.

use std::sync::Arc;

use mship_protocol::{
    Call, Request, Response, Secret, WorkspaceId,
    calls::link::{Invitation, Invite, Pair, Paired},
    limits,
    seal::{Bits, Direction, Handshake, Key, KeyId},
};
use serde_json::value::{RawValue, to_raw_value};
use url::Url;

use super::{Login, Shared};
use crate::{Access, Core, Now, Refusal};

/// One more invitation ends the oldest.
const OPEN_OFFERS: usize = 16;

/// What an invitation says of the broker.
pub struct PhoneAccess {
    pub url: Url,
    pub login: Option<Login>,
}

/// The host's side of an invitation.
pub struct Offer {
    pub key: Arc<Key>,
    secret: Bits,
    confined_to: Option<WorkspaceId>,
    made: Now,
    /// The public key of the device that took it, and the result. That device may ask again.
    taken: Option<(Bits, Paired)>,
}

pub fn route(shared: &Arc<Shared>) {
    let Some(PhoneAccess { url, login }) = &shared.options.phone else { return };
    let (inviting, broker, login) = (shared.clone(), url.to_string(), login.clone());
    shared.bridge.route(Access::Local, move |cx, Invite { through, confined }| {
        cx.core.mailbox(&through)?;
        let secret = Bits::random();
        let offers = &mut inviting.keyring.lock().offers;
        offers.drain(..offers.len().saturating_sub(OPEN_OFFERS - 1));
        offers.push(Offer {
            key: Key::new(&secret).into(),
            secret: secret.clone(),
            confined_to: confined.then(|| through.clone()),
            made: cx.core.now,
            taken: None,
        });
        Ok(Invitation {
            broker: broker.clone(),
            username: login.as_ref().map(|it| it.username.clone()),
            password: login.as_ref().and_then(|it| it.password.clone()),
            host_id: cx.core.host.clone(),
            workspace: through,
            secret,
        })
    });
}

/// Answers a request that was sealed with the key of an invitation.
pub async fn answer(shared: Arc<Shared>, invitation: KeyId, payload: Vec<u8>) -> Response {
    let request = serde_json::from_slice::<Request>(&payload).ok();
    let id = request.as_ref().map(|request| request.id.clone());
    let args = request.filter(|request| request.op == Pair::OP).and_then(|request| request.args);
    let pairing = shared.clone();
    let job = move |core: &mut Core| {
        let call = serde_json::from_str(args.as_deref().map_or("null", RawValue::get));
        let call = call.map_err(|_| Refusal::BadRequest("an invitation can only pair".into()))?;
        let paired = pair(&pairing, core, invitation, call)?;
        Ok(to_raw_value(&paired).expect("wire types have only string keys"))
    };
    let outcome = shared.bridge.run(job).await;
    if outcome.as_ref().is_err_and(Refusal::is_transient) {
        // The device may not be on disk, so its result must never be given out.
        shared.keyring.lock().offers.retain(|offer| offer.key.id() != invitation);
    }
    Response::new(id, outcome.map_err(|refusal| refusal.cause()))
}

fn pair(shared: &Shared, core: &mut Core, id: KeyId, call: Pair) -> Result<Paired, Refusal> {
    let keyring = &mut *shared.keyring.lock();
    let is_open = |offer: &Offer| core.now.is_within(limits::PAIRING, offer.made);
    let offer = keyring.offers.iter_mut().find(|offer| offer.key.id() == id && is_open(offer));
    let offer = offer.ok_or(Refusal::SpentInvitation)?;
    if let Some((taker, paired)) = &offer.taken {
        return (*taker == call.public_key).then(|| paired.clone()).ok_or(Refusal::SpentInvitation);
    }

    let handshake = Handshake::new(Bits::random());
    let public_key = handshake.public_key();
    let secret = handshake.finish(Direction::ToDevice, &offer.secret, &call.public_key);
    let secret = secret.ok_or_else(|| Refusal::BadRequest("public_key: not usable".into()))?;
    // Nobody learns this password: the device speaks only through the link.
    let device =
        core.pair_device(&call.name, offer.confined_to.clone(), Secret::random().hash())?;
    tracing::info!("paired device '{}' through the broker", device.name);

    let paired = Paired { device: device.name.clone(), public_key };
    offer.taken = Some((call.public_key, paired.clone()));
    keyring.add(core, device, secret);
    Ok(paired)
}
