//! Finds in a SELECT what a JSON query says outright: the time axis, its buckets, and its date
//! range.

mod bucket_tests;
mod date_parts;
mod keys;
mod ranges;
mod rounding;

use sqlparser::ast::BinaryOperator::{And, Or};
use sqlparser::ast::{Expr, UnaryOperator};

use self::ranges::{TimeSet, as_timestamp, intersection};
use super::axis::{AxisRange, Buckets, TimeAxis, TimeSpan};
use crate::error::Result;
use crate::semantic::Period;
use crate::semantic::expression::{Sql, as_reference, has_segment};
use crate::semantic::grouping::GroupedQuery;

/// The range of the axis, as the conditions of WHERE narrow it.
struct RangeBuilder {
    spans: Vec<TimeSpan>,
    bucket_tests: Vec<String>,
    /// The conditions that have been taken into the range.
    conditions: Vec<Sql>,
    is_complete: bool,
}

impl RangeBuilder {
    fn new() -> Self {
        Self {
            spans: vec![TimeSpan::default()],
            bucket_tests: Vec::new(),
            conditions: Vec::new(),
            is_complete: true,
        }
    }

    /// Takes in a condition, which is known as the `times` that pass it, as a test of buckets, or
    /// as both.
    fn narrow(&mut self, condition: Sql, times: Option<TimeSet>, bucket_test: Option<String>) {
        self.conditions.push(condition);
        // Each gap doubles the spans, so gaps are left to the buckets where those can tell.
        if let Some(times) = times
            && (times.is_bounded() || bucket_test.is_none())
            && let Some(spans) = times.spans()
            && let Some(narrower) = intersection(&self.spans, &spans)
        {
            self.spans = narrower;
        } else if let Some(test) = bucket_test {
            self.bucket_tests.push(test);
        } else {
            self.is_complete = false;
        }
    }

    /// `None` if no condition was about the axis.
    fn finish(self) -> Option<AxisRange> {
        let Self {
            spans,
            bucket_tests,
            conditions,
            is_complete,
        } = self;
        if conditions.is_empty() {
            return None;
        }
        Some(AxisRange {
            spans,
            bucket_tests,
            rows_within: Sql::joined(&conditions, "AND"),
            is_complete,
        })
    }
}

impl GroupedQuery<'_, '_> {
    /// Chooses the axis, and sorts the conditions of WHERE into its range and conditions on rows.
    /// The aggregates must be known. `keys` are those of GROUP BY, each with its position.
    pub fn add_time_and_conditions(
        &mut self,
        keys: &[(&Expr, usize)],
        filter: Option<&Expr>,
    ) -> Result<()> {
        let layer = self.layer;
        let tests = filter.map(separate_conditions).unwrap_or_default();
        let mut ranged: Vec<&Expr> = tests
            .iter()
            .filter_map(|test| layer.ranged_time(test))
            .collect();
        ranged.retain(|time| self.can_move_along(time));
        ranged.sort_by_cached_key(|time| self.distance_of(time));
        let (time, buckets) = match self.bucketed_time(keys, &ranged)? {
            Some((time, buckets)) => (Some(time), Some(buckets)),
            None => (
                ranged.into_iter().find(|time| !self.is_grouped_by(time)),
                None,
            ),
        };

        let mut range = RangeBuilder::new();
        for test in &tests {
            let sql = layer.row_sql(test)?.map(|sql| format!("({sql})"));
            let times = time.and_then(|time| self.times_on_axis(test, time));
            let bucket_test = match (time, &buckets) {
                (Some(time), Some(buckets)) => {
                    self.bucket_test(test, time, buckets.period, times.is_some())
                }
                _ => None,
            };
            if times.is_some() || bucket_test.is_some() {
                range.narrow(sql, times, bucket_test);
            } else {
                self.add_row_condition(test, sql);
            }
        }
        if let Some(time) = time {
            self.axis = Some(TimeAxis {
                time: layer.row_sql(time)?.map(as_timestamp),
                buckets,
                range: range.finish(),
            });
        }
        Ok(())
    }

    /// `test` as SQL about a bucket, if it can be put so. `is_range` says that it is also known as
    /// a range.
    fn bucket_test(
        &self,
        test: &Expr,
        time: &Expr,
        bucket: Period,
        is_range: bool,
    ) -> Option<String> {
        match self.layer.as_test_of_parts(test, time, bucket) {
            None if !is_range => self.layer.as_monotonic_test(test, time, bucket),
            of_parts => of_parts,
        }
    }

    fn add_row_condition(&mut self, test: &Expr, sql: Sql) {
        self.cut_times.extend(self.layer.times_cut_by(test));
        if !has_segment(test) {
            self.bucket_conditions.push(sql.clone());
        }
        self.conditions.push(sql);
    }

    fn times_on_axis(&self, test: &Expr, time: &Expr) -> Option<TimeSet> {
        let same_days = self.same_days(
            &self.layer.row_sql(time).ok()?,
            &self.layer.row_sql(test).ok()?,
        );
        [time]
            .into_iter()
            .chain(&same_days)
            .find_map(|time| self.layer.times_passing(test, time))
    }

    fn is_grouped_by(&self, time: &Expr) -> bool {
        self.layer.row_sql(time).is_ok_and(|time| {
            self.keys
                .iter()
                .any(|key| self.layer.is_about_time(key, &time))
        })
    }

    /// The time that the keys cut into buckets. The nearest wins. Among equals, a rounded time
    /// comes first, then a plain date, then a time that is grouped by its parts.
    fn bucketed_time<'e>(
        &self,
        keys: &[(&'e Expr, usize)],
        ranged: &[&Expr],
    ) -> Result<Option<(&'e Expr, Buckets)>> {
        let nearest_range = ranged.first().map(|time| self.distance_of(time));
        let mut rounded = Vec::new();
        let mut plain = Vec::new();
        let mut in_parts = Vec::new();
        for (key, _) in keys {
            let time = self.layer.time_in_key(key);
            if !self.can_move_along(time) {
                continue;
            }
            let is_plain = as_reference(key).is_some();
            if !is_plain && self.layer.rounded(key).period.is_some() {
                rounded.push(time);
                continue;
            }
            // Beside a range of orders, the day or the year in which a customer joined is about the
            // customer.
            if !ranged.contains(&time)
                && nearest_range.is_some_and(|range| self.distance_of(time) > range)
            {
                continue;
            }
            if is_plain {
                plain.push(time);
            } else {
                in_parts.push(time);
            }
        }
        let mut times = [rounded, plain, in_parts].concat();
        times.sort_by_cached_key(|time| self.distance_of(time));
        for time in times {
            if let Some(buckets) = self.layer.buckets(keys, time)? {
                return Ok(Some((time, buckets)));
            }
        }
        Ok(None)
    }

    fn can_move_along(&self, time: &Expr) -> bool {
        self.layer
            .row_sql(time)
            .is_ok_and(|time| !time.columns.is_empty() && !self.is_part_of_a_day(&time))
    }

    fn distance_of(&self, time: &Expr) -> usize {
        self.distance(&self.layer.row_sql(time).unwrap_or_default())
    }
}

/// The conditions that must all hold. `NOT (a OR b)` is two, of which one may be about time.
fn separate_conditions(filter: &Expr) -> Vec<Expr> {
    let mut found = Vec::new();
    let mut pending = vec![(filter, false)];
    while let Some(next) = pending.pop() {
        match next {
            (Expr::Nested(inner), is_negated) => pending.push((&**inner, is_negated)),
            (
                Expr::UnaryOp {
                    op: UnaryOperator::Not,
                    expr,
                },
                is_negated,
            ) => pending.push((&**expr, !is_negated)),
            (
                Expr::BinaryOp {
                    left,
                    op: And,
                    right,
                },
                is_negated @ false,
            )
            | (
                Expr::BinaryOp {
                    left,
                    op: Or,
                    right,
                },
                is_negated @ true,
            ) => {
                pending.extend([(&**right, is_negated), (&**left, is_negated)]);
            }
            (test, false) => found.push(test.clone()),
            (test, true) => {
                found.push(Expr::UnaryOp {
                    op: UnaryOperator::Not,
                    expr: Expr::Nested(test.clone().into()).into(),
                });
            }
        }
    }
    found
}
