//! The version that a `GROUP BY` chooses with `max`, `min`, `arg_max` and their like.

use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, SortExpr};

use super::choices::{Above, Rule};
use crate::engine::analysis::plans::{contains, definition, is_time, named};
use crate::functions::without_casts;

const ORDER: &str = "order of the versions";

/// A group has a winner if all the aggregates that are `read` take their values from the same row.
pub fn by_grouping(node: &Aggregate, above: &Above) -> Option<(LogicalPlan, Rule)> {
    let mut key: Vec<Expr> = node.schema.columns().into_iter().map(Expr::Column).collect();
    let results = key.split_off(node.group_expr.len());
    let is_read = |result: &Expr| result.try_as_col().is_some_and(|column| above.read.contains(column));
    let plain = |sort: &SortExpr| plain_order(sort, &node.input);
    let functions = results.iter().zip(&node.aggr_expr);
    let orders: Vec<_> = functions.clone().filter(|(result, _)| is_read(result)).map(|(_, of)| order_of(of)).collect();
    let is_shared = |first: &&SortExpr| orders.iter().all(|other| other.as_ref().map(plain) == Some(plain(first)));
    let Some(order) = orders.iter().flatten().next().filter(is_shared) else {
        let is_tested = |result: &Expr| above.tests.iter().any(|test| contains(test, |part| part == result));
        let tested = functions.filter(|(result, of)| is_tested(result) && !is_time(of, &node.input)).map(|(_, of)| of);
        let takes_greatest = latest_decides(&Vec::from_iter(tested), &orders);
        return Some((LogicalPlan::Aggregate(node.clone()), Rule { key, takes_greatest, ..Rule::default() }));
    };
    let mut giving = functions.filter(|(_, of)| extreme_of(of).as_ref().map(plain) == Some(plain(order)));
    let mut aggregates = node.aggr_expr.clone();
    let given = giving.next().map(|(result, _)| result.clone());
    // `arg_max` alone does not give the value that it goes by.
    if given.is_none() {
        aggregates.push(if order.asc { min(order.expr.clone()) } else { max(order.expr.clone()) }.alias(ORDER));
    }
    let winners = Aggregate::try_new(node.input.clone(), node.group_expr.clone(), aggregates).ok()?;
    let order = vec![given.unwrap_or_else(|| named(ORDER)).sort(order.asc, false)];
    Some((LogicalPlan::Aggregate(winners), Rule { key, order, ..Rule::default() }))
}

/// Whether a group counts or not by its latest version, whatever else is made of the others. With no aggregate `tested`,
/// whether the `orders` of those that are read all take the latest.
fn latest_decides(tested: &[&Expr], orders: &[Option<SortExpr>]) -> bool {
    let takes_latest = |order: &Option<SortExpr>| order.as_ref().is_some_and(|sort| !sort.asc);
    if tested.is_empty() {
        return !orders.is_empty() && orders.iter().all(takes_latest);
    }
    tested.iter().all(|function| extreme_of(function).is_none() && takes_latest(&order_of(function)))
}

/// In a form by which orders of the rows of `input` can be compared.
pub fn plain_order(sort: &SortExpr, input: &LogicalPlan) -> (Expr, bool) {
    (without_casts(&definition(sort.expr.clone(), input).0).clone(), sort.asc)
}

/// The order in which an aggregate takes the value of the first row.
pub fn order_of(function: &Expr) -> Option<SortExpr> {
    let Expr::AggregateFunction(call) = function.clone().unalias() else { return None };
    match call.func.name() {
        "first_value" => call.params.order_by.first().cloned(),
        "last_value" => call.params.order_by.first().map(SortExpr::reverse),
        _ => extreme_of(function),
    }
}

pub fn extreme_of(function: &Expr) -> Option<SortExpr> {
    let Expr::AggregateFunction(call) = function.clone().unalias() else { return None };
    extreme_order(call.func.name(), &call.params.args).filter(|_| call.params.filter.is_none())
}

pub fn extreme_order(name: &str, arguments: &[Expr]) -> Option<SortExpr> {
    let value = arguments.first().filter(|_| ["min", "max"].contains(&name))?;
    Some(value.clone().sort(name == "min", false))
}
