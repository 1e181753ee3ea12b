//! Reads the rows in the file, and believes none that does not match its checksum.
//!
//! A damaged key or branch could also hide a row. So a search checks the rows on both sides of
//! where it ends: if those are intact and in order, nothing lies between them.

use std::{
    iter,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use redb::{AccessGuard, Database, ReadOnlyTable, ReadableDatabase, ReadableTable};

use super::{Order, StoreErrorKind, checksum, disk::ROWS, error::catch_damage};

type Bytes = &'static [u8];
type Entry<'a> = (AccessGuard<'a, Bytes>, AccessGuard<'a, Bytes>);

/// The rows as of the last fold.
pub struct Folded {
    table: ReadOnlyTable<Bytes, Bytes>,
    /// Keeps the file open for a snapshot that outlives a rewrite.
    _database: Arc<Database>,
}

/// A row whose key is intact.
pub struct Row<'a>(Entry<'a>);

impl<'a> Row<'a> {
    fn new(entry: Option<Entry<'a>>) -> Result<Option<Row<'a>>, StoreErrorKind> {
        entry
            .iter()
            .try_for_each(|(key, stored)| checksum::check_key(key.value(), stored.value()))?;
        Ok(entry.map(Row))
    }

    pub fn key(&self) -> &[u8] {
        self.0.0.value()
    }

    pub fn value(&self) -> Result<&[u8], StoreErrorKind> {
        checksum::check(self.key(), self.0.1.value())
    }
}

impl Folded {
    pub fn new(database: &Arc<Database>) -> Result<Folded, StoreErrorKind> {
        let table = catch_damage(|| Ok(database.begin_read()?.open_table(ROWS)?))?;
        Ok(Folded { table, _database: database.clone() })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Row<'_>>, StoreErrorKind> {
        catch_damage(|| {
            let mut cursor = self.table.lower_bound(Bound::Included(key))?;
            let next = Row::new(cursor.peek_next()?)?;
            if next.as_ref().is_some_and(|row| row.key() == key) {
                return Ok(next);
            }
            let previous = Row::new(cursor.peek_prev()?)?;
            check_order(
                previous.is_none_or(|it| it.key() < key) && next.is_none_or(|it| key < it.key()),
            )?;
            Ok(None)
        })
    }

    /// The rows from `low` to `high`. An error is the last item.
    pub fn range(
        &self,
        [low, high]: [Bound<Vec<u8>>; 2],
        order: Order,
    ) -> Result<impl Iterator<Item = Result<Row<'_>, StoreErrorKind>>, StoreErrorKind> {
        let (mut start, end) = if order == Order::Ascending { (low, high) } else { (high, low) };
        let backwards =
            if order == Order::Ascending { Order::Descending } else { Order::Ascending };
        let cursor = catch_damage(|| {
            let bound = start.as_ref().map(Vec::as_slice);
            let mut cursor = match order {
                Order::Ascending => self.table.lower_bound(bound)?,
                Order::Descending => self.table.upper_bound(bound)?,
            };
            let behind =
                if order == Order::Ascending { cursor.peek_prev() } else { cursor.peek_next() };
            check_order(Row::new(behind?)?.is_none_or(|row| !is_past(row.key(), &start, order)))?;
            Ok(cursor)
        })?;

        let mut cursor = Some(cursor);
        Ok(iter::from_fn(move || {
            let open = cursor.as_mut()?;
            let row = catch_damage(|| {
                let entry = if order == Order::Ascending { open.next() } else { open.prev() };
                let Some(row) = Row::new(entry?)? else { return Ok(None) };
                check_order(is_past(row.key(), &start, order))?;
                match &mut start {
                    Bound::Excluded(key) => row.key().clone_into(key),
                    other => *other = Bound::Excluded(row.key().to_vec()),
                }
                Ok(is_past(row.key(), &end, backwards).then_some(row))
            });
            cursor.take_if(|_| !matches!(row, Ok(Some(_))));
            row.transpose()
        }))
    }

    /// Checks every row, and that a search finds it.
    pub fn verify(&self) -> Result<(), StoreErrorKind> {
        self.range([Bound::Unbounded, Bound::Unbounded], Order::Ascending)?.try_for_each(|row| {
            let row = row?;
            row.value()?;
            check_order(self.get(row.key())?.is_some())
        })
    }
}

/// Whether a scan that begins at `start` includes `key`.
fn is_past(key: &[u8], start: &Bound<Vec<u8>>, order: Order) -> bool {
    let start = start.as_ref().map(Vec::as_slice);
    match order {
        Order::Ascending => RangeBounds::<[u8]>::contains(&(start, Bound::Unbounded), key),
        Order::Descending => RangeBounds::<[u8]>::contains(&(Bound::Unbounded, start), key),
    }
}

fn check_order(is_in_order: bool) -> Result<(), StoreErrorKind> {
    is_in_order
        .then_some(())
        .ok_or_else(|| StoreErrorKind::Damaged("its rows are out of order".into()))
}
