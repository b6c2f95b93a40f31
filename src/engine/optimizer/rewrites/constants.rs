//! Keeps a list that is the same for all rows as one value. Joined to the rows, it would be copied
//! for each.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, JoinType, Result, Spans};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, LogicalPlan, Projection, Subquery, lit,
};
use datafusion::optimizer::Optimizer;

use crate::binder::is_ungrouped_aggregate;
use crate::engine::optimizer::rules::{column_pruning, rewrite_expressions};
use crate::functions::copy_size::has_lists;
use crate::functions::unmovable;

/// Turns a join with the one row of an aggregate into scalar subqueries, if that row holds a list.
pub fn keep_single(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Join(join) = &node else {
            return Ok(Transformed::no(node));
        };
        let keeps_all = join.join_type == JoinType::Left && join.filter == Some(lit(true));
        let (rows, single) = match join.join_type {
            _ if !join.on.is_empty() => return Ok(Transformed::no(node)),
            _ if (keeps_all || join.join_type == JoinType::Inner)
                && is_one_row_of_lists(&join.right) =>
            {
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
            let subquery = Subquery {
                subquery,
                outer_ref_columns: Vec::new(),
                spans: Spans::new(),
            };
            exprs
                .push(Expr::ScalarSubquery(subquery).alias_qualified(column.relation, column.name));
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
    is_ungrouped_aggregate(plan)
        && plan
            .schema()
            .fields()
            .iter()
            .any(|field| has_lists(field.data_type()))
        && plan.all_out_ref_exprs().is_empty()
}

/// The optimizer puts a constant that is used twice into a projection. This puts it back where it
/// is used, and counts the copies of one that must become a column.
pub fn keep_out_of_columns(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let filled_in = plan.transform_up_with_subqueries(|node| {
        let (LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_)) =
            &node
        else {
            return Ok(Transformed::no(node));
        };
        let LogicalPlan::Projection(below) = node.inputs()[0] else {
            return Ok(Transformed::no(node));
        };
        let columns = below.schema.columns().into_iter().zip(&below.expr);
        let constants: HashMap<Column, Expr> = columns
            .filter(|(_, expr)| is_constant_list(expr, below.input.schema()))
            .map(|(column, expr)| (column, expr.clone().unalias()))
            .collect();
        if constants.is_empty() {
            return Ok(Transformed::no(node));
        }
        rewrite_expressions(node, |part, _| {
            match part.try_as_col().and_then(|column| constants.get(column)) {
                Some(constant) => Ok(Transformed::yes(constant.clone())),
                None => Ok(Transformed::no(part)),
            }
        })
    })?;
    let plan = if filled_in.transformed {
        Optimizer::with_rules(column_pruning(state)).optimize(filled_in.data, state, |_, _| {})?
    } else {
        filled_in.data
    };
    let counted = plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::Projection(node) = &mut node {
            for (expr, name) in node.expr.iter_mut().zip(node.schema.columns()) {
                if is_constant_list(expr, node.input.schema()) {
                    let counted =
                        unmovable(expr.clone().unalias(), expr.get_type(node.input.schema())?);
                    *expr = counted.alias_qualified(name.relation, name.name);
                }
            }
        }
        rewrite_expressions(node, count_copies)
    });
    Ok(counted?.data)
}

/// DataFusion makes a column of each result of a CASE, and of each argument of an aggregate.
fn count_copies(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let copied: Vec<&mut Expr> = match &mut expr {
        Expr::Case(case) => case
            .when_then_expr
            .iter_mut()
            .map(|(_, result)| &mut **result)
            .chain(case.else_expr.as_deref_mut())
            .collect(),
        Expr::AggregateFunction(call) => call.params.args.iter_mut().collect(),
        Expr::WindowFunction(call) => call.params.args.iter_mut().collect(),
        _ => Vec::new(),
    };
    let mut changed = false;
    for value in copied
        .into_iter()
        .filter(|value| is_constant_list(value, schema))
    {
        let ty = value.get_type(schema)?;
        *value = unmovable(std::mem::take(value), ty);
        changed = true;
    }
    Ok(Transformed::new_transformed(expr, changed))
}

fn is_constant_list(expr: &Expr, schema: &DFSchema) -> bool {
    !expr.any_column_refs()
        && !expr.is_volatile()
        && expr.get_type(schema).is_ok_and(|ty| has_lists(&ty))
}
