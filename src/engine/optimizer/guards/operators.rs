//! Operators that are wrong for some inputs, and the slower ones that take their place there.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use crate::engine::optimizer::rules::{PhysicalPlan, Rewritten, after_physical};
use crate::error::Result;

/// A streaming window takes a RANGE that ends before the row to be complete, but that of a NULL key
/// is all its peers.
pub fn read_whole_partitions(builder: &mut SessionStateBuilder) -> Result<()> {
    after_physical(builder, "EnsureRequirements", |plan| {
        plan.transform_up(whole_partitions)
    })
}

fn whole_partitions(node: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() else {
        return Ok(Transformed::no(node));
    };
    let ends_early = window
        .window_expr()
        .iter()
        .map(|call| call.get_window_frame())
        .any(|frame| {
            frame.units == WindowFrameUnits::Range
                && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
        });
    if !ends_early || window.input_order_mode != InputOrderMode::Sorted {
        return Ok(Transformed::no(node));
    }
    let is_spread = window.input().output_partitioning().partition_count() > 1;
    let whole = WindowAggExec::try_new(
        window.window_expr().to_vec(),
        window.input().clone(),
        is_spread,
    )?;
    Ok(Transformed::yes(Arc::new(whole)))
}

/// A sort that keeps its first rows only compares the NULLs inside lists and structs in another way
/// than it sorts them.
pub fn sort_nested_values_whole(builder: &mut SessionStateBuilder) -> Result<()> {
    after_physical(builder, "PushdownSort", |plan| {
        plan.transform_up(limit_after_sort)
    })
}

fn limit_after_sort(node: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    let Some((sort, rows)) = node.downcast_ref::<SortExec>().zip(node.fetch()) else {
        return Ok(Transformed::no(node));
    };
    if !sort.expr().iter().any(|key| {
        key.expr
            .data_type(&sort.schema())
            .is_ok_and(|ty| ty.is_nested())
    }) {
        return Ok(Transformed::no(node));
    }
    let whole = SortExec::new(sort.expr().clone(), sort.input().clone())
        .with_preserve_partitioning(sort.preserve_partitioning());
    Ok(Transformed::yes(Arc::new(LocalLimitExec::new(
        Arc::new(whole),
        rows,
    ))))
}
