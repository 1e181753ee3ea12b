//! The open offers to pair: codes to type, and invitations that lead through an external broker.
//! They live in memory alone, and time is passed in.

use std::{collections::VecDeque, sync::Arc};

use itertools::Itertools;
use mship_protocol::{
    Secret, SecretHash, WorkspaceId,
    limits::PAIRING,
    random_bytes,
    requests::link::Paired,
    seal::{Key, KeyId, PublicKey, SecretKey},
};

use crate::Now;

/// A code has this many groups of four symbols, which makes 60 bits. Wrong guesses do not end it,
/// since anyone could then keep the user from pairing. At a million guesses a second for its whole
/// life, the odds of a hit are 1 in 1.9 billion.
const CODE_GROUPS: usize = 3;

/// Crockford's base 32.
const SYMBOLS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// One more offer ends the oldest.
const OPEN_OFFERS: usize = 16;

/// What an offer is good for.
#[derive(Debug, PartialEq, Eq)]
pub struct Grant {
    /// The one workspace that the credential is confined to.
    pub workspace: Option<WorkspaceId>,
}

struct Offer {
    grant: Grant,
    made: Now,
    kind: OfferKind,
}

enum OfferKind {
    Code(SecretHash),
    Invitation(OpenInvitation),
}

pub struct OpenInvitation {
    key: Arc<Key>,
    pub secret: SecretKey,
    /// The public key of the device that took it, and the result. That device may ask again.
    pub taken: Option<(PublicKey, Paired)>,
}

/// Oldest first.
#[derive(Default)]
pub struct Offers(VecDeque<Offer>);

impl Offers {
    fn add(&mut self, grant: Grant, made: Now, kind: OfferKind) {
        if self.0.len() == OPEN_OFFERS {
            self.0.pop_front();
        }
        self.0.push_back(Offer { grant, made, kind });
    }

    fn unexpired(&mut self, now: Now) -> impl Iterator<Item = (usize, &mut Offer)> {
        self.0
            .iter_mut()
            .enumerate()
            .filter(move |(_, it)| now.remaining(PAIRING, it.made).is_some())
    }

    pub fn add_code(&mut self, grant: Grant, now: Now) -> Secret {
        let symbol = |byte: u8| char::from(SYMBOLS[usize::from(byte) % SYMBOLS.len()]);
        let group = |_| String::from_iter(random_bytes::<4>().map(symbol));
        let code = (0..CODE_GROUPS).map(group).join("-");
        self.add(grant, now, OfferKind::Code(hash_code(&code)));
        code.into()
    }

    /// Uses up the code that was typed.
    pub fn redeem(&mut self, typed: &str, now: Now) -> Option<Grant> {
        let typed = hash_code(typed);
        let is_hit = |offer: &Offer| matches!(&offer.kind, OfferKind::Code(hash) if *hash == typed);
        let (at, _) = self.unexpired(now).find(|(_, offer)| is_hit(offer))?;
        self.0.remove(at).map(|offer| offer.grant)
    }

    pub fn add_invitation(&mut self, grant: Grant, now: Now) -> SecretKey {
        let secret = SecretKey::random();
        let open =
            OpenInvitation { key: Key::new(&secret).into(), secret: secret.clone(), taken: None };
        self.add(grant, now, OfferKind::Invitation(open));
        secret
    }

    /// The key of an invitation, also of an expired one, so that its holder can be told.
    pub fn key(&self, id: KeyId) -> Option<Arc<Key>> {
        self.0.iter().find_map(|offer| match &offer.kind {
            OfferKind::Invitation(it) if it.key.id() == id => Some(it.key.clone()),
            _ => None,
        })
    }

    pub fn invitation(&mut self, id: KeyId, now: Now) -> Option<(&Grant, &mut OpenInvitation)> {
        self.unexpired(now).find_map(|(_, Offer { grant, kind, .. })| match kind {
            OfferKind::Invitation(it) if it.key.id() == id => Some((&*grant, it)),
            _ => None,
        })
    }

    pub fn drop_taken(&mut self) {
        self.0.retain(|it| !matches!(&it.kind, OfferKind::Invitation(it) if it.taken.is_some()));
    }
}

/// Ignores case and punctuation, and reads a letter that looks like a digit as that digit.
fn hash_code(code: &str) -> SecretHash {
    let symbols = code.to_uppercase().replace(|c: char| !c.is_alphanumeric(), "");
    SecretHash::of(symbols.replace('O', "0").replace(['I', 'L'], "1").as_bytes())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const ANY: Grant = Grant { workspace: None };

    fn offer(codes: &mut Offers) -> String {
        codes.add_code(ANY, Now::default()).expose().to_owned()
    }

    #[test]
    fn a_code_ends_by_either_clock() {
        let start = Now::default();
        let nearly = PAIRING - Duration::from_secs(1);
        for (now, outcome) in [
            (Now { wall: start.wall + nearly, uptime: nearly }, Some(ANY)),
            (Now { wall: start.wall + PAIRING, ..start }, None),
            (Now { uptime: PAIRING, ..start }, None),
        ] {
            let mut codes = Offers::default();
            let code = offer(&mut codes);
            assert_eq!(codes.redeem(&code, now), outcome);
        }
    }

    #[test]
    fn a_code_has_sixty_bits_and_outlasts_wrong_guesses() {
        let mut codes = Offers::default();
        let code = offer(&mut codes);
        assert_eq!(code.bytes().filter(|it| SYMBOLS.contains(it)).count() * 5, 60);
        for guess in 0..1000 {
            assert_eq!(codes.redeem(&format!("0000-0000-{guess:04}"), Now::default()), None);
        }
        assert_eq!(codes.redeem(&code, Now::default()), Some(ANY));
    }

    #[test]
    fn case_dashes_and_lookalikes_do_not_matter() {
        let mut codes = Offers::default();
        for _ in 0..100 {
            let typed = offer(&mut codes).replace('0', "O").replace('1', "L").replace('-', " – ");
            assert_eq!(codes.redeem(&typed.to_lowercase(), Now::default()), Some(ANY));
        }
    }

    #[test]
    fn one_code_too_many_ends_the_oldest() {
        let mut codes = Offers::default();
        let offered: Vec<_> = (0..=OPEN_OFFERS).map(|_| offer(&mut codes)).collect();
        assert_eq!(codes.redeem(&offered[0], Now::default()), None);
        assert_eq!(codes.redeem(&offered[1], Now::default()), Some(ANY));
    }
}
