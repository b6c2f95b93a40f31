//! Compares a model's stored rows with another set of its rows, interval by interval.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::TimestampMicrosecondType;

use crate::engine::analysis::changes::delta::{Delta, DeltaOptions, net_rows};
use crate::engine::{Engine, Rows};
use crate::error::{Error, Result};
use crate::functions::to_text;
use crate::model::{Column, Kind, Model, Type, find_column};
use crate::time::{Interval, IntervalSet, TimeFormat, Timestamp};

/// The intervals in which the two sets differ. For a kind with no time column, each field is all of
/// time or empty.
#[derive(Default)]
pub struct Shortfall {
    /// The intervals in which a stored row has no equal.
    pub lacking: IntervalSet,
    /// The intervals in which a row of the other set has no equal.
    pub gaining: IntervalSet,
    /// The intervals in which the other set has fewer rows.
    pub fewer: IntervalSet,
    /// How many more rows the other set has in all.
    pub net: i64,
}

impl Shortfall {
    pub fn differing(&self) -> IntervalSet {
        self.lacking.union(&self.gaining)
    }
}

/// How the two sets differ in one interval.
#[derive(Default)]
struct IntervalDifference {
    is_lacking: bool,
    is_gaining: bool,
    net: i64,
}

impl Engine {
    /// Two rows count as equal if their `compared` columns and their time columns are.
    pub fn shortfall(
        &self,
        model: &Model,
        stored: Rows,
        other: Option<Rows>,
        compared: &[Column],
    ) -> Result<Shortfall> {
        let time = time_column_of(model, &stored)?;
        let comparison = DeltaOptions {
            by: time.as_slice(),
            compared,
            tells_removals: true,
            filter: None,
        };
        let differences = Delta {
            old: Some(stored),
            new: other,
        }
        .differences(self, &comparison)?;
        let times = match &time {
            Some(column) => times_in(differences.column(0), column, &model.kind)?,
            None => vec![Some(Timestamp::MIN); differences.num_rows()],
        };
        let mut by_interval: BTreeMap<Timestamp, IntervalDifference> = BTreeMap::new();
        for (at, net) in times.into_iter().zip(net_rows(&differences)) {
            let Some(at) = at else { continue };
            let tally = by_interval.entry(model.unit.floor(at)).or_default();
            tally.is_lacking |= *net < 0;
            tally.is_gaining |= *net > 0;
            tally.net += net;
        }
        let intervals = |test: fn(&IntervalDifference) -> bool| {
            let starts = by_interval
                .iter()
                .filter(|(_, found)| test(found))
                .map(|(start, _)| *start);
            let end = |start| {
                if time.is_some() {
                    model.unit.add(start, 1)
                } else {
                    Timestamp::MAX
                }
            };
            starts
                .filter_map(|start| Interval::new(start, end(start)))
                .collect()
        };
        Ok(Shortfall {
            lacking: intervals(|tally| tally.is_lacking),
            gaining: intervals(|tally| tally.is_gaining),
            fewer: intervals(|tally| tally.net < 0),
            net: by_interval.values().map(|tally| tally.net).sum(),
        })
    }

    /// The intervals that have some of `rows`.
    pub fn intervals_of(&self, model: &Model, rows: Rows) -> Result<IntervalSet> {
        Ok(self.shortfall(model, rows, None, &[])?.lacking)
    }
}

pub fn time_column_of(model: &Model, rows: &Rows) -> Result<Option<Column>> {
    let columns = rows.columns()?;
    Ok(model
        .kind
        .time_column()
        .and_then(|name| find_column(&columns, name))
        .map(|index| columns[index].clone()))
}

/// The `values` of a time column as timestamps. Text and numbers are parsed by the kind's format.
pub fn times_in(values: &ArrayRef, column: &Column, kind: &Kind) -> Result<Vec<Option<Timestamp>>> {
    if column.of.is_temporal() {
        let times = arrow::compute::cast(values, &Type::Timestamp.arrow())?;
        let micros = times.as_primitive::<TimestampMicrosecondType>().iter();
        return Ok(micros
            .map(|micros| Timestamp::from_microsecond(micros?).ok())
            .collect());
    }
    let Kind::TimeRange { format, .. } = kind else {
        return Err(Error::bug("only a time range has a time column"));
    };
    let format = TimeFormat::new(format.as_deref(), column.of != Type::Text);
    to_text(values)?
        .iter()
        .map(|text| text.map(|text| format.parse(text)).transpose())
        .collect()
}
