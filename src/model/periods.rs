//! A period is the intervals that one cron tick makes due: a week of days, for a weekly cron.
//!
//! A query may count on getting them in one batch, as a sum by week does. So they are built again
//! together.

use super::Model;
use crate::time::{Interval, IntervalSet, Timestamp, minus_microsecond};

impl Model {
    /// The period that holds `at`. Where `batch_size` would cut the period anyway, it is just the
    /// one interval.
    pub fn period_at(&self, at: Timestamp) -> Interval {
        let interval = Interval::ending_at(self.unit.add(self.unit.floor(at), 1), self.unit);
        let fits_a_batch = |period| {
            self.batch_size
                .is_none_or(|size| u64::from(size) >= self.unit.count(period))
        };
        match self.between_ticks(interval) {
            Some(period) if fits_a_batch(period) => period,
            _ => interval,
        }
    }

    fn between_ticks(&self, interval: Interval) -> Option<Interval> {
        let last_instant = minus_microsecond(interval.end());
        let start = self.unit.floor(self.cron.last_tick(last_instant).ok()?);
        let end = self.unit.floor(self.cron.next_tick(last_instant)?);
        Some(Interval::new(start, end)?.hull(interval))
    }

    pub fn whole_periods(&self, times: &IntervalSet) -> IntervalSet {
        let widen = |range: Interval| {
            let edges = [range.start(), minus_microsecond(range.end())].into_iter();
            let bounded = edges.filter(|at| {
                *at > Timestamp::UNIX_EPOCH && *at < minus_microsecond(Timestamp::MAX)
            });
            bounded
                .map(|at| self.period_at(at))
                .fold(range, Interval::hull)
        };
        if self.kind.time_column().is_some() {
            times.iter().map(widen).collect()
        } else {
            times.clone()
        }
    }
}
