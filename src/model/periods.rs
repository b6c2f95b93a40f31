//! A period is the intervals that one cron tick makes due: a week of days, for a weekly cron.
//!
//! A query may count on getting them in one batch, as a sum by week does. So they are built again together.

use super::Model;
use crate::time::{Interval, IntervalSet, Timestamp, minus_microsecond};

impl Model {
    /// Just the interval, where `batch_size` would cut the period anyway.
    pub fn period_at(&self, at: Timestamp) -> Interval {
        let own = Interval::ending_at(self.unit.add(self.unit.floor(at), 1), self.unit);
        let between_ticks = || {
            let last = minus_microsecond(own.end());
            let [start, end] = [self.cron.last_tick(last).ok()?, self.cron.next_tick(last)?];
            let period = Interval::new(self.unit.floor(start), self.unit.floor(end))?.hull(own);
            self.batch_size.is_none_or(|size| u64::from(size) >= self.unit.count(period)).then_some(period)
        };
        between_ticks().unwrap_or(own)
    }

    pub fn whole_periods(&self, times: &IntervalSet) -> IntervalSet {
        let widen = |range: Interval| {
            let edges = [range.start(), minus_microsecond(range.end())].into_iter();
            let bounded = edges.filter(|at| *at > Timestamp::UNIX_EPOCH && *at < minus_microsecond(Timestamp::MAX));
            bounded.map(|at| self.period_at(at)).fold(range, Interval::hull)
        };
        if self.kind.time_column().is_some() { times.iter().map(widen).collect() } else { times.clone() }
    }
}
