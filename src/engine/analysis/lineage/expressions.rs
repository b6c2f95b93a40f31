//! Traces an expression to the columns that it reads.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr, Volatility};

use super::trace_builder::Mix;
use super::{Scope, Tracer};
use crate::binder::Dependence;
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
                Mix::new("key")
                    .text(functions::directions(std::slice::from_ref(sort)))
                    .add(&self.expr(&sort.expr, scope)?)
                    .finish(),
            )
        };
        sorts.iter().map(key).collect()
    }

    pub(super) fn expr(&mut self, expr: &Expr, scope: &Scope) -> Option<Trace> {
        let subquery = match expr {
            Expr::Alias(alias) => return self.expr(&alias.expr, scope),
            Expr::Column(column) => return scope.find(column),
            Expr::OuterReferenceColumn(_, column) => {
                let (depth, found) = self
                    .outer
                    .iter()
                    .rev()
                    .enumerate()
                    .find_map(|(depth, outer)| Some((depth, outer.find(column)?)))?;
                return Some(Mix::new("outer").text(depth).add(&found).finish());
            }
            Expr::Exists(exists) => Some(&exists.subquery),
            Expr::InSubquery(within) => Some(&within.subquery),
            Expr::SetComparison(set) => Some(&set.subquery),
            Expr::ScalarSubquery(subquery) => Some(subquery),
            _ => None,
        };
        let mut mix = Mix::new("expression");
        mix.text(functions::node(expr)?).volatile(is_volatile(expr));
        if matches!(expr, Expr::ScalarFunction(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)) {
            mix.text(functions::data_type(&expr.get_type(scope.schema.as_ref()).ok()?)?);
        }
        let dependence = Dependence::of(expr);
        if dependence != Dependence::None {
            mix.in_order(scope.order).arbitrary |= dependence == Dependence::Whole;
        }
        if let Some(subquery) = subquery {
            let inner = self.nested(scope, |tracer| tracer.plan(&subquery.subquery))?;
            let values = if matches!(expr, Expr::Exists(_)) { &[][..] } else { &inner.columns };
            mix.add(&inner.rows).extend(values);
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
            mix.add(&child);
        }
        Some(Trace { is_copy, ..mix.finish() })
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
