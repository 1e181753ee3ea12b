//! Typed names for ranges of the store's one ordered key space.

use std::{marker::PhantomData, ops::Bound};

use jiff::Timestamp;
use mship_protocol::{
    AgentId, DeviceName, Epoch, FileId, FileKey, MessageId, RequestId, RunId, Seq, ThreadId,
    WorkspaceId,
};

/// Rows of JSON values `V`, ordered by `K`.
pub struct Table<'a, K, V> {
    name: &'static str,
    scope: &'a str,
    types: PhantomData<fn(K) -> V>,
}

impl<K, V> Clone for Table<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Table<'_, K, V> {}

impl<K: Key, V> Table<'_, K, V> {
    /// A table of the host as a whole.
    pub const fn new(name: &'static str) -> Self {
        Table { name, scope: "", types: PhantomData }
    }

    /// The table of the same name that belongs to one workspace.
    pub fn of(self, workspace: &WorkspaceId) -> Table<'_, K, V> {
        Table { name: self.name, scope: workspace.as_str(), types: PhantomData }
    }

    pub(super) fn name(self) -> &'static str {
        self.name
    }

    pub(super) fn key(self, key: &K) -> Vec<u8> {
        let mut bytes = self.prefix(0);
        key.append_to(&mut bytes);
        bytes
    }

    /// Keeps open ends inside this table.
    pub(super) fn bounds(self, low: Bound<&K>, high: Bound<&K>) -> [Bound<Vec<u8>>; 2] {
        let or = |bound: Bound<&K>, edge| match bound {
            Bound::Unbounded => edge,
            bound => bound.map(|key| self.key(key)),
        };
        [or(low, Bound::Included(self.prefix(0))), or(high, Bound::Excluded(self.prefix(1)))]
    }

    fn prefix(self, end: u8) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.name.len() + self.scope.len() + 32);
        for part in [self.name.as_bytes(), &[0], self.scope.as_bytes(), &[end]] {
            bytes.extend_from_slice(part);
        }
        bytes
    }
}

/// A key whose bytes sort as its values do.
pub trait Key {
    fn append_to(&self, bytes: &mut Vec<u8>);
}

/// The key of a table with one row.
impl Key for () {
    fn append_to(&self, _: &mut Vec<u8>) {}
}

impl Key for Seq {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.0.to_be_bytes());
    }
}

macro_rules! text_keys {
    ($($name:ty),*) => {$(
        impl Key for $name {
            fn append_to(&self, bytes: &mut Vec<u8>) {
                bytes.extend(self.as_str().as_bytes());
            }
        }
    )*};
}

/// No id has a zero byte, so those of one agent stay together.
impl Key for (AgentId, Seq) {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        self.0.append_to(bytes);
        bytes.push(0);
        self.1.append_to(bytes);
    }
}

impl Key for (Timestamp, Seq) {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        let (seconds, nanoseconds) = (self.0.as_second(), self.0.subsec_nanosecond());
        // With the sign bit flipped, times before 1970 sort first.
        bytes.extend((seconds ^ i64::MIN).to_be_bytes());
        bytes.extend((nanoseconds ^ i32::MIN).to_be_bytes());
        self.1.append_to(bytes);
    }
}

text_keys!(
    String,
    AgentId,
    DeviceName,
    Epoch,
    FileId,
    FileKey,
    MessageId,
    RequestId,
    RunId,
    ThreadId,
    WorkspaceId
);
