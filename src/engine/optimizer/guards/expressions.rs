//! Expressions that DataFusion simplifies or evaluates wrongly, rewritten before it sees them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr};

use super::rules::{LogicalRule, Rewritten, before_logical, logical, once_after_analysis, rewrite_expressions};
use crate::error::Result;
use crate::functions::numbers::floats;
use crate::functions::{apply, hidden};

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
    let mut found = HashSet::new();
    let mut pending = vec![(condition, false)];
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

/// For an expression that runs outside a plan, as the body of a lambda does.
pub fn mend_expression(expr: Expr, schema: &DFSchema) -> datafusion::common::Result<Expr> {
    let mend = |part| {
        let part = apart(part, schema)?.transform_data(|part| with_equal_zeros(part, schema))?;
        part.transform_data(|part| with_hidden_items(part, schema))
    };
    Ok(expr.transform_up(mend)?.data)
}

/// An item of IN is taken for a constant if it gives one for no rows, as a CASE does.
pub fn hide_computed_items(builder: &mut SessionStateBuilder) -> Result<()> {
    once_after_analysis(builder, LogicalRule(|node| rewrite_expressions(node, with_hidden_items)));
    Ok(())
}

/// A column is hidden too, as its definition may yet be put in its place.
fn with_hidden_items(mut expr: Expr, schema: &DFSchema) -> Rewritten<Expr> {
    let Expr::InList(test) = &mut expr else { return Ok(Transformed::no(expr)) };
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

/// Lists, sorts, merge joins, partitions and DISTINCT aggregates go by a float's bits, so -0.0 is not 0.0 to them, and
/// one NaN is not another.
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
    // A join has its keys only once the other rules have found them.
    logical(builder).push(Arc::new(LogicalRule(|mut node| {
        let mut changed = false;
        if let LogicalPlan::Join(join) = &mut node {
            changed |= normalize(join.on.iter_mut().map(|(left, _)| left), join.left.schema());
            changed |= normalize(join.on.iter_mut().map(|(_, right)| right), join.right.schema());
        }
        Ok(Transformed::new_transformed(node, changed))
    })));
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
    const NAME: &str = "without negative zero";
    let mut changed = false;
    for value in values {
        let Some(ty) = value.get_type(schema).ok().filter(DataType::is_floating) else { continue };
        if matches!(value, Expr::ScalarFunction(call) if call.name() == NAME) {
            continue;
        }
        let before = std::mem::take(value);
        *value = apply(NAME, vec![before.clone()], ty, |call| Ok(floats::normalized(&call.args[0].values)));
        changed |= *value != before;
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
        && !crate::binder::is_order_free(call.func.name());
    let count = call.params.order_by.len();
    let mut seen = HashSet::new();
    call.params.order_by.retain(|key| takes_order && seen.insert(key.expr.clone()));
    let changed = call.params.order_by.len() < count;
    Ok(Transformed::new_transformed(expr, changed))
}
