//! DataFusion takes a chain of inner joins apart and builds it again, with only those keys that it
//! can place on two sides. A key that it might lose is made a condition as well.

use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use indexmap::IndexSet;

use crate::engine::optimizer::rules::{LogicalRule, Rewritten, before_logical};
use crate::error::Result;

/// `coalesce(a.x, b.x) = c.x` is lost if `c` is joined before `b`.
pub fn keep_spanning(builder: &mut SessionStateBuilder) -> Result<()> {
    before_logical(
        builder,
        "eliminate_cross_join",
        LogicalRule(|node| repeat_as_conditions(node, spans)),
    )
}

/// `(a.x IS NULL) = b.y` is lost once a later pass finds that `a.x` is never NULL.
pub fn keep_constant(builder: &mut SessionStateBuilder) -> Result<()> {
    let rule = LogicalRule(|node| repeat_as_conditions(node, |key, _| !key.any_column_refs()));
    before_logical(builder, "eliminate_cross_join", rule)
}

fn repeat_as_conditions(
    node: LogicalPlan,
    may_be_lost: fn(&Expr, &LogicalPlan) -> bool,
) -> Rewritten<LogicalPlan> {
    let LogicalPlan::Join(join) = node else {
        return Ok(Transformed::no(node));
    };
    let keys = join
        .on
        .iter()
        .filter(|(left, right)| may_be_lost(left, &join.left) || may_be_lost(right, &join.right));
    let mut conditions: IndexSet<Expr> = keys
        .map(|(left, right)| left.clone().eq(right.clone()))
        .collect();
    if join.join_type != JoinType::Inner || conditions.is_empty() {
        return Ok(Transformed::no(LogicalPlan::Join(join)));
    }
    conditions.extend(join.filter.into_iter().flat_map(split_conjunction_owned));
    Ok(Transformed::yes(LogicalPlan::Join(Join {
        filter: conjunction(conditions),
        ..join
    })))
}

/// Whether `key` reads more than one of the tables that inner joins put together in `side`.
#[recursive::recursive]
fn spans(key: &Expr, side: &LogicalPlan) -> bool {
    let LogicalPlan::Join(Join {
        join_type: JoinType::Inner,
        left,
        right,
        ..
    }) = side
    else {
        return false;
    };
    let holds_key = |input: &LogicalPlan| {
        key.column_refs()
            .iter()
            .all(|column| input.schema().has_column(column))
    };
    [left, right]
        .into_iter()
        .find(|input| holds_key(input))
        .is_none_or(|input| spans(key, input))
}
