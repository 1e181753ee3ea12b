//! Bounds on one page of results, so that no response outgrows a packet and no request holds up
//! the writer for long.

use mship_protocol::{Seq, limits, to_json};
use serde::Serialize;

use crate::store::StoreError;

/// The most rows that one page looks at, matching or not: a few milliseconds of work.
pub(super) const SCAN_ROWS: usize = 2000;

/// Fills a page from `rows`, each of which is a position and perhaps an item. Also returns the
/// position of the first row left out.
pub(super) fn fill<T: Serialize>(
    rows: impl Iterator<Item = Result<(Seq, Option<T>), StoreError>>,
    limit: Option<usize>,
) -> Result<(Vec<T>, Option<Seq>), StoreError> {
    fill_until(rows, limit, |scanned| scanned == SCAN_ROWS)
}

/// Like [`fill`], with a budget of the caller's own. `is_over_budget` gets the number of rows so far.
/// A page takes its first row in any case.
pub(super) fn fill_until<T: Serialize>(
    rows: impl Iterator<Item = Result<(Seq, Option<T>), StoreError>>,
    limit: Option<usize>,
    is_over_budget: impl Fn(usize) -> bool,
) -> Result<(Vec<T>, Option<Seq>), StoreError> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    for (scanned, row) in rows.enumerate() {
        let (position, item) = row?;
        bytes += item.as_ref().map_or(0, |item| to_json(item).len());
        let is_full = bytes > limits::PAGE_BYTES && !items.is_empty();
        let is_late = scanned > 0 && is_over_budget(scanned);
        if is_full || is_late || limit.is_some_and(|limit| items.len() >= limit) {
            return Ok((items, Some(position)));
        }
        items.extend(item);
    }
    Ok((items, None))
}

/// Like [`fill`], for rows in rising order. The position that it returns is the next page's `after`.
pub(super) fn fill_forward<T: Serialize>(
    rows: impl Iterator<Item = Result<(Seq, Option<T>), StoreError>>,
    limit: Option<usize>,
) -> Result<(Vec<T>, Option<Seq>), StoreError> {
    let (items, left_out) = fill(rows, limit)?;
    Ok((items, left_out.map(|seq| Seq(seq.0 - 1))))
}
