//! Versions that a window function chooses, as in `QUALIFY row_number() OVER (PARTITION BY id ...)
//! = 1`.

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, SortExpr, Window, lit,
};

use super::choices::{Above, ChoiceRule};
use super::grouped_choices::extreme_order;
use crate::engine::analysis::conditions::bounds::both_ways;
use crate::engine::analysis::plans::{contains, named, replace};
use crate::functions::without_casts;

pub const RANKS: [&str; 3] = ["row_number", "rank", "dense_rank"];
const RANK: &str = "rank of the version";

/// The rule of a window function that chooses versions, with the one of `tests` that lets the
/// winners through. There is no such test if `time` is itself the `max` or `min` of each key.
pub fn by_window(node: &Window, time: &Expr, tests: &[Expr]) -> Option<(ChoiceRule, Option<Expr>)> {
    for (result, function) in results(node) {
        let Expr::WindowFunction(call) = function.clone().unalias() else {
            continue;
        };
        let is_result = |expr: &Expr| *without_casts(expr) == result;
        let deciding = tests
            .iter()
            .find_map(|test| Some((order_of_winners(&call, &result, test)?, test)));
        let (order, test) = match deciding {
            Some((order, test)) => (order, Some(test.clone())),
            None if extreme_of_partition(&call).is_some() && contains(time, is_result) => {
                (Vec::new(), None)
            }
            None => continue,
        };
        let key = call.params.partition_by.clone();
        let window = Some(function.clone());
        return Some((
            ChoiceRule {
                key,
                order,
                window,
                ..ChoiceRule::default()
            },
            test,
        ));
    }
    None
}

/// Each window function, after the column that holds its result.
fn results(node: &Window) -> impl Iterator<Item = (Expr, &Expr)> {
    let columns = node
        .schema
        .columns()
        .into_iter()
        .skip(node.input.schema().fields().len());
    columns.map(Expr::Column).zip(&node.window_expr)
}

/// If `test` on the `result` of `call` keeps only the first row of each partition, the order in
/// which that row is first.
fn order_of_winners(call: &WindowFunction, result: &Expr, test: &Expr) -> Option<Vec<SortExpr>> {
    let name = call.fun.name();
    let sorts = &call.params.order_by;
    let is_result = |expr: &Expr| without_casts(expr) == result;
    match (test, name) {
        (Expr::IsNull(next), "lead") if is_result(next) => {
            return Some(sorts.iter().map(SortExpr::reverse).collect());
        }
        (Expr::IsNull(last), "lag") if is_result(last) => return Some(sorts.clone()),
        _ => {}
    }
    let (_, op, other) = both_ways(test).find(|(value, ..)| is_result(value))?;
    let literal = without_casts(other).as_literal().map(ToString::to_string);
    match (op, literal.as_deref()) {
        (Operator::Eq | Operator::LtEq, Some("1")) | (Operator::Lt, Some("2"))
            if RANKS.contains(&name) =>
        {
            Some(sorts.clone())
        }
        (Operator::Eq, None) => Some(vec![extreme_of_partition(call)?]),
        _ => None,
    }
}

/// For a `min` or `max` over a whole partition, the order in which that value comes first.
fn extreme_of_partition(call: &WindowFunction) -> Option<SortExpr> {
    if !call.params.order_by.is_empty() {
        return None;
    }
    extreme_order(call.fun.name(), &call.params.args)
}

/// The rule of `SELECT DISTINCT id, first_value(amount) OVER (PARTITION BY id ORDER BY ...)`, and a
/// plan with one row for each key.
pub fn by_first_values(
    node: &Window,
    time: &Expr,
    above: &Above,
) -> Option<(ChoiceRule, LogicalPlan)> {
    let (_, function) = results(node).find(|(result, _)| contains(time, |part| part == result))?;
    let Expr::WindowFunction(mut call) = function.clone().unalias() else {
        return None;
    };
    let key = call.params.partition_by.clone();
    let order = call.params.order_by.clone();
    let mut rows = node.input.as_ref();
    while let LogicalPlan::Window(below) = rows {
        rows = &below.input;
    }
    let reads_single_version = |used: &Expr| {
        let rest = replace(used, |part| key.contains(part).then(Expr::default));
        rest.column_refs()
            .iter()
            .any(|column| rows.schema().has_column(column))
    };
    let is_plain = call.fun.name() == "first_value"
        && !order.is_empty()
        && call.params.null_treatment.is_none();
    if !is_plain
        || above
            .values
            .iter()
            .flatten()
            .chain(&above.tests)
            .any(reads_single_version)
    {
        return None;
    }
    call.fun = row_number_udwf().into();
    call.params.args = Vec::new();
    let numbered = LogicalPlanBuilder::from(LogicalPlan::Window(node.clone()))
        .window([Expr::WindowFunction(call).alias(RANK)]);
    let winners = numbered
        .ok()?
        .filter(named(RANK).eq(lit(1_u64)))
        .ok()?
        .build()
        .ok()?;
    Some((
        ChoiceRule {
            key,
            order,
            window: Some(function.clone()),
            ..ChoiceRule::default()
        },
        winners,
    ))
}
