//! The order that a query takes over from a sorted subquery, as in `SELECT list(x) FROM (SELECT x
//! FROM t ORDER BY y)`.
//!
//! DuckDB and PostgreSQL keep that order. DataFusion drops an order that nothing asks for, so the
//! sort keys are carried up as extra columns, by which the reader can ask for it.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};

use crate::binder::StatementBinder;
use crate::binder::nodes::{all_columns, extend, is_volatile, project, sort};
use crate::binder::scope::column;
use crate::error::Result;

impl StatementBinder<'_> {
    /// Like `try_expose_order`, but a plan without an order comes back as it is, with no keys.
    pub fn expose_order(
        &self,
        plan: impl Into<Arc<LogicalPlan>>,
    ) -> Result<(LogicalPlan, Vec<SortExpr>)> {
        let plan = plan.into();
        match self.try_expose_order(&plan)? {
            Some(ordered) => Ok(ordered),
            None => Ok((Arc::unwrap_or_clone(plan), Vec::new())),
        }
    }

    /// If `plan` is a sort with only row-by-row work above it, gives the same plan with the sort
    /// keys as extra columns, and the order in terms of those columns.
    pub fn try_expose_order(
        &self,
        plan: &Arc<LogicalPlan>,
    ) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
        // A LIMIT stays the node that it is, so that all its readers get the same rows.
        let sorted = if let LogicalPlan::Limit(limit) = &**plan {
            &limit.input
        } else {
            plan
        };
        if let LogicalPlan::Sort(sort) = &**sorted {
            let names: Vec<String> = sort.expr.iter().map(|_| self.fresh_name("order")).collect();
            let keys = || sort.expr.iter().zip(&names);
            let plan = extend(
                plan.clone(),
                keys().map(|(key, name)| key.expr.clone().alias(name)),
            )?;
            return Ok(Some((
                plan,
                keys()
                    .map(|(key, name)| key.with_expr(column(name)))
                    .collect(),
            )));
        }
        let below = match &**plan {
            LogicalPlan::Projection(node) => &node.input,
            LogicalPlan::Filter(node) => &node.input,
            LogicalPlan::Limit(node) => &node.input,
            LogicalPlan::SubqueryAlias(node) => &node.input,
            _ => return Ok(None),
        };
        let Some((input, mut order)) = self.try_expose_order(below)? else {
            return Ok(None);
        };
        let plan = match &**plan {
            LogicalPlan::Projection(node) => project(
                input,
                node.expr
                    .iter()
                    .cloned()
                    .chain(order.iter().map(|key| key.expr.clone()))
                    .collect(),
            )?,
            other => other.with_new_exprs(other.expressions(), vec![input])?,
        };
        for (key, column) in order
            .iter_mut()
            .rev()
            .zip(all_columns(&plan).into_iter().rev())
        {
            key.expr = column;
        }
        Ok(Some((plan, order)))
    }

    /// Gives the calls that depend on the order of rows, and name none, the order of `input`.
    pub fn inherit_order(&self, input: LogicalPlan, calls: &mut [Expr]) -> Result<LogicalPlan> {
        let orders: Vec<_> = calls.iter_mut().filter_map(missing_order).collect();
        if orders.is_empty() {
            return Ok(input);
        }
        let (plan, keys) = self.expose_order(input)?;
        for order in orders {
            order.clone_from(&keys);
        }
        Ok(plan)
    }

    /// Sorts a CTE that draws random values again at its top. A reader that takes over its order
    /// copies the nodes above its sort, and each copy would draw other values.
    pub(super) fn with_order_on_top(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if !is_volatile(&plan) {
            return Ok(plan);
        }
        match self.try_expose_order(&Arc::new(plan.clone()))? {
            Some((ordered, keys)) => project(sort(ordered, keys), all_columns(&plan)),
            None => Ok(plan),
        }
    }
}

/// The empty ORDER BY of a call whose result depends on the order of rows.
fn missing_order(call: &mut Expr) -> Option<&mut Vec<SortExpr>> {
    let order = match call {
        Expr::AggregateFunction(call)
            if !call.params.distinct
                && matches!(call.func.name(), "array_agg" | "first_value" | "last_value") =>
        {
            &mut call.params.order_by
        }
        Expr::WindowFunction(call)
            if !call.fun.name().ends_with("rank") && call.fun.name() != "cume_dist" =>
        {
            &mut call.params.order_by
        }
        _ => return None,
    };
    if order.is_empty() { Some(order) } else { None }
}
