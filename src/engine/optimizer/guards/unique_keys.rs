//! DataFusion takes a column that was unique anywhere below a GROUP BY or an UNNEST to be unique
//! still. It then drops keys from ORDER BY and GROUP BY, and removes joins and DISTINCT.

use std::sync::Arc;

use datafusion::common::FunctionalDependencies;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Distinct, LogicalPlan};

use crate::engine::optimizer::rules::{LogicalRule, Rewritten, before_logical};
use crate::error::Result;

/// The rules that act on what DataFusion believes to be unique.
const TRUSTING_RULES: [&str; 4] = [
    "replace_distinct_aggregate",
    "eliminate_join",
    "eliminate_duplicated_expr",
    "optimize_projections",
];

pub fn install(builder: &mut SessionStateBuilder) -> Result<()> {
    for name in TRUSTING_RULES {
        before_logical(builder, name, LogicalRule(forget_unique_keys))?;
    }
    Ok(())
}

fn forget_unique_keys(mut node: LogicalPlan) -> Rewritten<LogicalPlan> {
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
    *schema = Arc::new(
        schema
            .as_ref()
            .clone()
            .with_functional_dependencies(FunctionalDependencies::empty())?,
    );
    Ok(Transformed::yes(node))
}
