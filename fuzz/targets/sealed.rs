//! Sealed payloads: only what was sealed opens, and only unchanged.
#![no_main]

use std::sync::LazyLock;

use mship_protocol::seal::{Direction, Envelope, Key, SecretKey};

const TOPIC: &str = "ws/a/inbox";

static KEY: LazyLock<Key> =
    LazyLock::new(|| Key::new(&SecretKey::try_from("A".repeat(43)).unwrap()));

fn open(payload: &[u8]) -> Option<Vec<u8>> {
    KEY.open(Direction::ToHost, TOPIC, &Envelope::parse(payload)?)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    assert_eq!(open(data), None);
    let [at, flip, plain @ ..] = data else { return };
    let mut sealed = KEY.seal(Direction::ToHost, TOPIC, plain);
    let at = usize::from(*at) % sealed.len();
    assert_eq!(open(&sealed[..at]), None);
    sealed[at] ^= flip;
    assert_eq!(open(&sealed).as_deref(), (*flip == 0).then_some(plain));
});
