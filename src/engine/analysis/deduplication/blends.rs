//! A *blend* is a row that is no sum, and is still made of several: a key's latest version with its
//! highest amount, or an order with its number among the customer's. It is wrong if one of them is
//! missing.

use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, SortExpr};

use super::choices::find_ranked_choices;
use super::grouped_choices::{extreme_of, order_of, plain_order};
use super::window_choices::RANKS;
use crate::engine::analysis::plans::{is_time, nodes_where};

/// The nodes of `plan` that take values from other rows than the one that wins, or the latest.
pub fn blends(plan: &LogicalPlan) -> Vec<LogicalPlan> {
    nodes_where(plan, |node| match node {
        LogicalPlan::Aggregate(node) => !picks_alike(node),
        LogicalPlan::Window(node) => node.window_expr.iter().any(|function| {
            !(needs_no_earlier_rows(function, &node.input) || chooses_versions(function, plan))
        }),
        _ => false,
    })
}

/// Whether `plan` filters by the window `function` to choose versions.
fn chooses_versions(function: &Expr, plan: &LogicalPlan) -> bool {
    for filter in nodes_where(plan, |node| matches!(node, LogicalPlan::Filter(_))) {
        for position in 0..filter.schema().fields().len() {
            let choices = find_ranked_choices(&filter, position);
            if choices
                .iter()
                .any(|choice| choice.rule.window.as_ref() == Some(function))
            {
                return true;
            }
        }
    }
    false
}

/// Whether all the aggregates take their values from one row, or else all from the latest by some
/// order.
fn picks_alike(node: &Aggregate) -> bool {
    let orders: Vec<_> = node.aggr_expr.iter().filter_map(order_of).collect();
    let plain = |sort: &SortExpr| plain_order(sort, &node.input);
    let picking = node
        .aggr_expr
        .iter()
        .filter(|function| extreme_of(function).is_none())
        .filter_map(order_of);
    let picked_by: Vec<_> = picking.map(|sort| plain(&sort)).collect();
    let is_of_latest = |sort: &SortExpr| {
        !sort.asc && (is_time(&sort.expr, &node.input) || picked_by.contains(&plain(sort)))
    };
    orders.iter().all(|sort| plain(sort) == plain(&orders[0])) || orders.iter().all(is_of_latest)
}

/// Whether a window function gives the same value for a row once the earlier rows have gone.
fn needs_no_earlier_rows(function: &Expr, input: &LogicalPlan) -> bool {
    let Expr::WindowFunction(call) = function.clone().unalias() else {
        return false;
    };
    let is_ascending = call.params.order_by.first().map(|sort| sort.asc);
    match call.fun.name() {
        "max" => call.params.args.iter().all(|value| is_time(value, input)),
        "first_value" | "lag" => is_ascending == Some(false),
        "last_value" | "lead" => is_ascending == Some(true),
        // With no order any number will do.
        name => RANKS.contains(&name) && is_ascending != Some(true),
    }
}
