//! Versions that are chosen by comparing a table with itself, in a subquery or a join: `WHERE
//! updated_at = (SELECT max(updated_at) FROM t AS rival WHERE rival.id = t.id)`.
//!
//! The rows that a row is compared with are its *rivals*.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Operator};

use super::choices::ChoiceRule;
use super::grouped_choices::{extreme_of, order_of};
use crate::binder::{SUBQUERY, stem_of};
use crate::engine::analysis::conditions::bounds::both_ways;
use crate::engine::analysis::plans::{
    aggregate_values, columns_of, conditions_of, contains, definition, for_each_part, is_in_schema,
    is_leaf, is_subquery, nodes_where, replace, subquery_of, substitute,
};
use crate::functions::without_casts;

/// What the comparisons of a row with its rivals add up to.
#[derive(Default)]
struct Comparisons {
    rule: ChoiceRule,
    /// The row stays if it has no such rival.
    is_negated: bool,
    /// One of them picks among the rivals, and does not only match the key.
    picks_one: bool,
}

/// The rule by which `test`, which holds a subquery, chooses among the rows of `input`.
pub fn by_subquery(test: &Expr, input: &LogicalPlan) -> Option<ChoiceRule> {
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
            found.add(
                &within.expr,
                Operator::Eq,
                columns_of(rivals).first()?,
                rivals,
            );
            rivals
        }
        _ => {
            let (tested, op, value) =
                both_ways(test).find(|(.., value)| contains(value, is_subquery))?;
            let rivals = subquery_within(value)?;
            found.add(tested, op, columns_of(rivals).first()?, rivals);
            rivals
        }
    };
    let as_column = |part: &Expr| match part {
        Expr::OuterReferenceColumn(_, column) => Some(Expr::Column(column.clone())),
        _ => None,
    };
    for node in nodes_where(rivals, |node| matches!(node, LogicalPlan::Filter(_))) {
        for link in conditions_of(&node)
            .iter()
            .filter(|link| link.contains_outer())
        {
            match both_ways(link)
                .find(|(tested, _, other)| !tested.any_column_refs() && !other.contains_outer())
            {
                Some((tested, op, other)) => {
                    found.add(&replace(tested, as_column), op, other, &node)
                }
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
    filters
        .iter()
        .flat_map(conditions_of)
        .any(|condition| !condition.contains_outer())
}

fn subquery_within(value: &Expr) -> Option<&LogicalPlan> {
    let mut found = None;
    for_each_part(value, |part| found = found.or(subquery_of(part)));
    found
}

/// The rule by which a join of a table with itself chooses, and those of `tests` that let the
/// winners through. `plan` is the join.
pub fn by_join(plan: &LogicalPlan, join: &Join, tests: &[Expr]) -> Option<(ChoiceRule, Vec<Expr>)> {
    let with_sides = |rows: &LogicalPlan, rivals: &LogicalPlan| {
        by_join_sides(plan, join.join_type, rows, rivals, tests)
    };
    match join.join_type {
        JoinType::Inner => {
            with_sides(&join.left, &join.right).or_else(|| with_sides(&join.right, &join.left))
        }
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => {
            with_sides(&join.left, &join.right)
        }
        _ => None,
    }
}

fn by_join_sides(
    plan: &LogicalPlan,
    join_type: JoinType,
    rows: &LogicalPlan,
    rivals: &LogicalPlan,
    tests: &[Expr],
) -> Option<(ChoiceRule, Vec<Expr>)> {
    let is_of = |side: &LogicalPlan, expr: &Expr| {
        expr.any_column_refs() && is_in_schema(expr, side.schema())
    };
    let is_link =
        |test: &Expr| !is_in_schema(test, rows.schema()) && !is_in_schema(test, rivals.schema());
    let is_unmatched = |test: &Expr| matches!(test, Expr::IsNull(value) if is_of(rivals, value));
    let is_left = join_type == JoinType::Left;
    let tests: Vec<Expr> = tests
        .iter()
        .filter(|test| is_link(test) || (is_left && is_unmatched(test)))
        .cloned()
        .collect();
    // Such a join only labels the rows, whatever it compares.
    if is_left && tests.is_empty() {
        return None;
    }
    let is_negated = join_type == JoinType::LeftAnti || tests.iter().any(is_unmatched);
    let mut found = Comparisons {
        is_negated,
        ..Comparisons::default()
    };
    for link in conditions_of(plan)
        .iter()
        .chain(&tests)
        .filter(|link| is_link(link))
    {
        match both_ways(link).find(|(left, _, right)| is_of(rows, left) && is_of(rivals, right)) {
            Some((tested, op, other)) => found.add(tested, op, other, rivals),
            None => found.picks_one |= is_negated,
        }
    }
    Some((found.rule_between(rows, rivals)?, tests))
}

impl Comparisons {
    /// Takes in `tested op other`, where `other` is in the columns of `rivals`.
    fn add(&mut self, tested: &Expr, op: Operator, other: &Expr, rivals: &LogicalPlan) {
        let is_lifted = other
            .column_refs()
            .iter()
            .any(|column| stem_of(&column.name) == SUBQUERY);
        let value = match definition(other.clone(), rivals) {
            (value, LogicalPlan::Aggregate(node)) => {
                substitute(&value, &node.schema, &aggregate_values(node))
            }
            (value, _) => value,
        };
        let is_picked = is_lifted || contains(&value, |part| order_of(part).is_some());
        let least_wins = match op {
            Operator::Eq if !is_picked => return self.rule.key.push(tested.clone()),
            Operator::Eq if !self.is_negated => {
                extreme_of(without_casts(&value)).map(|sort| sort.asc)
            }
            Operator::Lt | Operator::Gt if self.is_negated => Some(op == Operator::Gt),
            _ => return,
        };
        self.picks_one = true;
        self.rule
            .order
            .extend(least_wins.map(|is_ascending| tested.clone().sort(is_ascending, false)));
    }

    /// `None` unless the rivals are rows of the same table.
    fn rule_between(self, rows: &LogicalPlan, rivals: &LogicalPlan) -> Option<ChoiceRule> {
        let tables = |plan: &LogicalPlan| -> HashSet<Vec<String>> {
            let names = |leaf: &LogicalPlan| {
                leaf.schema()
                    .fields()
                    .iter()
                    .map(|field| field.name().clone())
                    .collect()
            };
            nodes_where(plan, is_leaf).iter().map(names).collect()
        };
        (self.picks_one && !tables(rows).is_disjoint(&tables(rivals))).then_some(self.rule)
    }
}
