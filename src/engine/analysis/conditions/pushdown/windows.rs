//! Carries tests through window functions, which read other rows than their own.

use datafusion::logical_expr::{
    Expr, LogicalPlan, Window, WindowFrameBound, WindowFunctionDefinition,
};

use super::{Pushdown, RowFilter};
use crate::binder::{UNTIL, stem_of};
use crate::engine::analysis::conditions::bounds::{BoundSide, is_only_about};
use crate::engine::analysis::plans::{columns_of, origin};

/// Window functions that see no row after the end of their frame.
const WITHIN_FRAME: [&str; 7] = [
    "lag",
    "row_number",
    "rank",
    "dense_rank",
    "first_value",
    "last_value",
    "nth_value",
];

impl Pushdown<'_> {
    /// A condition on the partition passes. So does an upper bound, where rows only look back along
    /// it.
    pub(super) fn window(&self, window: &Window, wanted: &RowFilter) -> RowFilter {
        let values = [&columns_of(&window.input)[..], &window.window_expr].concat();
        let asked = wanted.through(&window.schema, &values);
        let mut below = RowFilter {
            tests: Vec::new(),
            timed: asked.timed,
        };
        for test in asked.tests {
            let traced = origin(&test, &window.input);
            let is_on_partition = |function: &Expr| {
                let Expr::WindowFunction(call) = function.clone().unalias() else {
                    return false;
                };
                call.params
                    .partition_by
                    .iter()
                    .any(|key| is_only_about(&traced, &origin(key, &window.input)))
            };
            if window.window_expr.iter().all(is_on_partition) {
                below.tests.push(test);
                continue;
            }
            below.block(&test);
            let passes = |function: &Expr| {
                is_on_partition(function) || looks_back(function, &traced, &window.input)
            };
            if window.window_expr.iter().all(passes) {
                below.tests.extend(self.time.half(&test, BoundSide::Upper));
            }
        }
        below
    }
}

/// Whether `function` sees no row that comes after its own in the column that `test` reads.
fn looks_back(function: &Expr, test: &Expr, input: &LogicalPlan) -> bool {
    let Expr::WindowFunction(call) = function.clone().unalias() else {
        return false;
    };
    let Some(order) = call.params.order_by.first().filter(|order| order.asc) else {
        return false;
    };
    let stays_in_frame = match &call.fun {
        WindowFunctionDefinition::AggregateUDF(_) => true,
        WindowFunctionDefinition::WindowUDF(function) => WITHIN_FRAME.contains(&function.name()),
    };
    let ends_here = !matches!(
        call.params.window_frame.end_bound,
        WindowFrameBound::Following(_)
    );
    // ASOF JOIN looks at the next row only to tell until when this one holds.
    let is_asof = matches!(function, Expr::Alias(alias) if stem_of(&alias.name) == UNTIL);
    (is_asof || (stays_in_frame && ends_here))
        && origin(&order.expr, input).column_refs() == test.column_refs()
}
