//! The intact rows in a store that cannot be opened.

use std::collections::HashMap;

use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::{Key, Table, checksum};

/// Rows that are JSON objects, under the checksum of their key. A key can have several: its old
/// versions, and now and then a row of another key.
pub struct Remains<'a>(HashMap<u32, Vec<&'a [u8]>>);

impl<'a> Remains<'a> {
    pub fn of(file: &'a [u8]) -> Remains<'a> {
        Remains(checksum::find_objects(file).into_group_map())
    }

    /// Each version of one row.
    pub fn get<K: Key, V: DeserializeOwned>(&self, table: Table<K, V>, key: &K) -> Vec<V> {
        let values = self.0.get(&checksum::of_key(&table.key(key))).into_iter().flatten();
        values.filter_map(|value| serde_json::from_slice(value).ok()).collect()
    }

    /// Each version of each row of a table whose keys follow from its values.
    pub fn all<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        key_of: fn(&V) -> K,
    ) -> Vec<V> {
        let rows =
            self.0.iter().flat_map(|(key, values)| values.iter().map(move |value| (*key, value)));
        let parse = |(key, value): (u32, &&[u8])| {
            let value = serde_json::from_slice(value).ok()?;
            (checksum::of_key(&table.key(&key_of(&value))) == key).then_some(value)
        };
        rows.filter_map(parse).collect()
    }
}
