//! Where one set of a model's rows falls short of another.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, TimestampMicrosecondType};
use datafusion::functions::math::expr_fn::abs;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::{LogicalPlanBuilder, cast, lit};

use super::delta::{Comparison, Delta, net_rows};
use super::pushdown::named;
use crate::engine::{Engine, Rows, to_text};
use crate::error::{Error, Result};
use crate::model::{Column, Kind, Model, Type, find_column};
use crate::sql::Dialect;
use crate::time::{Interval, IntervalSet, TimeFormat, Timestamp};

/// Sums of the same floats in another order differ by less than this part.
const ROUNDING: f64 = 1e-12;

/// For a kind that has no time column, each set is all of time or none.
#[derive(Default)]
pub struct Shortfall {
    /// The intervals in which a stored row has no equal.
    pub lacking: IntervalSet,
    /// Those in which a row of either side has none.
    pub differing: IntervalSet,
    /// Those that have fewer rows.
    pub fewer: IntervalSet,
    /// How many more rows there are in all.
    pub net: i64,
}

impl Engine {
    /// Rows count as equal if they are in the `compared` columns, and in the time column.
    pub fn shortfall(
        &self,
        model: &Model,
        stored: Rows,
        other: Option<Rows>,
        compared: &[Column],
    ) -> Result<Shortfall> {
        let columns = stored.columns()?;
        let time =
            model.kind.time_column().and_then(|name| find_column(&columns, name)).map(|index| columns[index].clone());
        let comparison = Comparison { by: time.as_slice(), compared, tells_removals: true, filter: None };
        let differences = Delta { old: Some(stored), new: other }.differences(self, &comparison)?;
        let times = match &time {
            Some(column) => times_in(differences.column(0), column, &model.kind)?,
            None => vec![Some(Timestamp::MIN); differences.num_rows()],
        };
        let mut by_interval: BTreeMap<Timestamp, (bool, i64)> = BTreeMap::new();
        for (at, net) in times.into_iter().zip(net_rows(&differences)) {
            let Some(at) = at else { continue };
            let (is_lacking, total) = by_interval.entry(model.unit.floor(at)).or_default();
            *is_lacking |= *net < 0;
            *total += net;
        }
        let intervals = |test: fn(&(bool, i64)) -> bool| {
            let starts = by_interval.iter().filter(|(_, found)| test(found)).map(|(start, _)| *start);
            let end = |start| if time.is_some() { model.unit.add(start, 1) } else { Timestamp::MAX };
            starts.filter_map(|start| Interval::new(start, end(start))).collect()
        };
        Ok(Shortfall {
            lacking: intervals(|(is_lacking, _)| *is_lacking),
            differing: intervals(|_| true),
            fewer: intervals(|(_, net)| *net < 0),
            net: by_interval.values().map(|(_, net)| net).sum(),
        })
    }

    /// The intervals in which `other` has fewer rows, fewer values in one of `columns`, or a smaller sum of magnitudes.
    /// Before `any_until`, more counts too.
    pub fn smaller(
        &self,
        model: &Model,
        [stored, other]: [Rows; 2],
        columns: &[Column],
        any_until: Option<Timestamp>,
    ) -> Result<IntervalSet> {
        let (stored, other) = (self.sizes(model, stored, columns)?, self.sizes(model, other, columns)?);
        let is_smaller = |(start, sizes): &(&Timestamp, &Vec<f64>)| {
            let is_less = |left: f64, right: f64| left < right * (1.0 - ROUNDING);
            let differs =
                |(now, size): (&f64, &f64)| is_less(*now, *size) || (Some(**start) < any_until && is_less(*size, *now));
            other.get(start).is_none_or(|now| now.iter().zip(*sizes).any(differs))
        };
        let end = |start| if model.kind.time_column().is_some() { model.unit.add(start, 1) } else { Timestamp::MAX };
        Ok(stored.iter().filter(is_smaller).filter_map(|(start, _)| Interval::new(*start, end(*start))).collect())
    }

    /// Those measures, by the start of each interval.
    fn sizes(&self, model: &Model, rows: Rows, columns: &[Column]) -> Result<BTreeMap<Timestamp, Vec<f64>>> {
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
        let mut sizes: BTreeMap<Timestamp, Vec<f64>> = BTreeMap::new();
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
                    let totals = sizes.entry(model.unit.floor(*at)).or_insert_with(|| vec![0.0; measured.len()]);
                    totals[position] += value.unwrap_or_default();
                }
            }
        }
        Ok(sizes)
    }
}

fn times_in(values: &ArrayRef, column: &Column, kind: &Kind) -> Result<Vec<Option<Timestamp>>> {
    if column.of.is_temporal() {
        let times = arrow::compute::cast(values, &Type::Timestamp.arrow())?;
        let micros = times.as_primitive::<TimestampMicrosecondType>().iter();
        return Ok(micros.map(|micros| Timestamp::from_microsecond(micros?).ok()).collect());
    }
    let Kind::TimeRange { format, .. } = kind else { return Err(Error::bug("only a time range has a time column")) };
    let format = TimeFormat::new(format.as_deref(), column.of != Type::Text);
    to_text(values)?.iter().map(|text| text.map(|text| format.parse(text)).transpose()).collect()
}
