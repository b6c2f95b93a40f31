//! Conditions that stand inside an aggregate, as in `sum(CASE WHEN day >= @start_date - 6 THEN amount END)`.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, Filter, LogicalPlan};

use super::bounds::{comparison, conjuncts};
use crate::engine::analysis::plans::{definition, substitute};
use crate::functions::without_casts;

/// What a row must meet to count in any of the aggregates. `None` if one of them takes every row.
pub fn counted_if(aggregate: &Aggregate) -> Option<Expr> {
    let each = aggregate.aggr_expr.iter().map(|function| {
        let Expr::AggregateFunction(call) = function.clone().unalias() else { return None };
        let name = call.func.name();
        let skips_nulls = ["count", "sum", "avg", "min", "max"].iter().any(|known| name.ends_with(known));
        let in_argument = || given_if(call.params.args.first().filter(|_| skips_nulls)?, name.ends_with("sum"));
        call.params.filter.as_deref().cloned().or_else(in_argument)
    });
    each.collect::<Option<Vec<_>>>()?.into_iter().reduce(Expr::or)
}

/// The comparisons that the aggregates' values are made with.
pub fn comparisons(aggregate: &Aggregate) -> Vec<Expr> {
    let mut found = Vec::new();
    let mut look = |expr: &Expr| {
        if is_comparison(expr) {
            found.extend(conjuncts(expr));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // The visitor cannot fail.
    for function in &aggregate.aggr_expr {
        _ = function.apply(&mut look);
    }
    found
}

/// The columns that an aggregate reads, each with the expression that a projection below made it of.
pub fn computed_columns(aggregate: &Aggregate) -> Vec<(Expr, Expr)> {
    let read = aggregate.aggr_expr.iter().flat_map(Expr::column_refs).cloned().map(Expr::Column);
    read.map(|column| (column.clone(), definition(column, &aggregate.input).0)).collect()
}

pub fn is_comparison(expr: &Expr) -> bool {
    matches!(expr, Expr::Between(_)) || comparison(expr).is_some()
}

/// The argument of `min` or `max`. Any other value stays as it is.
pub fn without_extreme(value: &Expr) -> Expr {
    match value.clone().unalias() {
        Expr::AggregateFunction(call) if ["min", "max"].contains(&call.func.name()) => {
            call.params.args.first().cloned()
        }
        _ => None,
    }
    .unwrap_or_else(|| value.clone())
}

/// Whether a column of `plan` is the greatest value of some column in each group.
pub fn is_greatest(column: Expr, plan: &LogicalPlan) -> bool {
    let (column, LogicalPlan::Aggregate(node)) = definition(column, plan) else { return false };
    let value = substitute(&column, &node.schema, &[&node.group_expr[..], &node.aggr_expr].concat());
    let Expr::AggregateFunction(call) = without_casts(&value) else { return false };
    let is_column = |value: &Expr| without_casts(&definition(value.clone(), &node.input).0).try_as_col().is_some();
    call.func.name() == "max" && call.params.filter.is_none() && call.params.args.iter().all(is_column)
}

/// Whether the filter tests what an aggregate gives.
pub fn is_having(filter: &Filter) -> bool {
    let (test, LogicalPlan::Aggregate(node)) = definition(filter.predicate.clone(), &filter.input) else {
        return false;
    };
    let first_result = node.schema.fields().len() - node.aggr_expr.len();
    test.column_refs().iter().any(|column| node.schema.maybe_index_of_column(column) >= Some(first_result))
}

/// When a CASE gives other than NULL, or for a sum other than zero.
fn given_if(value: &Expr, is_summed: bool) -> Option<Expr> {
    let case = match without_casts(value) {
        Expr::Case(case) if case.expr.is_none() => case,
        _ => return None,
    };
    let is_zero = |value: &ScalarValue| ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| zero == *value);
    let adds_nothing = |other: &Expr| {
        without_casts(other).as_literal().is_some_and(|value| value.is_null() || (is_summed && is_zero(value)))
    };
    let conditions = case.when_then_expr.iter().map(|(when, _)| Expr::clone(when));
    conditions.reduce(Expr::or).filter(|_| case.else_expr.as_deref().is_none_or(adds_nothing))
}
