//! The intact rows in a store that cannot be opened.

use std::{borrow::Cow, collections::HashMap};

use itertools::Itertools;
use redb::{ReadableDatabase, ReadableTable, StorageBackend, backends::InMemoryBackend};
use serde::de::DeserializeOwned;

use super::{
    Key, StoreErrorKind, Table, checksum,
    disk::{Disk, ROWS},
    error::catch_damage,
};

/// Rows that are JSON objects, under the checksum of their key. A key can have several: its old
/// versions, and now and then a row of another key.
pub struct Remains<'a>(HashMap<u32, Vec<Cow<'a, [u8]>>>);

impl<'a> Remains<'a> {
    pub fn of(file: &'a [u8]) -> Remains<'a> {
        Remains(checksum::find_objects(file).map(|(key, it)| (key, it.into())).into_group_map())
    }

    /// The rows of a store of format 1, as far as redb can reach them. They have no checksums, so
    /// they may be damaged. Fails if the store has a later format, or redb cannot open it.
    pub fn unchecked(file: &[u8]) -> Result<Remains<'a>, StoreErrorKind> {
        let copy = InMemoryBackend::new();
        copy.set_len(file.len() as u64)?;
        copy.write(0, file)?;
        let mut disk = Disk::open(copy, 1)?;
        let mut rows = HashMap::new();
        // From both ends, since a damaged page ends a scan.
        for is_backwards in [false, true] {
            let scan = || {
                let table = disk.database.begin_read()?.open_table(ROWS)?;
                let mut all = table.iter()?;
                while let Some(row) = if is_backwards { all.next_back() } else { all.next() } {
                    let (key, value) = row?;
                    rows.insert(key.value().to_vec(), value.value().to_vec());
                }
                Ok(())
            };
            catch_damage(scan).ok();
        }
        for (key, write) in disk.read_journal().unwrap_or_default() {
            rows.insert(key.to_vec(), write.value().unwrap_or_default().to_vec());
        }
        let rows = rows.into_iter().map(|(key, value)| (checksum::of_key(&key), value.into()));
        Ok(Remains(rows.into_group_map()))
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
        let parse = |(key, value): (u32, &Cow<[u8]>)| {
            let value = serde_json::from_slice(value).ok()?;
            (checksum::of_key(&table.key(&key_of(&value))) == key).then_some(value)
        };
        rows.filter_map(parse).collect()
    }
}
