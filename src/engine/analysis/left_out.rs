//! Looks for rows that no interval of a model will take, at a small part of the cost of building
//! it.

use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{
    Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator,
};
use sqlparser::ast::{self, BinaryOperator, visit_expressions_mut};

use super::describe::Shapes;
use super::plans::{definition, for_each_node, for_each_part_in_node};
use super::query_tracing::TypingTables;
use crate::dialect::Dialect;
use crate::engine::{Catalog, Engine, Rows};
use crate::error::Result;
use crate::functions::without_casts;
use crate::model::{Column, FileFormat, Kind, Model, Source, Type, Window, find_column};
use crate::time::{Interval, Timestamp, Unit, minus_microsecond};

/// A query is run a second time only on so little input.
const SMALL_INPUT_BYTES: u64 = 1 << 20;
/// Text has no statistics, so of a large file only the first rows are looked at.
const TEXT_ROWS_READ: usize = 50_000;
const TEXTS_SAMPLED: usize = 100;
/// In the names of the functions that round a timestamp down.
const ROUNDING: [&str; 4] = ["start_of_", "trunc", "bucket", "date_bin"];
const WITHIN_A_DAY: [&str; 3] = ["hour", "minute", "second"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct LeftOut {
    /// Some rows have a NULL time.
    pub undated: bool,
    /// Some are from before the start.
    pub early: bool,
}

impl Engine {
    /// Looks at a source's `time_column`, which holds dates or timestamps. Parquet's statistics
    /// mostly settle it.
    pub fn left_out_of_source(
        &self,
        (source, columns): (&Source, &[Column]),
        time_column: &str,
        dialect: Dialect,
        start: Timestamp,
    ) -> Result<LeftOut> {
        let mut rows = self.source_rows(source, dialect, columns)?;
        if source.format != FileFormat::Parquet && rows.input_bytes > SMALL_INPUT_BYTES {
            rows = rows.limit(TEXT_ROWS_READ)?;
        }
        left_out(
            rows,
            &Kind::TimeRange {
                time_column: time_column.to_owned(),
                format: None,
            },
            start,
        )
    }

    /// Runs the query without its conditions on the interval. `None` if that would take long or
    /// mean nothing.
    pub fn left_out_of_model(
        &self,
        model: &Model,
        start: Timestamp,
        catalog: &dyn Catalog,
    ) -> Result<Option<LeftOut>> {
        let window = Window::made_up(0);
        let days = [window.interval.start(), window.interval.end()]
            .map(|at| at.strftime("%Y-%m-%d").to_string());
        let holds_window = |sql: String| days.iter().any(|day| sql.contains(day));
        let mut query = model.render(window)?;
        _ = visit_expressions_mut(&mut query, |expr| {
            if is_comparison(expr) && holds_window(expr.to_string()) {
                *expr = ast::Expr::value(ast::Value::Boolean(true));
            }
            ControlFlow::<()>::Continue(())
        });
        if holds_window(query.to_string()) {
            return Ok(None);
        }
        let rows = self.query(&query, model.dialect, catalog)?;
        if rows.input_bytes > SMALL_INPUT_BYTES {
            return Ok(None);
        }
        left_out(rows, &model.kind, start).map(Some)
    }

    /// Whether the first rows of a source's text column hold more than a date.
    pub fn has_times_of_day(
        &self,
        (source, columns): (&Source, &[Column]),
        column: &Column,
        dialect: Dialect,
    ) -> Result<bool> {
        let rows = self
            .source_rows(source, dialect, columns)?
            .padded_to(std::slice::from_ref(column), dialect)?;
        let sample = rows.limit(TEXTS_SAMPLED)?.sample(TEXTS_SAMPLED)?;
        Ok(sample
            .rows
            .iter()
            .flatten()
            .flatten()
            .any(|text| text.contains(':')))
    }

    /// The timestamp or text columns that the query bounds by the midnight at which the interval's
    /// last day begins. `ts <= @end_date` does so, and drops the rest of that day.
    pub fn timestamps_bounded_by_end_date(
        &self,
        model: &Model,
        window: Window,
        shapes: Shapes,
    ) -> Result<Vec<String>> {
        let typing = TypingTables::new(self, shapes, model.dialect, &[]);
        let plan = self
            .binder(model.dialect, &typing, window.now)?
            .query(&model.render(window)?)?
            .plan;
        let midnight = Unit::Day
            .floor(minus_microsecond(window.interval.end()))
            .as_microsecond();
        let mut found = Vec::new();
        for_each_node(&plan, |node| {
            for_each_part_in_node(node, |part| {
                if let Some((value, bound)) = upper_bound(part)
                    && timestamp_in(&as_written(bound, node)) == Some(midnight)
                {
                    found.extend(column_with_time_of_day(value, node));
                }
            });
        });
        Ok(found)
    }
}

fn left_out(rows: Rows, kind: &Kind, start: Timestamp) -> Result<LeftOut> {
    let columns = rows.columns()?;
    let time = kind
        .time_column()
        .and_then(|name| find_column(&columns, name));
    let (Some(time), Some(before)) = (time, Interval::new(Timestamp::MIN, start)) else {
        return Ok(LeftOut::default());
    };
    let has_any = |mut rows: Rows| {
        let only_time = Expr::from(rows.plan.schema().qualified_field(time));
        rows.plan = LogicalPlanBuilder::from(rows.plan)
            .project([only_time])?
            .build()?;
        rows.is_empty().map(|is_empty| !is_empty)
    };
    let mut undated = rows.clone();
    let is_null = Expr::from(rows.plan.schema().qualified_field(time)).is_null();
    undated.plan = LogicalPlanBuilder::from(undated.plan)
        .filter(is_null)?
        .build()?;
    Ok(LeftOut {
        undated: has_any(undated)?,
        early: has_any(rows.within(kind, before)?)?,
    })
}

fn is_comparison(expr: &ast::Expr) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
    matches!(
        expr,
        ast::Expr::Between { .. }
            | ast::Expr::BinaryOp {
                op: Lt | LtEq | Gt | GtEq | Eq,
                ..
            }
    )
}

/// The value, and what it may not exceed.
fn upper_bound(expr: &Expr) -> Option<(&Expr, &Expr)> {
    match expr {
        Expr::Between(Between {
            expr,
            negated: false,
            high,
            ..
        }) => Some((expr, high)),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Lt | Operator::LtEq | Operator::Eq,
            right,
        }) => Some((left, right)),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Gt | Operator::GtEq,
            right,
        }) => Some((right, left)),
        _ => None,
    }
}

/// If `expr` is a column, the value that a query below `node` selects for it, as a CTE of
/// parameters does. Any other value stays as it is.
#[recursive::recursive]
fn as_written(expr: &Expr, node: &LogicalPlan) -> Expr {
    let has_it = |input: &&LogicalPlan| {
        without_casts(expr)
            .try_as_col()
            .is_some_and(|column| input.schema().has_column(column))
    };
    let Some(input) = node.inputs().into_iter().find(has_it) else {
        return expr.clone();
    };
    let (expr, below) = definition(expr.clone(), input);
    as_written(&expr, below)
}

/// The microseconds of a time that is written out, perhaps as a date or as text.
fn timestamp_in(expr: &Expr) -> Option<i64> {
    match without_casts(expr)
        .as_literal()?
        .cast_to(&Type::Timestamp.arrow())
        .ok()?
    {
        ScalarValue::TimestampMicrosecond(micros, _) => micros,
        _ => None,
    }
}

/// The column that makes `value` a timestamp with a time of day, if one does.
fn column_with_time_of_day(value: &Expr, node: &LogicalPlan) -> Option<String> {
    let type_of = |expr: &Expr| {
        let mut schemas = node
            .inputs()
            .into_iter()
            .chain([node])
            .map(LogicalPlan::schema);
        schemas.find_map(|schema| Type::of(&expr.get_type(schema.as_ref()).ok()?).ok())
    };
    let cuts_time = |expr: &Expr| {
        let is_rounding = matches!(
            expr,
            Expr::ScalarFunction(call) if ROUNDING.iter().any(|part| call.name().contains(part))
        );
        let is_rounding = is_rounding && !WITHIN_A_DAY.iter().any(|unit| is_about(expr, unit));
        Ok(is_rounding || type_of(expr) == Some(Type::Date))
    };
    if let (Some(column), Type::Text) = (value.try_as_col(), type_of(value)?) {
        return Some(column.name.clone());
    }
    if !type_of(value)?.is_timestamp() || value.exists(cuts_time).ok()? {
        return None;
    }
    value
        .column_refs()
        .into_iter()
        .map(|column| column.name.clone())
        .min()
}

/// Whether the function's name, or a text among its arguments, holds the word.
fn is_about(expr: &Expr, word: &str) -> bool {
    let Expr::ScalarFunction(call) = expr else {
        return false;
    };
    let mut texts = call
        .args
        .iter()
        .filter_map(|argument| argument.as_literal()?.try_as_str()?);
    call.name().contains(word) || texts.any(|text| text.to_lowercase().contains(word))
}
