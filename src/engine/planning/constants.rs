//! Keeps a list that is the same for all rows as one value. Joined to the rows, it would be copied for each.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result, Spans};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, Subquery, lit};

use crate::engine::functions::sizes::has_lists;

/// Turns a join with the one row of an aggregate into scalar subqueries, if that row holds a list.
pub fn keep_single(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
        let keeps_all = join.join_type == JoinType::Left && join.filter == Some(lit(true));
        let (rows, single) = match join.join_type {
            _ if !join.on.is_empty() => return Ok(Transformed::no(node)),
            _ if (keeps_all || join.join_type == JoinType::Inner) && is_one_row_of_lists(&join.right) => {
                (&join.left, &join.right)
            }
            JoinType::Inner if is_one_row_of_lists(&join.left) => (&join.right, &join.left),
            _ => return Ok(Transformed::no(node)),
        };
        let mut exprs = Vec::new();
        for column in join.schema.columns() {
            if !single.schema().has_column(&column) {
                exprs.push(Expr::Column(column));
                continue;
            }
            let value = Projection::try_new(vec![Expr::Column(column.clone())], single.clone())?;
            let subquery = Arc::new(LogicalPlan::Projection(value));
            let subquery = Subquery { subquery, outer_ref_columns: Vec::new(), spans: Spans::new() };
            exprs.push(Expr::ScalarSubquery(subquery).alias_qualified(column.relation, column.name));
        }
        let plan = LogicalPlan::Projection(Projection::try_new(exprs, rows.clone())?);
        Ok(Transformed::yes(match join.filter.clone() {
            Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(plan))?),
            None => plan,
        }))
    });
    Ok(plan?.data)
}

fn is_one_row_of_lists(plan: &LogicalPlan) -> bool {
    let mut top = plan;
    while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = top {
        top = top.inputs()[0];
    }
    matches!(top, LogicalPlan::Aggregate(node) if node.group_expr.is_empty())
        && plan.schema().fields().iter().any(|field| has_lists(field.data_type()))
        && plan.all_out_ref_exprs().is_empty()
}
