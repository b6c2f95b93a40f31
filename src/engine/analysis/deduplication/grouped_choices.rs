//! The version that a `GROUP BY` chooses with `max`, `min`, `arg_max` and their like.

use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, SortExpr};

use super::choices::{Above, ChoiceRule};
use crate::engine::analysis::plans::{contains, definition, is_time, named};
use crate::functions::without_casts;

const ORDER: &str = "order of the versions";

/// The winners and the rule of a `GROUP BY`. A group has a winner if all the aggregates that are
/// read above take their values from the same row.
pub fn by_grouping(node: &Aggregate, above: &Above) -> Option<(LogicalPlan, ChoiceRule)> {
    let mut key: Vec<Expr> = node
        .schema
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect();
    let results = key.split_off(node.group_expr.len());
    let is_read = |result: &Expr| {
        result
            .try_as_col()
            .is_some_and(|column| above.read.contains(column))
    };
    let plain = |sort: &SortExpr| plain_order(sort, &node.input);
    let functions = results.iter().zip(&node.aggr_expr);
    let orders: Vec<_> = functions
        .clone()
        .filter(|(result, _)| is_read(result))
        .map(|(_, call)| order_of(call))
        .collect();
    let is_shared = |first: &&SortExpr| {
        orders
            .iter()
            .all(|other| other.as_ref().map(plain) == Some(plain(first)))
    };
    let Some(order) = orders.iter().flatten().next().filter(is_shared) else {
        let is_tested = |result: &Expr| {
            above
                .tests
                .iter()
                .any(|test| contains(test, |part| part == result))
        };
        let tested = functions
            .filter(|(result, call)| is_tested(result) && !is_time(call, &node.input))
            .map(|(_, call)| call);
        let takes_greatest = latest_decides(&Vec::from_iter(tested), &orders);
        let rule = ChoiceRule {
            key,
            takes_greatest,
            ..ChoiceRule::default()
        };
        return Some((LogicalPlan::Aggregate(node.clone()), rule));
    };
    let mut extremes =
        functions.filter(|(_, call)| extreme_of(call).as_ref().map(plain) == Some(plain(order)));
    let (winners, sorted_by) = match extremes.next() {
        Some((result, _)) => (with_aggregate(node, None)?, result.clone()),
        // `arg_max` alone does not give the value that it goes by.
        None => (
            with_aggregate(node, Some(first_in(order).alias(ORDER)))?,
            named(ORDER),
        ),
    };
    let order = vec![sorted_by.sort(order.asc, false)];
    let rule = ChoiceRule {
        key,
        order,
        ..ChoiceRule::default()
    };
    Some((winners, rule))
}

/// The same grouping, with `added` after its aggregates.
fn with_aggregate(node: &Aggregate, added: Option<Expr>) -> Option<LogicalPlan> {
    let mut aggregates = node.aggr_expr.clone();
    aggregates.extend(added);
    let grouping = Aggregate::try_new(node.input.clone(), node.group_expr.clone(), aggregates);
    grouping.ok().map(LogicalPlan::Aggregate)
}

/// The aggregate for the value that comes first in `order`.
fn first_in(order: &SortExpr) -> Expr {
    if order.asc {
        min(order.expr.clone())
    } else {
        max(order.expr.clone())
    }
}

/// Whether the latest version decides if a group counts: all the `tested` aggregates take its
/// value. If none is tested, the `orders` of those that are read are asked instead.
fn latest_decides(tested: &[&Expr], orders: &[Option<SortExpr>]) -> bool {
    let takes_latest = |order: &Option<SortExpr>| order.as_ref().is_some_and(|sort| !sort.asc);
    if tested.is_empty() {
        return !orders.is_empty() && orders.iter().all(takes_latest);
    }
    tested
        .iter()
        .all(|function| extreme_of(function).is_none() && takes_latest(&order_of(function)))
}

/// The sort without aliases and casts, and whether it ascends, so that two sorts of `input` can be
/// compared.
pub fn plain_order(sort: &SortExpr, input: &LogicalPlan) -> (Expr, bool) {
    (
        without_casts(&definition(sort.expr.clone(), input).0).clone(),
        sort.asc,
    )
}

/// The order in which an aggregate takes the value of the first row.
pub fn order_of(function: &Expr) -> Option<SortExpr> {
    let Expr::AggregateFunction(call) = function.clone().unalias() else {
        return None;
    };
    match call.func.name() {
        "first_value" => call.params.order_by.first().cloned(),
        "last_value" => call.params.order_by.first().map(SortExpr::reverse),
        _ => extreme_of(function),
    }
}

/// For `min` or `max` with no `FILTER`, the order in which its value comes first.
pub fn extreme_of(function: &Expr) -> Option<SortExpr> {
    let Expr::AggregateFunction(call) = function.clone().unalias() else {
        return None;
    };
    if call.params.filter.is_some() {
        return None;
    }
    extreme_order(call.func.name(), &call.params.args)
}

pub fn extreme_order(name: &str, arguments: &[Expr]) -> Option<SortExpr> {
    if !["min", "max"].contains(&name) {
        return None;
    }
    Some(arguments.first()?.clone().sort(name == "min", false))
}
