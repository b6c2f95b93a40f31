//! A key of any types as one number.
//!
//! The numbers are compared with those that earlier releases stored, so how they are made must
//! never change.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::Expr;
use twox_hash::XxHash64;

use super::{Kernel, KernelCall, external};
use crate::error::Result;

/// So many decimal digits always fit in 63 bits.
const MAX_DIGITS: usize = 18;

/// `combined_numbers` in a plan. Text is hashed, so a deleted mail address cannot be read from what
/// is stored.
pub fn key_digest(key: Vec<Expr>) -> Expr {
    Kernel::KeyDigest.apply(key, DataType::Int64)
}

pub fn run_key_digest(call: &KernelCall) -> datafusion::common::Result<ArrayRef> {
    let numbers = combined_numbers(&call.arrays()?).map_err(external)?;
    Ok(Arc::new(numbers))
}

/// One number for each row's key, or NULL if a part of the key is NULL.
pub fn combined_numbers(key: &[ArrayRef]) -> Result<Int64Array> {
    let mut combined = numbers(&key[0])?;
    for column in &key[1..] {
        let join = |first: i64, next| hash(0, &first.to_le_bytes()).wrapping_add(next);
        combined = arrow::compute::binary(&combined, &numbers(column)?, join)?;
    }
    Ok(combined)
}

pub fn numbers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(match values.data_type() {
        DataType::UInt64 => values
            .as_primitive::<arrow::datatypes::UInt64Type>()
            .unary(u64::cast_signed),
        other if other.is_integer() => cast(values, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .clone(),
        _ => cast(values, &DataType::Utf8View)?
            .as_string_view()
            .iter()
            .map(|text| text.map(text_as_number))
            .collect(),
    })
}

/// Hashes the text before its last digits, and adds those. So `C10` and `C11` stay neighbours,
/// which take little room.
fn text_as_number(text: &str) -> i64 {
    let digits = text
        .bytes()
        .rev()
        .take(MAX_DIGITS)
        .take_while(u8::is_ascii_digit)
        .count();
    let (prefix, number) = text.split_at(text.len() - digits);
    hash(digits as u64, prefix.as_bytes()).wrapping_add(number.parse().unwrap_or(0))
}

pub fn hash(seed: u64, bytes: &[u8]) -> i64 {
    XxHash64::oneshot(seed, bytes).cast_signed()
}
