//! *Facts* are the tests with the batch's time that all rows of a node are known to pass. They are
//! carried up the plan, so that a join can hand them to its other side.

use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan};

use super::{Pushdown, is_tested_alone, needs_other_rows, timed_marker};
use crate::engine::analysis::conditions::bounds::{conjuncts, implied};
use crate::engine::analysis::plans::{columns_of, contains, has_grouping_sets, named, replace};

impl Pushdown<'_> {
    #[recursive::recursive]
    pub fn facts(&self, plan: &LogicalPlan) -> Vec<Expr> {
        match plan {
            LogicalPlan::Filter(filter) => {
                let mut facts = conjuncts(&filter.predicate);
                facts.retain(|fact| self.time.is_in(fact) && !contains(fact, needs_other_rows));
                facts.extend(
                    self.times
                        .beside(&facts, &[plan])
                        .into_iter()
                        .map(timed_marker),
                );
                [facts, self.facts(&filter.input)].concat()
            }
            LogicalPlan::Projection(projection) => {
                self.lift(plan, &projection.input, &projection.expr)
            }
            LogicalPlan::SubqueryAlias(alias) => {
                self.lift(plan, &alias.input, &columns_of(&alias.input))
            }
            LogicalPlan::Aggregate(aggregate) if !has_grouping_sets(aggregate) => {
                self.lift(plan, &aggregate.input, &aggregate.group_expr)
            }
            LogicalPlan::Join(join) => match join.join_type {
                JoinType::Inner => [self.facts(&join.left), self.facts(&join.right)].concat(),
                JoinType::Full => Vec::new(),
                JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                    self.facts(&join.left)
                }
                _ => self.facts(&join.right),
            },
            LogicalPlan::Window(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => plan
                .inputs()
                .into_iter()
                .flat_map(|input| self.facts(input))
                .collect(),
            // Such as a series of the batch's days.
            _ if self.time.is_in_plan(plan) => columns_of(plan)
                .iter()
                .flat_map(|column| self.times.within(column, plan.schema()))
                .map(timed_marker)
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Rewrites the facts of `input` in the columns of `plan`, which are computed by `values`.
    fn lift(&self, plan: &LogicalPlan, input: &LogicalPlan, values: &[Expr]) -> Vec<Expr> {
        let facts = self.facts(input);
        let placeholder = named("lifted column");
        let mut lifted = Vec::new();
        for (column, value) in columns_of(plan).into_iter().zip(values) {
            let value = value.clone().unalias();
            if !value.any_column_refs()
                && self.time.is_in(&value)
                && !contains(&value, needs_other_rows)
            {
                lifted.push(column.eq(value));
                continue;
            }
            let found = implied(
                &placeholder.clone().eq(value.clone()),
                &facts,
                input.schema(),
            );
            let is_made_of_time = |value: &Expr| {
                value
                    .column_refs()
                    .iter()
                    .all(|column| is_tested_alone(column, &facts))
            };
            if found.is_empty() && value.any_column_refs() && is_made_of_time(&value) {
                lifted.push(column.clone().is_not_null());
            }
            lifted.extend(
                found.iter().map(|fact| {
                    replace(fact, |part| (*part == placeholder).then(|| column.clone()))
                }),
            );
        }
        lifted
    }
}
