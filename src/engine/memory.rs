//! The memory that queries share.

use std::fmt;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Operators that can spill share half of the pool: as they come while it is not half full, and
/// evenly after that. Given all of it, sorts leave nothing for merging what they spilled, and fail.
#[derive(Debug)]
pub struct QueryMemory {
    all: GreedyMemoryPool,
    spilling: FairSpillPool,
    /// The most that an operator which holds nothing is never refused.
    first_batch: usize,
    half: usize,
}

impl QueryMemory {
    pub fn new(bytes: usize) -> Self {
        Self {
            all: GreedyMemoryPool::new(bytes),
            spilling: FairSpillPool::new(bytes / 2),
            first_batch: bytes / 4,
            half: bytes / 2,
        }
    }
}

/// A repartition that spills can hang: two inputs open a file each, and its reader waits on the
/// wrong one. So it is never refused. Back-pressure keeps what it holds to a few batches.
fn is_repartition(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("RepartitionExec")
}

/// A merge cannot spill, and holds a few batches of each of a bounded number of runs. It counts a
/// text buffer once for every batch that shares it, so refusing it fails queries that fit.
fn is_merge(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("ExternalSorterMerge")
}

fn spills(consumer: &MemoryConsumer) -> bool {
    consumer.can_spill() && !is_repartition(consumer)
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "queries"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        if spills(consumer) {
            self.spilling.register(consumer);
        }
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        if spills(consumer) {
            self.spilling.unregister(consumer);
        }
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        if spills(reservation.consumer()) {
            self.spilling.grow(reservation, bytes);
        }
        self.all.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        if spills(reservation.consumer()) {
            self.spilling.shrink(reservation, bytes);
        }
        self.all.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        // An operator that holds nothing cannot give way, and a merge beside it takes all that is
        // free.
        let is_first_batch = reservation.size() == 0 && bytes <= self.first_batch;
        let has_room = self.reserved().saturating_add(bytes) <= self.half;
        if is_repartition(reservation.consumer())
            || is_merge(reservation.consumer())
            || is_first_batch
            || has_room
        {
            self.grow(reservation, bytes);
            return Ok(());
        }
        self.all.try_grow(reservation, bytes)?;
        if !spills(reservation.consumer()) {
            return Ok(());
        }
        self.spilling
            .try_grow(reservation, bytes)
            .inspect_err(|_| self.all.shrink(reservation, bytes))
    }

    fn reserved(&self) -> usize {
        self.all.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.all.memory_limit()
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn sorts_leave_room_and_bounded_operators_are_never_refused() {
        let pool: Arc<dyn MemoryPool> = Arc::new(QueryMemory::new(100));
        let reserve = |name: &str, can_spill| {
            MemoryConsumer::new(name)
                .with_can_spill(can_spill)
                .register(&pool)
        };
        let sort = reserve("sort", true);
        let join = reserve("join", false);
        let repartition = reserve("RepartitionExec[0]", true);
        assert!(sort.try_grow(51).is_err() && sort.try_grow(50).is_ok());
        assert!(join.try_grow(51).is_err() && join.try_grow(50).is_ok());
        assert!(repartition.try_grow(30).is_ok());
        let late = reserve("join", false);
        let merge = reserve("ExternalSorterMerge[0]", false);
        assert!(merge.try_grow(30).is_ok());
        assert!(
            late.try_grow(26).is_err() && late.try_grow(25).is_ok() && late.try_grow(1).is_err()
        );
        drop((sort, join, merge, repartition, late));
        assert_eq!(pool.reserved(), 0);
    }
}
