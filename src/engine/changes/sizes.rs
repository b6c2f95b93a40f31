//! How much a model's rows amount to in each interval: their number, and each column's values and sum of magnitudes.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::functions::math::expr_fn::abs;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::{LogicalPlanBuilder, cast, lit};

use super::pushdown::named;
use super::shortfall::times_in;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::model::{Column, Model, find_column};
use crate::sql::Dialect;
use crate::time::{Interval, IntervalSet, Timestamp};

/// Sums of the same floats in another order differ by less than this part.
const ROUNDING: f64 = 1e-12;

/// By the start and end of each interval that has rows. For a kind with no time column, that is all of time.
pub struct Sizes(BTreeMap<(Timestamp, Timestamp), Vec<f64>>);

impl Sizes {
    /// The intervals in which one of the measures is less than in `other`.
    pub fn less_than(&self, other: &Self) -> IntervalSet {
        other.intervals_where(|times, measure| self.is_less(other, times, measure))
    }

    /// The intervals in which a measure is greater than in `lower`, and less than in `upper`.
    pub fn between(&self, lower: &Self, upper: &Self) -> IntervalSet {
        self.intervals_where(|times, measure| {
            lower.is_less(self, times, measure) && self.is_less(upper, times, measure)
        })
    }

    fn is_less(&self, other: &Self, times: (Timestamp, Timestamp), measure: usize) -> bool {
        let [own, other] = [self, other].map(|sizes| sizes.0.get(&times).map_or(0.0, |measures| measures[measure]));
        own < other * (1.0 - ROUNDING)
    }

    fn intervals_where(&self, test: impl Fn((Timestamp, Timestamp), usize) -> bool) -> IntervalSet {
        let met = self.0.iter().filter(|(times, measures)| (0..measures.len()).any(|measure| test(**times, measure)));
        met.filter_map(|((start, end), _)| Interval::new(*start, *end)).collect()
    }
}

impl Engine {
    pub fn sizes(&self, model: &Model, rows: Rows, columns: &[Column]) -> Result<Sizes> {
        let all = rows.columns()?;
        let time = model.kind.time_column().and_then(|name| find_column(&all, name)).map(|index| &all[index]);
        let mut measures = vec![count(lit(1))];
        for column in columns {
            measures.push(count(named(&column.name)));
            measures
                .extend(column.of.arrow().is_numeric().then(|| sum(abs(cast(named(&column.name), DataType::Float64)))));
        }
        let (rows, by) = (rows.padded_to(&all, Dialect::DuckDb)?, time.map(|time| named(&time.name)));
        let plan = LogicalPlanBuilder::from(rows.plan).aggregate(by, measures)?.build()?;
        let interval_of = |at: Timestamp| match time {
            Some(_) => (model.unit.floor(at), model.unit.add(model.unit.floor(at), 1)),
            None => (Timestamp::MIN, Timestamp::MAX),
        };
        let mut sizes = BTreeMap::new();
        for batch in Rows::named_by_schema(self, plan, rows.input_bytes).batches()? {
            let times = match time {
                Some(column) => times_in(batch.column(0), column, &model.kind)?,
                None => vec![Some(Timestamp::MIN); batch.num_rows()],
            };
            let measured = &batch.columns()[usize::from(time.is_some())..];
            for (position, values) in measured.iter().enumerate() {
                let values = arrow::compute::cast(values, &DataType::Float64)?;
                for (at, value) in times.iter().zip(values.as_primitive::<Float64Type>()) {
                    let Some(at) = at else { continue };
                    let totals = sizes.entry(interval_of(*at)).or_insert_with(|| vec![0.0; measured.len()]);
                    totals[position] += value.unwrap_or_default();
                }
            }
        }
        Ok(Sizes(sizes))
    }
}
