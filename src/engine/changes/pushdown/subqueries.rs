//! Carries conditions into subqueries: by the outer row, and by the value that is compared with theirs.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::time_columns::times_in;
use super::{Demand, Walk, columns_of, is_subquery, marked, moments_in, named, outer_name, subquery_of};
use crate::engine::changes::bounds::{contains, implied, replace};

impl Walk<'_> {
    pub(super) fn subqueries(&mut self, plan: &LogicalPlan, below: &Demand) {
        let mut calls = Vec::new();
        let mut note = |part: &Expr| {
            calls.extend(is_subquery(part).then(|| part.clone()));
            Ok(TreeNodeRecursion::Continue)
        };
        // The visitors cannot fail.
        let _ = plan.apply_expressions(|expr| expr.apply(&mut note));
        for (call, subquery) in calls.iter().filter_map(|call| Some((call, subquery_of(call)?))) {
            let facts =
                below.tests.iter().cloned().chain(plan.inputs().into_iter().flat_map(|input| self.facts(input)));
            let mut facts: Vec<Expr> = facts.chain(below.timed.iter().cloned().map(marked)).collect();
            self.add_facts_from_below(&mut facts, &plan.inputs(), &input_schema(plan));
            let as_outer = |part: &Expr| part.try_as_col().map(outer_name);
            let outer: Vec<Expr> = facts.iter().map(|fact| replace(fact, as_outer)).collect();
            let demand = self.compared_with(call, subquery, plan, &facts);
            self.visit(subquery, demand, &outer);
        }
    }

    /// What `day IN (SELECT ...)` in `plan` asks of the subquery's rows, where `facts` hold of the day.
    fn compared_with(&self, call: &Expr, subquery: &LogicalPlan, plan: &LogicalPlan, facts: &[Expr]) -> Demand {
        let (probe, is_plain) = match call {
            Expr::InSubquery(within) => (&*within.expr, !within.negated),
            Expr::SetComparison(set) => (&*set.expr, false),
            _ => return Demand::default(),
        };
        let (schema, mut demand) = (input_schema(plan), Demand::default());
        let placeholder = named("compared column");
        let mut found = implied(&placeholder.clone().eq(probe.clone()), facts, &schema);
        let is_implied = !found.is_empty();
        found.retain(|fact| self.time.is_in(fact) && matches!(call, Expr::InSubquery(_)));
        if let Some(value) = columns_of(subquery).first() {
            for fact in &found {
                let test = replace(fact, |part| (*part == placeholder).then(|| value.clone()));
                // Under NOT IN, one NULL rules out every row.
                demand.tests.push(if is_plain { test } else { test.or(value.clone().is_null()) });
            }
        }
        let is_timed = |column: &Column| facts.iter().any(|fact| fact.column_refs().contains(column));
        if found.is_empty() && (is_implied || self.time.is_in(probe) || times_in(probe, &schema).iter().any(is_timed)) {
            demand.timed.extend(subquery.schema().columns());
        }
        demand
    }

    pub(super) fn has_timed_subquery(&self, condition: &Expr) -> bool {
        contains(condition, |part| subquery_of(part).is_some_and(|plan| self.time.is_in_plan(plan)))
    }
}

/// The condition, and the columns of the row that its subqueries read.
pub(super) fn compared_values(condition: &Expr) -> Vec<Expr> {
    let mut values = vec![condition.clone()];
    let mut note = |part: &Expr| {
        for outer in subquery_of(part).into_iter().flat_map(LogicalPlan::all_out_ref_exprs) {
            if let Expr::OuterReferenceColumn(_, column) = outer {
                values.push(column.into());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // The visitor cannot fail.
    let _ = condition.apply(&mut note);
    values
}

/// For `day IN (SELECT ...)` as a value, the binder also asks whether the subquery has a NULL. Every interval reads that.
pub(super) fn search_for_null(projection: &Projection) -> Option<Expr> {
    let ([Expr::Alias(found)], LogicalPlan::Filter(filter)) = (&projection.expr[..], &*projection.input) else {
        return None;
    };
    let is_of_time =
        matches!(&filter.predicate, Expr::IsNull(value) if !moments_in(value, filter.input.schema()).is_empty());
    (found.name.starts_with("exists#") && is_of_time).then(|| filter.predicate.clone())
}

fn input_schema(plan: &LogicalPlan) -> DFSchema {
    let mut schema = DFSchema::empty();
    plan.inputs().into_iter().for_each(|input| schema.merge(input.schema()));
    schema
}
