//! Values that are equal in SQL though their bytes differ, as `1 day` and `24 hours` are, or that have their own order.

use arrow::datatypes::DataType;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::Planner;
use super::nodes::{all_columns, distinct, filter, project};
use super::scope::{Kind, Named, Typed};
use crate::engine::functions::dates::interval_length;
use crate::engine::functions::labels;
use crate::engine::functions::types::{HUGEINT, INTERVAL, TEXT};
use crate::error::Result;

/// Whether values that differ in Arrow can be equal in SQL.
pub fn is_loose(value: &Typed) -> bool {
    value.ty == INTERVAL || value.ty == TEXT && matches!(value.kind, Kind::Collated(_))
}

pub fn has_own_order(value: &Typed) -> bool {
    is_loose(value) || value.ty == TEXT && matches!(value.kind, Kind::Enum(_))
}

/// A value whose order in Arrow is the order of `value` in SQL.
pub fn sortable(value: Typed) -> Typed {
    match (&value.ty, &value.kind) {
        (&INTERVAL, _) => Typed::new(interval_length(value.expr), HUGEINT),
        (&TEXT, Kind::Enum(labels)) => Typed::new(labels::code(value.expr, labels), DataType::Int32),
        (&TEXT, Kind::Collated(collation)) => Typed::new(labels::collation_key(value.expr, *collation), TEXT),
        _ => value,
    }
}

/// What is equal in Arrow where `value` is in SQL.
pub fn equality_key(value: Typed) -> Expr {
    if is_loose(&value) { sortable(value).expr } else { value.expr }
}

/// The key of each of the plan's fields, which are of the types and kinds of `columns`.
pub fn row_key(plan: &LogicalPlan, columns: &[Named]) -> Vec<Expr> {
    all_columns(plan).into_iter().zip(columns).map(|(field, column)| equality_key(column.value.like(field))).collect()
}

impl Planner<'_> {
    pub(super) fn distinct_rows(&mut self, plan: LogicalPlan, columns: &[Named]) -> Result<LogicalPlan> {
        if !columns.iter().any(|column| is_loose(&column.value)) {
            return Ok(distinct(plan));
        }
        let (kept, key) = (all_columns(&plan), row_key(&plan, columns));
        let (ranked, position) = self.ranked(plan, row_number_udwf(), key, Vec::new())?;
        project(filter(ranked, [position.eq(lit(1_u64))])?, kept)
    }
}
