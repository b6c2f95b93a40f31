//! Turns `(a.k = b.k AND x) OR (a.k = b.k AND y)` into `a.k = b.k AND (x OR y)`.
//!
//! DataFusion does that too, but not once `keep_tests_apart` has hidden a side of the OR. The join
//! would then have no key, and compare every pair of rows.

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::binder::may_fail;

pub fn factor_out(expr: Expr) -> Transformed<Expr> {
    let (left, right) = match expr {
        Expr::BinaryExpr(either) if either.op == Operator::Or => (*either.left, *either.right),
        other => return Transformed::no(other),
    };
    let keys = common_keys(&left, &right);
    if keys.is_empty() {
        return Transformed::no(left.or(right));
    }
    let without_keys = |side: Expr| {
        let mut tests = split_conjunction_owned(side);
        tests.retain(|test| !keys.iter().any(|key| is_same_key(key, test)));
        conjunction(tests)
    };
    // A side that holds nothing but the keys is true wherever they are.
    let rest = without_keys(left).zip(without_keys(right));
    let rest = rest.map(|(left, right)| left.or(right));
    Transformed::yes(conjunction(keys.into_iter().chain(rest)).unwrap_or_default())
}

fn common_keys(left: &Expr, right: &Expr) -> Vec<Expr> {
    let on_the_right = split_conjunction(right);
    let mut keys = Vec::new();
    for (position, test) in split_conjunction(left).into_iter().enumerate() {
        let is_common = on_the_right.iter().any(|other| is_same_key(test, other));
        // What may fail must not pass a test that protects it.
        if is_common && !test.is_volatile() && (position == keys.len() || !may_fail(test)) {
            keys.push(test.clone());
        }
    }
    keys
}

fn is_same_key(one: &Expr, other: &Expr) -> bool {
    let (Some((left, right)), Some(other)) = (key_sides(one), key_sides(other)) else {
        return false;
    };
    other == (left, right) || other == (right, left)
}

/// The sides of an equality, if both read columns.
fn key_sides(test: &Expr) -> Option<(&Expr, &Expr)> {
    match test {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Eq,
            right,
        }) if left.any_column_refs() && right.any_column_refs() => Some((left, right)),
        _ => None,
    }
}
