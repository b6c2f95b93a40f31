//! The `datafusion` dialect: DataFusion's own planner, with our tables and clock, and arithmetic
//! that cannot wrap.
//!
//! `context.rs` answers the planner's questions. Its plan is then corrected where it would give
//! wrong rows: `expressions.rs` replaces operators and functions, and `subqueries.rs` replaces
//! joins.

mod context;
mod expressions;
mod subqueries;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::common::DataFusionError;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::sql::planner::{ParserOptions, SqlToRel};
use sqlparser::ast::{self, VisitMut};
use sqlparser::tokenizer::Span;

use self::context::QueryContext;
use self::expressions::{Hardening, harden};
use super::nodes::{all_columns, has_node, project};
use super::query::first_token;
use super::{Binder, BoundQuery, StatementBinder};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::types::{TIMESTAMP_NS, canonical, in_microseconds};

pub fn query(binder: &Binder, query: &ast::Query) -> Result<BoundQuery> {
    let mut query = query.clone();
    let mut context = QueryContext {
        binder,
        files: Vec::new(),
        ctes: HashSet::new(),
        table_error: RefCell::new(None),
    };
    if let ControlFlow::Break(error) = query.visit(&mut context) {
        return Err(error);
    }
    let start = first_token(&query.body);
    let options = ParserOptions::from(&context.options().sql_parser).with_collect_spans(true);
    let planned = SqlToRel::new_with_options(&context, options)
        .sql_statement_to_plan(ast::Statement::Query(Box::new(query)));
    let with_place = |error| placed_error(error, &context, start);
    let plan = planned.map_err(with_place)?;
    super::size_limit::check_plan(&plan).map_err(|error| error.at(start))?;
    let names = plan
        .schema()
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .collect();
    let reads_clock = Cell::new(false);
    let keeps_nanoseconds = has_nanoseconds(&plan);
    let hardening = Hardening {
        binder,
        reads_clock: &reads_clock,
        keeps_nanoseconds,
    };
    let plan = TypeCoercion::new()
        .analyze(plan, context.options())
        .and_then(|plan| harden(plan, &hardening))
        .map_err(with_place)?;

    let mut statement = StatementBinder::new(binder);
    let plan = statement
        .replace_subqueries(plan)
        .map_err(|error| error.at(start))?;
    let plan = share_ctes(plan, &context.ctes)?;
    let columns = canonical_columns(&plan, &statement, keeps_nanoseconds);
    Ok(BoundQuery {
        subtypes: Vec::new(),
        plan: project(plan, columns)?,
        names,
        clock: if reads_clock.get() {
            super::ClockDependence::Instant
        } else {
            super::ClockDependence::Unread
        },
    })
}

/// The planner's error as ours, at its own place or else at `start`.
fn placed_error(error: DataFusionError, context: &QueryContext, start: Span) -> Error {
    let span = error
        .diagnostic()
        .and_then(|diagnostic| diagnostic.span)
        .map_or(start, super::sql_span);
    // The planner also asks for the names of CTEs, and passes over that failure.
    let is_about_table = error.find_root().message().starts_with("table '");
    match context.table_error.take() {
        Some(table_error) if is_about_table => table_error.at(span),
        _ => Error::from(error).at(span),
    }
}

/// The columns of `plan`, cast to our canonical types, each under a name of its own.
fn canonical_columns(
    plan: &LogicalPlan,
    statement: &StatementBinder,
    keeps_nanoseconds: bool,
) -> Vec<Expr> {
    let mut columns = Vec::new();
    for (column, field) in all_columns(plan).into_iter().zip(plan.schema().fields()) {
        let mut ty = canonical(field.data_type());
        if !keeps_nanoseconds {
            ty = in_microseconds(&ty);
        }
        let column = crate::functions::cast(column, field.data_type(), &ty, Dialect::DataFusion);
        columns.push(column.alias(statement.fresh_name(field.name())));
    }
    columns
}

/// Whether a table that it reads has a TIMESTAMP_NS. Otherwise any nanoseconds are DataFusion's own
/// doing.
fn has_nanoseconds(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| {
        matches!(node, LogicalPlan::TableScan(scan) if !scan.table_name.table().ends_with("()"))
            && node
                .schema()
                .fields()
                .iter()
                .any(|field| *field.data_type() == TIMESTAMP_NS)
    })
}

/// Gives the copies of a CTE one `Arc`, so that it is computed once.
fn share_ctes(plan: LogicalPlan, names: &HashSet<String>) -> Result<LogicalPlan> {
    let mut first_copies = HashMap::new();
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::SubqueryAlias(mut cte)
            if names.contains(&cte.alias.table().to_lowercase()) =>
        {
            cte.input = first_copies.entry(cte.clone()).or_insert(cte.input).clone();
            Ok(Transformed::yes(LogicalPlan::SubqueryAlias(cte)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(plan?.data)
}
