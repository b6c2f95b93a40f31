//! In the `datafusion` dialect, subqueries and `EXCEPT ALL` as the other dialects have them.
//! DataFusion's own joins for them are wrong for NULLs, for counts of no rows and for repeated
//! rows.

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, not};

use crate::binder::StatementBinder;
use crate::binder::expr::subquery::{has_subquery, subquery};
use crate::binder::nodes::{all_columns, contains, project};
use crate::binder::scope::{NamedExpr, TypedExpr};
use crate::error::Result;
use crate::functions::external;

impl StatementBinder<'_> {
    pub fn replace_subqueries(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(plan
            .transform_up_with_subqueries(|node| self.replace_node(node).map_err(external))?
            .data)
    }

    fn replace_node(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let reads_subquery = |expr: &Expr| {
            has_subquery(expr) || contains(expr, |part| matches!(part, Expr::InSubquery(_)))
        };
        let columns = all_columns(&node);
        Ok(Transformed::yes(match node {
            LogicalPlan::Filter(filter) if reads_subquery(&filter.predicate) => project(
                self.filter_rows((*filter.input).clone(), Some(with_any(filter.predicate)?))?,
                columns,
            )?,
            LogicalPlan::Projection(projection) if projection.expr.iter().any(reads_subquery) => {
                let mut exprs = Vec::new();
                for (expr, name) in projection.expr.into_iter().zip(projection.schema.columns()) {
                    exprs.push(with_any(expr.unalias())?.alias_qualified(name.relation, name.name));
                }
                project(
                    self.lift_subqueries((*projection.input).clone(), &mut exprs, true)?,
                    exprs,
                )?
            }
            // Only a set operation makes such a join, and without ALL its left side is distinct.
            LogicalPlan::Join(join)
                if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                    && join.null_equality == NullEquality::NullEqualsNull
                    && !matches!(*join.left, LogicalPlan::Distinct(_)) =>
            {
                let typed = |field: &arrow::datatypes::FieldRef| {
                    NamedExpr::new(
                        "",
                        TypedExpr::new(Expr::default(), field.data_type().clone()),
                    )
                };
                let types: Vec<NamedExpr> = join.schema.fields().iter().map(typed).collect();
                let keys = join
                    .on
                    .into_iter()
                    .map(|(_, key)| key.alias(self.fresh_name("key")))
                    .collect();
                self.matching_rows(
                    (*join.left).clone(),
                    project(join.right, keys)?,
                    &types,
                    join.join_type,
                    true,
                )?
            }
            other => return Ok(Transformed::no(other)),
        }))
    }
}

/// IN and ALL in terms of ANY, and each subquery with the outer columns that it now reads.
fn with_any(expr: Expr) -> Result<Expr> {
    let any = |value, rows: &LogicalPlan, op| {
        Expr::SetComparison(SetComparison::new(
            value,
            subquery(rows.clone()),
            op,
            SetQuantifier::Any,
        ))
    };
    let rewritten = expr.transform_up(|part| {
        Ok(Transformed::yes(match part {
            Expr::InSubquery(InSubquery {
                expr,
                subquery: rows,
                negated,
            }) => {
                let test = any(expr, &rows.subquery, Operator::Eq);
                if negated { not(test) } else { test }
            }
            Expr::SetComparison(test)
                if test.quantifier == SetQuantifier::All
                    && let Some(op) = test.op.negate() =>
            {
                not(any(test.expr, &test.subquery.subquery, op))
            }
            Expr::ScalarSubquery(rows) => {
                let ty = rows.subquery.schema().field(0).data_type().clone();
                // DataFusion forgets that a subquery without a row is NULL.
                crate::functions::hidden(
                    Expr::ScalarSubquery(subquery((*rows.subquery).clone())),
                    ty,
                )
            }
            other => return Ok(Transformed::no(other)),
        }))
    });
    Ok(rewritten?.data)
}
