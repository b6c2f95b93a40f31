//! Values on the Postgres wire, as text and in binary.
//!
//! datafusion-postgres has encoders too, but they pass a DECIMAL through a type of 28 digits, and
//! ours have 38.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use bytes::{Buf, BufMut, BytesMut};
pub use pgwire::api::Type as WireType;

use super::export::json_values;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::time::calendar::{Date, SqlInterval, Timestamp};
use crate::functions::types::in_microseconds;
use crate::functions::{cast_array, elements, is_null, spell, to_canonical, value};
use crate::model::{Column, Type};

/// PostgreSQL counts from 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
const NEGATIVE: u16 = 0x4000;

/// Each type that is sent, with its array and its name in SQL.
pub const WIRE_TYPES: [(WireType, WireType, &str); 15] = [
    (WireType::BOOL, WireType::BOOL_ARRAY, "boolean"),
    (WireType::INT2, WireType::INT2_ARRAY, "smallint"),
    (WireType::INT4, WireType::INT4_ARRAY, "integer"),
    (WireType::INT8, WireType::INT8_ARRAY, "bigint"),
    (WireType::FLOAT4, WireType::FLOAT4_ARRAY, "real"),
    (WireType::FLOAT8, WireType::FLOAT8_ARRAY, "double precision"),
    (WireType::NUMERIC, WireType::NUMERIC_ARRAY, "numeric"),
    (WireType::TEXT, WireType::TEXT_ARRAY, "text"),
    (WireType::BYTEA, WireType::BYTEA_ARRAY, "bytea"),
    (WireType::DATE, WireType::DATE_ARRAY, "date"),
    (
        WireType::TIME,
        WireType::TIME_ARRAY,
        "time without time zone",
    ),
    (
        WireType::TIMESTAMP,
        WireType::TIMESTAMP_ARRAY,
        "timestamp without time zone",
    ),
    (
        WireType::TIMESTAMPTZ,
        WireType::TIMESTAMPTZ_ARRAY,
        "timestamp with time zone",
    ),
    (WireType::INTERVAL, WireType::INTERVAL_ARRAY, "interval"),
    (WireType::JSON, WireType::JSON_ARRAY, "json"),
];

pub fn wire_type(of: &Type) -> WireType {
    match of {
        Type::Boolean => WireType::BOOL,
        Type::Int(8 | 16) | Type::UInt(8) => WireType::INT2,
        Type::Int(32) | Type::UInt(16) => WireType::INT4,
        Type::Int(_) | Type::UInt(32) => WireType::INT8,
        Type::UInt(_) | Type::Decimal(..) => WireType::NUMERIC,
        Type::Float => WireType::FLOAT4,
        Type::Double => WireType::FLOAT8,
        Type::Text | Type::Unknown | Type::Map(..) => WireType::TEXT,
        Type::Blob => WireType::BYTEA,
        Type::Date => WireType::DATE,
        Type::Time => WireType::TIME,
        Type::Timestamp | Type::TimestampNs => WireType::TIMESTAMP,
        Type::TimestampTz => WireType::TIMESTAMPTZ,
        Type::Interval => WireType::INTERVAL,
        Type::List(item) if !item.arrow().is_nested() => {
            let item = wire_type(item);
            WIRE_TYPES
                .into_iter()
                .find(|(one, ..)| *one == item)
                .map_or(WireType::JSON, |(_, array, _)| array)
        }
        Type::List(_) | Type::Struct(_) => WireType::JSON,
    }
}

/// PostgreSQL's `typmod`: the precision and the scale of a decimal.
pub fn type_modifier(of: &Type) -> i32 {
    if let Type::Decimal(precision, scale @ 0..) = of {
        (i32::from(*precision) << 16 | i32::from(*scale)) + 4
    } else {
        -1
    }
}

/// As `format_type` spells it.
pub fn wire_type_name(wire: &WireType) -> Option<String> {
    for (single, array, name) in WIRE_TYPES {
        if *wire == single {
            return Some(name.to_owned());
        }
        if *wire == array {
            return Some(format!("{name}[]"));
        }
    }
    None
}

/// The body of a `DataRow` for each row of a stored result. Each column comes with whether it is
/// wanted in binary.
pub fn wire_rows(batch: &RecordBatch, columns: &[(Column, bool)]) -> Result<Vec<BytesMut>> {
    let mut rows = vec![BytesMut::new(); batch.num_rows()];
    for (array, (column, is_binary)) in batch.columns().iter().zip(columns) {
        let array = to_canonical(array)?;
        let wire = wire_type(&column.of);
        let array: ArrayRef = match &column.of {
            // The file has them as text.
            Type::Interval => cast_array(&array, &column.of.arrow(), Dialect::DuckDb)?,
            Type::Map(..) => Arc::new(spell(&array, Dialect::DuckDb)),
            _ if wire == WireType::JSON => {
                let texts = json_values(&array)?.into_iter().enumerate();
                Arc::new(
                    texts
                        .map(|(row, text)| array.is_valid(row).then_some(text))
                        .collect::<StringViewArray>(),
                )
            }
            // PostgreSQL's timestamps end at microseconds.
            _ => cast_array(&array, &in_microseconds(array.data_type()), Dialect::DuckDb)?,
        };
        let array = if *is_binary || wire == WireType::BOOL {
            array
        } else {
            Arc::new(spell(&array, Dialect::Postgres))
        };
        for (index, row) in rows.iter_mut().enumerate() {
            match array.as_boolean_opt() {
                Some(flags) if !is_binary && flags.is_valid(index) => {
                    row.put_slice(if flags.value(index) {
                        b"\0\0\0\x01t"
                    } else {
                        b"\0\0\0\x01f"
                    })
                }
                _ => put_cell(row, &array, index, &column.of),
            }
        }
    }
    Ok(rows)
}

/// Writes a value's length, then its binary form.
fn put_cell(out: &mut BytesMut, array: &ArrayRef, row: usize, of: &Type) {
    macro_rules! get {
        ($ty:ty) => {
            array.as_primitive::<$ty>().value(row)
        };
    }
    out.put_i32(-1);
    if is_null(array, row) {
        return;
    }
    let start = out.len();
    match array.data_type() {
        DataType::Boolean => out.put_u8(array.as_boolean().value(row).into()),
        DataType::Int8 => out.put_i16(get!(Int8Type).into()),
        DataType::UInt8 => out.put_i16(get!(UInt8Type).into()),
        DataType::Int16 => out.put_i16(get!(Int16Type)),
        DataType::UInt16 => out.put_i32(get!(UInt16Type).into()),
        DataType::Int32 => out.put_i32(get!(Int32Type)),
        DataType::UInt32 => out.put_i64(get!(UInt32Type).into()),
        DataType::Int64 => out.put_i64(get!(Int64Type)),
        DataType::Float32 => out.put_f32(get!(Float32Type)),
        DataType::Float64 => out.put_f64(get!(Float64Type)),
        DataType::UInt64 | DataType::Decimal128(..) => {
            put_numeric(out, &value(array, row, Dialect::Postgres))
        }
        DataType::Utf8View => out.put_slice(array.as_string_view().value(row).as_bytes()),
        DataType::BinaryView => out.put_slice(array.as_binary_view().value(row)),
        DataType::Date32 => out.put_i32(match get!(Date32Type) {
            days if Date(days).is_finite() => days.saturating_sub(EPOCH_DAYS),
            1.. => i32::MAX,
            _ => i32::MIN,
        }),
        DataType::Time64(_) => out.put_i64(get!(Time64MicrosecondType)),
        DataType::Timestamp(..) => out.put_i64(match get!(TimestampMicrosecondType) {
            micros if Timestamp(micros).is_finite() => micros.saturating_sub(EPOCH_MICROS),
            1.. => i64::MAX,
            _ => i64::MIN,
        }),
        DataType::Interval(_) => {
            let SqlInterval {
                months,
                days,
                micros,
            } = get!(IntervalMonthDayNanoType).into();
            out.put_i64(micros);
            out.put_i32(days);
            out.put_i32(months);
        }
        _ => match (array.as_list_opt::<i32>(), of) {
            (Some(lists), Type::List(item)) => put_list(out, lists, row, item),
            _ => out.put_slice(value(array, row, Dialect::Postgres).as_bytes()),
        },
    }
    let length = (out.len() - start) as i32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

/// Writes a list as an array of one dimension, or of none if it is empty.
fn put_list(out: &mut BytesMut, lists: &ListArray, row: usize, item: &Type) {
    let items = lists.values();
    let count = lists.value_length(row);
    let has_null = elements(lists, row).any(|index| is_null(items, index));
    out.put_i32((count > 0).into());
    out.put_i32(has_null.into());
    out.put_i32(wire_type(item).oid() as i32);
    if count > 0 {
        out.put_i32(count);
        // The index of the first element.
        out.put_i32(1);
    }
    for index in elements(lists, row) {
        put_cell(out, items, index, item);
    }
}

/// Digits of base 10,000, lined up at the point.
fn put_numeric(out: &mut BytesMut, text: &str) {
    let size = text.trim_start_matches('-');
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    let before = whole.len().next_multiple_of(4);
    let after = fraction.len().next_multiple_of(4);
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let group = |digits: &[u8]| {
        digits
            .iter()
            .fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'))
    };
    let groups: Vec<u16> = padded.as_bytes().chunks(4).map(group).collect();
    let first = groups.iter().position(|group| *group != 0).unwrap_or(0);
    let groups = &groups[first
        ..groups
            .iter()
            .rposition(|group| *group != 0)
            .map_or(0, |last| last + 1)];
    out.put_u16(groups.len() as u16);
    out.put_i16((before / 4) as i16 - 1 - first as i16);
    out.put_u16(if size == text { 0 } else { NEGATIVE });
    out.put_u16(fraction.len() as u16);
    for group in groups {
        out.put_u16(*group);
    }
}

/// The text form of a value that a client sent in binary.
pub fn text_of_binary(bytes: &[u8], wire: &WireType) -> Result<String> {
    let mut rest = bytes;
    match read(&mut rest, wire) {
        Some(text) if rest.is_empty() => Ok(text),
        _ => Err(
            Error::invalid(format!("cannot read a binary parameter of the type {wire}"))
                .hint("send it as text"),
        ),
    }
}

fn read(rest: &mut &[u8], wire: &WireType) -> Option<String> {
    let spelled = |array: &dyn Array| value(&make_array(array.to_data()), 0, Dialect::Postgres);
    let hex = |bytes: &[u8]| {
        bytes
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    Some(match *wire {
        WireType::BOOL => (rest.try_get_u8().ok()? != 0).to_string(),
        WireType::INT2 => rest.try_get_i16().ok()?.to_string(),
        WireType::INT4 => rest.try_get_i32().ok()?.to_string(),
        WireType::OID => rest.try_get_u32().ok()?.to_string(),
        WireType::INT8 => rest.try_get_i64().ok()?.to_string(),
        WireType::FLOAT4 => spelled(&Float32Array::from(vec![rest.try_get_f32().ok()?])),
        WireType::FLOAT8 => spelled(&Float64Array::from(vec![rest.try_get_f64().ok()?])),
        WireType::NUMERIC => read_numeric(rest)?,
        WireType::TEXT
        | WireType::VARCHAR
        | WireType::BPCHAR
        | WireType::NAME
        | WireType::JSON
        | WireType::UNKNOWN => str::from_utf8(std::mem::take(rest)).ok()?.to_owned(),
        WireType::BYTEA => format!("\\x{}", hex(std::mem::take(rest))),
        WireType::UUID => {
            let parts = [4, 2, 2, 2, 6].map(|length| rest.split_off(..length).map(hex));
            parts.into_iter().collect::<Option<Vec<_>>>()?.join("-")
        }
        WireType::DATE => match rest.try_get_i32().ok()? {
            i32::MIN => "-infinity".to_owned(),
            days => spelled(&Date32Array::from(vec![days.saturating_add(EPOCH_DAYS)])),
        },
        WireType::TIME => spelled(&Time64MicrosecondArray::from(vec![
            rest.try_get_i64().ok()?,
        ])),
        WireType::TIMESTAMP | WireType::TIMESTAMPTZ => match rest.try_get_i64().ok()? {
            i64::MIN => "-infinity".to_owned(),
            micros => spelled(&TimestampMicrosecondArray::from(vec![
                micros.saturating_add(EPOCH_MICROS),
            ])),
        },
        WireType::INTERVAL => {
            let micros = rest.try_get_i64().ok()?;
            let days = rest.try_get_i32().ok()?;
            let months = rest.try_get_i32().ok()?;
            format!("{months} months {days} days {micros} microseconds")
        }
        _ => read_array(rest)?,
    })
}

fn read_numeric(rest: &mut &[u8]) -> Option<String> {
    let mut word = || rest.try_get_u16().ok();
    let count = word()?;
    let weight = i32::from(word()? as i16);
    let sign = word()?;
    let scale = usize::from(word()?);
    let groups = (0..count)
        .map(|_| word().filter(|group| *group < 10_000))
        .collect::<Option<Vec<_>>>()?;
    let digits = |power: i32| {
        format!(
            "{:04}",
            usize::try_from(weight - power)
                .ok()
                .and_then(|index| groups.get(index))
                .unwrap_or(&0)
        )
    };
    let whole: String = (0..=weight.max(0)).rev().map(digits).collect();
    let fraction: String = (1..=scale.div_ceil(4) as i32)
        .map(|place| digits(-place))
        .collect();
    let sign = match sign {
        0 => "",
        NEGATIVE => "-",
        _ => return None,
    };
    Some(
        format!("{sign}{whole}.{}", &fraction[..scale])
            .trim_end_matches('.')
            .to_owned(),
    )
}

/// Reads an array of one dimension.
fn read_array(rest: &mut &[u8]) -> Option<String> {
    let dimensions = rest.try_get_i32().ok()?;
    let _has_null = rest.try_get_i32().ok()?;
    let item = WireType::from_oid(rest.try_get_u32().ok()?)?;
    if item.name().starts_with('_') || dimensions > 1 {
        return None;
    }
    let mut count = 0;
    if dimensions == 1 {
        count = rest.try_get_i32().ok()?;
        let _first_index = rest.try_get_i32().ok()?;
    }
    let element = |_| match usize::try_from(rest.try_get_i32().ok()?) {
        Ok(length) => {
            let text = text_of_binary(rest.split_off(..length)?, &item).ok()?;
            Some(format!(
                "\"{}\"",
                text.replace('\\', "\\\\").replace('"', "\\\"")
            ))
        }
        Err(_) => Some("NULL".to_owned()),
    };
    Some(format!(
        "{{{}}}",
        (0..count)
            .map(element)
            .collect::<Option<Vec<_>>>()?
            .join(",")
    ))
}
