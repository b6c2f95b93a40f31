//! DuckDB's ASOF JOIN: each right row holds from its own time until that of the next row with the same keys.

use std::sync::Arc;

use datafusion::functions_window::lead_lag::lead_udwf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, SortExpr, Window, binary_expr, lit, not};

use crate::binder::nodes::{filter, join};
use crate::binder::scope::column;
use crate::binder::{Planner, refuse};
use crate::error::{Error, Result};

/// The stem of the column that says until when a right row holds.
pub const UNTIL: &str = "until";

impl Planner<'_> {
    pub fn asof_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        let reads = |expr: &Expr, side: &LogicalPlan| {
            expr.any_column_refs() && expr.column_refs().iter().all(|column| side.schema().has_column(column))
        };
        let mut keys = Vec::new();
        let mut bound = None;
        let mut of_right = Vec::new();
        let mut of_both = false;
        for test in split_conjunction(&condition) {
            let sides = match test {
                Expr::BinaryExpr(test) if reads(&test.left, &left) && reads(&test.right, &right) => {
                    Some((&*test.left, test.op, &*test.right))
                }
                Expr::BinaryExpr(test) if reads(&test.left, &right) && reads(&test.right, &left) => {
                    test.op.swap().map(|op| (&*test.right, op, &*test.left))
                }
                _ => None,
            };
            match sides {
                Some((_, Operator::Eq | Operator::IsNotDistinctFrom, key)) => keys.push(key.clone()),
                Some((probe, op @ (Operator::Gt | Operator::GtEq | Operator::Lt | Operator::LtEq), time)) => {
                    if bound.replace((probe.clone(), op, time.clone())).is_some() {
                        return Err(Error::invalid("an ASOF JOIN takes only one inequality between its sides"));
                    }
                }
                _ if reads(test, &right) => of_right.push(test.clone()),
                _ => of_both |= test.any_column_refs() && !reads(test, &left),
            }
        }
        let (probe, op, time) =
            bound.ok_or_else(|| Error::invalid("an ASOF JOIN needs an inequality between its sides"))?;
        let looks_back = matches!(op, Operator::Gt | Operator::GtEq);
        if of_both {
            return self.nearest_match(left, right, kind, condition, SortExpr::new(time, !looks_back, false));
        }
        // A right row that cannot match ends no other's time.
        keys.extend(conjunction(of_right).map(Expr::is_true));
        let mut next = WindowFunction::new(lead_udwf(), vec![time.clone()]);
        let name = self.fresh_name(UNTIL);
        next.params.partition_by = keys;
        next.params.order_by = vec![SortExpr::new(time, looks_back, false)];
        let right = LogicalPlan::Window(Window::try_new(vec![Expr::from(next).alias(&name)], Arc::new(right))?);
        join(left, right, kind, [condition, column(&name).is_null().or(not(binary_expr(probe, op, column(&name))))])
    }

    /// With a further test of both sides, any right row may be the nearest that passes.
    fn nearest_match(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        condition: Expr,
        nearest_first: SortExpr,
    ) -> Result<LogicalPlan> {
        if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            return join(left, right, kind, [condition]);
        }
        refuse(&[(
            matches!(kind, JoinType::Right | JoinType::Full),
            "a RIGHT or FULL ASOF JOIN with a further test of both sides",
        )])?;
        let (left, number) = self.ranked(left, row_number_udwf(), Vec::new(), Vec::new())?;
        let pairs = join(left, right, kind, [condition])?;
        let (ranked, position) = self.ranked(pairs, row_number_udwf(), vec![number], vec![nearest_first])?;
        filter(ranked, [position.eq(lit(1_u64))])
    }
}
