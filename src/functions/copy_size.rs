//! How much memory a copy of some values takes. Texts are views, which share their bytes; lists are
//! copied whole.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::query_limits::allow_value;

const VIEW_BYTES: usize = 16;

pub fn has_lists(ty: &DataType) -> bool {
    match ty {
        DataType::List(_) | DataType::Map(..) => true,
        DataType::Struct(fields) => fields.iter().any(|field| has_lists(field.data_type())),
        _ => false,
    }
}

/// The bytes that a copy of these rows takes.
pub fn bytes_in(values: &dyn Array, rows: Range<usize>) -> usize {
    let inside = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match values.data_type() {
        DataType::List(_) => bytes_in(
            values.as_list::<i32>().values(),
            inside(values.as_list::<i32>().value_offsets()),
        ),
        DataType::Map(..) => bytes_in(
            values.as_map().entries(),
            inside(values.as_map().value_offsets()),
        ),
        DataType::Struct(_) => values
            .as_struct()
            .columns()
            .iter()
            .map(|field| bytes_in(field, rows.clone()))
            .sum(),
        ty => rows.len() * ty.primitive_width().unwrap_or(VIEW_BYTES),
    }
}

/// Arrow's `take`, if the result is within the limit.
pub fn take_within_limit(values: &ArrayRef, positions: &UInt64Array) -> Result<ArrayRef> {
    if has_lists(values.data_type()) {
        allow_value(
            positions
                .iter()
                .flatten()
                .map(|at| bytes_in(values, at as usize..at as usize + 1))
                .sum(),
        )?;
    }
    Ok(take(values, positions, None)?)
}
