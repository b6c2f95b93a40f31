//! In the `datafusion` dialect, replaces the operators and functions that would give wrong values
//! with our kernels, and DataFusion's clock with ours.

use std::cell::Cell;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result as DfResult, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::expr::{AggregateFunction, BinaryExpr, ScalarFunction};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Operator, WindowFunctionDefinition, cast,
};

use crate::binder::expr::lazy_conditions::lazy_case;
use crate::binder::{Binder, StatementBinder};
use crate::dialect::Dialect;
use crate::functions::aggregates::plain::without_shortcuts;
use crate::functions::aggregates::sum::checked_sum;
use crate::functions::hidden;
use crate::functions::numbers::arithmetic::{Arithmetic, negate};
use crate::functions::numbers::floats;
use crate::functions::types::decimal_shape;

pub struct Hardening<'a> {
    pub binder: &'a Binder<'a>,
    pub reads_clock: &'a Cell<bool>,
    pub keeps_nanoseconds: bool,
}

pub fn harden(plan: LogicalPlan, hardening: &Hardening) -> DfResult<LogicalPlan> {
    let hardened = plan.transform_up_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let names = NamePreserver::new(&node);
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            let hardened = expr
                .transform_up(|expr| harden_expr(expr, &schema, hardening).map(Transformed::yes))?;
            Ok(hardened.update_data(|expr| name.restore(expr)))
        })?;
        node.map_data(LogicalPlan::recompute_schema)
    });
    Ok(hardened?.data)
}

fn harden_expr(expr: Expr, schema: &DFSchema, hardening: &Hardening) -> DfResult<Expr> {
    let expr = if hardening.keeps_nanoseconds {
        expr
    } else {
        compared_in_microseconds(expr, schema)?
    };
    let expr = hidden_from_optimizer(expr, schema)?;
    let candidate = matches!(
        expr,
        Expr::BinaryExpr(_)
            | Expr::Negative(_)
            | Expr::ScalarFunction(_)
            | Expr::AggregateFunction(_)
            | Expr::WindowFunction(_)
    );
    if !candidate {
        return Ok(expr);
    }
    let Ok(ty) = expr.get_type(schema) else {
        return Ok(expr);
    };
    let is_exact_number = ty.is_integer() || matches!(ty, DataType::Decimal128(_, 0..));
    Ok(match expr {
        Expr::BinaryExpr(binary)
            if is_exact_number && binary.left.get_type(schema)?.is_numeric() =>
        {
            checked_arithmetic(binary, ty)
        }
        Expr::Negative(value) if is_exact_number => negate(*value, ty, false),
        Expr::AggregateFunction(mut call) if is_exact_number && call.func.name() == "sum" => {
            call.func = checked_sum(ty);
            Expr::AggregateFunction(call)
        }
        Expr::AggregateFunction(mut call) if has_wrong_shortcut(&call, &ty) => {
            call.func = without_shortcuts(call.func);
            Expr::AggregateFunction(call)
        }
        Expr::WindowFunction(mut call) if is_exact_number && call.fun.name() == "sum" => {
            call.fun = WindowFunctionDefinition::AggregateUDF(checked_sum(ty));
            Expr::WindowFunction(call)
        }
        Expr::WindowFunction(mut call)
            if ty == DataType::Float64 && call.fun.name() == "sum" && !call.params.distinct =>
        {
            if !call.params.window_frame.is_ever_expanding() {
                call.fun = WindowFunctionDefinition::AggregateUDF(floats::sliding_sum());
            }
            Expr::WindowFunction(call)
        }
        Expr::ScalarFunction(call) if call.args.is_empty() => {
            with_fixed_clock(call, &ty, hardening)?
        }
        other => other,
    })
}

/// Arithmetic on exact numbers, by our kernels, which fail on overflow.
fn checked_arithmetic(binary: BinaryExpr, ty: DataType) -> Expr {
    let op = match binary.op {
        Operator::Plus => Arithmetic::Add,
        Operator::Minus => Arithmetic::Subtract,
        Operator::Multiply => Arithmetic::Multiply,
        Operator::Modulo if !ty.is_integer() => Arithmetic::Remainder,
        _ => return Expr::BinaryExpr(binary),
    };
    op.expr(*binary.left, *binary.right, ty, Dialect::DataFusion)
}

/// Turns a call that reads the clock into a literal, and leaves any other as it is.
fn with_fixed_clock(call: ScalarFunction, ty: &DataType, hardening: &Hardening) -> DfResult<Expr> {
    let Some(now) = StatementBinder::new(hardening.binder).clock(call.name()) else {
        return Ok(Expr::ScalarFunction(call));
    };
    hardening.reads_clock.set(true);
    let now = now
        .expr
        .as_literal()
        .ok_or_else(|| plan_datafusion_err!("the clock is no literal"))?;
    Ok(Expr::Literal(now.cast_to(ty)?, None))
}

/// Grouped, MIN and MAX lose NaN and the infinities, and CORR its digits. A reversed DISTINCT list
/// stays reversed.
fn has_wrong_shortcut(call: &AggregateFunction, returns: &DataType) -> bool {
    match call.func.name() {
        "min" | "max" => returns.is_floating(),
        "array_agg" | "string_agg" => call.params.distinct,
        name => name == "corr",
    }
}

/// DataFusion compares a date with a timestamp in nanoseconds, which fails for the year 9999.
fn compared_in_microseconds(expr: Expr, schema: &DFSchema) -> DfResult<Expr> {
    let compared = match &expr {
        Expr::BinaryExpr(test) if test.op.negate().is_some() => &test.left,
        Expr::Between(test) => &test.expr,
        _ => return Ok(expr),
    };
    let Ok(DataType::Timestamp(TimeUnit::Nanosecond, zone)) = compared.get_type(schema) else {
        return Ok(expr);
    };
    let ty = DataType::Timestamp(TimeUnit::Microsecond, zone);
    let recast = |side| {
        let widened = if let Expr::Cast(cast) = side {
            *cast.expr
        } else {
            side
        };
        Ok(Transformed::yes(cast(widened, ty.clone())))
    };
    Ok(expr.map_children(recast)?.data)
}

/// DataFusion takes these to keep the order of their operand, or to change nothing, and drops or
/// moves them.
fn hidden_from_optimizer(mut expr: Expr, schema: &DFSchema) -> DfResult<Expr> {
    let loses_order = |from: &DataType, to: &DataType| {
        let rounds = decimal_shape(from)
            .zip(decimal_shape(to))
            .is_some_and(|(from, to)| from.1 > to.1);
        rounds
            || matches!(to, DataType::Time32(_) | DataType::Time64(_))
            || to.is_string() && !from.is_string()
    };
    let operand = match &mut expr {
        Expr::Cast(node) if loses_order(&node.expr.get_type(schema)?, node.field.data_type()) => {
            &mut *node.expr
        }
        Expr::TryCast(node) => &mut *node.expr,
        Expr::ScalarFunction(call) if call.name() == "log" && call.args.len() == 2 => {
            &mut call.args[1]
        }
        // This very pattern becomes IS NOT NULL, which is false for NULL.
        Expr::BinaryExpr(test)
            if matches!(
                test.op,
                Operator::RegexMatch
                    | Operator::RegexIMatch
                    | Operator::RegexNotMatch
                    | Operator::RegexNotIMatch
            ) =>
        {
            if let Expr::Literal(pattern, _) = &mut *test.right
                && pattern.try_as_str() == Some(Some(".*"))
            {
                *pattern = ScalarValue::from("(?:.*)").cast_to(&pattern.data_type())?;
            }
            return Ok(expr);
        }
        // A CASE of booleans becomes AND and OR, which protect nothing from a division.
        Expr::Case(case)
            if case.expr.is_none()
                && case.when_then_expr[0].1.get_type(schema)? == DataType::Boolean =>
        {
            let branches = std::mem::take(&mut case.when_then_expr)
                .into_iter()
                .map(|(test, result)| (*test, *result));
            return Ok(lazy_case(
                branches,
                case.else_expr.take().map(|otherwise| *otherwise),
            ));
        }
        _ => return Ok(expr),
    };
    let ty = operand.get_type(schema)?;
    *operand = hidden(std::mem::take(operand), ty);
    Ok(expr)
}
