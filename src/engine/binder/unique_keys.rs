//! A rule that keeps DataFusion's optimizer from giving wrong rows. It takes a column that was unique anywhere below a
//! GROUP BY to decide all of the other keys. It then drops those from ORDER BY and GROUP BY, and removes joins.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{FunctionalDependencies, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Distinct, LogicalPlan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

/// The rules that act on what DataFusion believes to be unique.
const TRUSTING_RULES: [&str; 3] = ["eliminate_join", "eliminate_duplicated_expr", "optimize_projections"];

pub fn install(builder: &mut SessionStateBuilder) {
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    for position in (0..rules.len()).rev() {
        if TRUSTING_RULES.contains(&rules[position].name()) {
            rules.insert(position, Arc::new(ForgetUniqueKeys));
        }
    }
}

#[derive(Debug)]
struct ForgetUniqueKeys;

impl OptimizerRule for ForgetUniqueKeys {
    fn name(&self) -> &str {
        "forget_unique_keys"
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        plan.transform_up_with_subqueries(|mut node| {
            let schema = match &mut node {
                LogicalPlan::Projection(node) => &mut node.schema,
                LogicalPlan::Aggregate(node) => &mut node.schema,
                LogicalPlan::Window(node) => &mut node.schema,
                LogicalPlan::Join(node) => &mut node.schema,
                LogicalPlan::Union(node) => &mut node.schema,
                LogicalPlan::Unnest(node) => &mut node.schema,
                LogicalPlan::SubqueryAlias(node) => &mut node.schema,
                LogicalPlan::RecursiveQuery(node) => &mut node.schema,
                LogicalPlan::Distinct(Distinct::On(node)) => &mut node.schema,
                _ => return Ok(Transformed::no(node)),
            };
            if schema.functional_dependencies().is_empty() {
                return Ok(Transformed::no(node));
            }
            *schema = Arc::new(schema.as_ref().clone().with_functional_dependencies(FunctionalDependencies::empty())?);
            Ok(Transformed::yes(node))
        })
    }
}
