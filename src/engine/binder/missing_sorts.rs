//! Sorts again where DataFusion loses track of an order, and would then refuse its own plan.
//!
//! It sorts each branch of a union without the branch's constants, and cannot see that those orders agree.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

type Plan = Arc<dyn ExecutionPlan>;

pub fn install(builder: &mut SessionStateBuilder) {
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    let check = rules.iter().position(|rule| rule.name() == "SanityCheckPlan").unwrap_or(rules.len());
    rules.insert(check, Arc::new(AddMissingSorts));
}

#[derive(Debug)]
struct AddMissingSorts;

impl PhysicalOptimizerRule for AddMissingSorts {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(plan.transform_up(sort_inputs)?.data)
    }

    fn name(&self) -> &str {
        "add_missing_sorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn sort_inputs(node: Plan) -> Result<Transformed<Plan>> {
    let mut required = node.required_input_ordering().into_iter();
    node.map_children(|input| {
        let Some(order) = required.next().flatten().map(|orders| orders.into_single()) else {
            return Ok(Transformed::no(input));
        };
        if input.equivalence_properties().ordering_satisfy_requirement(order.clone())? {
            return Ok(Transformed::no(input));
        }
        Ok(Transformed::yes(Arc::new(SortExec::new(order.into(), input).with_preserve_partitioning(true)) as Plan))
    })
}
