//! Sealed payloads: only what was sealed opens, and only unchanged. Chunks make a payload only if
//! they are all of its own, in whatever order and among whatever others.
#![no_main]

use std::{sync::LazyLock, time::Duration};

use mship_protocol::{
    limits::CHUNK_BYTES,
    seal::{Chunk, ChunkSize, Direction, Envelope, Key, Nonce, Reassembler, SecretKey},
};

const TOPIC: &str = "ws/a/inbox";

static KEY: LazyLock<Key> =
    LazyLock::new(|| Key::new(&SecretKey::try_from("A".repeat(43)).unwrap()));

static PAYLOAD: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..2 * CHUNK_BYTES + 5).map(|at| (at % 251) as u8).collect());

static CHUNKS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    Chunk::split(&PAYLOAD, ChunkSize::Large).unwrap().map(|chunk| chunk.to_bytes()).collect()
});

fn open(payload: &[u8]) -> Option<Vec<u8>> {
    KEY.open(Direction::ToHost, TOPIC, &Envelope::parse(payload)?)
}

/// Each step picks a chunk, and changes one of the bytes at its beginning, where its header is.
fn reassemble(steps: &[[u8; 3]]) {
    let mut reassembler = Reassembler::new(4 * CHUNK_BYTES);
    for (&[pick, at, flip], second) in steps.iter().take(16).zip(0..) {
        let mut bytes = CHUNKS[usize::from(pick) % CHUNKS.len()].clone();
        bytes[usize::from(at) % 28] ^= flip;
        let now = Duration::from_secs(30 * second);
        let whole =
            Chunk::parse(&bytes).and_then(|it| reassembler.insert((), it, Nonce::default(), now));
        assert!(whole.is_none_or(|whole| whole.payload == *PAYLOAD));
        reassembler.pop_expired(now);
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    assert_eq!(open(data), None);
    assert!(Chunk::parse(data).is_none_or(|chunk| chunk.to_bytes() == data));
    reassemble(data.as_chunks().0);

    let [at, flip, plain @ ..] = data else { return };
    let mut sealed = KEY.seal(Direction::ToHost, TOPIC, plain);
    let at = usize::from(*at) % sealed.len();
    assert_eq!(open(&sealed[..at]), None);
    sealed[at] ^= flip;
    assert_eq!(open(&sealed).as_deref(), (*flip == 0).then_some(plain));
});
