//! A rule that hides from DataFusion's physical optimizers what would make them give wrong rows.
//!
//! Chiefly, they take a column that is constant below ROLLUP, or on the optional side of an outer join, to be constant
//! after it, where it is also NULL. They then skip sorts on that column.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

pub fn install(builder: &mut SessionStateBuilder) {
    builder.physical_optimizers().get_or_insert_default().rules.insert(0, Arc::new(ShieldNodes));
}

/// Hides from the later rules each node that they would get wrong.
#[derive(Debug)]
struct ShieldNodes;

impl PhysicalOptimizerRule for ShieldNodes {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let corrected = plan.transform_up(|node| {
            let misleads =
                adds_nulls_to_known_values(&node) || is_union_of_equal_columns(&node) || is_filtering_merge_join(&node);
            Ok(if misleads { Transformed::yes(Opaque::around(node)) } else { Transformed::no(node) })
        });
        Ok(corrected?.data)
    }

    fn name(&self) -> &str {
        "shield_nodes"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn adds_nulls_to_known_values(node: &Arc<dyn ExecutionPlan>) -> bool {
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        return !aggregate.group_expr().null_expr().is_empty() && knows_values(aggregate.input());
    }
    let kind = (node.downcast_ref::<HashJoinExec>().map(|join| *join.join_type()))
        .or_else(|| node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()))
        .or_else(|| node.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type));
    let optional = [JoinType::Right, JoinType::Left].map(|side| kind == Some(side) || kind == Some(JoinType::Full));
    node.children().into_iter().zip(optional).any(|(side, optional)| optional && knows_values(side))
}

/// A sort that is pushed into the inputs of such a union, and shortened there, fails DataFusion's own check.
fn is_union_of_equal_columns(node: &Arc<dyn ExecutionPlan>) -> bool {
    let has_twins = |input: &&Arc<dyn ExecutionPlan>| {
        input.properties().eq_properties.eq_group().iter().any(|equal| equal.len() > 1)
    };
    node.downcast_ref::<UnionExec>().is_some() && node.children().iter().any(has_twins)
}

/// A projection that is pushed through such a join leaves its filter reading the wrong columns.
fn is_filtering_merge_join(node: &Arc<dyn ExecutionPlan>) -> bool {
    node.downcast_ref::<SortMergeJoinExec>().is_some_and(|join| join.filter().is_some())
}

/// Whether something is known of the plan's values that rows of NULLs could make untrue.
fn knows_values(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let is_column = |expr: &Arc<dyn PhysicalExpr>| expr.downcast_ref::<Column>().is_some();
    let known = &plan.properties().eq_properties;
    !known.constants().is_empty() || known.eq_group().iter().any(|equal| !equal.iter().all(is_column))
}

/// Its input's rows, of which nothing is known but their partitioning and statistics.
#[derive(Debug)]
struct Opaque {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl Opaque {
    fn around(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let properties =
            input.properties().as_ref().clone().with_eq_properties(EquivalenceProperties::new(input.schema()));
        Arc::new(Self { input, properties: Arc::new(properties) })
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

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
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

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::around(children.swap_remove(0)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }
}
