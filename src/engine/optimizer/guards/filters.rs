//! Filters that DataFusion moves too far, or passes over.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;

use super::opaque_nodes::Opaque;
use crate::engine::optimizer::rules::{
    LogicalRule, PhysicalPlan, Rewritten, around_each_physical, logical, logical_position,
};
use crate::error::Result;
use crate::functions::Kernel;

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
            LogicalPlan::Aggregate(node)
                if matches!(node.group_expr[..], [] | [Expr::GroupingSet(_)]) =>
            {
                Ok(Transformed::no(plan))
            }
            _ => self.0.rewrite(plan, config),
        }
    }
}

/// A physical filter finds its columns below by their names, and takes the first of two that have
/// the same.
pub fn keep_over_repeated_names(builder: &mut SessionStateBuilder) -> Result<()> {
    for name in ["FilterPushdown", "FilterPushdown(Post)"] {
        around_each_physical(
            builder,
            name,
            [
                |plan| plan.transform_up(bar_repeated_names),
                remove_barriers,
            ],
        )?;
    }
    Ok(())
}

/// A projection that goes below a filter reads the wrong columns there, if the filter has dropped
/// some.
pub fn keep_projections_above(builder: &mut SessionStateBuilder) -> Result<()> {
    let bar_filters = |plan: PhysicalPlan| {
        plan.transform_up(|node| match node.downcast_ref::<FilterExec>() {
            Some(filter) if filter.projection().is_some() => {
                Ok(Transformed::yes(Opaque::barrier(node)))
            }
            _ => Ok(Transformed::no(node)),
        })
    };
    around_each_physical(
        builder,
        "ProjectionPushdown",
        [bar_filters, remove_barriers],
    )
}

/// A sort-merge join passes over a filter that reads no column, such as NULL.
pub fn give_join_filters_a_column(builder: &mut SessionStateBuilder) -> Result<()> {
    logical(builder).push(Arc::new(LogicalRule(|mut node| {
        if let LogicalPlan::Join(join) = &mut node
            && let Some((key, _)) = join.on.first()
            && let Some(filter) = join
                .filter
                .take_if(|filter| !filter.any_column_refs() && *filter != lit(true))
        {
            let with_column = Kernel::FirstOf.apply(vec![filter, key.clone()], DataType::Boolean);
            join.filter = Some(with_column);
            return Ok(Transformed::yes(node));
        }
        Ok(Transformed::no(node))
    })));
    Ok(())
}

/// A hash join filters one side by the least and the greatest key of the other. Those are found in
/// another order than they are compared in, for a NaN and for a NULL inside a list.
pub fn keep_bounds_out_of_joins(builder: &mut SessionStateBuilder) -> Result<()> {
    around_each_physical(
        builder,
        "FilterPushdown(Post)",
        [
            |plan| plan.transform_up(bar_join_without_bounds),
            remove_barriers,
        ],
    )
}

fn bar_join_without_bounds(node: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    let has_such_keys = node.downcast_ref::<HashJoinExec>().is_some_and(|join| {
        let mut types = join
            .on()
            .iter()
            .filter_map(|(key, _)| key.data_type(&join.left().schema()).ok());
        types.any(|ty| ty.is_nested() || ty.is_floating())
    });
    if has_such_keys {
        bar_sides(node)
    } else {
        Ok(Transformed::no(node))
    }
}

fn bar_sides(join: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    join.map_children(|side| Ok(Transformed::yes(Opaque::barrier(side))))
}

/// A join that filters its probe side waits until each of its partitions is read. A partitioned
/// join above it never reads one for which its own build side is empty, so both would wait for
/// good.
pub fn keep_joins_from_waiting(builder: &mut SessionStateBuilder) -> Result<()> {
    around_each_physical(
        builder,
        "FilterPushdown(Post)",
        [|plan| plan.transform_up(bar_joins_below), remove_barriers],
    )
}

fn bar_joins_below(node: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    let mode = |node: &PhysicalPlan| {
        node.downcast_ref::<HashJoinExec>()
            .map(|join| *join.partition_mode())
    };
    if mode(&node) != Some(PartitionMode::Partitioned) {
        return Ok(Transformed::no(node));
    }
    let bar = |below: PhysicalPlan| match mode(&below) {
        // It reads all the partitions of its input.
        _ if below.is::<RepartitionExec>() => {
            Ok(Transformed::new(below, false, TreeNodeRecursion::Jump))
        }
        Some(PartitionMode::CollectLeft) => bar_sides(below),
        _ => Ok(Transformed::no(below)),
    };
    node.map_children(|side| side.transform_down(bar))
}

fn bar_repeated_names(node: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    let schema = node.schema();
    let names: HashSet<&String> = schema.fields().iter().map(|field| field.name()).collect();
    Ok(if names.len() < schema.fields().len() {
        Transformed::yes(Opaque::barrier(node))
    } else {
        Transformed::no(node)
    })
}

fn remove_barriers(plan: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    plan.transform_up(|node| {
        Ok(Opaque::behind_barrier(&node).map_or(Transformed::no(node), Transformed::yes))
    })
}
