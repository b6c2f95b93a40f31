//! Expressions that DataFusion simplifies or evaluates wrongly, rewritten before it sees them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr};

use super::rules::{LogicalRule, Rewritten, before_logical, once_after_analysis, rewrite_expressions};
use crate::engine::functions::{apply, hidden};
use crate::error::Result;

/// Two lists for one value are merged as sets, as if nothing in them could be NULL or a column. An XOR is likewise
/// cancelled against another.
pub fn keep_tests_apart(builder: &mut SessionStateBuilder) -> Result<()> {
    before_logical(builder, "simplify_expressions", LogicalRule(|node| rewrite_expressions(node, apart)))
}

fn apart(expr: Expr, schema: &DFSchema) -> Rewritten<Expr> {
    let is_xor = |part: &Expr| matches!(part, Expr::BinaryExpr(inner) if inner.op == Operator::BitwiseXor);
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expr else { return Ok(Transformed::no(expr)) };
    let are_merged = || {
        let on_the_right = listed(right);
        !on_the_right.is_empty() && !on_the_right.is_disjoint(&listed(left))
    };
    let (left, right) = match op {
        Operator::BitwiseXor if is_xor(left) => (hidden(*left.clone(), left.get_type(schema)?), *right.clone()),
        Operator::BitwiseXor if is_xor(right) => (*left.clone(), hidden(*right.clone(), right.get_type(schema)?)),
        Operator::Or if is_membership(right) && is_membership(left) => return Ok(Transformed::no(expr)),
        Operator::And | Operator::Or if are_merged() => (*left.clone(), hidden(*right.clone(), DataType::Boolean)),
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(binary_expr(left, *op, right)))
}

/// An OR of such tests becomes one list, and rightly so.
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

/// The values that the condition holds against a list, or against what may become one.
fn listed(condition: &Expr) -> HashSet<&Expr> {
    let (mut found, mut pending) = (HashSet::new(), vec![(condition, false)]);
    while let Some((test, is_alternative)) = pending.pop() {
        match test {
            Expr::InList(list) => _ = found.insert(&*list.expr),
            Expr::Not(inner) => pending.push((inner, is_alternative)),
            Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
                pending.extend([&*both.left, &*both.right].map(|side| (side, both.op == Operator::Or)));
            }
            Expr::BinaryExpr(test) if test.op == Operator::Eq && is_alternative => {
                found.extend([&*test.left, &*test.right].into_iter().filter(|side| side.as_literal().is_none()));
            }
            _ => {}
        }
    }
    found
}

/// Lists, sorts, partitions and DISTINCT aggregates go by a float's bits, so -0.0 is not 0.0 to them, and one NaN is not
/// another.
pub fn equate_zeros(builder: &mut SessionStateBuilder) -> Result<()> {
    once_after_analysis(
        builder,
        LogicalRule(|node| {
            let mut node = rewrite_expressions(node, with_equal_zeros)?;
            if let LogicalPlan::Sort(sort) = &mut node.data {
                node.transformed |= normalize(sort.expr.iter_mut().map(|key| &mut key.expr), sort.input.schema());
            }
            Ok(node)
        }),
    );
    Ok(())
}

fn with_equal_zeros(mut expr: Expr, schema: &DFSchema) -> Rewritten<Expr> {
    let changed = match &mut expr {
        Expr::InList(list) => normalize(std::iter::once(&mut *list.expr).chain(&mut list.list), schema),
        Expr::AggregateFunction(call) => {
            let distinct = call.params.distinct;
            let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            normalize(keys.chain(call.params.args.iter_mut().filter(|_| distinct)), schema)
        }
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            let keys = params.order_by.iter_mut().map(|key| &mut key.expr).chain(&mut params.partition_by);
            normalize(keys.chain(params.args.iter_mut().filter(|_| params.distinct)), schema)
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

/// Returns whether any of them needed it.
fn normalize<'e>(values: impl Iterator<Item = &'e mut Expr>, schema: &DFSchema) -> bool {
    let mut changed = false;
    for value in values {
        let Some(ty) = value.get_type(schema).ok().filter(|ty| matches!(ty, DataType::Float32 | DataType::Float64))
        else {
            continue;
        };
        *value = apply("without negative zero", vec![std::mem::take(value)], ty, |call| {
            let values = &call.args[0].values;
            Ok(match values.as_primitive_opt::<Float32Type>() {
                Some(floats) => {
                    Arc::new(floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }))
                }
                None => Arc::new(
                    values
                        .as_primitive::<Float64Type>()
                        .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
                ),
            })
        });
        changed = true;
    }
    changed
}

/// An aggregate panics on a sort key that is repeated, and one that takes no order takes the keys for arguments.
pub fn drop_needless_order(builder: &mut SessionStateBuilder) -> Result<()> {
    before_logical(
        builder,
        "common_sub_expression_eliminate",
        LogicalRule(|node| match node {
            LogicalPlan::Aggregate(_) => rewrite_expressions(node, without_needless_order),
            other => Ok(Transformed::no(other)),
        }),
    )
}

fn without_needless_order(mut expr: Expr, _: &DFSchema) -> Rewritten<Expr> {
    let Expr::AggregateFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    let takes_order = call.func.order_sensitivity() != AggregateOrderSensitivity::Insensitive
        && !crate::engine::row_order::is_order_free(call.func.name());
    let (count, mut seen) = (call.params.order_by.len(), HashSet::new());
    call.params.order_by.retain(|key| takes_order && seen.insert(key.expr.clone()));
    let changed = call.params.order_by.len() < count;
    Ok(Transformed::new_transformed(expr, changed))
}
