//! DataFusion answers an aggregate of a whole table from its statistics. From one with a FILTER it
//! goes on down to the next aggregate, and gives that one's answer in its place.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;

use crate::engine::optimizer::rules::{PhysicalPlan, physical, physical_position};
use crate::error::Result;

pub fn install(builder: &mut SessionStateBuilder) -> Result<()> {
    let position = physical_position(builder, "aggregate_statistics")?;
    let rule = &mut physical(builder)[position];
    *rule = Arc::new(UnlessFiltered(rule.clone()));
    Ok(())
}

#[derive(Debug)]
struct UnlessFiltered(Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for UnlessFiltered {
    fn optimize(
        &self,
        plan: PhysicalPlan,
        options: &ConfigOptions,
    ) -> datafusion::common::Result<PhysicalPlan> {
        let is_filtered_total = |node: &PhysicalPlan| {
            let total = node
                .downcast_ref::<AggregateExec>()
                .filter(|node| node.group_expr().is_empty());
            Ok(total.is_some_and(|total| total.filter_expr().iter().any(Option::is_some)))
        };
        if plan.exists(is_filtered_total)? {
            Ok(plan)
        } else {
            self.0.optimize(plan, options)
        }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
