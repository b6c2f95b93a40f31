//! Which parts of a plan move rows, and which values depend on the order that the rows come in.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, Window, WindowFrameUnits};

use super::has_node;
use crate::hash::{Digest, Hasher};

/// The aggregates that do not depend on the order of rows. Any other is taken to.
const ORDER_FREE: &str = "count sum checked_sum avg min max bool_and bool_or bit_and bit_or \
    bit_xor grouping median var var_pop var_samp stddev stddev_pop corr covar_pop covar_samp \
    approx_distinct";
/// The window functions that give all the rows of a tie the same value.
const RANKS: [&str; 4] = ["rank", "dense_rank", "percent_rank", "cume_dist"];

/// How much an aggregate's or a window function's result depends on the order of its input.
#[derive(Clone, Copy, PartialEq)]
pub enum OrderDependence {
    None,
    /// Only among rows that its own ORDER BY does not tell apart.
    Ties,
    Whole,
}

impl OrderDependence {
    pub fn of(expr: &Expr) -> Self {
        let unless_sorted = |keys: &[SortExpr]| {
            if keys.is_empty() {
                Self::Whole
            } else {
                Self::Ties
            }
        };
        match expr {
            Expr::AggregateFunction(call) if is_order_free(call.func.name()) => Self::None,
            // Medians and sorted lists are made from a collected list, and are not told from one
            // that stays as it is.
            Expr::AggregateFunction(call) if call.func.name() == "array_agg" => Self::Ties,
            Expr::AggregateFunction(call) => unless_sorted(&call.params.order_by),
            Expr::WindowFunction(call) => {
                let name = call.fun.name();
                let frame = &call.params.window_frame;
                let is_whole_partition =
                    frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
                let keeps_ties_together =
                    frame.units != WindowFrameUnits::Rows || is_whole_partition;
                if RANKS.contains(&name) || (is_order_free(name) && keeps_ties_together) {
                    Self::None
                } else {
                    unless_sorted(&call.params.order_by)
                }
            }
            _ => Self::None,
        }
    }
}

/// Whether the window has partitions but no ORDER BY, and giving it one would only settle values
/// that depend on it.
pub fn is_unsorted_window(window: &Window) -> bool {
    let calls: Vec<Expr> = window
        .window_expr
        .iter()
        .map(|call| call.clone().unalias())
        .collect();
    let takes_order = |call: &Expr| match call {
        Expr::WindowFunction(call) => {
            let WindowFunctionParams {
                partition_by,
                order_by,
                window_frame,
                ..
            } = &call.params;
            let is_by_rows =
                window_frame.units == WindowFrameUnits::Rows && !RANKS.contains(&call.fun.name());
            !partition_by.is_empty() && order_by.is_empty() && is_by_rows
        }
        _ => false,
    };
    calls.iter().all(takes_order)
        && calls
            .iter()
            .any(|call| OrderDependence::of(call) == OrderDependence::Whole)
}

/// Whether the plan computes a `first`, a `list`, a `row_number` or the like for groups of rows,
/// with no ORDER BY.
pub fn has_unsorted_groups(plan: &LogicalPlan) -> bool {
    let is_unsorted = |expr: &Expr| match expr {
        Expr::AggregateFunction(call) => {
            Ok(call.params.order_by.is_empty() && !is_order_free(call.func.name()))
        }
        _ => Ok(false),
    };
    has_node(plan, |node| match node {
        LogicalPlan::Aggregate(node) => node
            .aggr_expr
            .iter()
            .any(|call| call.exists(is_unsorted).unwrap_or(false)),
        LogicalPlan::Window(node) => is_unsorted_window(node),
        _ => false,
    })
}

pub fn is_order_free(aggregate: &str) -> bool {
    aggregate.starts_with("regr_")
        || ORDER_FREE
            .split_ascii_whitespace()
            .any(|name| name == aggregate)
}

/// What the node sorts its input by.
pub fn sort_keys(plan: &LogicalPlan) -> Vec<SortExpr> {
    match plan {
        LogicalPlan::Sort(sort) => sort.expr.clone(),
        LogicalPlan::Window(window) => {
            let mut keys = Vec::new();
            for expr in &window.window_expr {
                let Expr::WindowFunction(call) = expr.clone().unalias() else {
                    continue;
                };
                let partition = call
                    .params
                    .partition_by
                    .into_iter()
                    .map(|key| key.sort(true, false));
                for key in partition.chain(call.params.order_by) {
                    if !keys.contains(&key) {
                        keys.push(key);
                    }
                }
            }
            keys
        }
        _ => Vec::new(),
    }
}

/// The digest of the order of rows that are made from several inputs, given each input's.
pub fn combined_order(inputs: &[Option<Digest>]) -> Option<Digest> {
    let mut hasher = Hasher::new("orders");
    for order in inputs.iter() {
        hasher.text("input").field("order", *order);
    }
    inputs.iter().any(Option::is_some).then(|| hasher.finish())
}
