//! Rules that make large queries quicker, going by the tables' statistics. Wrong statistics cost time, never rows.

mod count_distinct;
mod dense_groups;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, Statistics};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::rules;
use super::rules::Plan;

pub fn install(builder: &mut SessionStateBuilder) -> crate::error::Result<()> {
    let joins = rules::physical_position(builder, "join_selection")?;
    let rules = rules::physical(builder);
    rules.insert(joins, Arc::new(Rule("share_small_join_sides", share_small_side)));
    rules.push(Arc::new(Rule("count_distinct", count_distinct::replace)));
    rules.push(Arc::new(Rule("dense_groups", dense_groups::replace)));
    Ok(())
}

/// Offers each node of a parallel plan, with the number of partitions, to a function that may replace it.
#[derive(Debug)]
struct Rule(&'static str, fn(&Plan, usize) -> Option<Plan>);

impl PhysicalOptimizerRule for Rule {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let partitions = options.execution.target_partitions;
        if partitions == 1 {
            return Ok(plan);
        }
        Ok(plan
            .transform_up(|node| Ok(self.1(&node, partitions).map_or(Transformed::no(node), Transformed::yes)))?
            .data)
    }

    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn statistics(plan: &Plan) -> Option<Arc<Statistics>> {
    StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()
}

/// One thread builds the whole hash table, if that is less work than each would have in shuffling the larger side.
fn share_small_side(node: &Plan, partitions: usize) -> Option<Plan> {
    let join = node.downcast_ref::<HashJoinExec>().filter(|join| *join.partition_mode() == PartitionMode::Auto)?;
    let rows = |side| statistics(side)?.num_rows.get_value().copied();
    let left = rows(join.left())?;
    let right = rows(join.right())?;
    (left.min(right).saturating_mul(partitions) <= left.max(right)).then_some(())?;
    Some(Arc::new(join.builder().with_partition_mode(PartitionMode::CollectLeft).build().ok()?))
}
