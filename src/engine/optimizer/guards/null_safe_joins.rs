//! A join has one flag for whether its keys match NULL with NULL, and DataFusion pools the keys of
//! several joins under one of their flags. So while the other rules run, `IS NOT DISTINCT FROM`
//! stays a condition; it becomes a key only last.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Join, LogicalPlan, Operator, binary_expr};

use crate::engine::optimizer::rules::{LogicalRule, Rewritten, logical, logical_position};
use crate::error::Result;

pub fn install(builder: &mut SessionStateBuilder) -> Result<()> {
    let position = logical_position(builder, "extract_equijoin_predicate")?;
    let rules = logical(builder);
    rules.push(rules[position].clone());
    rules.insert(position + 1, Arc::new(LogicalRule(keys_to_conditions)));
    rules.insert(0, Arc::new(LogicalRule(keys_to_conditions)));
    Ok(())
}

fn keys_to_conditions(node: LogicalPlan) -> Rewritten<LogicalPlan> {
    match node {
        LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => {
            let keys = join
                .on
                .into_iter()
                .map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            let filter = conjunction(keys.chain(join.filter));
            let join = Join {
                on: Vec::new(),
                filter,
                null_equality: NullEquality::NullEqualsNothing,
                ..join
            };
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    }
}
