//! A model that gives its rows the time of their batch, as with `@end_date AS day`.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::aggregates::definition;
use super::bounds::contains;
use super::conditions::Conditions;
use super::merged::TimeCopy;
use super::outline::Outline;
use super::pushdown::{columns_of, is_over, is_subquery, substitute};
use crate::engine::Rows;
use crate::model::Window;
use crate::time::{Interval, IntervalSet};

impl Conditions<'_> {
    /// The batches in which finished `times` are built again.
    pub fn past_batches(&self, times: &IntervalSet) -> Vec<Interval> {
        let batches = self.snapshot.model.batches(times, self.engine.now);
        batches.into_iter().flat_map(|batch| self.cut_into_periods(batch).unwrap_or_else(|| vec![batch])).collect()
    }

    /// Runs have built its periods one by one. In one batch, all their rows would get the same time.
    pub fn cut_into_periods(&self, batch: Interval) -> Option<Vec<Interval>> {
        let model = &self.snapshot.model;
        let from = |start| Interval::new(start, model.period_at(start).end().min(batch.end()));
        if from(batch.start()) == Some(batch) || self.batch_times(batch)?.is_empty() {
            return None;
        }
        Some(std::iter::successors(from(batch.start()), |period| from(period.end())).collect())
    }

    /// The column that has the batch's time and nothing else, if that lies within the batch, as far as `last` shows.
    pub(super) fn copy_of_batch_time(&self, last: Interval) -> Option<TimeCopy> {
        let position =
            self.placing_column().filter(|_| self.time_trace().is_some_and(|time| time.inputs.is_empty()))?;
        let column = &self.snapshot.query_columns()[position];
        let lies_in = |time: Expr, batch: Interval| {
            let plan = LogicalPlanBuilder::empty(true).project([time.alias(&column.name)]).ok()?.build().ok()?;
            let span = Rows::named_by_schema(self.engine, plan, 0).span_in(column).ok()??;
            Some(batch.start() <= span.start() && span.start() < batch.end())
        };
        let has_own_time = |batch: Interval| {
            let times = self.batch_times(batch).unwrap_or_default();
            !times.is_empty() && times.into_iter().all(|time| lies_in(time, batch) == Some(true))
        };
        // The start of a month lies within one of its days too.
        let before = Interval::ending_at(last.start(), self.snapshot.model.unit);
        (has_own_time(last) && has_own_time(before)).then(|| TimeCopy { column: column.name.clone(), is_exact: true })
    }

    /// The constants that the column which places the rows has in `batch`, one for each branch that gives it one.
    pub(super) fn batch_times(&self, batch: Interval) -> Option<Vec<Expr>> {
        let (position, window) = (self.placing_column()?, Window { interval: batch, now: self.engine.now });
        let plan = Outline::of(self.engine, self.models, self.snapshot, window).ok()?.plan;
        Some(constants(columns_of(&plan).get(position)?.clone(), &plan))
    }
}

/// Those that `value` is in the branches of `plan`.
#[recursive::recursive]
pub(super) fn constants(value: Expr, plan: &LogicalPlan) -> Vec<Expr> {
    let (value, node) = definition(value, plan);
    if !value.any_column_refs() {
        return Vec::from_iter(Some(value).filter(|value| !contains(value, is_subquery)));
    }
    let below = |input: &LogicalPlan| {
        let value = match node {
            LogicalPlan::Union(_) => substitute(&value, node.schema(), &columns_of(input)),
            LogicalPlan::Aggregate(groups) => substitute(&value, node.schema(), &groups.group_expr),
            LogicalPlan::Unnest(_) => return Vec::new(),
            _ => value.clone(),
        };
        if is_over(&value, input.schema()) { constants(value, input) } else { Vec::new() }
    };
    node.inputs().into_iter().flat_map(below).collect()
}
