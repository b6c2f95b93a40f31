//! The order that a query takes over from a sorted subquery, as in `SELECT list(x) FROM (SELECT x FROM t ORDER BY y)`.
//!
//! DuckDB and PostgreSQL keep that order. DataFusion drops an order that nothing asks for, so the sort keys are carried
//! up as extra columns, by which the reader can ask for it.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};

use crate::binder::Planner;
use crate::binder::nodes::{all_columns, extend, is_volatile, project, sort};
use crate::binder::scope::column;
use crate::error::Result;

impl Planner<'_> {
    /// If `plan` is an ordered subquery with only row-by-row work above it: the same plan with its sort keys as extra
    /// columns. DataFusion drops an order that nothing asks for, where both databases keep it.
    pub fn with_order(&self, plan: &Arc<LogicalPlan>) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
        // A LIMIT stays the node that it is, so that all its readers get the same rows.
        let sorted = if let LogicalPlan::Limit(limit) = &**plan { &limit.input } else { plan };
        if let LogicalPlan::Sort(sort) = &**sorted {
            let names: Vec<String> = sort.expr.iter().map(|_| self.fresh_name("order")).collect();
            let keys = || sort.expr.iter().zip(&names);
            let plan = extend(plan.clone(), keys().map(|(key, name)| key.expr.clone().alias(name)))?;
            return Ok(Some((plan, keys().map(|(key, name)| key.with_expr(column(name))).collect())));
        }
        let below = match &**plan {
            LogicalPlan::Projection(node) => &node.input,
            LogicalPlan::Filter(node) => &node.input,
            LogicalPlan::Limit(node) => &node.input,
            LogicalPlan::SubqueryAlias(node) => &node.input,
            _ => return Ok(None),
        };
        let Some((input, mut order)) = self.with_order(below)? else { return Ok(None) };
        let plan = match &**plan {
            LogicalPlan::Projection(node) => {
                project(input, node.expr.iter().cloned().chain(order.iter().map(|key| key.expr.clone())).collect())?
            }
            other => other.with_new_exprs(other.expressions(), vec![input])?,
        };
        for (key, column) in order.iter_mut().rev().zip(all_columns(&plan).into_iter().rev()) {
            key.expr = column;
        }
        Ok(Some((plan, order)))
    }

    /// Gives the calls that depend on the order of rows, and name none, the order of `input`.
    pub fn inherit_order(&self, input: LogicalPlan, calls: &mut [Expr]) -> Result<LogicalPlan> {
        let orders: Vec<_> = calls.iter_mut().filter_map(unordered).collect();
        let ordered = if orders.is_empty() { None } else { self.with_order(&Arc::new(input.clone()))? };
        let Some((plan, keys)) = ordered else { return Ok(input) };
        for order in orders {
            order.clone_from(&keys);
        }
        Ok(plan)
    }

    /// A reader that takes over the order of a CTE copies the nodes above its sort, which must draw no random values.
    pub(super) fn with_order_on_top(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let ordered = if is_volatile(&plan) { self.with_order(&Arc::new(plan.clone()))? } else { None };
        match ordered {
            Some((ordered, keys)) => project(sort(ordered, keys), all_columns(&plan)),
            None => Ok(plan),
        }
    }
}

/// The empty ORDER BY of a call whose result depends on the order of rows.
fn unordered(call: &mut Expr) -> Option<&mut Vec<SortExpr>> {
    let order = match call {
        Expr::AggregateFunction(call)
            if !call.params.distinct && matches!(call.func.name(), "array_agg" | "first_value" | "last_value") =>
        {
            &mut call.params.order_by
        }
        Expr::WindowFunction(call) if !call.fun.name().ends_with("rank") && call.fun.name() != "cume_dist" => {
            &mut call.params.order_by
        }
        _ => return None,
    };
    Some(order).filter(|order| order.is_empty())
}
