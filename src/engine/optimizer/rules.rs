//! Adds rules beside DataFusion's, which are found by their names. If an upgrade removes a name,
//! that is an error.

use std::fmt;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use crate::error::{Error, Result};

pub type PhysicalPlan = Arc<dyn ExecutionPlan>;
pub type Rewritten<T> = datafusion::common::Result<Transformed<T>>;
type LogicalRules = Vec<Arc<dyn OptimizerRule + Send + Sync>>;
type PhysicalRules = Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>;

/// The name of a rule that has none of its own.
const GUARD: &str = "guard";

/// The rules that only make a plan quicker.
const OPTIONAL_LOGICAL: &str = "optimize_unions unions_to_filter eliminate_join \
    eliminate_duplicated_expr eliminate_filter eliminate_cross_join eliminate_limit \
    propagate_empty_relation filter_null_join_keys eliminate_outer_join push_down_limit \
    push_down_filter single_distinct_aggregation_to_group_by eliminate_group_by_constant \
    common_sub_expression_eliminate extract_leaf_expressions push_down_leaf_projections \
    optimize_projections";
const OPTIONAL_PHYSICAL: &str = "aggregate_statistics LimitedDistinctAggregation FilterPushdown \
    WindowTopN CombinePartialFinalAggregate OptimizeAggregateOrder ProjectionPushdown \
    LimitAggregation LimitPushPastWindows LimitPushdown TopKRepartition PushdownSort \
    FilterPushdown(Post)";

pub fn logical(builder: &mut SessionStateBuilder) -> &mut LogicalRules {
    &mut builder.optimizer().get_or_insert_default().rules
}

pub fn physical(builder: &mut SessionStateBuilder) -> &mut PhysicalRules {
    &mut builder.physical_optimizers().get_or_insert_default().rules
}

fn missing_rule(name: &str) -> Error {
    Error::bug(format!("DataFusion has no rule named `{name}`"))
}

pub fn logical_position(builder: &mut SessionStateBuilder, name: &str) -> Result<usize> {
    logical(builder)
        .iter()
        .position(|rule| rule.name() == name)
        .ok_or_else(|| missing_rule(name))
}

pub fn physical_position(builder: &mut SessionStateBuilder, name: &str) -> Result<usize> {
    physical(builder)
        .iter()
        .position(|rule| rule.name() == name)
        .ok_or_else(|| missing_rule(name))
}

pub fn before_logical(
    builder: &mut SessionStateBuilder,
    name: &str,
    rule: LogicalRule,
) -> Result<()> {
    let position = logical_position(builder, name)?;
    logical(builder).insert(position, Arc::new(rule));
    Ok(())
}

pub fn once_after_analysis(builder: &mut SessionStateBuilder, rule: LogicalRule) {
    builder
        .analyzer()
        .get_or_insert_default()
        .rules
        .push(Arc::new(rule));
}

pub fn first_physical(
    builder: &mut SessionStateBuilder,
    rewrite: impl Fn(PhysicalPlan) -> Rewritten<PhysicalPlan> + Send + Sync + 'static,
) {
    first_physical_with_options(builder, move |plan, _| rewrite(plan));
}

pub fn first_physical_with_options<F>(builder: &mut SessionStateBuilder, rewrite: F)
where
    F: Fn(PhysicalPlan, &ConfigOptions) -> Rewritten<PhysicalPlan> + Send + Sync + 'static,
{
    physical(builder).insert(0, named_physical(GUARD, rewrite));
}

pub fn before_physical(
    builder: &mut SessionStateBuilder,
    name: &str,
    rewrite: fn(PhysicalPlan) -> Rewritten<PhysicalPlan>,
) -> Result<()> {
    let position = physical_position(builder, name)?;
    physical(builder).insert(position, physical_rule(rewrite));
    Ok(())
}

pub fn after_physical(
    builder: &mut SessionStateBuilder,
    name: &str,
    rewrite: fn(PhysicalPlan) -> Rewritten<PhysicalPlan>,
) -> Result<()> {
    let position = physical_position(builder, name)?;
    physical(builder).insert(position + 1, physical_rule(rewrite));
    Ok(())
}

/// Puts `before` and `after` around each run of the rule `name`, which may run more than once.
pub fn around_each_physical(
    builder: &mut SessionStateBuilder,
    name: &str,
    [before, after]: [fn(PhysicalPlan) -> Rewritten<PhysicalPlan>; 2],
) -> Result<()> {
    physical_position(builder, name)?;
    let rules = physical(builder);
    let with_guards = |rule: Arc<dyn PhysicalOptimizerRule + Send + Sync>| {
        if rule.name() == name {
            vec![physical_rule(before), rule, physical_rule(after)]
        } else {
            vec![rule]
        }
    };
    *rules = std::mem::take(rules)
        .into_iter()
        .flat_map(with_guards)
        .collect();
    Ok(())
}

fn physical_rule(
    rewrite: fn(PhysicalPlan) -> Rewritten<PhysicalPlan>,
) -> Arc<dyn PhysicalOptimizerRule + Send + Sync> {
    named_physical(GUARD, move |plan, _| rewrite(plan))
}

/// A physical rule that calls `rewrite` on the whole plan.
pub fn named_physical<F>(
    name: &'static str,
    rewrite: F,
) -> Arc<dyn PhysicalOptimizerRule + Send + Sync>
where
    F: Fn(PhysicalPlan, &ConfigOptions) -> Rewritten<PhysicalPlan> + Send + Sync + 'static,
{
    Arc::new(PhysicalRule {
        name,
        rewrite: Box::new(rewrite),
    })
}

/// Leaves the rules without which a plan does not run.
pub fn keep_only_needed(builder: &mut SessionStateBuilder) -> Result<()> {
    for name in OPTIONAL_LOGICAL.split_ascii_whitespace() {
        logical_position(builder, name)?;
        logical(builder).retain(|rule| rule.name() != name);
    }
    for name in OPTIONAL_PHYSICAL.split_ascii_whitespace() {
        physical_position(builder, name)?;
        physical(builder).retain(|rule| rule.name() != name);
    }
    Ok(())
}

/// Rewrites each expression of the node, which keeps its name.
pub fn rewrite_expressions(
    node: LogicalPlan,
    change: impl Fn(Expr, &DFSchema) -> Rewritten<Expr>,
) -> Rewritten<LogicalPlan> {
    let schema = match node.inputs()[..] {
        [only] => only.schema().clone(),
        ref inputs if matches!(node, LogicalPlan::Join(_)) => Arc::new(merge_schema(inputs)),
        _ => return Ok(Transformed::no(node)),
    };
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr
            .transform_up(|part| change(part, &schema))?
            .update_data(|expr| name.restore(expr)))
    })
}

/// The rule that drops unused columns, after its guard.
pub fn column_pruning(state: &SessionState) -> LogicalRules {
    let rules = state.optimizers();
    let position = rules
        .iter()
        .position(|rule| rule.name() == "optimize_projections");
    position.map_or_else(Vec::new, |position| {
        rules[position.saturating_sub(1)..=position].to_vec()
    })
}

/// A rule that is offered each node, from the leaves up.
#[derive(Clone, Copy, Debug)]
pub struct LogicalRule(pub fn(LogicalPlan) -> Rewritten<LogicalPlan>);

impl OptimizerRule for LogicalRule {
    fn name(&self) -> &str {
        GUARD
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten<LogicalPlan> {
        plan.transform_up_with_subqueries(self.0)
    }
}

impl AnalyzerRule for LogicalRule {
    fn name(&self) -> &str {
        GUARD
    }

    fn analyze(
        &self,
        plan: LogicalPlan,
        _: &ConfigOptions,
    ) -> datafusion::common::Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(self.0)?.data)
    }
}

type PhysicalRewrite =
    dyn Fn(PhysicalPlan, &ConfigOptions) -> Rewritten<PhysicalPlan> + Send + Sync;

struct PhysicalRule {
    name: &'static str,
    rewrite: Box<PhysicalRewrite>,
}

impl PhysicalOptimizerRule for PhysicalRule {
    fn optimize(
        &self,
        plan: PhysicalPlan,
        options: &ConfigOptions,
    ) -> datafusion::common::Result<PhysicalPlan> {
        Ok((self.rewrite)(plan, options)?.data)
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}

impl fmt::Debug for PhysicalRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
