//! Parquet's own INTERVAL has no sign and no microseconds, so we store one as a struct of its three parts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, StructArray};
use arrow::datatypes::{Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};

use crate::error::{Error, Result};
use crate::model::{Column, Type};

fn parts() -> Vec<Column> {
    vec![Column::new("months", Type::Int(32)), Column::new("days", Type::Int(32)), Column::new("micros", Type::Int(64))]
}

/// The type that a column of type `of` has in a file.
pub fn stored_type(of: &Type) -> Type {
    if *of == Type::Interval { Type::Struct(parts()) } else { of.clone() }
}

pub fn encode_intervals(array: &ArrayRef) -> ArrayRef {
    let Some(intervals) = array.as_primitive_opt::<IntervalMonthDayNanoType>() else { return array.clone() };
    let values: Vec<ArrayRef> = vec![
        Arc::new(intervals.unary::<_, Int32Type>(|interval| interval.months)),
        Arc::new(intervals.unary::<_, Int32Type>(|interval| interval.days)),
        Arc::new(intervals.unary::<_, Int64Type>(|interval| interval.nanoseconds / 1000)),
    ];
    Arc::new(StructArray::new(parts().iter().map(Column::field).collect(), values, intervals.nulls().cloned()))
}

pub fn decode_intervals(array: &ArrayRef) -> Result<ArrayRef> {
    let decoded = || {
        let stored = array.as_struct_opt()?;
        let months = stored.column_by_name("months")?.as_primitive_opt::<Int32Type>()?.values().iter();
        let days = stored.column_by_name("days")?.as_primitive_opt::<Int32Type>()?.values().iter();
        let micros = stored.column_by_name("micros")?.as_primitive_opt::<Int64Type>()?.values().iter();
        let values =
            months.zip(days).zip(micros).map(|((m, d), us)| IntervalMonthDayNano::new(*m, *d, us.saturating_mul(1000)));
        Some(Arc::new(IntervalMonthDayNanoArray::new(values.collect(), stored.nulls().cloned())) as ArrayRef)
    };
    decoded().ok_or_else(|| Error::corrupt("a stored interval column has the wrong layout"))
}
