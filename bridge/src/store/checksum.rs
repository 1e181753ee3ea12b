//! Every stored value begins with two checksums: of its key, and of itself.
//!
//! redb checks its own only after a crash, and computes new ones over whatever it copies.

use super::StoreErrorKind;

const BYTES: usize = 8;

pub fn of_key(key: &[u8]) -> u32 {
    crc32fast::hash(key)
}

fn prefix(key_checksum: u32, value: &[u8]) -> [u8; BYTES] {
    let mut hasher = crc32fast::Hasher::new_with_initial(key_checksum);
    hasher.update(value);
    (u64::from(key_checksum) << 32 | u64::from(hasher.finalize())).to_be_bytes()
}

/// `value` as it is stored under `key`.
pub fn add(key: &[u8], value: &[u8]) -> Vec<u8> {
    [&prefix(of_key(key), value), value].concat()
}

/// Checks the key alone, which costs the same however large the value is.
pub fn check_key(key: &[u8], stored: &[u8]) -> Result<(), StoreErrorKind> {
    stored.starts_with(&of_key(key).to_be_bytes()).then_some(()).ok_or_else(mismatch)
}

/// The value in `stored`, if it and its key are intact.
pub fn check<'a>(key: &[u8], stored: &'a [u8]) -> Result<&'a [u8], StoreErrorKind> {
    let (found, value) = stored.split_first_chunk().ok_or_else(mismatch)?;
    (*found == prefix(of_key(key), value)).then_some(value).ok_or_else(mismatch)
}

fn mismatch() -> StoreErrorKind {
    StoreErrorKind::Damaged("a row does not match its checksum".into())
}

/// Every intact JSON object in the bytes of a store, with the checksum of its key. This needs none
/// of redb's structure, and so also finds old versions of rows in free pages.
pub fn find_objects(file: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    memchr::memmem::find_iter(file, b"{\"").filter_map(|start| {
        let (before, rest) = file.split_at(start);
        let found: &[u8; BYTES] = before.last_chunk()?;
        let mut values =
            serde_json::Deserializer::from_slice(rest).into_iter::<serde::de::IgnoredAny>();
        values.next()?.ok()?;
        let (key_checksum, value) =
            (u32::from_be_bytes(*found.first_chunk()?), &rest[..values.byte_offset()]);
        (*found == prefix(key_checksum, value)).then_some((key_checksum, value))
    })
}
