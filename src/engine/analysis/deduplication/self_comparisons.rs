//! Versions that are chosen by comparing a table with itself, in a subquery or a join: `WHERE
//! updated_at = (SELECT max(updated_at) FROM t AS rival WHERE rival.id = t.id)`.
//!
//! The rows that a row is compared with are its *rivals*.

use std::collections::HashSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Operator};

use super::choices::Rule;
use super::grouped_choices::{extreme_of, order_of};
use crate::binder::{SUBQUERY, stem_of};
use crate::engine::analysis::conditions::bounds::both_ways;
use crate::engine::analysis::plans::{
    columns_of, conditions_of, contains, definition, is_leaf, is_over, is_subquery, nodes_where, replace, subquery_of,
    substitute,
};
use crate::functions::without_casts;

/// The comparisons of a row with its rivals.
#[derive(Default)]
struct Comparisons {
    rule: Rule,
    /// The row stays if it has no such rival.
    is_negated: bool,
    picks_one: bool,
}

pub fn by_subquery(test: &Expr, input: &LogicalPlan) -> Option<Rule> {
    let mut found = Comparisons::default();
    let rivals = match test {
        Expr::Exists(exists) => {
            found.is_negated = exists.negated;
            subquery_of(test)?
        }
        Expr::Not(exists) if matches!(**exists, Expr::Exists(_)) => {
            found.is_negated = true;
            subquery_of(exists)?
        }
        Expr::InSubquery(within) if !within.negated => {
            let rivals = subquery_of(test)?;
            found.add((&within.expr, Operator::Eq, columns_of(rivals).first()?), rivals);
            rivals
        }
        _ => {
            let (own, op, value) = both_ways(test).find(|(.., value)| contains(value, is_subquery))?;
            let rivals = subquery_within(value)?;
            found.add((own, op, columns_of(rivals).first()?), rivals);
            rivals
        }
    };
    let as_own = |part: &Expr| match part {
        Expr::OuterReferenceColumn(_, column) => Some(Expr::Column(column.clone())),
        _ => None,
    };
    for node in nodes_where(rivals, |node| matches!(node, LogicalPlan::Filter(_))) {
        for link in conditions_of(&node).iter().filter(|link| link.contains_outer()) {
            match both_ways(link).find(|(own, _, other)| !own.any_column_refs() && !other.contains_outer()) {
                Some((own, op, other)) => found.add((&replace(own, as_own), op, other), &node),
                None => found.picks_one |= found.is_negated,
            }
        }
    }
    found.rule_between(input, rivals)
}

/// Whether the subquery in `test` has a condition that does not link it to the outer row.
pub fn tests_its_rows(test: &Expr) -> bool {
    let filters = |rivals| nodes_where(rivals, |node| matches!(node, LogicalPlan::Filter(_)));
    let filters = subquery_within(test).map(filters).unwrap_or_default();
    filters.iter().flat_map(conditions_of).any(|condition| !condition.contains_outer())
}

fn subquery_within(value: &Expr) -> Option<&LogicalPlan> {
    let mut found = None;
    // The visitor cannot fail.
    _ = value.apply(|part| {
        found = found.or(subquery_of(part));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

/// With those of `tests` that let the winners through.
pub fn by_join(plan: &LogicalPlan, join: &Join, tests: &[Expr]) -> Option<(Rule, Vec<Expr>)> {
    let with_rivals = |own: &LogicalPlan, rivals: &LogicalPlan| {
        let is_of = |side: &LogicalPlan, expr: &Expr| expr.any_column_refs() && is_over(expr, side.schema());
        let is_link = |test: &Expr| !is_over(test, own.schema()) && !is_over(test, rivals.schema());
        let is_unmatched = |test: &Expr| matches!(test, Expr::IsNull(value) if is_of(rivals, value));
        let is_left = join.join_type == JoinType::Left;
        let tests: Vec<Expr> =
            tests.iter().filter(|test| is_link(test) || (is_left && is_unmatched(test))).cloned().collect();
        let is_negated = join.join_type == JoinType::LeftAnti || tests.iter().any(is_unmatched);
        // Such a join only labels the rows, whatever it compares.
        if is_left && tests.is_empty() {
            return None;
        }
        let mut found = Comparisons { is_negated, ..Comparisons::default() };
        for link in conditions_of(plan).iter().chain(&tests).filter(|link| is_link(link)) {
            match both_ways(link).find(|(left, _, right)| is_of(own, left) && is_of(rivals, right)) {
                Some(link) => found.add(link, rivals),
                None => found.picks_one |= is_negated,
            }
        }
        Some((found.rule_between(own, rivals)?, tests))
    };
    match join.join_type {
        JoinType::Inner => with_rivals(&join.left, &join.right).or_else(|| with_rivals(&join.right, &join.left)),
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => with_rivals(&join.left, &join.right),
        _ => None,
    }
}

impl Comparisons {
    /// `other` is in the columns of `rivals`.
    fn add(&mut self, (own, op, other): (&Expr, Operator, &Expr), rivals: &LogicalPlan) {
        let is_lifted = other.column_refs().iter().any(|column| stem_of(&column.name) == SUBQUERY);
        let value = match definition(other.clone(), rivals) {
            (value, LogicalPlan::Aggregate(node)) => {
                substitute(&value, &node.schema, &[&node.group_expr[..], &node.aggr_expr].concat())
            }
            (value, _) => value,
        };
        let is_picked = is_lifted || contains(&value, |part| order_of(part).is_some());
        let least_wins = match op {
            Operator::Eq if !is_picked => return self.rule.key.push(own.clone()),
            Operator::Eq if !self.is_negated => extreme_of(without_casts(&value)).map(|sort| sort.asc),
            Operator::Lt | Operator::Gt if self.is_negated => Some(op == Operator::Gt),
            _ => return,
        };
        self.picks_one = true;
        self.rule.order.extend(least_wins.map(|is_ascending| own.clone().sort(is_ascending, false)));
    }

    /// `None` unless the rivals are rows of the same table.
    fn rule_between(self, own: &LogicalPlan, rivals: &LogicalPlan) -> Option<Rule> {
        let tables = |plan: &LogicalPlan| -> HashSet<Vec<String>> {
            let names = |leaf: &LogicalPlan| leaf.schema().fields().iter().map(|field| field.name().clone()).collect();
            nodes_where(plan, is_leaf).iter().map(names).collect()
        };
        (self.picks_one && !tables(own).is_disjoint(&tables(rivals))).then_some(self.rule)
    }
}
