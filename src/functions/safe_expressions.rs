//! Rewrites the expressions that DataFusion simplifies or evaluates wrongly.
//!
//! `engine/optimizer/guards/expressions.rs` applies these to plans, and says what each prevents.
//! They stand here because the body of a lambda runs outside any plan.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr};

use super::kernel::{Kernel, hidden};
use super::numbers::floats::WITHOUT_NEGATIVE_ZERO;

/// Applies all of these rewrites, to an expression that runs outside a plan.
pub fn mend_expression(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let mend = |part| {
        let part = apart(part, schema)?.transform_data(|part| with_equal_zeros(part, schema))?;
        part.transform_data(|part| with_hidden_items(part, schema))
    };
    Ok(expr.transform_up(mend)?.data)
}

/// Hides one side of an XOR, AND or OR that DataFusion would wrongly merge with the other.
pub fn apart(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_xor =
        |part: &Expr| matches!(part, Expr::BinaryExpr(inner) if inner.op == Operator::BitwiseXor);
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expr else {
        return Ok(Transformed::no(expr));
    };
    let are_merged = || {
        let on_the_right = values_tested_in_lists(right);
        !on_the_right.is_empty() && !on_the_right.is_disjoint(&values_tested_in_lists(left))
    };
    let (left, right) = match op {
        Operator::BitwiseXor if is_xor(left) => (
            hidden(*left.clone(), left.get_type(schema)?),
            *right.clone(),
        ),
        Operator::BitwiseXor if is_xor(right) => (
            *left.clone(),
            hidden(*right.clone(), right.get_type(schema)?),
        ),
        Operator::Or if is_membership(right) && is_membership(left) => {
            return Ok(Transformed::no(expr));
        }
        Operator::And | Operator::Or if are_merged() => {
            (*left.clone(), hidden(*right.clone(), DataType::Boolean))
        }
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(binary_expr(left, *op, right)))
}

/// Whether the test is an equality, an IN list, or an OR of those. DataFusion rightly makes such an
/// OR one list.
#[recursive::recursive]
fn is_membership(test: &Expr) -> bool {
    match test {
        Expr::InList(list) => !list.negated,
        Expr::BinaryExpr(either) if either.op == Operator::Or => {
            is_membership(&either.right) && is_membership(&either.left)
        }
        Expr::BinaryExpr(test) => test.op == Operator::Eq,
        _ => false,
    }
}

/// The values that the condition tests against an IN list, or against equalities that may become
/// one.
fn values_tested_in_lists(condition: &Expr) -> HashSet<&Expr> {
    let mut found = HashSet::new();
    let mut pending = vec![(condition, false)];
    while let Some((test, is_alternative)) = pending.pop() {
        match test {
            Expr::InList(list) => {
                found.insert(&*list.expr);
            }
            Expr::Not(inner) => pending.push((inner, is_alternative)),
            Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
                pending.extend(
                    [&*both.left, &*both.right].map(|side| (side, both.op == Operator::Or)),
                );
            }
            Expr::BinaryExpr(test) if test.op == Operator::Eq && is_alternative => {
                found.extend(
                    [&*test.left, &*test.right]
                        .into_iter()
                        .filter(|side| side.as_literal().is_none()),
                );
            }
            _ => {}
        }
    }
    found
}

/// Hides the items of an IN list that are no constants. That includes a column, whose definition
/// may yet replace it.
pub fn with_hidden_items(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::InList(test) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let mut changed = false;
    for item in &mut test.list {
        if item.any_column_refs() || item.contains_outer() || item.is_volatile() {
            let ty = item.get_type(schema)?;
            *item = hidden(std::mem::take(item), ty);
            changed = true;
        }
    }
    Ok(Transformed::new_transformed(expr, changed))
}

/// Makes 0.0 and -0.0 equal in IN lists, DISTINCT arguments, and the keys of aggregates and
/// windows.
pub fn with_equal_zeros(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::InList(list) => normalize(
            std::iter::once(&mut *list.expr).chain(&mut list.list),
            schema,
        ),
        Expr::AggregateFunction(call) => {
            let distinct_args = if call.params.distinct {
                &mut call.params.args[..]
            } else {
                &mut []
            };
            let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            normalize(keys.chain(distinct_args), schema)
        }
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            let distinct_args = if params.distinct {
                &mut params.args[..]
            } else {
                &mut []
            };
            let keys = params
                .order_by
                .iter_mut()
                .map(|key| &mut key.expr)
                .chain(&mut params.partition_by);
            normalize(keys.chain(distinct_args), schema)
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

/// Wraps each float among `values` so that it has no negative zero. Returns whether any of them
/// changed.
pub fn normalize<'e>(values: impl Iterator<Item = &'e mut Expr>, schema: &DFSchema) -> bool {
    let mut changed = false;
    for value in values {
        let Some(ty) = value.get_type(schema).ok().filter(DataType::is_floating) else {
            continue;
        };
        if matches!(value, Expr::ScalarFunction(call) if call.name() == WITHOUT_NEGATIVE_ZERO) {
            continue;
        }
        let before = std::mem::take(value);
        *value = Kernel::WithoutNegativeZero.apply(vec![before.clone()], ty);
        changed |= *value != before;
    }
    changed
}
