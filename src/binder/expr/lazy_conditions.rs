//! Conditions in which a part that may fail is computed only for the rows that need it.

use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit};

use crate::binder::nodes::contains;

pub fn may_fail(expr: &Expr) -> bool {
    contains(expr, |expr| match expr {
        Expr::BinaryExpr(both) => matches!(both.op, Operator::Divide | Operator::Modulo),
        other => matches!(other, Expr::ScalarFunction(_)),
    })
}

/// `CASE TRUE WHEN ...`, which DataFusion does not turn back into AND and OR as it does another
/// CASE of booleans.
pub fn lazy_case(
    branches: impl IntoIterator<Item = (Expr, Expr)>,
    otherwise: Option<Expr>,
) -> Expr {
    let branches = branches
        .into_iter()
        .map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(
        Some(Box::new(lit(true))),
        branches.collect(),
        otherwise.map(Box::new),
    ))
}

/// Makes AND and OR skip a right side that may fail. Only for a condition where NULL counts as
/// false, as in WHEN.
#[recursive::recursive]
pub fn guarded(test: Expr) -> Expr {
    let Expr::BinaryExpr(both) = test else {
        return test;
    };
    let right_may_fail = || may_fail(&both.right);
    match both.op {
        Operator::And if right_may_fail() => {
            lazy_case([(guarded(*both.left), guarded(*both.right))], None)
        }
        Operator::Or if right_may_fail() => lazy_case(
            [(guarded(*both.left), lit(true))],
            Some(guarded(*both.right)),
        ),
        Operator::And | Operator::Or => binary_expr(guarded(*both.left), both.op, *both.right),
        _ => Expr::BinaryExpr(both),
    }
}
