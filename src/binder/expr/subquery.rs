//! Subqueries in expressions, bound as DataFusion's subquery nodes.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Spans;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, Exists, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Operator, Subquery, not};
use sqlparser::ast::{self, BinaryOperator};

use super::equality::sortable;
use super::operators::comparison;
use super::records::{row, row_fields};
use crate::binder::nodes::{contains, project};
use crate::binder::query::decorrelate::outer_references;
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr, column};
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::{ValueKind, common_kind};
use crate::binder::{StatementBinder, unsupported};
use crate::error::{Error, Result};
use crate::functions::Kernel;
use crate::functions::types::list_of;

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

pub fn has_subquery(expr: &Expr) -> bool {
    contains(expr, |expr| subquery_of(expr).is_some())
}

pub fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery {
        outer_ref_columns: outer_references(&plan),
        subquery: Arc::new(plan),
        spans: Spans::new(),
    }
}

pub fn exists(plan: LogicalPlan) -> Expr {
    Expr::Exists(Exists::new(subquery(plan), false))
}

/// Whether the plan is an aggregate without groups, which gives one row whatever it reads.
pub fn is_ungrouped_aggregate(mut plan: &LogicalPlan) -> bool {
    while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = plan {
        plan = plan.inputs()[0];
    }
    matches!(plan, LogicalPlan::Aggregate(node) if node.group_expr.is_empty())
}

impl StatementBinder<'_> {
    fn single_column(&mut self, query: &ast::Query, scope: &NameScope) -> Result<BoundRelation> {
        let relation = self.query(query, Some(scope))?;
        match relation.columns.len() {
            1 => Ok(relation),
            count => Err(Error::invalid(format!(
                "the subquery must return one column, not {count}"
            ))),
        }
    }

    pub fn scalar_subquery(&mut self, query: &ast::Query, scope: &NameScope) -> Result<TypedExpr> {
        let relation = self.single_column(query, scope)?;
        let is_safe =
            relation.plan.schema().field(0).is_nullable() && is_ungrouped_aggregate(&relation.plan);
        let value = relation.columns[0]
            .value
            .with_expr(Expr::ScalarSubquery(subquery(relation.plan)));
        // DataFusion forgets that a subquery without a row is NULL, also where its optimizer finds
        // that no row holds one.
        Ok(if is_safe {
            value
        } else {
            value.with_expr(Kernel::OrNull.apply(vec![value.expr.clone()], value.ty.clone()))
        })
    }

    /// `ARRAY(query)`, in the order of the query's rows.
    pub fn list_subquery(&mut self, query: &ast::Query, scope: &NameScope) -> Result<TypedExpr> {
        let BoundRelation {
            plan, mut columns, ..
        } = self.single_column(query, scope)?;
        let (plan, order) = self.expose_order(plan)?;
        let value = columns.remove(0).value;
        let name = self.fresh_name("list");
        let collect = AggregateFunction::new_udf(
            array_agg_udaf(),
            vec![value.expr],
            false,
            None,
            order,
            None,
        );
        let plan = Aggregate::try_new(
            Arc::new(plan),
            Vec::new(),
            vec![Expr::AggregateFunction(collect).alias(&name)],
        )?;
        let list = Expr::ScalarSubquery(subquery(project(
            LogicalPlan::Aggregate(plan),
            vec![column(&name)],
        )?));
        let list = TypedExpr::new(list, list_of(value.ty));
        Ok(self
            .call("coalesce", vec![list, self.call("list_value", Vec::new())?])?
            .with_kind(value.kind.clone()))
    }

    pub fn exists(&mut self, query: &ast::Query, scope: &NameScope) -> Result<Expr> {
        Ok(exists(self.query(query, Some(scope))?.plan))
    }

    /// `value op ANY (query)`, of which IN is one.
    pub fn any_row(
        &mut self,
        value: TypedExpr,
        op: Operator,
        query: &ast::Query,
        scope: &NameScope,
    ) -> Result<Expr> {
        let relation = self.query(query, Some(scope))?;
        let values = match row_fields(&value) {
            Some(fields) if relation.columns.len() > 1 => fields,
            _ => vec![value],
        };
        if values.len() != relation.columns.len() {
            return Err(Error::invalid(format!(
                "the subquery returns {} columns, not {}",
                relation.columns.len(),
                values.len()
            )));
        }
        let mut probes = Vec::new();
        let mut columns = Vec::new();
        for (mut value, mut column) in values.into_iter().zip(relation.columns) {
            if value.kind == ValueKind::Uuid || column.value.kind == ValueKind::Uuid {
                value = self.beside_uuid(value)?;
                column.value = self.beside_uuid(column.value)?;
            }
            let ty = self.common_type(
                &[&value, &column.value],
                CoercionContext::Ordering,
                "a comparison with a subquery",
            )?;
            let ty = if ty.is_null() { DataType::Int32 } else { ty };
            let kind = common_kind([&value, &column.value], &ty);
            probes.push(sortable(self.cast(value, &ty)?.with_kind(kind.clone())));
            columns.push(NamedExpr::new(
                column.name,
                sortable(self.cast(column.value, &ty)?.with_kind(kind)),
            ));
        }
        let probe = if probes.len() == 1 {
            probes.remove(0)
        } else {
            row(probes)
        };
        let rows = subquery(self.output(relation.plan, columns)?.plan);
        Ok(Expr::SetComparison(SetComparison::new(
            Box::new(probe.expr),
            rows,
            op,
            SetQuantifier::Any,
        )))
    }

    /// ANY or ALL, over a subquery or a list.
    pub fn quantified(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        all: bool,
        scope: &NameScope,
    ) -> Result<Expr> {
        let value = self.expr(left, scope)?;
        let ast::Expr::Subquery(query) = right else {
            let list = self.expr(right, scope)?;
            return self.quantified_list(value, op, list, all);
        };
        // `x < ALL (...)` is `NOT x >= ANY (...)`.
        let any_op = comparison(op).and_then(|op| if all { op.negate() } else { Some(op) });
        let any_op = any_op.ok_or_else(|| unsupported(format!("{op} with a subquery")))?;
        let any = self.any_row(value, any_op, query, scope)?;
        Ok(if all { not(any) } else { any })
    }
}
