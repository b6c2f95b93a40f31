//! Values that do not compare by their bytes: the labels of an ENUM, collated text, intervals and
//! floats, at any depth.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::datatypes::{DataType, Decimal128Type, Field, IntervalMonthDayNanoType};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use crate::functions::cast::subtypes::map_leaves;
use crate::functions::kernel::{Kernel, KernelCall, cannot_convert};
use crate::functions::numbers::floats::normalized;
use crate::functions::scalar::{ScalarOutput, read};
use crate::functions::text::strings::strip_accents;
use crate::functions::time::calendar::SqlInterval;
use crate::functions::types::{HUGEINT, TEXT};
use crate::model::Subtype;

pub fn positions(labels: &[String]) -> HashMap<String, i32> {
    labels.iter().cloned().zip(0..).collect()
}

/// Text that is no label is an error if `strict`, and otherwise NULL.
pub fn checked(value: Expr, labels: &Arc<[String]>, strict: bool) -> Expr {
    Kernel::AsEnum {
        labels: labels.clone(),
        strict,
    }
    .apply(vec![value], TEXT)
}

pub fn run_checked(call: &KernelCall, labels: Arc<[String]>, strict: bool) -> Result<ArrayRef> {
    let positions = positions(&labels);
    let ty = Subtype::Enum(labels);
    <&str>::collect(
        call.rows,
        &mut |row| match read::<&str>(&call.args[0], row) {
            Some(text) if strict && !positions.contains_key(text) => {
                Err(cannot_convert(format!("cannot convert '{text}' to {ty}")))
            }
            text => Ok(text.filter(|text| positions.contains_key(*text))),
        },
    )
}

/// Whether the type holds values that are equal though their bytes differ or, if `or_order`, that
/// sort in their own way.
pub fn needs_key(ty: &DataType, subtype: &Subtype, or_order: bool) -> bool {
    // DataFusion equates the two zeros of a float only at the top.
    let within = |part: &Field, subtype| {
        part.data_type().is_floating() || needs_key(part.data_type(), subtype, or_order)
    };
    match (ty, subtype) {
        (DataType::Interval(_), _) | (DataType::Utf8View, Subtype::Collated(_)) => true,
        (DataType::Utf8View, Subtype::Enum(_)) => or_order,
        (DataType::List(item) | DataType::Map(item, _), _) => within(item, subtype),
        (DataType::Struct(fields), _) => fields
            .iter()
            .enumerate()
            .any(|(index, field)| within(field, subtype.field(index))),
        _ => false,
    }
}

/// A value that compares in Arrow as `value` does in SQL, and its type. That of a label is its
/// position from 0.
pub fn sort_key(value: Expr, ty: &DataType, subtype: Subtype) -> (Expr, DataType) {
    let ty = keys(&new_empty_array(ty), &subtype)
        .map_or_else(|_| ty.clone(), |keys| keys.data_type().clone());
    (
        Kernel::SortKey { subtype }.apply(vec![value], ty.clone()),
        ty,
    )
}

pub fn run_sort_key(call: &KernelCall, subtype: Subtype) -> Result<ArrayRef> {
    keys(&call.args[0].values, &subtype)
}

/// The keys of `sort_key`, computed.
pub fn keys(values: &ArrayRef, subtype: &Subtype) -> Result<ArrayRef> {
    map_leaves(values, subtype, &leaf_keys)
}

fn leaf_keys(values: &ArrayRef, subtype: &Subtype) -> Result<ArrayRef> {
    let text = |row| {
        values
            .is_valid(row)
            .then(|| values.as_string_view().value(row))
    };
    match (values.data_type(), subtype) {
        (DataType::Utf8View, Subtype::Enum(labels)) => {
            let positions = positions(labels);
            i32::collect(values.len(), &mut |row| {
                Ok(text(row).and_then(|label| positions.get(label).copied()))
            })
        }
        (DataType::Utf8View, Subtype::Collated(collation)) => {
            String::collect(values.len(), &mut |row| {
                let Some(text) = text(row) else {
                    return Ok(None);
                };
                let text = if collation.ignores_accents {
                    strip_accents(text)?
                } else {
                    text.to_owned()
                };
                Ok(Some(if collation.ignores_case {
                    text.chars().flat_map(char::to_lowercase).collect()
                } else {
                    text
                }))
            })
        }
        (DataType::Interval(_), _) => {
            let spans = values.as_primitive::<IntervalMonthDayNanoType>();
            Ok(Arc::new(
                spans
                    .unary::<_, Decimal128Type>(|span| SqlInterval::from(span).length())
                    .with_data_type(HUGEINT),
            ))
        }
        _ => Ok(normalized(values)),
    }
}
