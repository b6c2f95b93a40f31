//! The times that a JSON query names, and the one of them that rolling windows move along.

use super::axis::{AxisRange, Buckets, TIME, TimeAxis};
use crate::semantic::Grain;
use crate::semantic::expression::Sql;
use crate::semantic::grouping::GroupedQuery;

#[derive(Default)]
pub struct NamedTimes {
    axes: Vec<TimeAxis>,
    /// The positions of the axes with buckets, in the order in which they got them.
    bucketed: Vec<usize>,
    /// The axes from this position on are only dates among the dimensions.
    time_dimensions: usize,
}

impl NamedTimes {
    /// Adds a time dimension. All of those must be added before any date.
    pub fn add(&mut self, axis: TimeAxis) {
        self.merge(axis);
        self.time_dimensions = self.axes.len();
    }

    /// A plain date counts as buckets of a day.
    pub fn add_date(&mut self, time: Sql, key: usize) {
        let buckets = Buckets::of_key(
            key,
            &time,
            Grain::Day.into(),
            format!("CAST({TIME} AS DATE)"),
        );
        self.merge(TimeAxis {
            time,
            buckets: Some(buckets),
            range: None,
        });
    }

    /// A time that is named again gets the finest of its buckets, and what its ranges share.
    fn merge(&mut self, new: TimeAxis) {
        let position = self
            .axes
            .iter()
            .position(|known| known.time == new.time)
            .unwrap_or(self.axes.len());
        if new.buckets.is_some() {
            self.bucketed.push(position);
        }
        let Some(known) = self.axes.get_mut(position) else {
            self.axes.push(new);
            return;
        };
        known.buckets = match (known.buckets.take(), new.buckets) {
            (Some(one), Some(other)) => Some(one.merge(other)),
            (one, other) => one.or(other),
        };
        known.range = intersection(known.range.take(), new.range);
    }

    /// Sets the axis of `grouping`, which must have all its aggregates. The ranges of the other
    /// times become conditions.
    pub fn choose_axis(mut self, grouping: &mut GroupedQuery) {
        let mut chosen = self
            .nearest(grouping)
            .map(|position| self.axes.remove(position));
        for other in self.axes {
            match &mut chosen {
                Some(axis) if !grouping.same_days(&axis.time, &other.time).is_empty() => {
                    axis.range = intersection(axis.range.take(), other.range);
                }
                _ => {
                    let Some(AxisRange { rows_within, .. }) = other.range else {
                        continue;
                    };
                    grouping.cut_times.extend(other.time.columns);
                    grouping.bucket_conditions.push(rows_within.clone());
                    grouping.conditions.push(rows_within);
                }
            }
        }
        grouping.axis = chosen;
    }

    /// The nearest time with buckets, or else with a range. A mere date gives way to a range that
    /// is as near.
    fn nearest(&self, grouping: &GroupedQuery) -> Option<usize> {
        let distance = |position: &usize| grouping.distance(&self.axes[*position].time);
        let can_move = |position: &usize| !grouping.is_part_of_a_day(&self.axes[*position].time);
        let has_range = |position: &usize| self.axes[*position].range.is_some();
        let ranged = (0..self.axes.len())
            .filter(has_range)
            .filter(can_move)
            .min_by_key(distance);
        let is_meant = |position: &usize| {
            *position < self.time_dimensions
                || ranged.is_none_or(|ranged| {
                    distance(position) < distance(&ranged)
                        || !grouping
                            .same_days(&self.axes[*position].time, &self.axes[ranged].time)
                            .is_empty()
                })
        };
        self.bucketed
            .iter()
            .copied()
            .filter(can_move)
            .filter(is_meant)
            .min_by_key(distance)
            .or(ranged)
    }
}

/// A range of a JSON query is a single span.
fn intersection(one: Option<AxisRange>, other: Option<AxisRange>) -> Option<AxisRange> {
    match (one, other) {
        (Some(one), Some(other)) => Some(AxisRange {
            spans: vec![one.spans[0].intersect(&other.spans[0])],
            rows_within: Sql::joined(&[one.rows_within, other.rows_within], "AND"),
            ..one
        }),
        (one, other) => one.or(other),
    }
}
