//! The times that a JSON query names, and the one of them that rolling windows move along.

use super::Grain;
use super::expression::Sql;
use super::grouping::Grouping;
use super::rolling::{Axis, Buckets, Range, TIME};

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

    /// The ranges of the other times pick rows. `grouping` has all its aggregates.
    pub fn choose_axis(mut self, grouping: &mut Grouping) {
        let Some(position) = self.nearest(grouping) else { return };
        let mut axis = self.axes.remove(position);
        for other in self.axes {
            if grouping.same_days(&axis.time, &other.time).is_empty() {
                grouping.conditions.extend(other.range.map(|range| range.rows_within));
            } else {
                axis.range = shared(axis.range, other.range);
            }
        }
        grouping.axis = Some(axis);
    }

    /// The nearest time with buckets, or else with a range. A mere date gives way to a range that is as near.
    fn nearest(&self, grouping: &Grouping) -> Option<usize> {
        let distance = |position: &usize| grouping.distance(&self.axes[*position].time);
        let ranged = (0..self.axes.len()).filter(|position| self.axes[*position].range.is_some()).min_by_key(distance);
        let is_meant = |position: &usize| {
            *position < self.time_dimensions
                || ranged.is_none_or(|ranged| {
                    distance(position) < distance(&ranged)
                        || !grouping.same_days(&self.axes[*position].time, &self.axes[ranged].time).is_empty()
                })
        };
        self.bucketed.iter().copied().filter(is_meant).min_by_key(distance).or(ranged)
    }
}

fn shared(one: Option<Range>, other: Option<Range>) -> Option<Range> {
    one.into_iter().chain(other).reduce(|one, other| Range {
        spans: vec![one.spans[0].intersect(&other.spans[0])],
        rows_within: Sql::joined(&[one.rows_within, other.rows_within], "AND"),
        ..one
    })
}
