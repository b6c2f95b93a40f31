//! Text that does not compare by its bytes: the labels of an ENUM, and collations.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;

use super::kernel::{apply, failure};
use super::rows::{Output, read};
use super::strings::strip_accents;
use super::types::TEXT;
use crate::model::{Collation, Subtype};

fn positions(labels: &[String]) -> HashMap<String, i32> {
    labels.iter().cloned().zip(0..).collect()
}

/// Each label's position, from 0.
pub fn code(value: Expr, labels: &Arc<[String]>) -> Expr {
    let positions = positions(labels);
    apply(format!("code in {}", Subtype::Enum(labels.clone())), vec![value], DataType::Int32, move |call| {
        i32::collect(call.rows, &mut |row| {
            Ok(read::<&str>(&call.args[0], row).and_then(|label| positions.get(label).copied()))
        })
    })
}

/// Text that is no label is an error if `strict`, and otherwise NULL.
pub fn checked(value: Expr, labels: &Arc<[String]>, strict: bool) -> Expr {
    let (positions, ty) = (positions(labels), Subtype::Enum(labels.clone()));
    apply(format!("{}as {ty}", if strict { "" } else { "try " }), vec![value], TEXT, move |call| {
        <&str>::collect(call.rows, &mut |row| match read::<&str>(&call.args[0], row) {
            Some(text) if strict && !positions.contains_key(text) => {
                Err(failure(format!("cannot convert '{text}' to {ty}")))
            }
            text => Ok(text.filter(|text| positions.contains_key(*text))),
        })
    })
}

/// Text whose bytes compare as `value` does under the collation.
pub fn collation_key(value: Expr, collation: Collation) -> Expr {
    apply(format!("key for {}", Subtype::Collated(collation)), vec![value], TEXT, move |call| {
        String::collect(call.rows, &mut |row| {
            let Some(text) = read::<&str>(&call.args[0], row) else { return Ok(None) };
            let text = if collation.ignores_accents { strip_accents(text)? } else { text.to_owned() };
            Ok(Some(if collation.ignores_case { text.chars().flat_map(char::to_lowercase).collect() } else { text }))
        })
    })
}
