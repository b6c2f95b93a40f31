//! Expressions that DataFusion simplifies or evaluates wrongly, rewritten before it sees them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::common_keys;
use crate::engine::optimizer::rules::{
    LogicalRule, Rewritten, before_logical, logical, once_after_analysis, rewrite_expressions,
};
use crate::error::Result;
use crate::functions::safe_expressions::{apart, normalize, with_equal_zeros, with_hidden_items};

/// Two lists for one value are merged as sets, as if nothing in them could be NULL or a column. An
/// XOR is likewise cancelled against another.
pub fn keep_tests_apart(builder: &mut SessionStateBuilder) -> Result<()> {
    before_logical(
        builder,
        "simplify_expressions",
        LogicalRule(|node| {
            let node = match node {
                LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
                    rewrite_expressions(node, |part, _| Ok(common_keys::factor_out(part)))?
                }
                other => Transformed::no(other),
            };
            node.transform_data(|node| rewrite_expressions(node, apart))
        }),
    )
}

/// An item of IN is taken for a constant if it gives one for no rows, as a CASE does.
pub fn hide_computed_items(builder: &mut SessionStateBuilder) -> Result<()> {
    once_after_analysis(
        builder,
        LogicalRule(|node| rewrite_expressions(node, with_hidden_items)),
    );
    Ok(())
}

/// Lists, sorts, merge joins, partitions and DISTINCT aggregates go by a float's bits, so -0.0 is
/// not 0.0 to them, and one NaN is not another.
pub fn equate_zeros(builder: &mut SessionStateBuilder) -> Result<()> {
    once_after_analysis(
        builder,
        LogicalRule(|node| {
            let mut node = rewrite_expressions(node, with_equal_zeros)?;
            if let LogicalPlan::Sort(sort) = &mut node.data {
                node.transformed |= normalize(
                    sort.expr.iter_mut().map(|key| &mut key.expr),
                    sort.input.schema(),
                );
            }
            Ok(node)
        }),
    );
    // A join has its keys only once the other rules have found them.
    logical(builder).push(Arc::new(LogicalRule(|mut node| {
        let mut changed = false;
        if let LogicalPlan::Join(join) = &mut node {
            changed |= normalize(join.on.iter_mut().map(|(left, _)| left), join.left.schema());
            changed |= normalize(
                join.on.iter_mut().map(|(_, right)| right),
                join.right.schema(),
            );
        }
        Ok(Transformed::new_transformed(node, changed))
    })));
    Ok(())
}

/// An aggregate panics on a sort key that is repeated, and one that takes no order takes the keys
/// for arguments.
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
    let Expr::AggregateFunction(call) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let takes_order = call.func.order_sensitivity() != AggregateOrderSensitivity::Insensitive
        && !crate::binder::is_order_free(call.func.name());
    let count = call.params.order_by.len();
    let mut seen = HashSet::new();
    call.params
        .order_by
        .retain(|key| takes_order && seen.insert(key.expr.clone()));
    let changed = call.params.order_by.len() < count;
    Ok(Transformed::new_transformed(expr, changed))
}
