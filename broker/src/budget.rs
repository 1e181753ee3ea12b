//! Memory that many connections draw from one budget.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One connection's part of a budget, which is a semaphore with a permit for each byte.
///
/// The first `free` bytes take nothing from the budget, so a connection that needs little goes on
/// working when others have used the budget up.
pub struct Reservation {
    budget: Arc<Semaphore>,
    free: usize,
    permit: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    pub fn new(budget: Arc<Semaphore>, free: usize) -> Reservation {
        Reservation { budget, free, permit: None }
    }

    /// Grows to at least `bytes`. Returns false, changing nothing, if the budget has too little.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        match self.missing(bytes) {
            0 => true,
            missing => match self.budget.clone().try_acquire_many_owned(missing) {
                Ok(permit) => {
                    self.add(permit);
                    true
                }
                Err(_) => false,
            },
        }
    }

    /// Grows to at least `bytes`, once the budget has them. Cancel safe.
    pub async fn grow(&mut self, bytes: usize) {
        let permit = self.budget.clone().acquire_many_owned(self.missing(bytes)).await;
        self.add(permit.expect("a budget is never closed"));
    }

    /// Gives back all that is beyond `bytes`.
    pub fn shrink(&mut self, bytes: usize) {
        let needed = bytes.saturating_sub(self.free);
        self.permit = self.permit.take().and_then(|mut all| match all.num_permits() > needed {
            true => all.split(needed),
            false => Some(all),
        });
    }

    fn missing(&self, bytes: usize) -> u32 {
        let reserved = self.permit.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        bytes.saturating_sub(self.free + reserved).try_into().unwrap_or(u32::MAX)
    }

    fn add(&mut self, permit: OwnedSemaphorePermit) {
        match &mut self.permit {
            Some(all) => all.merge(permit),
            none => *none = Some(permit),
        }
    }
}
