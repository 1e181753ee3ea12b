//! Reading rows: those in the file, with the overlay on top.

use std::{
    collections::BTreeSet,
    ops::{Bound, RangeBounds},
    path::Path,
    sync::Arc,
};

use itertools::{Either, EitherOrBoth, Itertools};
use mship_protocol::WorkspaceId;
use serde::de::DeserializeOwned;

use super::{
    Key, StoreError, StoreErrorKind, Table,
    disk::Overlay,
    folded::{Folded, Row},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

/// A clone is a snapshot: it is cheap, any thread can read it, and later writes do not change it.
#[derive(Clone)]
pub struct Rows {
    path: Arc<Path>,
    /// The latest format, which the rows have once the store is open.
    pub(super) format: u64,
    /// What went wrong, from a failed commit until the store is reopened.
    pub(super) folded: Result<Arc<Folded>, StoreErrorKind>,
    pub(super) overlay: Arc<Overlay>,
}

impl Rows {
    pub(super) fn closed(path: &Path, format: u64) -> Rows {
        Rows {
            path: path.into(),
            format,
            folded: Err(StoreErrorKind::Locked),
            overlay: Arc::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails from a failed commit until the store is reopened.
    pub fn check(&self) -> Result<(), StoreError> {
        self.folded().map(drop)
    }

    pub fn get<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        key: &K,
    ) -> Result<Option<V>, StoreError> {
        let (rows, key) = (self.folded()?, table.key(key));
        match self.overlay.get(&*key) {
            Some(write) => write.value().map(|value| self.decode(table, Ok(value))).transpose(),
            None => {
                let row = rows.get(&key).map_err(|error| self.fail(error))?;
                row.map(|row| self.decode(table, row.value())).transpose()
            }
        }
    }

    /// Reads a row that another row refers to, so that its absence is damage.
    pub fn need<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        key: &K,
    ) -> Result<V, StoreError> {
        let missing =
            || self.fail(StoreErrorKind::Damaged(format!("a '{}' row is missing", table.name())));
        self.get(table, key)?.ok_or_else(missing)
    }

    /// The values whose keys are in `range`, read as they are asked for.
    pub fn scan<'a, K: Key, V: DeserializeOwned, R: RangeBounds<K>>(
        &'a self,
        table: Table<'a, K, V>,
        range: R,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<V, StoreError>> + use<'a, K, V, R>, StoreError> {
        self.scan_where(table, range, order, |_| true)
    }

    /// The same, but parses only the values whose JSON `is_wanted`.
    pub fn scan_where<
        'a,
        K: Key,
        V: DeserializeOwned,
        R: RangeBounds<K>,
        F: FnMut(&[u8]) -> bool,
    >(
        &'a self,
        table: Table<'a, K, V>,
        range: R,
        order: Order,
        mut is_wanted: F,
    ) -> Result<impl Iterator<Item = Result<V, StoreError>> + use<'a, K, V, R, F>, StoreError> {
        let [low, high] = table.bounds(range.start_bound(), range.end_bound());
        let bounds = ordered(low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice));
        let recent = in_order(self.overlay.range::<[u8], _>(bounds), order);
        let folded = self.folded()?.range([low, high], order).map_err(|error| self.fail(error))?;

        let merged = folded.merge_join_by(recent, move |row, (key, _)| match (row, order) {
            (Ok(row), Order::Ascending) => row.key().cmp(key),
            (Ok(row), Order::Descending) => row.key().cmp(key).reverse(),
            (Err(_), _) => std::cmp::Ordering::Less,
        });
        Ok(merged.filter_map(move |row| {
            let json = match &row {
                EitherOrBoth::Left(row) => row.as_ref().map_err(Clone::clone).and_then(Row::value),
                EitherOrBoth::Right((_, write)) | EitherOrBoth::Both(_, (_, write)) => {
                    Ok(write.value()?)
                }
            };
            json.as_deref().map_or(true, &mut is_wanted).then(|| self.decode(table, json))
        }))
    }

    /// Checks every row in the file.
    pub fn verify(&self) -> Result<(), StoreError> {
        self.folded()?.verify().map_err(|kind| self.fail(kind))
    }

    /// The workspaces that have rows in `table`, which has few in each.
    pub fn workspaces_with<K: Key, V>(
        &self,
        table: Table<K, V>,
    ) -> Result<BTreeSet<WorkspaceId>, StoreError> {
        let workspace =
            |key: &Vec<u8>| str::from_utf8(key.split(|byte| *byte == 0).nth(1)?).ok()?.parse().ok();
        Ok(self.keys_named(table.name())?.iter().filter_map(workspace).collect())
    }

    /// The keys in the tables of this name, in every workspace.
    pub(super) fn keys_named(&self, name: &str) -> Result<BTreeSet<Vec<u8>>, StoreError> {
        let [low, high] = [0, 1].map(|end| [name.as_bytes(), &[end]].concat());
        let recent =
            self.overlay.range::<[u8], _>(ordered(Bound::Included(&low), Bound::Excluded(&high)));
        let folded =
            self.folded()?.range([Bound::Included(low), Bound::Excluded(high)], Order::Ascending);
        let keys = folded.and_then(|rows| rows.map_ok(|row| row.key().to_vec()).try_collect());
        let mut keys: BTreeSet<_> = keys.map_err(|error| self.fail(error))?;
        for (key, write) in recent {
            match write.value() {
                Some(_) => keys.insert(key.to_vec()),
                None => keys.remove(&**key),
            };
        }
        Ok(keys)
    }

    /// Every value of a table that is known to be small.
    pub fn all<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
    ) -> Result<Vec<V>, StoreError> {
        self.scan(table, .., Order::Ascending)?.collect()
    }

    pub(super) fn folded(&self) -> Result<&Folded, StoreError> {
        self.folded.as_deref().map_err(|kind| self.fail(kind.clone()))
    }

    fn decode<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        value: Result<&[u8], StoreErrorKind>,
    ) -> Result<V, StoreError> {
        serde_json::from_slice(value.map_err(|kind| self.fail(kind))?).map_err(|error| {
            self.fail(StoreErrorKind::Damaged(format!("a '{}' row: {error}", table.name())))
        })
    }

    pub fn fail(&self, kind: impl Into<StoreErrorKind>) -> StoreError {
        StoreError { path: self.path.to_path_buf(), kind: kind.into() }
    }
}

type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// Turns a backward range, which a client can ask for and `BTreeMap` panics on, into an empty one.
fn ordered<'a>(low: Bound<&'a [u8]>, high: Bound<&'a [u8]>) -> Bounds<'a> {
    use Bound::{Excluded, Included};
    match (low, high) {
        (Included(a), Included(b)) if a == b => (low, high),
        (Included(a) | Excluded(a), Included(b) | Excluded(b)) if a >= b => {
            (Included(a), Excluded(a))
        }
        _ => (low, high),
    }
}

fn in_order<I: DoubleEndedIterator>(items: I, order: Order) -> impl Iterator<Item = I::Item> {
    match order {
        Order::Ascending => Either::Left(items),
        Order::Descending => Either::Right(items.rev()),
    }
}
