//! Hides from DataFusion's physical optimizers the nodes of which they would believe something
//! untrue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, Statistics, resources_err};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::SetMonotonicity;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr};
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr,
};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};

use crate::engine::optimizer::rules::{PhysicalPlan, Rewritten, after_physical, first_physical};

pub fn hide(
    builder: &mut SessionStateBuilder,
    misleads: fn(&PhysicalPlan) -> bool,
) -> crate::error::Result<()> {
    first_physical(builder, move |plan| {
        plan.transform_up(|node| {
            Ok(if misleads(&node) {
                Transformed::yes(Opaque::around(node))
            } else {
                Transformed::no(node)
            })
        })
    });
    Ok(())
}

/// A sort is pushed below a limit without its offset, or below one that ends an endless recursion.
pub fn hide_limits_under_sorts(builder: &mut SessionStateBuilder) -> crate::error::Result<()> {
    first_physical(builder, |plan| hide_limits(plan, false));
    Ok(())
}

#[recursive::recursive]
fn hide_limits(node: PhysicalPlan, is_sorted_later: bool) -> Rewritten<PhysicalPlan> {
    let is_limit = node.is::<GlobalLimitExec>();
    let sorts = node.is::<SortExec>() || node.required_input_ordering().iter().any(Option::is_some);
    let node = node.map_children(|input| hide_limits(input, sorts || is_sorted_later))?;
    Ok(if is_limit && is_sorted_later {
        Transformed::yes(Opaque::around(node.data))
    } else {
        node
    })
}

/// A sort whose keys are dropped before an OFFSET is taken to be of no use.
pub fn pin_sorts_under_offsets(builder: &mut SessionStateBuilder) -> crate::error::Result<()> {
    first_physical(builder, |plan| {
        plan.transform_up(|node| match node.downcast_ref::<GlobalLimitExec>() {
            Some(limit) if limit.fetch().is_none() => node.map_children(pin_sort),
            _ => Ok(Transformed::no(node)),
        })
    });
    Ok(())
}

fn pin_sort(node: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    match node
        .downcast_ref::<SortExec>()
        .map(|sort| sort.expr().clone())
    {
        Some(order) => Ok(Transformed::yes(Opaque::wrap(node, OpaqueRole::Pin(order)))),
        None if node.is::<ProjectionExec>() => node.map_children(pin_sort),
        None => Ok(Transformed::no(node)),
    }
}

/// A nested loop join that runs out of memory runs its left side again, which then panics or lacks
/// rows, and gives an unmatched row once for each partition. So it fails instead.
pub fn read_loop_sides_once(builder: &mut SessionStateBuilder) -> crate::error::Result<()> {
    after_physical(builder, "SanityCheckPlan", |plan| {
        plan.transform_up(|node| match node.downcast_ref::<NestedLoopJoinExec>() {
            Some(join) => {
                let sides = vec![
                    Opaque::wrap(join.left().clone(), OpaqueRole::Once),
                    join.right().clone(),
                ];
                replace_children_if_necessary(node, sides).map(Transformed::yes)
            }
            None => Ok(Transformed::no(node)),
        })
    })
}

/// A column that is constant below ROLLUP, or on the optional side of an outer join, is taken to be
/// constant after it, where it is also NULL. Sorts on it are then skipped.
pub fn adds_nulls_to_known_values(node: &PhysicalPlan) -> bool {
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        return !aggregate.group_expr().null_expr().is_empty() && knows_values(aggregate.input());
    }
    let kind = (node
        .downcast_ref::<HashJoinExec>()
        .map(|join| *join.join_type()))
    .or_else(|| {
        node.downcast_ref::<NestedLoopJoinExec>()
            .map(|join| *join.join_type())
    })
    .or_else(|| {
        node.downcast_ref::<SortMergeJoinExec>()
            .map(SortMergeJoinExec::join_type)
    });
    let optional = [JoinType::Right, JoinType::Left]
        .map(|side| kind == Some(side) || kind == Some(JoinType::Full));
    node.children()
        .into_iter()
        .zip(optional)
        .any(|(side, optional)| optional && knows_values(side))
}

/// A sort that is pushed into the inputs of such a union is shortened there, each in its own way.
pub fn is_union_of_known_values(node: &PhysicalPlan) -> bool {
    let knows_any = |input: &&PhysicalPlan| {
        let known = &input.properties().eq_properties;
        !known.constants().is_empty() || known.eq_group().iter().any(|equal| equal.len() > 1)
    };
    node.is::<UnionExec>() && node.children().iter().any(knows_any)
}

/// A join's rows are taken to be sorted by one side's order and then the other's, also where the
/// first has ties. And a projection that is pushed through a sort-merge join leaves its filter
/// reading the wrong columns.
pub fn is_join_of_sorted_rows(node: &PhysicalPlan) -> bool {
    let sorts = |node: &PhysicalPlan| {
        node.output_ordering().is_some()
            || node.required_input_ordering().iter().any(Option::is_some)
    };
    let may_be_sorted = |side: &&PhysicalPlan| side.exists(|node| Ok(sorts(node))).unwrap_or(true);
    let is_inner = node
        .downcast_ref::<HashJoinExec>()
        .is_some_and(|join| *join.join_type() == JoinType::Inner);
    node.is::<SortMergeJoinExec>() || is_inner && node.children().iter().rev().all(may_be_sorted)
}

/// A running MIN, MAX or COUNT is taken to be sorted, with its NULLs at the wrong end and whatever
/// its frame.
pub fn is_running_extreme(node: &PhysicalPlan) -> bool {
    let bounded = node
        .downcast_ref::<BoundedWindowAggExec>()
        .map(BoundedWindowAggExec::window_expr);
    let calls = bounded.or_else(|| {
        node.downcast_ref::<WindowAggExec>()
            .map(WindowAggExec::window_expr)
    });
    calls.unwrap_or_default().iter().any(|call| {
        let frame = call.get_window_frame();
        let call = call.as_any();
        let growing = call
            .downcast_ref::<PlainAggregateWindowExpr>()
            .map(PlainAggregateWindowExpr::get_aggregate_expr);
        let sliding = call
            .downcast_ref::<SlidingAggregateWindowExpr>()
            .map(SlidingAggregateWindowExpr::get_aggregate_expr);
        let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
        !is_whole
            && growing
                .or(sliding)
                .is_some_and(|call| call.set_monotonicity() != SetMonotonicity::NotMonotonic)
    })
}

/// Two columns with the same expression are taken to be equal, even `random()`.
pub fn repeats_volatile_call(node: &PhysicalPlan) -> bool {
    let Some(projection) = node.downcast_ref::<ProjectionExec>() else {
        return false;
    };
    let drawn: Vec<_> = projection
        .expr()
        .iter()
        .map(|column| &column.expr)
        .filter(|expr| is_volatile(expr))
        .collect();
    drawn
        .iter()
        .enumerate()
        .any(|(position, expr)| drawn[..position].contains(expr))
}

/// Whether something is known of the plan's values that rows of NULLs could make untrue.
fn knows_values(plan: &PhysicalPlan) -> bool {
    let is_column = |expr: &Arc<dyn PhysicalExpr>| expr.downcast_ref::<Column>().is_some();
    let known = &plan.properties().eq_properties;
    !known.constants().is_empty()
        || known
            .eq_group()
            .iter()
            .any(|equal| !equal.iter().all(is_column))
}

/// Passes on its input's rows. No filter, sort, limit or projection is pushed through it.
#[derive(Debug)]
pub struct Opaque {
    input: PhysicalPlan,
    role: OpaqueRole,
    properties: Arc<PlanProperties>,
    has_run: AtomicBool,
}

#[derive(Clone, Debug, PartialEq)]
enum OpaqueRole {
    /// Nothing is known of the rows but their partitioning and statistics.
    Hide,
    /// It only stops one rule, and is removed after that.
    Barrier,
    /// It needs its input in this order.
    Pin(LexOrdering),
    /// It fails as out of memory if it is run a second time.
    Once,
}

impl Opaque {
    fn wrap(input: PhysicalPlan, role: OpaqueRole) -> PhysicalPlan {
        let mut properties = input.properties().clone();
        if role == OpaqueRole::Hide {
            properties = Arc::new(
                properties
                    .as_ref()
                    .clone()
                    .with_eq_properties(EquivalenceProperties::new(input.schema())),
            );
        }
        Arc::new(Self {
            input,
            role,
            properties,
            has_run: AtomicBool::new(false),
        })
    }

    pub fn around(input: PhysicalPlan) -> PhysicalPlan {
        Self::wrap(input, OpaqueRole::Hide)
    }

    pub fn barrier(input: PhysicalPlan) -> PhysicalPlan {
        Self::wrap(input, OpaqueRole::Barrier)
    }

    pub fn behind_barrier(node: &PhysicalPlan) -> Option<PhysicalPlan> {
        node.downcast_ref::<Self>()
            .filter(|node| node.role == OpaqueRole::Barrier)
            .map(|node| node.input.clone())
    }
}

impl DisplayAs for Opaque {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Opaque {
    fn name(&self) -> &str {
        "OpaqueExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![if let OpaqueRole::Pin(order) = &self.role {
            Some(order.clone().into())
        } else {
            None
        }]
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        let is_pin = matches!(self.role, OpaqueRole::Pin(_));
        vec![if is_pin {
            Distribution::SinglePartition
        } else {
            Distribution::UnspecifiedDistribution
        }]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(Self::wrap(children.swap_remove(0), self.role.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if self.role == OpaqueRole::Once && self.has_run.swap(true, Ordering::Relaxed) {
            return resources_err!(
                "the smaller side of a join with no equality must fit in memory"
            );
        }
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }
}
