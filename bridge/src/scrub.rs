//! Decides when the store's file is rewritten, so that deleted text does not stay in it.

use std::time::Duration;

use crate::{
    schema::{SCRUB_BEGUN, SCRUB_DUE},
    store::{Store, StoreError, StoreErrorKind},
};

/// A file of this size is rewritten before the deletion is confirmed, in a few tens of milliseconds.
const AT_ONCE_BYTES: u64 = 8 << 20;

const RETRY_PAUSE: Duration = Duration::from_secs(30);

/// Only `serve` and a command that deletes ever look for work, so no hook is held up by it.
#[derive(Default)]
pub struct Scrubber {
    /// The uptime at which to look for work.
    pub deadline: Option<Duration>,
}

impl Scrubber {
    pub fn request(&mut self) {
        self.deadline = Some(Duration::ZERO);
    }

    /// Begins or finishes a rewrite, if one is due. `wake` must lead to another call. Call this
    /// right after a commit.
    pub fn run(
        &mut self,
        store: &mut Store,
        now: Duration,
        wake: impl Fn() + Clone + Send + 'static,
    ) {
        let is_requested = self.deadline.take_if(|deadline| *deadline <= now).is_some();
        if (is_requested || store.is_rewriting())
            && let Err(error) = advance(store, false, wake)
        {
            tracing::warn!("{}", still_has_text(error));
            self.deadline = Some(now + RETRY_PAUSE);
        }
    }

    /// Does all the work that is left, before the store is closed.
    pub fn finish(self, store: &mut Store) -> Result<(), StoreError> {
        if self.deadline.is_some() || store.is_rewriting() {
            advance(store, true, || {}).map_err(still_has_text)?;
        }
        Ok(())
    }
}

fn still_has_text(StoreError { path, kind }: StoreError) -> StoreError {
    StoreError { path, kind: StoreErrorKind::NotRewritten(kind.into()) }
}

fn advance(
    store: &mut Store,
    mut waits: bool,
    wake: impl Fn() + Clone + Send + 'static,
) -> Result<(), StoreError> {
    loop {
        if store.is_rewriting() {
            if !store.finish_rewrite(waits)? {
                return Ok(());
            }
            store.remove(SCRUB_BEGUN, &());
            store.commit()?;
        }
        if store.get(SCRUB_DUE, &())?.or(store.get(SCRUB_BEGUN, &())?).is_none() {
            return Ok(());
        }
        store.remove(SCRUB_DUE, &());
        store.put(SCRUB_BEGUN, &(), &());
        waits |= store.file_bytes()? <= AT_ONCE_BYTES;
        store.begin_rewrite(wake.clone())?;
    }
}
