//! Traces an expression to the columns that it reads.

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr, Volatility};

use super::trace_builder::TraceBuilder;
use super::{Scope, Tracer};
use crate::binder::OrderDependence;
use crate::functions;
use crate::functions::is_cast_kernel;
use crate::snapshot::Trace;

impl<'a> Tracer<'a> {
    pub(super) fn exprs(&mut self, exprs: &[Expr], scope: &Scope) -> Option<Vec<Trace>> {
        exprs.iter().map(|expr| self.expr(expr, scope)).collect()
    }

    pub(super) fn sorts(&mut self, sorts: &[SortExpr], scope: &Scope) -> Option<Vec<Trace>> {
        let key = |sort: &SortExpr| {
            Some(
                TraceBuilder::new("key")
                    .text(functions::directions(std::slice::from_ref(sort)))
                    .add(&self.expr(&sort.expr, scope)?)
                    .finish(),
            )
        };
        sorts.iter().map(key).collect()
    }

    fn outer_column(&self, column: &Column) -> Option<Trace> {
        for (depth, outer) in self.outer.iter().rev().enumerate() {
            if let Some(found) = outer.find(column) {
                return Some(TraceBuilder::new("outer").text(depth).add(&found).finish());
            }
        }
        None
    }

    pub(super) fn expr(&mut self, expr: &Expr, scope: &Scope) -> Option<Trace> {
        let subquery = match expr {
            Expr::Alias(alias) => return self.expr(&alias.expr, scope),
            Expr::Column(column) => return scope.find(column),
            Expr::OuterReferenceColumn(_, column) => return self.outer_column(column),
            Expr::Exists(exists) => Some(&exists.subquery),
            Expr::InSubquery(within) => Some(&within.subquery),
            Expr::SetComparison(set) => Some(&set.subquery),
            Expr::ScalarSubquery(subquery) => Some(subquery),
            _ => None,
        };
        let mut trace = TraceBuilder::new("expression");
        trace
            .text(functions::node(expr)?)
            .volatile(is_volatile(expr));
        if matches!(
            expr,
            Expr::ScalarFunction(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)
        ) {
            trace.text(functions::data_type(
                &expr.get_type(scope.schema.as_ref()).ok()?,
            )?);
        }
        let dependence = OrderDependence::of(expr);
        if dependence != OrderDependence::None {
            trace.in_order(scope.order);
            trace.arbitrary |= dependence == OrderDependence::Whole;
        }
        if let Some(subquery) = subquery {
            let inner = self.nested(scope, |tracer| tracer.plan(&subquery.subquery))?;
            let values = if matches!(expr, Expr::Exists(_)) {
                &[][..]
            } else {
                &inner.columns
            };
            trace.add(&inner.rows).extend(values);
        }
        let mut children = Vec::new();
        expr.apply_children(|child| {
            children.push(child);
            Ok(TreeNodeRecursion::Continue)
        })
        .ok()?;
        let mut is_copy = is_cast(expr);
        for child in children {
            let child = self.expr(child, scope)?;
            is_copy &= child.is_copy;
            trace.add(&child);
        }
        Some(Trace {
            is_copy,
            ..trace.finish()
        })
    }
}

fn is_cast(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) => {
            is_cast_kernel(call.name()) || matches!(call.name(), "arrow_cast" | "arrow_try_cast")
        }
        other => matches!(other, Expr::Cast(_)),
    }
}

fn is_volatile(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) => call.func.signature().volatility != Volatility::Immutable,
        _ => false,
    }
}
