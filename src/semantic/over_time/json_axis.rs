//! The times that a JSON query names, and the one of them that rolling windows move along.

use super::rolling::{Axis, Buckets, Range, TIME};
use crate::semantic::Grain;
use crate::semantic::expression::Sql;
use crate::semantic::grouping::Grouping;

#[derive(Default)]
pub struct NamedTimes {
    axes: Vec<Axis>,
    /// The positions of those with buckets, in the order in which they got them.
    bucketed: Vec<usize>,
    /// The axes from this position on are only dates among the dimensions.
    time_dimensions: usize,
}

impl NamedTimes {
    /// Time dimensions come before all dates.
    pub fn add(&mut self, axis: Axis) {
        self.merge(axis);
        self.time_dimensions = self.axes.len();
    }

    /// A plain date counts as buckets of a day.
    pub fn add_date(&mut self, time: Sql, key: usize) {
        let buckets = Buckets::of_key(key, &time, Grain::Day.into(), format!("CAST({TIME} AS DATE)"));
        self.merge(Axis { time, buckets: Some(buckets), range: None });
    }

    /// A time that is named again gets the finest of its buckets, and what its ranges share.
    fn merge(&mut self, new: Axis) {
        let position = self.axes.iter().position(|known| known.time == new.time).unwrap_or(self.axes.len());
        if new.buckets.is_some() {
            self.bucketed.push(position);
        }
        let Some(known) = self.axes.get_mut(position) else {
            self.axes.push(new);
            return;
        };
        known.buckets = known.buckets.take().into_iter().chain(new.buckets).reduce(Buckets::merge);
        known.range = shared(known.range.take(), new.range);
    }

    /// The ranges of the other times become conditions. `grouping` has all its aggregates.
    pub fn choose_axis(mut self, grouping: &mut Grouping) {
        let mut chosen = self.nearest(grouping).map(|position| self.axes.remove(position));
        for other in self.axes {
            match &mut chosen {
                Some(axis) if !grouping.same_days(&axis.time, &other.time).is_empty() => {
                    axis.range = shared(axis.range.take(), other.range);
                }
                _ => {
                    let Some(Range { rows_within, .. }) = other.range else { continue };
                    grouping.cut_times.extend(other.time.columns);
                    grouping.bucket_conditions.push(rows_within.clone());
                    grouping.conditions.push(rows_within);
                }
            }
        }
        grouping.axis = chosen;
    }

    /// The nearest time with buckets, or else with a range. A mere date gives way to a range that is as near.
    fn nearest(&self, grouping: &Grouping) -> Option<usize> {
        let distance = |position: &usize| grouping.distance(&self.axes[*position].time);
        let can_move = |position: &usize| !grouping.is_part_of_a_day(&self.axes[*position].time);
        let has_range = |position: &usize| self.axes[*position].range.is_some();
        let ranged = (0..self.axes.len()).filter(has_range).filter(can_move).min_by_key(distance);
        let is_meant = |position: &usize| {
            *position < self.time_dimensions
                || ranged.is_none_or(|ranged| {
                    distance(position) < distance(&ranged)
                        || !grouping.same_days(&self.axes[*position].time, &self.axes[ranged].time).is_empty()
                })
        };
        self.bucketed.iter().copied().filter(can_move).filter(is_meant).min_by_key(distance).or(ranged)
    }
}

fn shared(one: Option<Range>, other: Option<Range>) -> Option<Range> {
    one.into_iter().chain(other).reduce(|one, other| Range {
        spans: vec![one.spans[0].intersect(&other.spans[0])],
        rows_within: Sql::joined(&[one.rows_within, other.rows_within], "AND"),
        ..one
    })
}
