//! Conditions that stand inside an aggregate, as in `sum(CASE WHEN day >= @start_date - 6 THEN
//! amount END)`.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Aggregate, Expr, Filter, LogicalPlan};

use super::bounds::{comparison, conjuncts};
use crate::engine::analysis::plans::{aggregate_values, definition, for_each_part, substitute};
use crate::functions::without_casts;

/// What a row must meet to count in any of the aggregates. `None` if one of them takes every row.
pub fn counted_if(aggregate: &Aggregate) -> Option<Expr> {
    let conditions: Option<Vec<_>> = aggregate
        .aggr_expr
        .iter()
        .map(counted_in_function_if)
        .collect();
    conditions?.into_iter().reduce(Expr::or)
}

/// The function's `FILTER`, or else the condition of a `CASE` in its argument.
fn counted_in_function_if(function: &Expr) -> Option<Expr> {
    let Expr::AggregateFunction(call) = function.clone().unalias() else {
        return None;
    };
    if let Some(filter) = &call.params.filter {
        return Some(Expr::clone(filter));
    }
    let name = call.func.name();
    let skips_nulls = ["count", "sum", "avg", "min", "max"]
        .iter()
        .any(|known| name.ends_with(known));
    if !skips_nulls {
        return None;
    }
    contributes_if(call.params.args.first()?, name.ends_with("sum"))
}

/// The comparisons anywhere inside the aggregate functions.
pub fn comparisons(aggregate: &Aggregate) -> Vec<Expr> {
    let mut found = Vec::new();
    for function in &aggregate.aggr_expr {
        for_each_part(function, |part| {
            if is_comparison(part) {
                found.extend(conjuncts(part));
            }
        });
    }
    found
}

/// The columns that the aggregate functions read, each with the expression that defines it below.
pub fn computed_columns(aggregate: &Aggregate) -> Vec<(Expr, Expr)> {
    let read = aggregate
        .aggr_expr
        .iter()
        .flat_map(Expr::column_refs)
        .cloned()
        .map(Expr::Column);
    read.map(|column| (column.clone(), definition(column, &aggregate.input).0))
        .collect()
}

pub fn is_comparison(expr: &Expr) -> bool {
    matches!(expr, Expr::Between(_)) || comparison(expr).is_some()
}

/// The argument of `min` or `max`. Any other value stays as it is.
pub fn without_extreme(value: &Expr) -> Expr {
    if let Expr::AggregateFunction(call) = value.clone().unalias()
        && ["min", "max"].contains(&call.func.name())
        && let Some(argument) = call.params.args.first()
    {
        return argument.clone();
    }
    value.clone()
}

/// Whether a column of `plan` is the greatest value of some column in each group.
pub fn is_greatest(column: Expr, plan: &LogicalPlan) -> bool {
    let (column, LogicalPlan::Aggregate(node)) = definition(column, plan) else {
        return false;
    };
    let value = substitute(&column, &node.schema, &aggregate_values(node));
    let Expr::AggregateFunction(call) = without_casts(&value) else {
        return false;
    };
    let is_column = |value: &Expr| {
        without_casts(&definition(value.clone(), &node.input).0)
            .try_as_col()
            .is_some()
    };
    call.func.name() == "max"
        && call.params.filter.is_none()
        && call.params.args.iter().all(is_column)
}

/// Whether the filter tests what an aggregate gives.
pub fn is_having(filter: &Filter) -> bool {
    let (test, LogicalPlan::Aggregate(node)) = definition(filter.predicate.clone(), &filter.input)
    else {
        return false;
    };
    let first_result = node.schema.fields().len() - node.aggr_expr.len();
    test.column_refs()
        .iter()
        .any(|column| node.schema.maybe_index_of_column(column) >= Some(first_result))
}

/// The condition under which a `CASE` gives a value other than NULL, or in a sum other than zero.
fn contributes_if(value: &Expr, is_summed: bool) -> Option<Expr> {
    let case = match without_casts(value) {
        Expr::Case(case) if case.expr.is_none() => case,
        _ => return None,
    };
    let is_zero = |value: &ScalarValue| {
        ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| zero == *value)
    };
    let adds_nothing = |other: &Expr| {
        without_casts(other)
            .as_literal()
            .is_some_and(|value| value.is_null() || (is_summed && is_zero(value)))
    };
    if !case.else_expr.as_deref().is_none_or(adds_nothing) {
        return None;
    }
    case.when_then_expr
        .iter()
        .map(|(when, _)| Expr::clone(when))
        .reduce(Expr::or)
}
