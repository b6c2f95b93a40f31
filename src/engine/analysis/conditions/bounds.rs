//! Reasons about tests that hold a batch's time: their lower and upper halves, and what they imply
//! for other columns. From `a.day = b.day` and `a.day <= @end_date` follows `b.day <= @end_date`.
//!
//! Every test that comes out holds wherever the ones that went in do.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, cast, lit,
};

use crate::engine::analysis::plans::{
    contains, for_each_node, for_each_part_in_node, is_date_or_timestamp, replace,
};
use crate::functions::cast_operand;

/// Smaller numbers may be a month or a weekday, which come round again.
const LEAST_RISING_NUMBER: i64 = 100_000;
const FIRST_YEAR: i64 = 1970;

/// One side of a range of time.
#[derive(Clone, Copy, PartialEq)]
pub enum BoundSide {
    Lower,
    Upper,
}

/// How often each literal stands in a plan.
#[derive(Default)]
pub struct LiteralCounts(HashMap<ScalarValue, usize>);

/// The literals that come from the batch's time. `moving_bounds` uses it for those of the clock or
/// of a watermark.
#[derive(Clone, Default)]
pub struct BatchTime(HashSet<ScalarValue>);

impl LiteralCounts {
    pub fn in_plan(plan: &LogicalPlan) -> Self {
        let mut counts = HashMap::new();
        let mut count = |part: &Expr| {
            if let Expr::Literal(value, _) = part {
                *counts.entry(value.clone()).or_default() += 1;
            }
        };
        for_each_node(plan, |node| for_each_part_in_node(node, &mut count));
        Self(counts)
    }

    /// The literals that stand here more often than in `other`, which is the same query for another
    /// batch.
    pub fn except_all(self, other: &Self) -> BatchTime {
        let is_extra = |(value, count): &(ScalarValue, usize)| {
            other.0.get(value).is_none_or(|known| known < count)
        };
        BatchTime(
            self.0
                .into_iter()
                .filter(is_extra)
                .map(|(value, _)| value)
                .collect(),
        )
    }
}

impl BatchTime {
    /// The literals that `plan` has beyond `other`, which is the same query at another time.
    pub fn between(plan: &LogicalPlan, other: &LogicalPlan) -> Self {
        LiteralCounts::in_plan(plan).except_all(&LiteralCounts::in_plan(other))
    }

    /// Keeps the literals that look like a time or a year. The branches of a query differ in other
    /// literals too.
    pub fn without_constants(mut self) -> Self {
        let is_time = |value: &ScalarValue| match (
            value.try_as_str().flatten(),
            value.cast_to(&DataType::Int64),
        ) {
            _ if is_date_or_timestamp(&value.data_type()) => true,
            (Some(text), _) => text.chars().filter(char::is_ascii_digit).count() >= 4,
            (None, Ok(ScalarValue::Int64(Some(number)))) => number >= FIRST_YEAR,
            _ => false,
        };
        self.0.retain(is_time);
        self
    }

    pub fn is_in(&self, expr: &Expr) -> bool {
        contains(
            expr,
            |expr| matches!(expr, Expr::Literal(value, _) if self.0.contains(value)),
        )
    }

    pub fn is_in_plan(&self, plan: &LogicalPlan) -> bool {
        LiteralCounts::in_plan(plan)
            .0
            .keys()
            .any(|value| self.0.contains(value))
    }

    /// The part of `test` that also holds for every later batch (`Lower`), or for every earlier one
    /// (`Upper`).
    pub fn half(&self, test: &Expr, edge: BoundSide) -> Option<Expr> {
        match test {
            _ if !self.is_in(test) => Some(test.clone()),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::And,
                right,
            }) => self
                .half(left, edge)
                .into_iter()
                .chain(self.half(right, edge))
                .reduce(Expr::and),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Or,
                right,
            }) => Some(self.half(left, edge)?.or(self.half(right, edge)?)),
            _ => {
                let (value, op, limit) = bound(test)?;
                let op = half_of(op, edge)?;
                if !rises_with_time(limit) || self.is_in(value) {
                    return None;
                }
                Some(binary_expr(value.clone(), op, limit.clone()))
            }
        }
    }
}

/// The parts of a conjunction. `BETWEEN`, and `IN` with columns in its list, become plain
/// comparisons, and `least` or `greatest` becomes one comparison for each argument.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    let spelled_out = replace(condition, |part| match part {
        Expr::Between(range) if !range.negated => {
            let [value, low, high] =
                [&range.expr, &range.low, &range.high].map(|part| Expr::clone(part));
            Some(value.clone().gt_eq(low).and(value.lt_eq(high)))
        }
        Expr::InList(within)
            if !within.negated && within.list.iter().any(Expr::any_column_refs) =>
        {
            within
                .list
                .iter()
                .map(|item| Expr::clone(&within.expr).eq(item.clone()))
                .reduce(Expr::or)
        }
        _ => None,
    });
    let parts = datafusion::logical_expr::utils::split_conjunction_owned(spelled_out);
    parts
        .into_iter()
        .flat_map(|part| each_limit(&part).unwrap_or_else(|| vec![part]))
        .collect()
}

/// Splits `day <= least(@end_date, (SELECT ...))` into a test for each limit, so that the subquery
/// can be followed by itself.
fn each_limit(test: &Expr) -> Option<Vec<Expr>> {
    let (value, op, Expr::ScalarFunction(call)) = bound(test)? else {
        return None;
    };
    let is_split = match op {
        Operator::Lt | Operator::LtEq => call.name() == "least",
        Operator::Gt | Operator::GtEq => call.name() == "greatest",
        _ => false,
    };
    // `least` and `greatest` ignore a NULL, but a comparison with it would let no row through.
    let has_null = call.args.iter().any(|limit| {
        contains(limit, |part| {
            part.as_literal().is_some_and(ScalarValue::is_null)
        })
    });
    if !is_split || has_null {
        return None;
    }
    Some(
        call.args
            .iter()
            .map(|limit| binary_expr(value.clone(), op, limit.clone()))
            .collect(),
    )
}

/// False if a row of NULLs might pass.
pub fn rejects_nulls(test: &Expr) -> bool {
    const FILL_NULLS: [&str; 6] = ["coalesce", "nvl", "ifnull", "greatest", "least", "concat"];
    let fills_nulls = |expr: &Expr| match expr {
        Expr::ScalarFunction(call) => FILL_NULLS.iter().any(|name| call.name().contains(name)),
        other => matches!(other, Expr::Case(_)),
    };
    bound(test).is_some_and(|(value, ..)| !contains(value, fills_nulls))
}

/// The tests that follow from `link`, a comparison between columns, where `facts` hold.
pub fn implied(link: &Expr, facts: &[Expr], schema: &DFSchema) -> Vec<Expr> {
    match link {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::And,
            right,
        }) => [implied(left, facts, schema), implied(right, facts, schema)].concat(),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => {
            let [from_left, from_right] = [left, right]
                .map(|branch| implied(branch, facts, schema).into_iter().reduce(Expr::and));
            if from_left.is_none() && from_right.is_none() {
                return Vec::new();
            }
            vec![
                from_left
                    .unwrap_or(Expr::clone(left))
                    .or(from_right.unwrap_or(Expr::clone(right))),
            ]
        }
        Expr::Not(negated) => {
            let Some((left, op, right)) = comparison(negated) else {
                return Vec::new();
            };
            let Some(op) = op.negate() else {
                return Vec::new();
            };
            implied(&binary_expr(left.clone(), op, right.clone()), facts, schema)
        }
        _ => {
            let mut found = Vec::new();
            for (target, op, known) in both_ways(link) {
                if target.any_column_refs() && known.any_column_refs() {
                    found.extend(
                        facts
                            .iter()
                            .filter_map(|fact| carry_over(target, op, known, fact, schema)),
                    );
                }
            }
            found
        }
    }
}

/// From `target op known` and a fact about `known`, a fact about `target`.
fn carry_over(
    target: &Expr,
    op: Operator,
    known: &Expr,
    fact: &Expr,
    schema: &DFSchema,
) -> Option<Expr> {
    if op == Operator::Eq && is_only_about(fact, known) {
        return Some(replace(fact, |part| {
            (part == known).then(|| target.clone())
        }));
    }
    let (value, fact_op, limit) = bound(fact)?;
    // A function from time to time keeps the order; one that gives a weekday does not.
    let keeps_order = known == value
        || known
            .get_type(schema)
            .is_ok_and(|data_type| is_date_or_timestamp(&data_type));
    if !keeps_order || !is_only_about(known, value) {
        let facts = on_timestamp(fact, schema);
        return facts
            .iter()
            .filter_map(|fact| carry_over(target, op, known, fact, schema))
            .reduce(Expr::and);
    }
    let at_limit = replace(known, |part| {
        (part == value).then(|| inclusive(limit, fact_op))
    });
    let halves = [BoundSide::Lower, BoundSide::Upper]
        .into_iter()
        .filter(|edge| half_of(fact_op, *edge).is_some());
    halves
        .filter_map(|edge| {
            Some(binary_expr(
                target.clone(),
                half_of(op, edge)?,
                at_limit.clone(),
            ))
        })
        .reduce(Expr::and)
}

/// Whether `expr` reads columns only by way of `part`.
pub fn is_only_about(expr: &Expr, part: &Expr) -> bool {
    expr.any_column_refs()
        && !replace(expr, |found| (found == part).then(|| lit(0))).any_column_refs()
}

/// The sides and the operator of `=`, `<`, `<=`, `>` or `>=`. `IS NOT DISTINCT FROM` counts as `=`.
pub fn comparison(test: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else {
        return None;
    };
    match op {
        Operator::IsNotDistinctFrom => Some((left, Operator::Eq, right)),
        Operator::Eq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
            Some((left, *op, right))
        }
        _ => None,
    }
}

/// A comparison as it is written, and with its sides swapped.
pub fn both_ways(test: &Expr) -> impl Iterator<Item = (&Expr, Operator, &Expr)> {
    let ways = comparison(test)
        .map(|(left, op, right)| [(left, op, right), (right, op.swap().unwrap_or(op), left)]);
    ways.into_iter().flatten()
}

/// A comparison as `value op limit`, where only `value` reads columns.
pub fn bound(test: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    let (left, op, right) = comparison(test)?;
    match (left.any_column_refs(), right.any_column_refs()) {
        (true, false) => Some((left, op, right)),
        (false, true) => Some((right, op.swap()?, left)),
        _ => None,
    }
}

/// The part of a comparison that bounds its value on one side: `=` gives `>=` or `<=`.
fn half_of(op: Operator, edge: BoundSide) -> Option<Operator> {
    match (op, edge) {
        (Operator::Eq, BoundSide::Lower) => Some(Operator::GtEq),
        (Operator::Eq, BoundSide::Upper) => Some(Operator::LtEq),
        (Operator::Gt | Operator::GtEq, BoundSide::Lower)
        | (Operator::Lt | Operator::LtEq, BoundSide::Upper) => Some(op),
        _ => None,
    }
}

/// The last value that `op limit` lets through. Without this, a day's bound would take in the next
/// day. The literal stays in it, since that is how a condition is known to hold the batch's time.
fn inclusive(limit: &Expr, op: Operator) -> Expr {
    let step = match limit.get_type(&DFSchema::empty()) {
        Ok(DataType::Date32) => ScalarValue::new_interval_mdn(0, 1, 0),
        Ok(DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            ScalarValue::new_interval_mdn(0, 0, 1000)
        }
        _ => return limit.clone(),
    };
    match op {
        Operator::Lt => limit.clone() - lit(step),
        Operator::Gt => limit.clone() + lit(step),
        _ => limit.clone(),
    }
}

/// What a bound on the date of a timestamp says of the timestamp itself.
fn on_timestamp(fact: &Expr, schema: &DFSchema) -> Vec<Expr> {
    let Some((date, op, limit)) = bound(fact) else {
        return Vec::new();
    };
    let Some(timestamp) = cast_operand(date) else {
        return Vec::new();
    };
    let has_type =
        |expr: &Expr, wanted: &DataType| expr.get_type(schema).is_ok_and(|found| found == *wanted);
    let timestamp_type = DataType::Timestamp(TimeUnit::Microsecond, None);
    if !has_type(timestamp, &timestamp_type)
        || !has_type(date, &DataType::Date32)
        || !has_type(limit, &DataType::Date32)
    {
        return Vec::new();
    }
    let midnight = cast(inclusive(limit, op), timestamp_type);
    let next_midnight = midnight.clone() + lit(ScalarValue::new_interval_mdn(0, 1, 0));
    let mut tests = Vec::new();
    if half_of(op, BoundSide::Lower).is_some() {
        tests.push(timestamp.clone().gt_eq(midnight));
    }
    if half_of(op, BoundSide::Upper).is_some() {
        tests.push(timestamp.clone().lt(next_midnight));
    }
    tests
}

/// Whether a later batch has a greater `limit`. That is so for dates and timestamps, for text that
/// starts with the year, and for numbers such as 20260131.
fn rises_with_time(limit: &Expr) -> bool {
    let Some(value) = limit.as_literal() else {
        return limit
            .get_type(&DFSchema::empty())
            .is_ok_and(|data_type| is_date_or_timestamp(&data_type));
    };
    match (
        value.try_as_str().flatten(),
        value.cast_to(&DataType::Int64),
    ) {
        _ if is_date_or_timestamp(&value.data_type()) => true,
        (Some(text), _) => text
            .get(..5)
            .is_some_and(|start| start.ends_with('-') && start[..4].parse::<u16>().is_ok()),
        (None, Ok(ScalarValue::Int64(Some(number)))) => number >= LEAST_RISING_NUMBER,
        _ => false,
    }
}
