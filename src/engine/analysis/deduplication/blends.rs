//! A row that is no sum may still be made of several: a key's latest version with its highest amount, or an order
//! with its number among the customer's. Such a row is wrong if one of them is missing.

use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, SortExpr};

use super::choices::find_ranked_choices;
use super::grouped_choices::{extreme_of, order_of, plain_order};
use super::window_choices::RANKS;
use crate::engine::analysis::plans::{is_time, nodes_where};

/// The nodes of `plan` that take values from other rows than the one that wins, or the latest.
pub fn blends(plan: &LogicalPlan) -> Vec<LogicalPlan> {
    let is_choosing = |function: &Expr| {
        let filters = nodes_where(plan, |node| matches!(node, LogicalPlan::Filter(_)));
        let choices =
            |node| (0..LogicalPlan::schema(node).fields().len()).flat_map(move |at| find_ranked_choices(node, at));
        filters.iter().flat_map(choices).any(|choice| choice.rule.window.as_ref() == Some(function))
    };
    nodes_where(plan, |node| match node {
        LogicalPlan::Aggregate(node) => !picks_alike(node),
        LogicalPlan::Window(node) => node
            .window_expr
            .iter()
            .any(|function| !(needs_no_earlier_rows(function, &node.input) || is_choosing(function))),
        _ => false,
    })
}

/// Whether all its values come from one row, or else from the latest by one order or another.
fn picks_alike(node: &Aggregate) -> bool {
    let orders: Vec<_> = node.aggr_expr.iter().filter_map(order_of).collect();
    let plain = |sort: &SortExpr| plain_order(sort, &node.input);
    let picking = node.aggr_expr.iter().filter(|function| extreme_of(function).is_none()).filter_map(order_of);
    let picked_by: Vec<_> = picking.map(|sort| plain(&sort)).collect();
    let is_of_latest =
        |sort: &SortExpr| !sort.asc && (is_time(&sort.expr, &node.input) || picked_by.contains(&plain(sort)));
    orders.iter().all(|sort| plain(sort) == plain(&orders[0])) || orders.iter().all(is_of_latest)
}

fn needs_no_earlier_rows(function: &Expr, input: &LogicalPlan) -> bool {
    let Expr::WindowFunction(call) = function.clone().unalias() else { return false };
    let is_ascending = call.params.order_by.first().map(|sort| sort.asc);
    match call.fun.name() {
        "max" => call.params.args.iter().all(|value| is_time(value, input)),
        "first_value" | "lag" => is_ascending == Some(false),
        "last_value" | "lead" => is_ascending == Some(true),
        // With no order any number will do.
        name => RANKS.contains(&name) && is_ascending != Some(true),
    }
}
