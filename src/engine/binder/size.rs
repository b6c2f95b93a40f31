//! A view, a CTE or an alias is copied into each place that uses it, so a short query can double with each line.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::{Error, Result};

const MAX_STEPS: usize = 20_000;
const MAX_TERMS: usize = 200_000;

pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let mut left = 0..MAX_STEPS;
    if plan.apply_with_subqueries(|_| Ok(count(&mut left)))? == TreeNodeRecursion::Stop {
        return Err(Error::invalid(format!(
            "with its views and CTEs filled in, the query has more than {MAX_STEPS} steps"
        ))
        .hint("make one that is read many times a FULL model"));
    }
    Ok(())
}

pub fn check_expr(expr: &Expr) -> Result<()> {
    let mut left = 0..MAX_TERMS;
    if expr.apply(|_| Ok(count(&mut left)))? == TreeNodeRecursion::Stop {
        return Err(Error::invalid(format!(
            "with its aliases filled in, the expression has more than {MAX_TERMS} terms"
        ))
        .hint("compute a part of it in a subquery"));
    }
    Ok(())
}

fn count(left: &mut std::ops::Range<usize>) -> TreeNodeRecursion {
    left.next().map_or(TreeNodeRecursion::Stop, |_| TreeNodeRecursion::Continue)
}
