//! The pairing codes that are open. They live in memory alone, and time is passed in.

use std::collections::VecDeque;

use data_encoding::{Encoding, Specification};
use jiff::Timestamp;
use mship_bridge::Now;
use mship_protocol::{Secret, SecretHash, WorkspaceId, limits::PAIRING};
use serde::{Deserialize, Serialize};

/// A code ends at this many wrong guesses. It has 40 bits, so the odds of a hit are 1 in 10^11.
const GUESSES: u32 = 10;

/// One more code ends the oldest.
const OPEN_CODES: usize = 16;

/// What a person is shown.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub code: Secret,
    pub expires_at: Timestamp,
}

/// What a code is good for.
#[derive(Debug, PartialEq, Eq)]
pub struct Grant {
    /// The one workspace that the credential is confined to.
    pub workspace: Option<WorkspaceId>,
}

struct Open {
    hash: SecretHash,
    grant: Grant,
    made: Now,
    guesses_left: u32,
}

#[derive(Default)]
pub struct Codes(VecDeque<Open>);

impl Codes {
    pub fn offer(&mut self, grant: Grant, now: Now) -> Offer {
        let mut bits = [0; 5];
        getrandom::fill(&mut bits).expect("the system has a source of randomness");
        if self.0.len() == OPEN_CODES {
            self.0.pop_front();
        }
        let hash = SecretHash::of(&bits);
        self.0.push_back(Open { hash, grant, made: now, guesses_left: GUESSES });

        let mut code = alphabet().encode(&bits);
        code.insert(4, '-');
        Offer { code: code.into(), expires_at: now.wall + PAIRING }
    }

    /// Uses up the code that was typed. A wrong one counts against every open code.
    pub fn redeem(&mut self, typed: &str, now: Now) -> Option<Grant> {
        self.0.retain(|open| open.guesses_left > 0 && now.is_within(PAIRING, open.made));
        let symbols: String = typed.chars().filter(|c| c.is_alphanumeric()).collect();
        let hash = SecretHash::of(&alphabet().decode(symbols.to_uppercase().as_bytes()).ok()?);
        let Some(at) = self.0.iter().position(|open| open.hash == hash) else {
            self.0.iter_mut().for_each(|open| open.guesses_left -= 1);
            return None;
        };
        self.0.remove(at).map(|open| open.grant)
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

    fn offer(codes: &mut Codes) -> String {
        codes.offer(ANY, Now::default()).code.expose().to_owned()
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
            let mut codes = Codes::default();
            let code = offer(&mut codes);
            assert_eq!(codes.redeem(&code, now), outcome);
        }
    }

    #[test]
    fn a_code_outlasts_all_but_the_last_wrong_guess() {
        for (guesses, outcome) in [(GUESSES - 1, Some(ANY)), (GUESSES, None), (GUESSES + 5, None)] {
            let mut codes = Codes::default();
            let code = offer(&mut codes);
            for _ in 0..guesses {
                assert_eq!(codes.redeem("0000-0000", Now::default()), None);
            }
            assert_eq!(codes.redeem(&code, Now::default()), outcome);
        }
    }

    #[test]
    fn case_dashes_and_lookalikes_do_not_matter() {
        let mut codes = Codes::default();
        for _ in 0..100 {
            let typed = offer(&mut codes).replace('0', "O").replace('1', "L").replace('-', " – ");
            assert_eq!(codes.redeem(&typed.to_lowercase(), Now::default()), Some(ANY));
        }
    }

    #[test]
    fn one_code_too_many_ends_the_oldest() {
        let mut codes = Codes::default();
        let offered: Vec<_> = (0..=OPEN_CODES).map(|_| offer(&mut codes)).collect();
        assert_eq!(codes.redeem(&offered[0], Now::default()), None);
        assert_eq!(codes.redeem(&offered[1], Now::default()), Some(ANY));
    }
}
