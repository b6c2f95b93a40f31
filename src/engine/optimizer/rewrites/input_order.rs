//! Keeps rows in the order of their input through scans, filters, projections and UNION ALL, as the
//! databases do. `row_number() OVER ()` and a LIMIT without ORDER BY depend on it.
//!
//! A plan is *in order* if its partitions, one after the other, give the rows in that order.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::chain::Chain;
use crate::engine::optimizer::guards::Opaque;
use crate::engine::optimizer::rules::{PhysicalPlan, Rewritten};

/// For a plan that is to have one partition, before it is optimized.
pub fn chain_unions(plan: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    plan.transform_up(|node| {
        Ok(if node.is::<UnionExec>() {
            Transformed::yes(Chain::around(node))
        } else {
            Transformed::no(node)
        })
    })
}

/// For an optimized plan of several partitions: puts in order its result, and the input of each
/// window and limit.
pub fn restore(plan: PhysicalPlan) -> Result<PhysicalPlan> {
    let reordered =
        |node: PhysicalPlan| Ok(in_order(&node)?.map_or(Transformed::no(node), Transformed::yes));
    let plan = plan.transform_up(|node| {
        let reads_order = node.is::<BoundedWindowAggExec>()
            || node.is::<WindowAggExec>()
            || node.is::<GlobalLimitExec>();
        if reads_order && has_one_partition(&node) {
            node.map_children(reordered)
        } else if node.is::<CoalescePartitionsExec>() && node.fetch().is_some() {
            reordered(node)
        } else {
            Ok(Transformed::no(node))
        }
    });
    Ok(reordered(plan?.data)?.data)
}

/// The plan as one partition if it is in order, and otherwise as it is.
pub fn as_one(plan: PhysicalPlan) -> Result<PhysicalPlan> {
    if has_one_partition(&plan) {
        return Ok(plan);
    }
    Ok(in_order(&plan)?.map_or(plan, Chain::around))
}

fn has_one_partition(plan: &PhysicalPlan) -> bool {
    plan.output_partitioning().partition_count() == 1
}

/// `None` if it ends in a join or a grouping whose partitions have no order among them.
#[recursive::recursive]
fn in_order(node: &PhysicalPlan) -> Result<Option<PhysicalPlan>> {
    if node.is::<UnionExec>() {
        let branch = |branch: &PhysicalPlan| {
            Ok(in_order(branch)?
                .unwrap_or_else(|| Arc::new(CoalescePartitionsExec::new(branch.clone()))))
        };
        let branches = node
            .children()
            .into_iter()
            .map(branch)
            .collect::<Result<_>>()?;
        return replace_children_if_necessary(node.clone(), branches).map(Some);
    }
    let ordered = match node.children()[..] {
        // Otherwise a partition that is done takes over the files of another.
        [] => Some(
            node.with_preserve_order(true)
                .unwrap_or_else(|| node.clone()),
        ),
        [input] if is_round_robin(node) => in_order(input)?,
        [input] if node.is::<CoalescePartitionsExec>() => in_order(input)?.map(|input| {
            let chained = if has_one_partition(&input) {
                input
            } else {
                Chain::around(input)
            };
            match node.fetch() {
                Some(rows) => Arc::new(GlobalLimitExec::new(chained, 0, Some(rows))),
                None => chained,
            }
        }),
        [input] if is_row_by_row(node) => in_order(input)?
            .map(|input| replace_children_if_necessary(node.clone(), vec![input]))
            .transpose()?,
        _ => None,
    };
    Ok(ordered.or_else(|| has_one_partition(node).then(|| node.clone())))
}

fn is_round_robin(node: &PhysicalPlan) -> bool {
    let repartition = node.downcast_ref::<RepartitionExec>();
    repartition.is_some_and(|node| matches!(node.partitioning(), Partitioning::RoundRobinBatch(_)))
}

fn is_row_by_row(node: &PhysicalPlan) -> bool {
    node.is::<ProjectionExec>()
        || node.is::<FilterExec>()
        || node.is::<UnnestExec>()
        || node.is::<LocalLimitExec>()
        || node.is::<CooperativeExec>()
        || node.is::<Opaque>()
        || super::wide_rows::is_check(node)
}
