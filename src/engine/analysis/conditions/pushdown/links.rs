//! Carries tests from one table to another by *links*: conditions that compare their columns, such
//! as `orders.day = payments.day`.

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};

use super::time_columns::{TimeKey, is_name_of_time};
use super::{Pushdown, RowFilter, is_tested_alone, needs_other_rows, timed_marker};
use crate::engine::analysis::conditions::bounds::{comparison, implied, rejects_nulls};
use crate::engine::analysis::plans::{conditions_of, contains, is_in_schema};

impl Pushdown<'_> {
    /// Adds what `links` ask of the rows of `inputs`, where `facts` hold.
    pub fn follow_links(
        &self,
        mut wanted: RowFilter,
        links: &[Expr],
        mut facts: Vec<Expr>,
        inputs: &[&LogicalPlan],
        schema: &DFSchema,
    ) -> RowFilter {
        facts.extend(wanted.timed.iter().cloned().map(timed_marker));
        self.add_facts_from_below(&mut facts, inputs, schema);
        // Twice, for a condition that reaches a third table by way of a second.
        for link in links.iter().chain(links) {
            let mut found = implied(link, &facts, schema);
            if found.is_empty() {
                found.extend(
                    self.tied_to_time(link, &facts, schema)
                        .into_iter()
                        .map(timed_marker),
                );
            }
            for fact in found {
                if !is_in_schema(&fact, schema) || (facts.contains(&fact) && self.time.is_in(&fact))
                {
                    continue;
                }
                if self.time.is_in(&fact) {
                    wanted.tests.push(fact.clone());
                } else {
                    wanted.block(&fact);
                }
                add_new(&mut facts, [fact]);
            }
        }
        wanted
    }

    /// Adds what follows from `facts` by the joins within `inputs`, for the rows that those have
    /// not padded with NULLs.
    pub fn add_facts_from_below(
        &self,
        facts: &mut Vec<Expr>,
        inputs: &[&LogicalPlan],
        schema: &DFSchema,
    ) {
        let mut links: Vec<Expr> = inputs
            .iter()
            .flat_map(|input| conditions_within(input))
            .collect();
        links.retain(|link| {
            link.column_refs().len() > 1
                && !contains(link, needs_other_rows)
                && is_in_schema(link, schema)
                && !self.times.within(link, schema).is_empty()
        });
        self.mark_other_times(facts, inputs);
        for link in &links {
            let passes_joins = |fact: &&Expr| rejects_nulls(fact) || !self.time.is_in(fact);
            let usable: Vec<Expr> = facts.iter().filter(passes_joins).cloned().collect();
            let mut found = implied(link, &usable, schema);
            if found.is_empty() {
                found.extend(
                    self.tied_to_time(link, facts, schema)
                        .into_iter()
                        .map(timed_marker),
                );
            }
            add_new(facts, found);
            self.mark_other_times(facts, inputs);
        }
    }

    /// Once a table is chosen by one time column, its others count as timed too.
    fn mark_other_times(&self, facts: &mut Vec<Expr>, inputs: &[&LogicalPlan]) {
        let times = self.times.beside(facts, inputs);
        add_new(facts, times.into_iter().map(timed_marker));
    }

    /// For a link from which no test follows: those of its columns that still depend on the batch's
    /// time.
    fn tied_to_time(&self, link: &Expr, facts: &[Expr], schema: &DFSchema) -> Vec<Column> {
        let columns = link.column_refs();
        let times = self.times.within(link, schema);
        let timed: Vec<&Column> = facts.iter().flat_map(Expr::column_refs).collect();
        let is_of_timed_table =
            |column: &&Column| timed.iter().any(|timed| timed.relation == column.relation);
        let is_equality = comparison(link).is_some_and(|(_, op, _)| op == Operator::Eq);
        let reads_time = times.iter().any(|time| timed.contains(&time))
            || columns.iter().any(|column| is_tested_alone(column, facts));
        let is_rising = |column: &&Column| {
            timed.contains(column) && self.times.key(column) == Some(TimeKey::Rising)
        };
        if (reads_time && is_equality) || columns.iter().any(is_rising) {
            columns.into_iter().cloned().collect()
        } else if columns.iter().any(|column| timed.contains(column)) {
            times
        } else if columns.iter().any(is_of_timed_table) && is_equality {
            // As a fact's `date_key` is with the `id` of a date dimension.
            times
                .into_iter()
                .filter(|time| is_name_of_time(&time.name))
                .collect()
        } else {
            Vec::new()
        }
    }
}

fn add_new(facts: &mut Vec<Expr>, more: impl IntoIterator<Item = Expr>) {
    for fact in more {
        if !facts.contains(&fact) {
            facts.push(fact);
        }
    }
}

/// The conditions of the joins and filters at the top of `plan`, in the order in which they are
/// written.
#[recursive::recursive]
fn conditions_within(plan: &LogicalPlan) -> Vec<Expr> {
    if !matches!(plan, LogicalPlan::Join(_) | LogicalPlan::Filter(_)) {
        return Vec::new();
    }
    plan.inputs()
        .into_iter()
        .flat_map(conditions_within)
        .chain(conditions_of(plan))
        .collect()
}
