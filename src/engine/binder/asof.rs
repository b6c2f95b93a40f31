//! DuckDB's ASOF JOIN: each right row holds from its own time until that of the next row with the same keys.

use std::sync::Arc;

use datafusion::functions_window::lead_lag::lead_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, SortExpr, Window, binary_expr, not};

use super::nodes::join;
use super::scope::column;
use super::{Planner, refuse};
use crate::error::{Error, Result};

/// The stem of the column that says until when a right row holds.
pub const UNTIL: &str = "until";

impl Planner<'_> {
    pub(super) fn asof_join(
        &self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        refuse(&[(!matches!(kind, JoinType::Inner | JoinType::Left), "an ASOF JOIN that is not INNER or LEFT")])?;
        let malformed =
            || Error::invalid("an ASOF JOIN needs one inequality between its sides, and otherwise only equalities");
        let reads = |expr: &Expr, side: &LogicalPlan| {
            expr.any_column_refs() && expr.column_refs().iter().all(|column| side.schema().has_column(column))
        };
        let (mut keys, mut bounds) = (Vec::new(), Vec::new());
        for test in split_conjunction(&condition) {
            let Expr::BinaryExpr(test) = test else { return Err(malformed()) };
            let (probe, op, time) = match (&*test.left, &*test.right) {
                (one, other) if reads(one, &left) && reads(other, &right) => (one, Some(test.op), other),
                (one, other) if reads(one, &right) && reads(other, &left) => (other, test.op.swap(), one),
                _ => return Err(malformed()),
            };
            match op {
                Some(Operator::Eq | Operator::IsNotDistinctFrom) => keys.push(time.clone()),
                Some(op @ (Operator::Gt | Operator::GtEq | Operator::Lt | Operator::LtEq)) => {
                    bounds.push((probe.clone(), op, time.clone()))
                }
                _ => return Err(malformed()),
            }
        }
        let [(probe, op, time)] = <[_; 1]>::try_from(bounds).map_err(|_| malformed())?;
        let (mut next, name) = (WindowFunction::new(lead_udwf(), vec![time.clone()]), self.fresh_name(UNTIL));
        next.params.partition_by = keys;
        next.params.order_by = vec![SortExpr::new(time, matches!(op, Operator::Gt | Operator::GtEq), false)];
        let right = LogicalPlan::Window(Window::try_new(vec![Expr::from(next).alias(&name)], Arc::new(right))?);
        join(left, right, kind, [condition, column(&name).is_null().or(not(binary_expr(probe, op, column(&name))))])
    }
}
