//! Sorts again where DataFusion loses track of an order, and would then refuse its own plan.
//!
//! It sorts each branch of a union without the branch's constants, and cannot see that those orders
//! agree.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::opaque_nodes::Opaque;
use crate::engine::optimizer::rules::{PhysicalPlan, Rewritten, before_physical};
use crate::error::Result;

pub fn install(builder: &mut SessionStateBuilder) -> Result<()> {
    before_physical(builder, "SanityCheckPlan", |plan| {
        plan.transform_up(sort_inputs)
    })
}

fn sort_inputs(node: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    let mut required = node.required_input_ordering().into_iter();
    let is_blind = misses_its_partitions(&node);
    node.map_children(|input| {
        let Some(order) = required.next().flatten().map(|orders| orders.into_single()) else {
            return Ok(Transformed::no(input));
        };
        if !is_blind
            && input
                .equivalence_properties()
                .ordering_satisfy_requirement(order.clone())?
        {
            return Ok(Transformed::no(input));
        }
        let sort = |input| {
            Arc::new(SortExec::new(order.clone().into(), input).with_preserve_partitioning(true))
                as PhysicalPlan
        };
        let sorted = sort(input.clone());
        // What DataFusion knows of a column that equals an expression can hide even this sort's
        // order from it.
        let is_seen = !is_blind
            && sorted
                .equivalence_properties()
                .ordering_satisfy_requirement(order.clone())?;
        Ok(Transformed::yes(if is_seen {
            sorted
        } else {
            sort(Opaque::around(input))
        }))
    })
}

/// A window looks for the order of its partitions in another way than the plan's check does.
fn misses_its_partitions(node: &PhysicalPlan) -> bool {
    if let Some(window) = node.downcast_ref::<WindowAggExec>() {
        let wanted = window.window_expr()[0].partition_by().len();
        return !window
            .partition_by_sort_keys()
            .is_ok_and(|keys| keys.len() == wanted);
    }
    node.downcast_ref::<BoundedWindowAggExec>()
        .is_some_and(|window| window.partition_by_sort_keys().is_err())
}
