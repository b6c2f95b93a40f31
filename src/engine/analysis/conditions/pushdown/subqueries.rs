//! Carries conditions into subqueries: by the outer row, and by the value that is compared with
//! theirs.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::find_out_reference_exprs;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::{Pushdown, RowFilter, outer_name, time_typed_columns, timed_marker};
use crate::binder::{EXISTS, stem_of};
use crate::engine::analysis::conditions::bounds::implied;
use crate::engine::analysis::plans::{
    columns_of, conditions_of, contains, for_each_part, for_each_part_in_node, input_schema,
    is_subquery, named, replace, subquery_of,
};

impl Pushdown<'_> {
    /// Visits the subqueries in the expressions of `plan`, whose input is filtered by `below`.
    pub fn subqueries(&mut self, plan: &LogicalPlan, below: &RowFilter) {
        let mut calls = Vec::new();
        for_each_part_in_node(plan, |part| {
            if is_subquery(part) {
                calls.push(part.clone());
            }
        });
        let inputs = plan.inputs();
        for call in &calls {
            let Some(subquery) = subquery_of(call) else {
                continue;
            };
            let mut facts = below.tests.clone();
            facts.extend(inputs.iter().flat_map(|input| self.facts(input)));
            facts.extend(below.timed.iter().cloned().map(timed_marker));
            self.add_facts_from_below(&mut facts, &inputs, &input_schema(&inputs));
            let as_outer = |part: &Expr| part.try_as_col().map(outer_name);
            let outer: Vec<Expr> = facts.iter().map(|fact| replace(fact, as_outer)).collect();
            let wanted = self.compared_with(call, subquery, plan, &facts);
            self.visit(subquery, wanted, &outer);
        }
    }

    /// What `day IN (SELECT ...)` in `plan` asks of the subquery's rows, where `facts` hold of the
    /// day.
    fn compared_with(
        &self,
        call: &Expr,
        subquery: &LogicalPlan,
        plan: &LogicalPlan,
        facts: &[Expr],
    ) -> RowFilter {
        let (probe, is_plain) = match call {
            Expr::InSubquery(within) => (&*within.expr, !within.negated),
            Expr::SetComparison(set) => (&*set.expr, false),
            _ => return RowFilter::default(),
        };
        let schema = input_schema(&plan.inputs());
        let mut wanted = RowFilter::default();
        let placeholder = named("compared column");
        let mut found = implied(&placeholder.clone().eq(probe.clone()), facts, &schema);
        let is_implied = !found.is_empty();
        found.retain(|fact| self.time.is_in(fact) && matches!(call, Expr::InSubquery(_)));
        if let Some(value) = columns_of(subquery).first() {
            for fact in &found {
                let test = replace(fact, |part| (*part == placeholder).then(|| value.clone()));
                // Under NOT IN, one NULL rules out every row.
                wanted.tests.push(if is_plain {
                    test
                } else {
                    test.or(value.clone().is_null())
                });
            }
        }
        let is_timed =
            |column: &Column| facts.iter().any(|fact| fact.column_refs().contains(column));
        if found.is_empty()
            && (is_implied
                || self.time.is_in(probe)
                || self.times.within(probe, &schema).iter().any(is_timed))
        {
            wanted.timed.extend(subquery.schema().columns());
        }
        wanted
    }

    pub fn has_timed_subquery(&self, condition: &Expr) -> bool {
        contains(condition, |part| {
            subquery_of(part).is_some_and(|plan| self.time.is_in_plan(plan))
        })
    }

    /// The columns of the outer row that `condition` compares with its subqueries, if they are
    /// times or are compared with a calendar's key.
    pub fn compared_times(&self, condition: &Expr, schema: &DFSchema) -> Vec<Column> {
        let is_key = |column: &Column| self.times.key(column).is_some();
        let mut times = self.times.within(condition, schema);
        for_each_part(condition, |part| {
            let Some(subquery) = subquery_of(part) else {
                return;
            };
            if !matches!(part, Expr::Exists(_)) && subquery.schema().columns().iter().any(is_key) {
                times.extend(condition.column_refs().into_iter().cloned());
            }
            for outer in outer_columns(subquery.all_out_ref_exprs()) {
                times.extend(self.times.within(&outer.into(), schema));
            }
            times.extend(self.outer_columns_linked_to_keys(subquery));
        });
        times
    }

    fn outer_columns_linked_to_keys(&self, subquery: &LogicalPlan) -> Vec<Column> {
        let mut found = Vec::new();
        // The visitor cannot fail.
        _ = subquery.apply(|node| {
            for link in conditions_of(node) {
                if link
                    .column_refs()
                    .into_iter()
                    .any(|column| self.times.key(column).is_some())
                {
                    found.extend(outer_columns(find_out_reference_exprs(&link)));
                }
            }
            Ok(TreeNodeRecursion::Continue)
        });
        found
    }
}

fn outer_columns(references: Vec<Expr>) -> impl Iterator<Item = Column> {
    references
        .into_iter()
        .filter_map(|reference| match reference {
            Expr::OuterReferenceColumn(_, column) => Some(column),
            _ => None,
        })
}

/// For `day IN (SELECT ...)` as a value, the binder adds a search for a NULL in the subquery.
/// Returns that search's test, so that its scan counts as reading just those rows.
pub fn search_for_null(projection: &Projection) -> Option<Expr> {
    let ([Expr::Alias(found)], LogicalPlan::Filter(filter)) =
        (&projection.expr[..], &*projection.input)
    else {
        return None;
    };
    let is_of_time = matches!(
        &filter.predicate,
        Expr::IsNull(value) if !time_typed_columns(value, filter.input.schema()).is_empty()
    );
    (stem_of(&found.name) == EXISTS && is_of_time).then(|| filter.predicate.clone())
}
