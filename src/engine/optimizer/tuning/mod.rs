//! Rules that make large queries quicker, going by the tables' statistics. Wrong statistics cost
//! time, never rows.

mod count_distinct;
mod dense_groups;

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::rules;
use super::rules::PhysicalPlan;

pub fn install(builder: &mut SessionStateBuilder) -> crate::error::Result<()> {
    let joins = rules::physical_position(builder, "join_selection")?;
    let rules = rules::physical(builder);
    rules.insert(
        joins,
        parallel_rule("share_small_join_sides", share_small_side),
    );
    rules.push(parallel_rule("count_distinct", count_distinct::replace));
    rules.push(parallel_rule("dense_groups", dense_groups::replace));
    Ok(())
}

/// A rule that offers each node of a parallel plan to `replace`, with the number of partitions.
fn parallel_rule(
    name: &'static str,
    replace: fn(&PhysicalPlan, usize) -> Option<PhysicalPlan>,
) -> Arc<dyn PhysicalOptimizerRule + Send + Sync> {
    rules::named_physical(name, move |plan, options| {
        let partitions = options.execution.target_partitions;
        if partitions == 1 {
            return Ok(Transformed::no(plan));
        }
        plan.transform_up(|node| {
            Ok(replace(&node, partitions).map_or(Transformed::no(node), Transformed::yes))
        })
    })
}

fn statistics(plan: &PhysicalPlan) -> Option<Arc<Statistics>> {
    StatisticsContext::new()
        .compute(plan.as_ref(), &StatisticsArgs::new())
        .ok()
}

/// One thread builds the whole hash table, if that is less work than each would have in shuffling
/// the larger side.
fn share_small_side(node: &PhysicalPlan, partitions: usize) -> Option<PhysicalPlan> {
    let join = node
        .downcast_ref::<HashJoinExec>()
        .filter(|join| *join.partition_mode() == PartitionMode::Auto)?;
    let rows = |side| statistics(side)?.num_rows.get_value().copied();
    let left = rows(join.left())?;
    let right = rows(join.right())?;
    if left.min(right).saturating_mul(partitions) > left.max(right) {
        return None;
    }
    Some(Arc::new(
        join.builder()
            .with_partition_mode(PartitionMode::CollectLeft)
            .build()
            .ok()?,
    ))
}
