//! DuckDB's ASOF JOIN: each right row holds from its own time until that of the next row with the
//! same keys.

use std::sync::Arc;

use datafusion::functions_window::lead_lag::lead_udwf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, Operator, SortExpr, Window, binary_expr, lit, not,
};

use crate::binder::nodes::{filter, join};
use crate::binder::scope::column;
use crate::binder::{StatementBinder, refuse};
use crate::error::{Error, Result};

/// The stem of the column that says until when a right row holds.
pub const UNTIL: &str = "until";

/// The ON of an ASOF JOIN, taken apart. Its one inequality is `probe op time`, with the left side's
/// value first.
struct AsOfCondition {
    /// The right side of each equality.
    keys: Vec<Expr>,
    probe: Expr,
    op: Operator,
    time: Expr,
    /// The tests that read only the right side.
    right_filters: Vec<Expr>,
    has_other_test_of_both: bool,
}

impl AsOfCondition {
    fn new(condition: &Expr, left: &LogicalPlan, right: &LogicalPlan) -> Result<Self> {
        let reads_only = |expr: &Expr, side: &LogicalPlan| {
            expr.any_column_refs()
                && expr
                    .column_refs()
                    .iter()
                    .all(|column| side.schema().has_column(column))
        };
        let mut keys = Vec::new();
        let mut inequality = None;
        let mut right_filters = Vec::new();
        let mut has_other_test_of_both = false;
        for test in split_conjunction(condition) {
            let sides = match test {
                Expr::BinaryExpr(test)
                    if reads_only(&test.left, left) && reads_only(&test.right, right) =>
                {
                    Some((&*test.left, test.op, &*test.right))
                }
                Expr::BinaryExpr(test)
                    if reads_only(&test.left, right) && reads_only(&test.right, left) =>
                {
                    test.op.swap().map(|op| (&*test.right, op, &*test.left))
                }
                _ => None,
            };
            match sides {
                Some((_, Operator::Eq | Operator::IsNotDistinctFrom, key)) => {
                    keys.push(key.clone())
                }
                Some((
                    probe,
                    op @ (Operator::Gt | Operator::GtEq | Operator::Lt | Operator::LtEq),
                    time,
                )) => {
                    if inequality.is_some() {
                        return Err(Error::invalid(
                            "an ASOF JOIN takes only one inequality between its sides",
                        ));
                    }
                    inequality = Some((probe.clone(), op, time.clone()));
                }
                _ if reads_only(test, right) => right_filters.push(test.clone()),
                _ => has_other_test_of_both |= test.any_column_refs() && !reads_only(test, left),
            }
        }
        let Some((probe, op, time)) = inequality else {
            return Err(Error::invalid(
                "an ASOF JOIN needs an inequality between its sides",
            ));
        };
        Ok(Self {
            keys,
            probe,
            op,
            time,
            right_filters,
            has_other_test_of_both,
        })
    }
}

impl StatementBinder<'_> {
    pub fn asof_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        let AsOfCondition {
            mut keys,
            probe,
            op,
            time,
            right_filters,
            has_other_test_of_both,
        } = AsOfCondition::new(&condition, &left, &right)?;
        let looks_back = matches!(op, Operator::Gt | Operator::GtEq);
        if has_other_test_of_both {
            return self.nearest_match(
                left,
                right,
                kind,
                condition,
                SortExpr::new(time, !looks_back, false),
            );
        }
        // A right row that cannot match must not end the time of one that can.
        keys.extend(conjunction(right_filters).map(Expr::is_true));
        let mut next = WindowFunction::new(lead_udwf(), vec![time.clone()]);
        let name = self.fresh_name(UNTIL);
        next.params.partition_by = keys;
        next.params.order_by = vec![SortExpr::new(time, looks_back, false)];
        let right = LogicalPlan::Window(Window::try_new(
            vec![Expr::from(next).alias(&name)],
            Arc::new(right),
        )?);
        let is_nearest = column(&name)
            .is_null()
            .or(not(binary_expr(probe, op, column(&name))));
        join(left, right, kind, [condition, is_nearest])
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
        let (left, number) = self.add_ranking(left, row_number_udwf(), Vec::new(), Vec::new())?;
        let pairs = join(left, right, kind, [condition])?;
        let (ranked, position) =
            self.add_ranking(pairs, row_number_udwf(), vec![number], vec![nearest_first])?;
        filter(ranked, [position.eq(lit(1_u64))])
    }
}
