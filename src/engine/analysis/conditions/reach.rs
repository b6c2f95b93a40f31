//! Finds the *reach* of some input rows: the intervals that read them.
//!
//! It bisects a range of intervals, and evaluates the conditions of the first and the last on the
//! rows. So a late row costs a few bindings of the query, not one for each interval.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::logical_expr::Expr;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::physical_expr::PhysicalExpr;

use super::models::ModelInput;
use super::{Conditions, MAX_INTERVALS_BOUND};
use crate::error::{Error, Result};
use crate::functions::nested::lambda::physical;
use crate::model::Column;
use crate::time::{Interval, IntervalSet, Timestamp, minus_microsecond};

/// If a test fails on a batch of up to so many rows, it is tried on each row by itself.
const MAX_ROWS_TRIED_ALONE: usize = 100_000;

impl<'a> Conditions<'a> {
    /// One condition that covers every row which any interval of `among` reads. `None` if the query
    /// changes its shape within them.
    pub fn hull(&self, input: &ModelInput, among: &IntervalSet) -> Option<Expr> {
        let [segment] = self.segments(&among.span()?.into())[..] else {
            return None;
        };
        Some(
            self.at(input, self.first_of(segment))?
                .lower
                .and(self.at(input, self.last_of(segment))?.upper),
        )
    }

    /// Calls `found` with each part of `among` that reads some of `rows`, and with those rows.
    pub fn search(
        &self,
        input: &ModelInput,
        rows: &RecordBatch,
        among: &IntervalSet,
        found: &mut dyn FnMut(Interval, &RecordBatch),
    ) {
        let mut pending: Vec<_> = self
            .segments(among)
            .into_iter()
            .map(|segment| (segment, rows.clone()))
            .collect();
        while let Some((range, rows)) = pending.pop() {
            if rows.num_rows() == 0 {
                continue;
            }
            if self.has_bound_too_many() {
                found(range, &rows);
                continue;
            }
            let Some(last) = self.at(input, self.last_of(range)) else {
                continue;
            };
            let is_one_period = self.first_of(range) == range;
            let rows = self.passing(
                &rows,
                if is_one_period {
                    &last.exact
                } else {
                    &last.upper
                },
            );
            if rows.num_rows() == 0 {
                continue;
            }
            let first = self
                .at(input, self.first_of(range))
                .unwrap_or_else(|| last.clone());
            let rows = self.passing(&rows, &first.lower);
            let is_read_throughout = is_one_period
                || self.passing(&rows, &first.exact.and(last.exact)).num_rows() == rows.num_rows();
            if !is_read_throughout {
                pending.extend(self.halves(range).map(|half| (half, rows.clone())));
            } else if rows.num_rows() > 0 {
                found(range, &rows);
            }
        }
    }

    /// The part of `among` that may read a row of `input` whose `column` lies in `span`.
    pub fn reach_of_span(
        &self,
        input: &ModelInput,
        column: &Column,
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        self.reach_by(input, column, span, among, &Expr::clone)
    }

    /// As `reach_of_span`, where `adapted` first rewrites each condition to read `column`.
    pub fn reach_by(
        &self,
        input: &ModelInput,
        column: &Column,
        span: Interval,
        among: &IntervalSet,
        adapted: &dyn Fn(&Expr) -> Expr,
    ) -> IntervalSet {
        let unit = self.snapshot.model.unit;
        let [Ok(least), Ok(greatest)] =
            [span.start(), minus_microsecond(span.end())].map(|at| one_row(column, at))
        else {
            return IntervalSet::from(span).widen(unit).intersect(among);
        };
        let mut pending = self.segments(among);
        let mut reached = Vec::new();
        let is_not_later = |interval| {
            self.at(input, interval)
                .is_some_and(|at| self.passes(&least, &adapted(&at.upper)))
        };
        let is_not_earlier = |interval| {
            self.at(input, interval)
                .is_some_and(|at| self.passes(&greatest, &adapted(&at.lower)))
        };
        while let Some(range) = pending.pop() {
            let first = self.first_of(range);
            let last = self.last_of(range);
            if self.has_bound_too_many() {
                reached.push(range);
            } else if is_not_later(last) && is_not_earlier(first) {
                if first == range || (is_not_later(first) && is_not_earlier(last)) {
                    reached.push(range)
                } else {
                    pending.extend(self.halves(range))
                }
            }
        }
        reached.into()
    }

    fn has_bound_too_many(&self) -> bool {
        self.reads_by_interval.borrow().len() > MAX_INTERVALS_BOUND
    }

    fn halves(&self, range: Interval) -> impl Iterator<Item = Interval> + use<> {
        let unit = self.snapshot.model.unit;
        let middle = unit.add(range.start(), (unit.count(range) / 2) as i64);
        let middle = self
            .period_at(middle)
            .start()
            .max(self.first_of(range).end());
        [
            Interval::new(range.start(), middle),
            Interval::new(middle, range.end()),
        ]
        .into_iter()
        .flatten()
    }

    fn passes(&self, row: &RecordBatch, test: &Expr) -> bool {
        self.passing(row, test).num_rows() > 0
    }

    /// The rows that pass `test`, or all of them if it cannot be evaluated.
    fn passing(&self, rows: &RecordBatch, test: &Expr) -> RecordBatch {
        filter_rows(rows, test).unwrap_or_else(|_| rows.clone())
    }
}

/// Makes `test` ready to be evaluated on `rows`.
pub fn compile(test: &Expr, rows: &RecordBatch) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = DFSchema::try_from(rows.schema())?;
    let coerced = test
        .clone()
        .rewrite(&mut TypeCoercionRewriter::new(&schema))?
        .data;
    Ok(physical(coerced, &schema)?)
}

/// Whether the error comes from a bad value, and not from a test that cannot be evaluated at all.
fn is_about_value(error: &DataFusionError) -> bool {
    matches!(
        error.find_root(),
        DataFusionError::ArrowError(..)
            | DataFusionError::Execution(_)
            | DataFusionError::External(_)
    )
}

fn one_row(column: &Column, at: Timestamp) -> Result<RecordBatch> {
    if !column.of.is_temporal() {
        return Err(Error::invalid(format!(
            "`{}` is no date or timestamp",
            column.name
        )));
    }
    let value = TimestampMicrosecondArray::from(vec![at.as_microsecond()]);
    let value = match column.of.arrow() {
        data_type @ DataType::Timestamp(TimeUnit::Microsecond, _) => {
            Arc::new(value.with_data_type(data_type))
        }
        data_type => arrow::compute::cast(&value, &data_type)?,
    };
    Ok(RecordBatch::try_from_iter([(&column.name, value)])?)
}

fn filter_rows(rows: &RecordBatch, test: &Expr) -> Result<RecordBatch> {
    let test = compile(test, rows)?;
    let verdicts = |rows: &RecordBatch| test.evaluate(rows)?.into_array(rows.num_rows());
    let passes = match verdicts(rows) {
        Ok(passes) => passes.as_boolean().clone(),
        // A value on which the test fails is one that the query leaves out before it gets that far.
        Err(error) if rows.num_rows() <= MAX_ROWS_TRIED_ALONE && is_about_value(&error) => {
            let passes = |row| {
                verdicts(&rows.slice(row, 1)).is_ok_and(|one| one.as_boolean().true_count() > 0)
            };
            BooleanArray::from((0..rows.num_rows()).map(passes).collect::<Vec<_>>())
        }
        Err(error) => return Err(error.into()),
    };
    Ok(filter_record_batch(rows, &passes)?)
}

pub fn union_all(sets: impl IntoIterator<Item = IntervalSet>) -> IntervalSet {
    sets.into_iter()
        .fold(IntervalSet::default(), |all, set| all.union(&set))
}
