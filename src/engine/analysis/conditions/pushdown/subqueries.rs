//! Carries conditions into subqueries: by the outer row, and by the value that is compared with theirs.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::find_out_reference_exprs;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::{Demand, Walk, marked, moments_in, outer_name};
use crate::binder::{EXISTS, stem_of};
use crate::engine::analysis::conditions::bounds::implied;
use crate::engine::analysis::plans::{
    columns_of, conditions_of, contains, input_schema, is_subquery, named, replace, subquery_of,
};

impl Walk<'_> {
    pub fn subqueries(&mut self, plan: &LogicalPlan, below: &Demand) {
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
            self.add_facts_from_below(&mut facts, &plan.inputs(), &input_schema(&plan.inputs()));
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
        let schema = input_schema(&plan.inputs());
        let mut demand = Demand::default();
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
        if found.is_empty()
            && (is_implied || self.time.is_in(probe) || self.times.within(probe, &schema).iter().any(is_timed))
        {
            demand.timed.extend(subquery.schema().columns());
        }
        demand
    }

    pub fn has_timed_subquery(&self, condition: &Expr) -> bool {
        contains(condition, |part| subquery_of(part).is_some_and(|plan| self.time.is_in_plan(plan)))
    }

    /// The columns of the row that `condition` holds against its subqueries: times, and whatever meets a calendar's key.
    pub fn compared_times(&self, condition: &Expr, schema: &DFSchema) -> Vec<Column> {
        let is_key = |column: &Column| self.times.key(column).is_some();
        let mut times = self.times.within(condition, schema);
        let mut note = |part: &Expr| {
            let Some(subquery) = subquery_of(part) else { return Ok(TreeNodeRecursion::Continue) };
            if !matches!(part, Expr::Exists(_)) && subquery.schema().columns().iter().any(is_key) {
                times.extend(condition.column_refs().into_iter().cloned());
            }
            for outer in outer_columns(subquery.all_out_ref_exprs()) {
                times.extend(self.times.within(&outer.into(), schema));
            }
            subquery.apply(|node| {
                for link in conditions_of(node).iter().filter(|link| link.column_refs().into_iter().any(is_key)) {
                    times.extend(outer_columns(find_out_reference_exprs(link)));
                }
                Ok(TreeNodeRecursion::Continue)
            })
        };
        // The visitor cannot fail.
        let _ = condition.apply(&mut note);
        times
    }
}

fn outer_columns(references: Vec<Expr>) -> impl Iterator<Item = Column> {
    references.into_iter().filter_map(|reference| match reference {
        Expr::OuterReferenceColumn(_, column) => Some(column),
        _ => None,
    })
}

/// For `day IN (SELECT ...)` as a value, the binder also asks whether the subquery has a NULL. Every interval reads that.
pub fn search_for_null(projection: &Projection) -> Option<Expr> {
    let ([Expr::Alias(found)], LogicalPlan::Filter(filter)) = (&projection.expr[..], &*projection.input) else {
        return None;
    };
    let is_of_time =
        matches!(&filter.predicate, Expr::IsNull(value) if !moments_in(value, filter.input.schema()).is_empty());
    (stem_of(&found.name) == EXISTS && is_of_time).then(|| filter.predicate.clone())
}
