//! The open offers to pair: codes to type, and invitations that lead through an external broker.
//! They live in memory alone, and time is passed in.

use std::{collections::VecDeque, sync::Arc};

use data_encoding::{Encoding, Specification};
use mship_protocol::{
    Secret, SecretHash, WorkspaceId,
    limits::PAIRING,
    random_bytes,
    requests::link::Paired,
    seal::{Key, KeyId, PublicKey, SecretKey},
};

use crate::Now;

/// A code ends at this many wrong guesses. It has 40 bits, so the odds of a hit are 1 in 10^11.
const GUESSES: u32 = 10;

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
    Code { hash: SecretHash, guesses_left: u32 },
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
        let bits = random_bytes::<5>();
        self.add(
            grant,
            now,
            OfferKind::Code { hash: SecretHash::of(&bits), guesses_left: GUESSES },
        );
        let mut code = alphabet().encode(&bits);
        code.insert(4, '-');
        code.into()
    }

    /// Uses up the code that was typed. A wrong one counts against every open code.
    pub fn redeem(&mut self, typed: &str, now: Now) -> Option<Grant> {
        let symbols: String = typed.chars().filter(|c| c.is_alphanumeric()).collect();
        let typed = SecretHash::of(&alphabet().decode(symbols.to_uppercase().as_bytes()).ok()?);
        let is_hit = |offer: &Offer| matches!(&offer.kind, OfferKind::Code { hash, guesses_left: 1.. } if *hash == typed);
        let hit = self.unexpired(now).find(|(_, offer)| is_hit(offer)).map(|(at, _)| at);
        for offer in self.0.iter_mut().filter(|_| hit.is_none()) {
            if let OfferKind::Code { guesses_left: left @ 1.., .. } = &mut offer.kind {
                *left -= 1;
            }
        }
        self.0.remove(hit?).map(|offer| offer.grant)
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

/// Crockford's base 32, which reads a letter that looks like a digit as that digit.
fn alphabet() -> Encoding {
    let mut alphabet = Specification::new();
    alphabet.symbols.push_str("0123456789ABCDEFGHJKMNPQRSTVWXYZ");
    alphabet.translate.from.push_str("OIL");
    alphabet.translate.to.push_str("011");
    alphabet.encoding().expect("there are 32 distinct symbols")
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
    fn a_code_outlasts_all_but_the_last_wrong_guess() {
        for (guesses, outcome) in [(GUESSES - 1, Some(ANY)), (GUESSES, None), (GUESSES + 5, None)] {
            let mut codes = Offers::default();
            let code = offer(&mut codes);
            for _ in 0..guesses {
                assert_eq!(codes.redeem("0000-0000", Now::default()), None);
            }
            assert_eq!(codes.redeem(&code, Now::default()), outcome);
        }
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
