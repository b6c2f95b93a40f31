//! Places that a filter must not be pushed through.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_plan::joins::HashJoinExec;

use super::opaque_nodes::Opaque;
use super::rules::{Plan, Rewritten, after_physical, before_physical, logical, logical_position};
use crate::error::Result;

/// A filter that reads no column goes below any aggregate, also one that gives a row for no input.
pub fn keep_over_totals(builder: &mut SessionStateBuilder) -> Result<()> {
    let position = logical_position(builder, "push_down_filter")?;
    let rule = &mut logical(builder)[position];
    *rule = Arc::new(ExceptOverTotals(rule.clone()));
    Ok(())
}

#[derive(Debug)]
struct ExceptOverTotals(Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for ExceptOverTotals {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten<LogicalPlan> {
        let mut below = &plan;
        while let LogicalPlan::Filter(filter) = below {
            below = &filter.input;
        }
        match below {
            LogicalPlan::Aggregate(node) if matches!(node.group_expr[..], [] | [Expr::GroupingSet(_)]) => {
                Ok(Transformed::no(plan))
            }
            _ => self.0.rewrite(plan, config),
        }
    }
}

/// A physical filter finds its columns below by their names, and takes the first of two that have the same.
pub fn keep_over_repeated_names(builder: &mut SessionStateBuilder) -> Result<()> {
    for name in ["FilterPushdown", "FilterPushdown(Post)"] {
        before_physical(builder, name, |plan| plan.transform_up(add_barrier))?;
        after_physical(builder, name, |plan| plan.transform_up(remove_barrier))?;
    }
    Ok(())
}

/// A hash join filters one side by the least and the greatest key of the other. Those are found in another order than
/// they are compared in, for a NaN and for a NULL inside a list.
pub fn keep_bounds_out_of_joins(builder: &mut SessionStateBuilder) -> Result<()> {
    before_physical(builder, "FilterPushdown(Post)", |plan| plan.transform_up(bar_sides))?;
    after_physical(builder, "FilterPushdown(Post)", |plan| plan.transform_up(remove_barrier))
}

fn bar_sides(node: Plan) -> Rewritten<Plan> {
    let has_such_keys = node.downcast_ref::<HashJoinExec>().is_some_and(|join| {
        let mut types = join.on().iter().filter_map(|(key, _)| key.data_type(&join.left().schema()).ok());
        types.any(|ty| ty.is_nested() || ty.is_floating())
    });
    if !has_such_keys {
        return Ok(Transformed::no(node));
    }
    node.map_children(|side| Ok(Transformed::yes(Opaque::barrier(side))))
}

fn add_barrier(node: Plan) -> Rewritten<Plan> {
    let schema = node.schema();
    let names: HashSet<&String> = schema.fields().iter().map(|field| field.name()).collect();
    Ok(if names.len() < schema.fields().len() {
        Transformed::yes(Opaque::barrier(node))
    } else {
        Transformed::no(node)
    })
}

fn remove_barrier(node: Plan) -> Rewritten<Plan> {
    Ok(Opaque::behind_barrier(&node).map_or(Transformed::no(node), Transformed::yes))
}
