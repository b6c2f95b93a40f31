//! `hash`, with the values of DuckDB 1.5: people split and key their rows by them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, UInt64Array};
use arrow::datatypes::*;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use crate::functions::cast::to_text::is_null;
use crate::functions::kernel::{Kernel, KernelCall};
use crate::functions::scalar::elements;
use crate::functions::time::calendar::{DAY, SqlInterval};
use crate::functions::types::{HUGEINT, TIMESTAMP_NS};

const NULL_HASH: u64 = 0xbf58_476d_1ce4_e5b9;
const MULTIPLIER: u64 = 0xd6e8_feb8_6659_fd93;
const TEXT_SEED: u64 = 0xe17a_1465;
const LENGTH_MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

/// The arguments, and the elements and fields inside them, are hashed one after the other.
pub fn hash(values: Vec<Expr>) -> Expr {
    Kernel::Hash.apply(values, DataType::UInt64)
}

pub fn run_hash(call: &KernelCall) -> Result<ArrayRef> {
    let hash_row = |row| {
        call.args
            .iter()
            .fold(None, |so_far, arg| add(so_far, &arg.values, arg.index(row)))
    };
    Ok(Arc::new(UInt64Array::from_iter_values(
        (0..call.rows).map(|row| hash_row(row).unwrap_or(NULL_HASH)),
    )))
}

/// What DuckDB hashes for a UUID: its 128 bits, with the first flipped.
pub fn uuid_number(uuid: Expr) -> Expr {
    Kernel::UuidAsNumber.apply(vec![uuid], HUGEINT)
}

pub fn run_uuid_number(call: &KernelCall) -> Result<ArrayRef> {
    let number = |text: &str| {
        u128::from_str_radix(&text.replace('-', ""), 16)
            .ok()
            .map(|bits| (bits ^ 1 << 127) as i128)
    };
    let numbers: Decimal128Array = call.args[0]
        .values
        .as_string_view()
        .iter()
        .map(|text| number(text?))
        .collect();
    Ok(Arc::new(numbers.with_data_type(HUGEINT)))
}

/// A hash as a number from 0 up to 1.
pub fn fraction(hash: Expr) -> Expr {
    Kernel::HashAsFraction.apply(vec![hash], DataType::Float64)
}

pub fn run_fraction(call: &KernelCall) -> Result<ArrayRef> {
    let fraction = |hash: u64| (hash >> 11) as f64 / (1_u64 << 53) as f64;
    Ok(Arc::new(
        call.args[0]
            .values
            .as_primitive::<UInt64Type>()
            .unary::<_, Float64Type>(fraction),
    ))
}

fn fold_halves(bits: u64) -> u64 {
    bits ^ (bits >> 32)
}

fn step(bits: u64) -> u64 {
    fold_halves(bits).wrapping_mul(MULTIPLIER)
}

fn scramble(bits: u64) -> u64 {
    fold_halves(step(step(bits)))
}

/// Combines the hash so far with that of one more value.
fn add(so_far: Option<u64>, values: &ArrayRef, row: usize) -> Option<u64> {
    let absent = is_null(values, row);
    let combine = |so_far: Option<u64>, hash: u64| Some(so_far.map_or(0, step) ^ hash);
    match values.data_type() {
        DataType::Struct(fields) if absent => fields
            .iter()
            .fold(so_far, |so_far, _| combine(so_far, NULL_HASH)),
        DataType::Struct(_) => values
            .as_struct()
            .columns()
            .iter()
            .fold(so_far, |so_far, field| add(so_far, field, row)),
        DataType::List(_) | DataType::Map(..) if absent => so_far.or(Some(NULL_HASH)),
        DataType::List(_) | DataType::Map(..) => {
            let (items, range): (ArrayRef, _) = match values.as_map_opt() {
                Some(maps) => (
                    Arc::new(maps.value(row)),
                    0..maps.value_length(row) as usize,
                ),
                None => (
                    values.as_list::<i32>().values().clone(),
                    elements(values.as_list(), row),
                ),
            };
            let hashes = range.map(|item| add(None, &items, item).unwrap_or(NULL_HASH));
            hashes.fold(so_far, combine).or(Some(NULL_HASH))
        }
        _ => combine(
            so_far,
            if absent {
                NULL_HASH
            } else {
                hash_scalar(values, row)
            },
        ),
    }
}

fn hash_scalar(values: &ArrayRef, row: usize) -> u64 {
    macro_rules! get {
        ($ty:ty) => {
            values.as_primitive::<$ty>().value(row)
        };
    }
    let narrow = |number: i32| scramble(u64::from(number as u32));
    let wide = |number: i64| scramble(number as u64);
    match values.data_type() {
        DataType::Boolean => narrow(values.as_boolean().value(row).into()),
        DataType::Int8 => narrow(get!(Int8Type).into()),
        DataType::Int16 => narrow(get!(Int16Type).into()),
        DataType::Int32 => narrow(get!(Int32Type)),
        DataType::Date32 => narrow(get!(Date32Type)),
        DataType::UInt8 => scramble(get!(UInt8Type).into()),
        DataType::UInt16 => scramble(get!(UInt16Type).into()),
        DataType::UInt32 => scramble(get!(UInt32Type).into()),
        DataType::UInt64 => scramble(get!(UInt64Type)),
        DataType::Int64 => wide(get!(Int64Type)),
        DataType::Time64(_) => wide(get!(Time64MicrosecondType)),
        &TIMESTAMP_NS => wide(get!(TimestampNanosecondType)),
        DataType::Timestamp(..) => wide(get!(TimestampMicrosecondType)),
        // Adding 0.0 makes a negative zero positive.
        DataType::Float32 => {
            let value = get!(Float32Type);
            let normal = if value.is_nan() {
                f32::NAN
            } else {
                value + 0.0
            };
            scramble(normal.to_bits().into())
        }
        DataType::Float64 => {
            let value = get!(Float64Type);
            let normal = if value.is_nan() {
                f64::NAN
            } else {
                value + 0.0
            };
            scramble(normal.to_bits())
        }
        // A decimal is hashed as the integer that its precision needs.
        DataType::Decimal128(..=9, _) => narrow(get!(Decimal128Type) as i32),
        DataType::Decimal128(..=18, _) => wide(get!(Decimal128Type) as i64),
        DataType::Decimal128(..) => {
            wide(get!(Decimal128Type) as i64) ^ wide((get!(Decimal128Type) >> 64) as i64)
        }
        DataType::Interval(_) => {
            let length = SqlInterval::from(get!(IntervalMonthDayNanoType)).length();
            let day = i128::from(DAY);
            let days = length.div_euclid(day);
            let micros = length.rem_euclid(day);
            wide(days.div_euclid(30) as i64)
                ^ wide(days.rem_euclid(30) as i64)
                ^ wide(micros as i64)
        }
        DataType::BinaryView => hash_bytes(values.as_binary_view().value(row)),
        _ => hash_bytes(
            values
                .as_string_view_opt()
                .map_or("", |texts| texts.value(row))
                .as_bytes(),
        ),
    }
}

fn hash_bytes(bytes: &[u8]) -> u64 {
    let words = bytes.chunks(8).map(|chunk| {
        chunk
            .iter()
            .rev()
            .fold(0, |word, byte| word << 8 | u64::from(*byte))
    });
    let seed = TEXT_SEED ^ (bytes.len() as u64).wrapping_mul(LENGTH_MULTIPLIER);
    scramble(words.fold(seed, |so_far, word| {
        (so_far ^ word).wrapping_mul(MULTIPLIER)
    }))
}
