//! Gives the values of a file's column the table's type. A number that this would change is an
//! error.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, Decimal256Array, IntervalMonthDayNanoArray,
    StringViewArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Field, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, TimeUnit, TimestampMicrosecondType, i256,
};

use super::digits::require_exact;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::types::TIMESTAMP_NS;
use crate::functions::{cast_array, to_canonical};
use crate::storage::{ColumnMeaning, convert_parts};

pub fn convert(array: &ArrayRef, field: &Field, to: &DataType) -> Result<ArrayRef> {
    if let Some(nested) = convert_parts(array, to, &convert)? {
        return Ok(nested);
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(to, array.len()));
    }
    let is_as_written =
        *to == DataType::BinaryView || *to == TIMESTAMP_NS && array.data_type() == to;
    let values = if is_as_written {
        to_canonical(array)?
    } else {
        decoded(array, field)?
    };
    require_exact(&values, to)?;
    let converted = match (values.data_type(), to) {
        (DataType::Decimal256(..), DataType::Decimal128(..)) => cast(&values, to)?,
        // By way of text, so that it is rounded once.
        (DataType::Decimal256(..), _) => {
            cast_array(&cast(&values, &DataType::Utf8View)?, to, Dialect::DuckDb)?
        }
        _ => cast_array(&values, to, Dialect::DuckDb)?,
    };
    Ok(match to {
        DataType::Float32 => with_one_nan::<Float32Type>(converted, f32::NAN, |x| {
            x.is_nan() & (x.to_bits() != f32::NAN.to_bits())
        }),
        DataType::Float64 => with_one_nan::<Float64Type>(converted, f64::NAN, |x| {
            x.is_nan() & (x.to_bits() != f64::NAN.to_bits())
        }),
        _ => converted,
    })
}

/// The values that a leaf column stands for, in a type of the engine or as 256-bit decimals.
pub fn decoded(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    match (ColumnMeaning::of(field), array.data_type()) {
        (Some(ColumnMeaning::Text), _) => cast(array, &DataType::Utf8View),
        (Some(ColumnMeaning::Uuid), _) => Ok(Arc::new(each::<16, _, StringViewArray>(array, uuid))),
        (Some(meaning @ (ColumnMeaning::Interval | ColumnMeaning::SignedInterval)), _) => Ok(
            Arc::new(each::<12, _, IntervalMonthDayNanoArray>(array, |bytes| {
                interval(bytes, meaning)
            })),
        ),
        (Some(meaning @ (ColumnMeaning::Int128 | ColumnMeaning::UInt128)), _) => {
            let integers: Decimal256Array = each(array, |bytes| match meaning {
                ColumnMeaning::Int128 => i256::from_i128(i128::from_le_bytes(bytes)),
                _ => i256::from_parts(u128::from_le_bytes(bytes), 0),
            });
            Ok(Arc::new(
                integers.with_precision_and_scale(DECIMAL256_MAX_PRECISION, 0)?,
            ))
        }
        (_, DataType::Decimal256(..)) => Ok(array.clone()),
        (_, DataType::Timestamp(unit, zone)) => {
            let counts = cast(array, &DataType::Int64)?;
            let times = counts.as_primitive::<Int64Type>();
            let times =
                times.try_unary::<_, TimestampMicrosecondType, _>(|count| micros(count, *unit))?;
            Ok(Arc::new(times.with_timezone_opt(zone.clone())))
        }
        (_, DataType::Duration(_)) => Ok(to_canonical(&cast(
            array,
            &DataType::Duration(TimeUnit::Microsecond),
        )?)?),
        _ => Ok(to_canonical(array)?),
    }
}

fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        array,
        to,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )?)
}

fn each<const N: usize, T, A: FromIterator<Option<T>>>(
    array: &ArrayRef,
    read: impl Fn([u8; N]) -> T,
) -> A {
    array
        .as_fixed_size_binary()
        .iter()
        .map(|bytes| Some(read(bytes?.try_into().ok()?)))
        .collect()
}

fn uuid(bytes: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32]
        .map(|range| &digits[range])
        .join("-")
}

fn interval(bytes: [u8; 12], meaning: ColumnMeaning) -> IntervalMonthDayNano {
    let [months, days, millis] =
        [0, 1, 2].map(|part| i32::from_le_bytes(bytes.as_chunks().0[part]));
    let millis = if meaning == ColumnMeaning::SignedInterval {
        i64::from(millis)
    } else {
        millis.cast_unsigned().into()
    };
    IntervalMonthDayNano::new(months, days, millis * 1_000_000)
}

fn micros(count: i64, unit: TimeUnit) -> Result<i64> {
    let micros = match unit {
        // Infinity is the same number in every unit.
        _ if count == i64::MAX || count == -i64::MAX => Some(count),
        TimeUnit::Second => count.checked_mul(1_000_000),
        TimeUnit::Millisecond => count.checked_mul(1000),
        TimeUnit::Microsecond => Some(count),
        // Down, since towards zero a time before 1970 could move into the next day.
        TimeUnit::Nanosecond => Some(count.div_euclid(1000)),
    };
    micros.ok_or_else(|| Error::invalid("a timestamp is out of range"))
}

/// Arrow tells NaNs apart by their bits, and sorts those with a sign first. NumPy's 0 / 0 is one of
/// those.
fn with_one_nan<T: ArrowPrimitiveType>(
    array: ArrayRef,
    nan: T::Native,
    is_other_nan: impl Fn(T::Native) -> bool,
) -> ArrayRef {
    let floats = array.as_primitive::<T>();
    // Without an early exit, the search is vectorised.
    if !floats
        .values()
        .iter()
        .fold(false, |found, value| found | is_other_nan(*value))
    {
        return array;
    }
    Arc::new(floats.unary::<_, T>(|value| if is_other_nan(value) { nan } else { value }))
}
