//! A limit on the bytes that several concurrent operations may keep in memory together.

use std::sync::Arc;

use tokio::sync::Semaphore;

#[derive(Clone)]
pub struct MemoryBudget {
    /// One permit for each byte that is not reserved.
    free: Arc<Semaphore>,
    total: usize,
}

/// One operation's share of a [`MemoryBudget`]. Dropping it returns the bytes.
pub struct Reservation {
    budget: MemoryBudget,
    bytes: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster's running commands and their output already take up to {} MiB; run fewer at once", .total >> 20)]
pub struct Exhausted {
    total: usize,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes)), total: bytes }
    }

    /// A reservation of no bytes yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    /// Makes the reservation cover at least `bytes`. It fails instead of waiting, because a caller that is reading a
    /// reply would meanwhile keep the guest's health checks from the connection.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Exhausted> {
        let exhausted = || Exhausted { total: self.budget.total };
        let missing = u32::try_from(bytes.saturating_sub(self.bytes)).map_err(|_| exhausted())?;
        self.budget.free.try_acquire_many(missing).map_err(|_| exhausted())?.forget();
        self.bytes = self.bytes.max(bytes);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.free.add_permits(self.bytes);
    }
}
