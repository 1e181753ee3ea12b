//! Reading rows: those in the file, with the overlay on top.

use std::{
    collections::BTreeSet,
    ops::{Bound, RangeBounds},
    path::Path,
    sync::Arc,
};

use itertools::{Either, EitherOrBoth, Itertools};
use mship_protocol::WorkspaceId;
use redb::ReadableTable;
use serde::de::DeserializeOwned;

use super::{
    Key, StoreError, StoreErrorKind, Table,
    disk::{Folded, FoldedTable, Overlay},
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
    /// What went wrong, from a failed commit until the store is reopened.
    pub(super) folded: Result<Arc<Folded>, StoreErrorKind>,
    pub(super) overlay: Arc<Overlay>,
}

impl Rows {
    pub(super) fn closed(path: &Path) -> Rows {
        Rows { path: path.into(), folded: Err(StoreErrorKind::Locked), overlay: Arc::default() }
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
            Some(value) => value.value().map(|value| self.decode(table, value)).transpose(),
            None => {
                let value = rows.get(&*key).map_err(|error| self.fail(error))?;
                value.map(|value| self.decode(table, value.value())).transpose()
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
        let [low, high] = table.bounds(range.start_bound(), range.end_bound());
        let bounds = ordered(low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice));
        let folded = self.folded()?.range(bounds).map_err(|error| self.fail(error))?;
        let recent = self.overlay.range::<[u8], _>(bounds);

        let merged = in_order(folded, order).merge_join_by(in_order(recent, order), move |a, b| {
            match (a, order) {
                (Ok((key, _)), Order::Ascending) => key.value().cmp(b.0),
                (Ok((key, _)), Order::Descending) => key.value().cmp(b.0).reverse(),
                (Err(_), _) => std::cmp::Ordering::Less,
            }
        });
        Ok(merged.filter_map(move |row| match row {
            EitherOrBoth::Left(Err(error)) => Some(Err(self.fail(error))),
            EitherOrBoth::Left(Ok((_, value))) => Some(self.decode(table, value.value())),
            EitherOrBoth::Right((_, value)) | EitherOrBoth::Both(_, (_, value)) => {
                value.value().map(|value| self.decode(table, value))
            }
        }))
    }

    /// The workspaces that have rows in `table`, which has few in each. This is for migrations, and
    /// does not see a workspace's removal from the table.
    pub fn workspaces_with<K: Key, V>(
        &self,
        table: Table<K, V>,
    ) -> Result<BTreeSet<WorkspaceId>, StoreError> {
        let [low, high] = [0, 1].map(|end| [table.name().as_bytes(), &[end]].concat());
        let bounds = ordered(Bound::Included(&low), Bound::Excluded(&high));
        let folded = self
            .folded()?
            .range(bounds)
            .and_then(|rows| rows.map_ok(|(key, _)| key.value().to_vec()).try_collect());
        let folded: Vec<_> = folded.map_err(|error| self.fail(error))?;
        let keys = folded
            .iter()
            .map(Vec::as_slice)
            .chain(self.overlay.range::<[u8], _>(bounds).map(|(key, _)| &**key));
        Ok(keys
            .filter_map(|key| {
                str::from_utf8(key.split(|byte| *byte == 0).nth(1)?).ok()?.parse().ok()
            })
            .collect())
    }

    /// Every value of a table that is known to be small.
    pub fn all<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
    ) -> Result<Vec<V>, StoreError> {
        self.scan(table, .., Order::Ascending)?.collect()
    }

    pub(super) fn folded(&self) -> Result<&FoldedTable, StoreError> {
        self.folded.as_ref().map(|folded| &folded.table).map_err(|kind| self.fail(kind.clone()))
    }

    fn decode<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        value: &[u8],
    ) -> Result<V, StoreError> {
        serde_json::from_slice(value).map_err(|error| {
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
