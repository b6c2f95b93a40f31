//! Reasoning about conditions that hold a batch's time: their lower and upper halves, and what they imply for other
//! columns. Every condition that comes out holds wherever the ones that went in do.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, cast, lit};

use crate::engine::analysis::plans::{contains, is_moment, is_time, replace};
use crate::functions::cast_operand;

/// Smaller numbers may be a month or a weekday, which come round again.
const LEAST_RISING_NUMBER: i64 = 100_000;
const FIRST_YEAR: i64 = 1970;

#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Lower,
    Upper,
}

/// How often each literal stands in a plan.
#[derive(Default)]
pub struct Literals(HashMap<ScalarValue, usize>);

/// The literals that come from the batch's time.
#[derive(Clone, Default)]
pub struct BatchTime(HashSet<ScalarValue>);

impl Literals {
    pub fn of(plan: &LogicalPlan) -> Self {
        let mut counts = HashMap::new();
        let mut count = |expr: &Expr| {
            if let Expr::Literal(value, _) = expr {
                *counts.entry(value.clone()).or_default() += 1;
            }
            Ok(TreeNodeRecursion::Continue)
        };
        // The visitors cannot fail.
        let _ = plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut count)));
        Self(counts)
    }

    /// Those that the same query does not have for another batch.
    pub fn beyond(self, other: &Self) -> BatchTime {
        let is_extra = |(value, count): &(ScalarValue, usize)| other.0.get(value).is_none_or(|known| known < count);
        BatchTime(self.0.into_iter().filter(is_extra).map(|(value, _)| value).collect())
    }
}

impl BatchTime {
    /// For a query with branches, which have literals of their own: only those that look like a time or a year.
    pub fn without_constants(mut self) -> Self {
        let is_time = |value: &ScalarValue| match (value.try_as_str().flatten(), value.cast_to(&DataType::Int64)) {
            _ if is_moment(&value.data_type()) => true,
            (Some(text), _) => text.chars().filter(char::is_ascii_digit).count() >= 4,
            (None, Ok(ScalarValue::Int64(Some(number)))) => number >= FIRST_YEAR,
            _ => false,
        };
        self.0.retain(is_time);
        self
    }

    pub fn is_in(&self, expr: &Expr) -> bool {
        contains(expr, |expr| matches!(expr, Expr::Literal(value, _) if self.0.contains(value)))
    }

    pub fn is_in_plan(&self, plan: &LogicalPlan) -> bool {
        Literals::of(plan).0.keys().any(|value| self.0.contains(value))
    }

    /// The part of `test` that also holds for every later batch (`Lower`), or for every earlier one (`Upper`).
    pub fn half(&self, test: &Expr, edge: Edge) -> Option<Expr> {
        match test {
            _ if !self.is_in(test) => Some(test.clone()),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                self.half(left, edge).into_iter().chain(self.half(right, edge)).reduce(Expr::and)
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                Some(self.half(left, edge)?.or(self.half(right, edge)?))
            }
            _ => {
                let (value, op, limit) = bound(test)?;
                let op = half_of(op, edge).filter(|_| rises_with_time(limit) && !self.is_in(value))?;
                Some(binary_expr(value.clone(), op, limit.clone()))
            }
        }
    }
}

/// The parts of a conjunction, with BETWEEN and IN among columns as comparisons, and `least` as one for each limit.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    let spelled_out = replace(condition, |part| match part {
        Expr::Between(range) if !range.negated => {
            let [value, low, high] = [&range.expr, &range.low, &range.high].map(|part| Expr::clone(part));
            Some(value.clone().gt_eq(low).and(value.lt_eq(high)))
        }
        Expr::InList(within) if !within.negated && within.list.iter().any(Expr::any_column_refs) => {
            within.list.iter().map(|item| Expr::clone(&within.expr).eq(item.clone())).reduce(Expr::or)
        }
        _ => None,
    });
    let parts = datafusion::logical_expr::utils::split_conjunction_owned(spelled_out);
    parts.into_iter().flat_map(|part| each_limit(&part).unwrap_or_else(|| vec![part])).collect()
}

/// `day <= least(@end_date, (SELECT ...))` as a test for each limit, since a subquery's is followed apart.
fn each_limit(test: &Expr) -> Option<Vec<Expr>> {
    let (value, op, Expr::ScalarFunction(call)) = bound(test)? else { return None };
    let is_split = match op {
        Operator::Lt | Operator::LtEq => call.name() == "least",
        Operator::Gt | Operator::GtEq => call.name() == "greatest",
        _ => false,
    };
    // Both pass over a NULL, which lets no row through by itself.
    let has_null =
        call.args.iter().any(|limit| contains(limit, |part| part.as_literal().is_some_and(ScalarValue::is_null)));
    (is_split && !has_null)
        .then(|| call.args.iter().map(|limit| binary_expr(value.clone(), op, limit.clone())).collect())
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

/// What `link`, a comparison between columns, says of one of its sides where `facts` hold of the other.
pub fn implied(link: &Expr, facts: &[Expr], schema: &DFSchema) -> Vec<Expr> {
    match link {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            [implied(left, facts, schema), implied(right, facts, schema)].concat()
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            let [from_left, from_right] =
                [left, right].map(|branch| implied(branch, facts, schema).into_iter().reduce(Expr::and));
            if from_left.is_none() && from_right.is_none() {
                return Vec::new();
            }
            vec![from_left.unwrap_or(Expr::clone(left)).or(from_right.unwrap_or(Expr::clone(right)))]
        }
        Expr::Not(negated) => match comparison(negated).and_then(|(left, op, right)| Some((left, op.negate()?, right)))
        {
            Some((left, op, right)) => implied(&binary_expr(left.clone(), op, right.clone()), facts, schema),
            None => Vec::new(),
        },
        _ => {
            let between_columns =
                both_ways(link).filter(|(left, _, right)| left.any_column_refs() && right.any_column_refs());
            between_columns
                .flat_map(|link| facts.iter().filter_map(move |fact| carry_over(link, fact, schema)))
                .collect()
        }
    }
}

/// From `target op known` and a fact about `known`, a fact about `target`.
fn carry_over((target, op, known): (&Expr, Operator, &Expr), fact: &Expr, schema: &DFSchema) -> Option<Expr> {
    if op == Operator::Eq && is_only_about(fact, known) {
        return Some(replace(fact, |part| (part == known).then(|| target.clone())));
    }
    let (value, fact_op, limit) = bound(fact)?;
    // A function from time to time keeps the order; one that gives a weekday does not.
    let keeps_order = known == value || known.get_type(schema).is_ok_and(|of| is_moment(&of));
    if !keeps_order || !is_only_about(known, value) {
        let facts = on_timestamp(fact, schema);
        return facts.iter().filter_map(|fact| carry_over((target, op, known), fact, schema)).reduce(Expr::and);
    }
    let at_limit = replace(known, |part| (part == value).then(|| inclusive(limit, fact_op)));
    let halves = [Edge::Lower, Edge::Upper].into_iter().filter(|edge| half_of(fact_op, *edge).is_some());
    halves.filter_map(|edge| Some(binary_expr(target.clone(), half_of(op, edge)?, at_limit.clone()))).reduce(Expr::and)
}

/// Whether `expr` reads columns only by way of `part`.
pub fn is_only_about(expr: &Expr, part: &Expr) -> bool {
    expr.any_column_refs() && !replace(expr, |found| (found == part).then(|| lit(0))).any_column_refs()
}

pub fn comparison(test: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
    match op {
        Operator::IsNotDistinctFrom => Some((left, Operator::Eq, right)),
        Operator::Eq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => Some((left, *op, right)),
        _ => None,
    }
}

/// A comparison as it is written, and with its sides swapped.
pub fn both_ways(test: &Expr) -> impl Iterator<Item = (&Expr, Operator, &Expr)> {
    let ways = comparison(test).map(|(left, op, right)| [(left, op, right), (right, op.swap().unwrap_or(op), left)]);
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

fn half_of(op: Operator, edge: Edge) -> Option<Operator> {
    match (op, edge) {
        (Operator::Eq, Edge::Lower) => Some(Operator::GtEq),
        (Operator::Eq, Edge::Upper) => Some(Operator::LtEq),
        (Operator::Gt | Operator::GtEq, Edge::Lower) | (Operator::Lt | Operator::LtEq, Edge::Upper) => Some(op),
        _ => None,
    }
}

/// The last value that `op limit` lets through. Without this, a day's bound would take in the next day.
/// The literal stays in it, since that is how a condition is known to hold the batch's time.
fn inclusive(limit: &Expr, op: Operator) -> Expr {
    let step = match limit.get_type(&DFSchema::empty()) {
        Ok(DataType::Date32) => ScalarValue::new_interval_mdn(0, 1, 0),
        Ok(DataType::Timestamp(TimeUnit::Microsecond, _)) => ScalarValue::new_interval_mdn(0, 0, 1000),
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
    let Some((date, op, limit)) = bound(fact) else { return Vec::new() };
    let is_of = |expr: &Expr, wanted: &DataType| expr.get_type(schema).is_ok_and(|of| of == *wanted);
    let of = DataType::Timestamp(TimeUnit::Microsecond, None);
    let Some(timestamp) =
        cast_operand(date).filter(|inner| is_of(inner, &of) && is_of(date, &DataType::Date32)).cloned()
    else {
        return Vec::new();
    };
    if !is_of(limit, &DataType::Date32) {
        return Vec::new();
    }
    let midnight = cast(inclusive(limit, op), of);
    let next_midnight = midnight.clone() + lit(ScalarValue::new_interval_mdn(0, 1, 0));
    let lower = half_of(op, Edge::Lower).map(|_| timestamp.clone().gt_eq(midnight));
    let upper = half_of(op, Edge::Upper).map(|_| timestamp.lt(next_midnight));
    lower.into_iter().chain(upper).collect()
}

/// Dates and timestamps do, and so do text that starts with the year, and numbers such as 20260131.
fn rises_with_time(limit: &Expr) -> bool {
    let Some(value) = limit.as_literal() else {
        return limit.get_type(&DFSchema::empty()).is_ok_and(|of| is_moment(&of));
    };
    match (value.try_as_str().flatten(), value.cast_to(&DataType::Int64)) {
        _ if is_moment(&value.data_type()) => true,
        (Some(text), _) => text.get(..5).is_some_and(|start| start.ends_with('-') && start[..4].parse::<u16>().is_ok()),
        (None, Ok(ScalarValue::Int64(Some(number)))) => number >= LEAST_RISING_NUMBER,
        _ => false,
    }
}
