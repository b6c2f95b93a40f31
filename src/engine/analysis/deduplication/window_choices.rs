//! Versions that a window function chooses, as in `QUALIFY row_number() OVER (PARTITION BY id ...)
//! = 1`.

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, SortExpr, Window, lit};

use super::choices::{Above, Rule};
use super::grouped_choices::extreme_order;
use crate::engine::analysis::conditions::bounds::both_ways;
use crate::engine::analysis::plans::{contains, named, replace};
use crate::functions::without_casts;

pub const RANKS: [&str; 3] = ["row_number", "rank", "dense_rank"];
const RANK: &str = "rank of the version";

/// With the one of `tests` that lets the winners through.
pub fn by_window(node: &Window, time: &Expr, tests: &[Expr]) -> Option<(Rule, Option<Expr>)> {
    let results = node.schema.columns().into_iter().skip(node.input.schema().fields().len()).map(Expr::Column);
    results.zip(&node.window_expr).find_map(|(result, function)| {
        let Expr::WindowFunction(call) = function.clone().unalias() else { return None };
        let name = call.fun.name();
        let sorts = &call.params.order_by;
        let is_result = |expr: &Expr| *without_casts(expr) == result;
        let extreme = extreme_order(name, &call.params.args).filter(|_| sorts.is_empty());
        let order_under = |test: &Expr| match (test, name) {
            (Expr::IsNull(next), "lead") if is_result(next) => Some(sorts.iter().map(SortExpr::reverse).collect()),
            (Expr::IsNull(last), "lag") if is_result(last) => Some(sorts.clone()),
            _ => {
                let (op, other) = both_ways(test).find(|(own, ..)| is_result(own)).map(|(_, op, other)| (op, other))?;
                match (op, without_casts(other).as_literal().map(ToString::to_string).as_deref()) {
                    (Operator::Eq | Operator::LtEq, Some("1")) | (Operator::Lt, Some("2")) => {
                        RANKS.contains(&name).then(|| sorts.clone())
                    }
                    (Operator::Eq, None) => extreme.clone().map(|sort| vec![sort]),
                    _ => None,
                }
            }
        };
        let (order, test) = match tests.iter().find_map(|test| Some((order_under(test)?, test))) {
            Some((order, test)) => (order, Some(test.clone())),
            None if extreme.is_some() && contains(time, is_result) => (Vec::new(), None),
            None => return None,
        };
        let key = call.params.partition_by.clone();
        let window = Some(function.clone());
        Some((Rule { key, order, window, ..Rule::default() }, test))
    })
}

/// For `SELECT DISTINCT id, first_value(amount) OVER (PARTITION BY id ORDER BY ...)`. With one row for each key.
pub fn by_first_values(node: &Window, time: &Expr, above: &Above) -> Option<(Rule, LogicalPlan)> {
    let results = node.schema.columns().into_iter().skip(node.input.schema().fields().len()).map(Expr::Column);
    let (_, function) = results.zip(&node.window_expr).find(|(result, _)| contains(time, |part| part == result))?;
    let Expr::WindowFunction(mut call) = function.clone().unalias() else { return None };
    let key = call.params.partition_by.clone();
    let order = call.params.order_by.clone();
    let mut rows = node.input.as_ref();
    while let LogicalPlan::Window(below) = rows {
        rows = &below.input;
    }
    let is_of_one_row = |used: &Expr| {
        let rest = replace(used, |part| key.contains(part).then(Expr::default));
        rest.column_refs().iter().any(|column| rows.schema().has_column(column))
    };
    let is_plain = call.fun.name() == "first_value" && !order.is_empty() && call.params.null_treatment.is_none();
    if !is_plain || above.values.iter().flatten().chain(&above.tests).any(is_of_one_row) {
        return None;
    }
    call.fun = row_number_udwf().into();
    call.params.args = Vec::new();
    let numbered =
        LogicalPlanBuilder::from(LogicalPlan::Window(node.clone())).window([Expr::WindowFunction(call).alias(RANK)]);
    let winners = numbered.ok()?.filter(named(RANK).eq(lit(1_u64))).ok()?.build().ok()?;
    Some((Rule { key, order, window: Some(function.clone()), ..Rule::default() }, winners))
}
