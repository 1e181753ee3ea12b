//! Splits a payload that is too long for one packet into chunks, and puts them together again.

use std::{collections::BTreeMap, time::Duration};

use sha2::{Digest, Sha256};

use super::Nonce;
use crate::limits::{CHUNK_BYTES, SMALL_CHUNK_BYTES};

/// A payload that has had no chunk for this long is given up.
const IDLE_TIME: Duration = Duration::from_mins(2);

/// What a chunk counts as against the capacity, besides its data.
const BOOKKEEPING_BYTES: usize = 1024;

/// The beginning of the payload's SHA-256. A resend has the same, so its chunks fill the gaps.
type PayloadId = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkSize {
    Small = SMALL_CHUNK_BYTES as isize,
    Large = CHUNK_BYTES as isize,
}

/// What all chunks of a payload have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Whole {
    id: PayloadId,
    total: u32,
    /// The length of each piece but the last.
    size: u16,
}

impl Whole {
    fn count(&self) -> usize {
        (self.total as usize).div_ceil(self.size.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk<'a> {
    whole: Whole,
    index: u16,
    data: &'a [u8],
}

impl<'a> Chunk<'a> {
    /// Returns the chunks of `payload` in order, or none if it travels whole.
    pub fn split(payload: &'a [u8], size: ChunkSize) -> Option<impl Iterator<Item = Chunk<'a>>> {
        let total = u32::try_from(payload.len()).ok().filter(|_| payload.len() > size as usize)?;
        let whole = Whole { id: payload_id(payload), total, size: size as u16 };
        let pieces = (0..=u16::MAX).zip(payload.chunks(size as usize));
        Some(pieces.map(move |(index, data)| Chunk { whole, index, data }))
    }

    /// Reads the plaintext of a sealed chunk. Returns none if its lengths do not agree.
    pub fn parse(plain: &'a [u8]) -> Option<Chunk<'a>> {
        let (id, rest) = plain.split_first_chunk()?;
        let (total, rest) = rest.split_first_chunk()?;
        let (size, rest) = rest.split_first_chunk()?;
        let (index, data) = rest.split_first_chunk()?;
        let whole =
            Whole { id: *id, total: u32::from_be_bytes(*total), size: u16::from_be_bytes(*size) };
        let (size, index) = (usize::from(whole.size), u16::from_be_bytes(*index));
        let left = (whole.total as usize).checked_sub(usize::from(index) * size)?;
        let is_allowed = (SMALL_CHUNK_BYTES..=CHUNK_BYTES).contains(&size);
        (is_allowed && left > 0 && data.len() == left.min(size)).then_some(Chunk {
            whole,
            index,
            data,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Whole { id, total, size } = self.whole;
        [&id[..], &total.to_be_bytes(), &size.to_be_bytes(), &self.index.to_be_bytes(), self.data]
            .concat()
    }

    /// How many chunks the payload has.
    pub fn count(&self) -> usize {
        self.whole.count()
    }

    /// The length of the whole payload.
    pub fn total(&self) -> usize {
        self.whole.total as usize
    }

    pub fn index(&self) -> usize {
        self.index.into()
    }
}

/// The topic of a message's chunk. Each has its own, so that a broker can retain them all.
pub fn chunk_topic(message_topic: &str, index: usize) -> String {
    if index == 0 { message_topic.to_owned() } else { format!("{message_topic}~{index}") }
}

/// The inverse of [`chunk_topic`].
pub fn message_topic(chunk_topic: &str) -> &str {
    chunk_topic.split_once('~').map_or(chunk_topic, |(topic, _)| topic)
}

fn payload_id(payload: &[u8]) -> PayloadId {
    let digest = Sha256::digest(payload);
    std::array::from_fn(|at| digest[at])
}

/// Collects chunks, which may come in any order and more than once. Those of different sources `S`
/// are never mixed. Times are readings of one monotonic clock.
pub struct Reassembler<S> {
    partials: BTreeMap<(S, Whole), Partial>,
    bytes: usize,
    capacity: usize,
}

#[derive(Default)]
struct Partial {
    parts: BTreeMap<u16, Vec<u8>>,
    first_nonce: Nonce,
    bytes: usize,
    expires: Duration,
}

pub struct Reassembled {
    pub payload: Vec<u8>,
    /// The nonce of chunk 0, which stands for the payload's.
    pub nonce: Nonce,
}

impl<S: Clone + Ord> Reassembler<S> {
    /// Past `capacity` bytes, the payloads that have waited longest for a chunk are dropped.
    pub fn new(capacity: usize) -> Self {
        Reassembler { partials: BTreeMap::new(), bytes: 0, capacity }
    }

    /// Returns the payload if `chunk`, which was sealed with `nonce`, completes it.
    pub fn insert(
        &mut self,
        source: S,
        chunk: Chunk,
        nonce: Nonce,
        now: Duration,
    ) -> Option<Reassembled> {
        let key = (source, chunk.whole);
        let partial = self.partials.entry(key.clone()).or_default();
        partial.expires = now + IDLE_TIME;
        if chunk.index == 0 {
            partial.first_nonce = nonce;
        }
        if partial.parts.insert(chunk.index, chunk.data.to_vec()).is_none() {
            partial.bytes += chunk.data.len() + BOOKKEEPING_BYTES;
            self.bytes += chunk.data.len() + BOOKKEEPING_BYTES;
        }
        if partial.parts.len() < chunk.count() {
            while self.bytes > self.capacity && self.remove_oldest().is_some() {}
            return None;
        }
        let Partial { parts, first_nonce: nonce, bytes, .. } = self.partials.remove(&key)?;
        self.bytes -= bytes;
        let payload = Vec::from_iter(parts.into_values()).concat();
        (payload_id(&payload) == chunk.whole.id).then_some(Reassembled { payload, nonce })
    }

    /// When [`Reassembler::pop_expired`] next has something to return.
    pub fn deadline(&self) -> Option<Duration> {
        self.partials.values().map(|partial| partial.expires).min()
    }

    /// Drops one payload that has waited too long, and returns its source and number of chunks.
    pub fn pop_expired(&mut self, now: Duration) -> Option<(S, usize)> {
        self.deadline().filter(|deadline| *deadline <= now)?;
        self.remove_oldest()
    }

    fn remove_oldest(&mut self) -> Option<(S, usize)> {
        let key = self.partials.iter().min_by_key(|(_, partial)| partial.expires)?.0.clone();
        self.bytes -= self.partials.remove(&key)?.bytes;
        Some((key.0, key.1.count()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn insert(
        into: &mut Reassembler<u8>,
        source: u8,
        chunk: Chunk,
        second: u64,
    ) -> Option<Vec<u8>> {
        let whole = into.insert(source, chunk, Nonce::default(), Duration::from_secs(second));
        whole.map(|it| it.payload)
    }

    #[test]
    fn chunks_join_in_any_order_and_only_within_their_source() {
        assert!(Chunk::split(&[0; CHUNK_BYTES], ChunkSize::Large).is_none());
        for (length, size) in [
            (CHUNK_BYTES + 1, ChunkSize::Large),
            (2 * CHUNK_BYTES, ChunkSize::Large),
            (5 * CHUNK_BYTES - 1, ChunkSize::Small),
        ] {
            let payload: Vec<_> = (0..length).map(|at| (at % 251) as u8).collect();
            let chunks: Vec<_> = Chunk::split(&payload, size).unwrap().collect();
            let mut reassembler = Reassembler::new(1 << 20);
            for chunk in chunks[1..].iter().rev().chain(&chunks[1..]) {
                assert_eq!(Chunk::parse(&chunk.to_bytes()), Some(*chunk));
                assert_eq!(insert(&mut reassembler, 1, *chunk, 0), None);
            }
            assert_eq!(insert(&mut reassembler, 2, chunks[0], 0), None);
            assert_eq!(insert(&mut reassembler, 1, chunks[0], 0), Some(payload.clone()));
        }
    }

    #[test]
    fn incomplete_payloads_are_bounded_in_size_and_time() {
        let payloads = [0, 1, 2].map(|byte| vec![byte; CHUNK_BYTES + 1]);
        let chunk = |of: usize, index| {
            Chunk::split(&payloads[of], ChunkSize::Large).unwrap().nth(index).unwrap()
        };
        let mut reassembler = Reassembler::new(5 * CHUNK_BYTES / 2);
        for number in 0..3 {
            insert(&mut reassembler, 1, chunk(number, 0), number as u64);
        }
        assert!(insert(&mut reassembler, 1, chunk(0, 1), 3).is_none(), "the oldest was dropped");
        assert!(insert(&mut reassembler, 1, chunk(2, 1), 3).is_some());
        assert_eq!(reassembler.pop_expired(IDLE_TIME), None);
        assert_eq!(reassembler.pop_expired(2 * IDLE_TIME), Some((1, 2)));
    }
}
