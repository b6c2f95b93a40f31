//! Keys for values that SQL compares otherwise than Arrow does: `1 day` equals `24 hours`, and an
//! ENUM sorts by its labels' order.

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::binder::StatementBinder;
use crate::binder::nodes::{all_columns, distinct, filter, project};
use crate::binder::scope::{NamedExpr, TypedExpr};
use crate::error::Result;
use crate::functions::nested::sort_keys;
use crate::functions::time::dates::interval_length;
use crate::functions::types::{HUGEINT, INTERVAL};

/// Whether values that differ in Arrow can be equal in SQL.
pub fn needs_equality_key(value: &TypedExpr) -> bool {
    sort_keys::needs_key(&value.ty, &value.kind.subtype(), false)
}

/// Whether SQL orders such values otherwise than Arrow does.
pub fn needs_sort_key(value: &TypedExpr) -> bool {
    sort_keys::needs_key(&value.ty, &value.kind.subtype(), true)
}

/// A value whose order in Arrow is the order of `value` in SQL.
pub fn sortable(value: TypedExpr) -> TypedExpr {
    if value.ty == INTERVAL {
        return TypedExpr::new(interval_length(value.expr), HUGEINT);
    }
    if !needs_sort_key(&value) {
        return value;
    }
    let (key, ty) = sort_keys::sort_key(value.expr, &value.ty, value.kind.subtype());
    TypedExpr::new(key, ty)
}

/// A key that is equal in Arrow wherever `value` is equal in SQL.
pub fn equality_key(value: TypedExpr) -> Expr {
    if needs_equality_key(&value) {
        sortable(value).expr
    } else {
        value.expr
    }
}

/// The key of each of the plan's fields, which are of the types and kinds of `columns`.
pub fn row_key(plan: &LogicalPlan, columns: &[NamedExpr]) -> Vec<Expr> {
    all_columns(plan)
        .into_iter()
        .zip(columns)
        .map(|(field, column)| equality_key(column.value.with_expr(field)))
        .collect()
}

impl StatementBinder<'_> {
    pub fn distinct_rows(
        &mut self,
        plan: LogicalPlan,
        columns: &[NamedExpr],
    ) -> Result<LogicalPlan> {
        if !columns
            .iter()
            .any(|column| needs_equality_key(&column.value))
        {
            return Ok(distinct(plan));
        }
        let kept = all_columns(&plan);
        let key = row_key(&plan, columns);
        let (ranked, position) = self.add_ranking(plan, row_number_udwf(), key, Vec::new())?;
        project(filter(ranked, [position.eq(lit(1_u64))])?, kept)
    }
}
