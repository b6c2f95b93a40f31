//! How much a model's rows amount to in each interval: their number, and each column's values and
//! sum of magnitudes.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::functions::math::expr_fn::abs;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast, lit};

use super::shortfall::{time_column_of, times_in};
use crate::dialect::Dialect;
use crate::engine::analysis::plans::named;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::model::{Column, Model, Type};
use crate::time::{Interval, IntervalSet, Timestamp};

/// Sums of the same floats in another order differ by less than this part.
const ROUNDING: f64 = 1e-12;

/// The start and end of an interval. For a kind with no time column, that is all of time.
type Times = (Timestamp, Timestamp);

/// The sizes of each interval that has rows.
pub struct Sizes {
    /// Counts and sums, in the same order for each interval.
    measures: BTreeMap<Times, Vec<f64>>,
    /// A checksum of the columns that have no magnitude, such as a status.
    labels: BTreeMap<Times, u64>,
    /// The number of NULLs in each text column.
    nulls: BTreeMap<Times, Vec<f64>>,
}

impl Sizes {
    /// The intervals in which one of the measures is less than in `other`.
    pub fn less_than(&self, other: &Self) -> IntervalSet {
        other.intervals_where(|times, measure| self.is_less(other, times, measure))
    }

    /// The intervals in which a text is NULL more often, as when a deleted customer's sums make a
    /// group of their own.
    pub fn with_more_nulls_than(&self, other: &Self) -> IntervalSet {
        let has_more = |(times, nulls): &(&Times, &Vec<f64>)| {
            other
                .nulls
                .get(times)
                .is_some_and(|others| nulls.iter().zip(others).any(|(here, other)| here > other))
        };
        self.nulls
            .iter()
            .filter(has_more)
            .filter_map(|((start, end), _)| Interval::new(*start, *end))
            .collect()
    }

    /// The intervals in which a measure is greater than in `lower`, and less than in `upper`.
    pub fn between(&self, lower: &Self, upper: &Self) -> IntervalSet {
        self.intervals_where(|times, measure| {
            lower.is_less(self, times, measure) && self.is_less(upper, times, measure)
        })
    }

    pub fn differing_from(&self, other: &Self) -> IntervalSet {
        let relabelled = self
            .labels
            .iter()
            .filter(|(times, labels)| other.labels.get(times) != Some(labels));
        let relabelled: IntervalSet = relabelled
            .filter_map(|((start, end), _)| Interval::new(*start, *end))
            .collect();
        relabelled
            .union(&self.less_than(other))
            .union(&other.less_than(self))
    }

    fn is_less(&self, other: &Self, times: Times, measure: usize) -> bool {
        let [here, other] = [self, other].map(|sizes| {
            sizes
                .measures
                .get(&times)
                .map_or(0.0, |measures| measures[measure])
        });
        here < other * (1.0 - ROUNDING)
    }

    fn intervals_where(&self, test: impl Fn(Times, usize) -> bool) -> IntervalSet {
        let met = self
            .measures
            .iter()
            .filter(|(times, measures)| (0..measures.len()).any(|measure| test(**times, measure)));
        met.filter_map(|((start, end), _)| Interval::new(*start, *end))
            .collect()
    }
}

impl Engine {
    pub fn sizes(&self, model: &Model, rows: Rows, columns: &[Column]) -> Result<Sizes> {
        let counts = columns
            .iter()
            .map(|column| count(named(&column.name)))
            .chain([count(lit(1))]);
        let measures = counts.chain(magnitudes(columns)).collect();
        let (rows, time) = with_time(model, rows)?;
        let measures = self.measures(model, &rows, time.as_ref(), measures)?;
        let nulls_in = |counts: &[f64]| {
            let texts = columns
                .iter()
                .zip(counts)
                .filter(|(column, _)| column.of == Type::Text);
            texts
                .map(|(_, values)| counts[columns.len()] - values)
                .collect()
        };
        let nulls = measures
            .iter()
            .map(|(times, counts)| (*times, nulls_in(counts)))
            .collect();
        Ok(Sizes {
            measures,
            labels: labels(model, rows, time.as_ref(), columns)?,
            nulls,
        })
    }

    /// Only the sums, which do not depend on how the rows are grouped. One of `columns` must be a
    /// number.
    pub fn sums(&self, model: &Model, rows: Rows, columns: &[Column]) -> Result<Sizes> {
        let (rows, time) = with_time(model, rows)?;
        let measures = self.measures(model, &rows, time.as_ref(), magnitudes(columns).collect())?;
        Ok(Sizes {
            measures,
            labels: BTreeMap::new(),
            nulls: BTreeMap::new(),
        })
    }

    fn measures(
        &self,
        model: &Model,
        rows: &Rows,
        time: Option<&Column>,
        measures: Vec<Expr>,
    ) -> Result<BTreeMap<Times, Vec<f64>>> {
        let by = time.map(|time| named(&time.name));
        let plan = LogicalPlanBuilder::from(rows.plan.clone())
            .aggregate(by, measures)?
            .build()?;
        let mut sizes = BTreeMap::new();
        for batch in Rows::named_by_schema(self, plan, rows.input_bytes).batches()? {
            let intervals = intervals_of(model, &batch, time)?;
            let measured = &batch.columns()[usize::from(time.is_some())..];
            for (position, values) in measured.iter().enumerate() {
                let values = arrow::compute::cast(values, &DataType::Float64)?;
                for (times, value) in intervals.iter().zip(values.as_primitive::<Float64Type>()) {
                    let Some(times) = times else { continue };
                    let totals = sizes
                        .entry(*times)
                        .or_insert_with(|| vec![0.0; measured.len()]);
                    totals[position] += value.unwrap_or_default();
                }
            }
        }
        Ok(sizes)
    }
}

/// The rows under their columns' names, and the time column.
fn with_time<'e>(model: &Model, rows: Rows<'e>) -> Result<(Rows<'e>, Option<Column>)> {
    let all = rows.columns()?;
    let time = time_column_of(model, &rows)?;
    Ok((rows.padded_to(&all, Dialect::DuckDb)?, time))
}

fn magnitudes(columns: &[Column]) -> impl Iterator<Item = Expr> {
    let numbers = columns
        .iter()
        .filter(|column| column.of.arrow().is_numeric());
    numbers.map(|column| sum(abs(cast(named(&column.name), DataType::Float64))))
}

fn labels(
    model: &Model,
    rows: Rows,
    time: Option<&Column>,
    columns: &[Column],
) -> Result<BTreeMap<Times, u64>> {
    let is_label = |column: &&Column| {
        matches!(column.of, Type::Text | Type::Boolean) || column.of.is_temporal()
    };
    let others = columns
        .iter()
        .filter(is_label)
        .filter(|column| Some(*column) != time);
    let read: Vec<Column> = time.into_iter().chain(others).cloned().collect();
    let mut labels = BTreeMap::<Times, u64>::new();
    if read.len() == usize::from(time.is_some()) {
        return Ok(labels);
    }
    rows.padded_to(&read, Dialect::DuckDb)?.for_each(|batch| {
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(batch.columns(), &RandomState::default(), &mut hashes)?;
        for (times, hash) in intervals_of(model, &batch, time)?.into_iter().zip(hashes) {
            let Some(times) = times else { continue };
            let total = labels.entry(times).or_default();
            *total = total.wrapping_add(hash);
        }
        Ok(())
    })?;
    Ok(labels)
}

/// The interval of each row. The time, if there is one, is the first column.
fn intervals_of(
    model: &Model,
    batch: &RecordBatch,
    time: Option<&Column>,
) -> Result<Vec<Option<Times>>> {
    let Some(time) = time else {
        return Ok(vec![
            Some((Timestamp::MIN, Timestamp::MAX));
            batch.num_rows()
        ]);
    };
    let starts = times_in(batch.column(0), time, &model.kind)?
        .into_iter()
        .map(|at| Some(model.unit.floor(at?)));
    Ok(starts
        .map(|start| start.map(|start| (start, model.unit.add(start, 1))))
        .collect())
}
