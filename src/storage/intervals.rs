//! Parquet's own INTERVAL has no sign and no microseconds, so we store one as a struct of its three
//! parts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, StructArray};
use arrow::datatypes::{
    DataType, Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};

use super::convert_parts;
use crate::error::{Error, Result};
use crate::model::{Column, Type};

fn parts() -> Vec<Column> {
    vec![
        Column::new("months", Type::Int(32)),
        Column::new("days", Type::Int(32)),
        Column::new("micros", Type::Int(64)),
    ]
}

/// The type that a column of type `of` has in a file.
pub fn stored_type(of: &Type) -> Type {
    with_intervals_as(of, &Type::Struct(parts()))
}

/// The type `of`, with `instead` in the place of each interval, at any depth.
pub fn with_intervals_as(of: &Type, instead: &Type) -> Type {
    let inner = |of: &Type| with_intervals_as(of, instead);
    match of {
        Type::Interval => instead.clone(),
        Type::List(item) => Type::List(inner(item).into()),
        Type::Map(key, value) => Type::Map(inner(key).into(), inner(value).into()),
        Type::Struct(fields) => Type::Struct(
            fields
                .iter()
                .map(|field| Column::new(&field.name, inner(&field.of)))
                .collect(),
        ),
        other => other.clone(),
    }
}

pub fn encode_intervals(array: &ArrayRef, stored: &DataType) -> Result<ArrayRef> {
    if array.data_type() == stored {
        return Ok(array.clone());
    }
    let Some(intervals) = array.as_primitive_opt::<IntervalMonthDayNanoType>() else {
        let encoded = convert_parts(array, stored, &|part, _, stored| {
            encode_intervals(part, stored)
        })?;
        return Ok(encoded.unwrap_or_else(|| array.clone()));
    };
    let values: Vec<ArrayRef> = vec![
        Arc::new(intervals.unary::<_, Int32Type>(|interval| interval.months)),
        Arc::new(intervals.unary::<_, Int32Type>(|interval| interval.days)),
        Arc::new(intervals.unary::<_, Int64Type>(|interval| interval.nanoseconds / 1000)),
    ];
    Ok(Arc::new(StructArray::new(
        parts().iter().map(Column::field).collect(),
        values,
        intervals.nulls().cloned(),
    )))
}

pub fn decode_intervals(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    if let Some(nested) = convert_parts(array, to, &|part, _, to| decode_intervals(part, to))? {
        return Ok(nested);
    }
    intervals_from_struct(array)
        .ok_or_else(|| Error::corrupt("a stored interval column has the wrong layout"))
}

fn intervals_from_struct(array: &ArrayRef) -> Option<ArrayRef> {
    let stored = array.as_struct_opt()?;
    let months = stored
        .column_by_name("months")?
        .as_primitive_opt::<Int32Type>()?
        .values()
        .iter();
    let days = stored
        .column_by_name("days")?
        .as_primitive_opt::<Int32Type>()?
        .values()
        .iter();
    let micros = stored
        .column_by_name("micros")?
        .as_primitive_opt::<Int64Type>()?
        .values()
        .iter();
    let values = months
        .zip(days)
        .zip(micros)
        .map(|((m, d), us)| IntervalMonthDayNano::new(*m, *d, us.saturating_mul(1000)));
    Some(Arc::new(IntervalMonthDayNanoArray::new(
        values.collect(),
        stored.nulls().cloned(),
    )))
}
