//! Limits on the size of plans and expressions, and tests for the expressions that are too costly
//! to copy.
//!
//! A view, a CTE or an alias is copied into each place that uses it, so a short query can double
//! with each line.

use std::collections::HashSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::scope::TypedExpr;
use crate::error::{Error, Result};
use crate::functions::copy_size::has_lists;
use crate::functions::nested::lambda::is_call;

const MAX_STEPS: usize = 20_000;
const MAX_TERMS: usize = 200_000;
/// An argument that is no larger is copied, which leaves the plan open to the optimizer and to
/// lineage.
const MOST_TERMS_COPIED: usize = 100;
const MOST_DOUBLINGS: usize = 3;

pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let mut budget = MAX_STEPS;
    if plan.apply_with_subqueries(|_| Ok(spend_one(&mut budget)))? == TreeNodeRecursion::Stop {
        return Err(Error::invalid(format!(
            "with its views and CTEs filled in, the query has more than {MAX_STEPS} steps"
        ))
        .hint("make one that is read many times a FULL model"));
    }
    Ok(())
}

pub fn check_expr(expr: &Expr) -> Result<()> {
    if has_more_terms(expr, MAX_TERMS) {
        return Err(Error::invalid(format!(
            "with its aliases filled in, the expression has more than {MAX_TERMS} terms"
        ))
        .hint("compute a part of it in a subquery"));
    }
    Ok(())
}

pub fn has_more_terms(expr: &Expr, most: usize) -> bool {
    let mut budget = most;
    expr.apply(|_| Ok(spend_one(&mut budget)))
        .is_ok_and(|ended| ended == TreeNodeRecursion::Stop)
}

fn spend_one(budget: &mut usize) -> TreeNodeRecursion {
    if *budget == 0 {
        return TreeNodeRecursion::Stop;
    }
    *budget -= 1;
    TreeNodeRecursion::Continue
}

/// Whether using the value twice costs much, or gives two values.
pub fn is_costly(value: &TypedExpr) -> bool {
    // Once it is a common subexpression, it is copied for each row.
    let is_constant_list = has_lists(&value.ty) && super::expr::subquery::has_subquery(&value.expr);
    is_constant_list
        || has_more_terms(&value.expr, MOST_TERMS_COPIED)
        || is_unsafe_to_copy(&value.expr)
}

/// Whether the value must not stand where DataFusion copies it, or walks it twice: before the last
/// argument of COALESCE, and in a test of CASE.
pub fn is_unsafe_to_copy(expr: &Expr) -> bool {
    expr.is_volatile() || doublings(expr) > MOST_DOUBLINGS
}

/// How many places that DataFusion copies or walks twice are nested in each other.
#[recursive::recursive]
fn doublings(expr: &Expr) -> usize {
    let doubled: HashSet<*const Expr> = match expr {
        _ if is_call(expr) => return MOST_DOUBLINGS + 1,
        Expr::Case(case) => case
            .when_then_expr
            .iter()
            .map(|(test, _)| &raw const **test)
            .collect(),
        Expr::ScalarFunction(call) if call.name() == "coalesce" => call
            .args
            .iter()
            .rev()
            .skip(1)
            .map(std::ptr::from_ref)
            .collect(),
        _ => HashSet::new(),
    };
    let mut most = 0;
    _ = expr.apply_children(|child| {
        most =
            most.max(doublings(child) + usize::from(doubled.contains(&std::ptr::from_ref(child))));
        Ok(TreeNodeRecursion::Continue)
    });
    most
}

pub fn occurrences(expr: &Expr, wanted: &Expr) -> usize {
    let mut found = 0;
    _ = expr.apply(|part| {
        found += usize::from(part == wanted);
        Ok(TreeNodeRecursion::Continue)
    });
    found
}
