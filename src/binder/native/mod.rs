//! The `datafusion` dialect: DataFusion's own planner, with our tables and clock, and arithmetic that cannot wrap.

mod expressions;
mod subqueries;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, DataFusionError, Result as DfResult, TableReference, plan_datafusion_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{AnalyzerRule, simplify_expressions::ExprSimplifier};
use datafusion::sql::planner::{ParserOptions, SqlToRel};
use sqlparser::ast::{self, Spanned, TableFactor, VisitMut, VisitorMut};

use self::expressions::{Hardening, harden};
use super::nodes::{all_columns, has_node, project};
use super::query::first_token;
use super::query::from::{quoted_path, reads_files};
use super::{Binder, Bound, Planner, unsupported};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::numbers::floats;
use crate::functions::types::{TIME, TIMESTAMP, TIMESTAMP_NS, canonical, in_microseconds, timestamptz};

/// The schema under which the files of a query are planned as tables, by their number.
const FILES: &str = "file read by the query";

pub fn query(binder: &Binder, query: &ast::Query) -> Result<Bound> {
    let mut query = query.clone();
    let mut context = Context { binder, files: Vec::new(), ctes: HashSet::new(), table_error: RefCell::new(None) };
    if let ControlFlow::Break(error) = query.visit(&mut context) {
        return Err(error);
    }
    let start = first_token(&query.body);
    let options = ParserOptions::from(&context.options().sql_parser).with_collect_spans(true);
    let planned =
        SqlToRel::new_with_options(&context, options).sql_statement_to_plan(ast::Statement::Query(Box::new(query)));
    let placed = |error: DataFusionError| {
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span).map_or(start, super::sql_span);
        // The planner also asks for the names of CTEs, and passes over that failure.
        let is_about_table = error.find_root().message().starts_with("table '");
        context.table_error.take().filter(|_| is_about_table).unwrap_or_else(|| error.into()).at(span)
    };
    let plan = planned.map_err(placed)?;
    super::size_limit::check_plan(&plan).map_err(|error| error.at(start))?;
    let names = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
    let reads_clock = Cell::new(false);
    let keeps_nanoseconds = has_nanoseconds(&plan);
    let plan = TypeCoercion::new()
        .analyze(plan, context.options())
        .and_then(|plan| harden(plan, &Hardening { binder, reads_clock: &reads_clock, keeps_nanoseconds }))
        .map_err(placed)?;

    let mut planner = Planner::new(binder);
    let plan = planner.with_own_subqueries(plan).map_err(|error| error.at(start))?;
    let plan = share_ctes(plan, &context.ctes)?;
    let columns = all_columns(&plan).into_iter().zip(plan.schema().fields()).map(|(column, field)| {
        let ty = canonical(field.data_type());
        let ty = if keeps_nanoseconds { ty } else { in_microseconds(&ty) };
        crate::functions::cast(column, field.data_type(), &ty, Dialect::DataFusion)
            .alias(planner.fresh_name(field.name()))
    });
    let columns = columns.collect();
    Ok(Bound {
        subtypes: Vec::new(),
        plan: project(plan, columns)?,
        names,
        clock: if reads_clock.get() { super::Clock::Instant } else { super::Clock::Unread },
    })
}

/// Whether a table that it reads has a TIMESTAMP_NS. Otherwise any nanoseconds are DataFusion's own doing.
fn has_nanoseconds(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| {
        matches!(node, LogicalPlan::TableScan(scan) if !scan.table_name.table().ends_with("()"))
            && node.schema().fields().iter().any(|field| *field.data_type() == TIMESTAMP_NS)
    })
}

/// Gives the copies of a CTE one `Arc`, so that it is computed once.
fn share_ctes(plan: LogicalPlan, names: &HashSet<String>) -> Result<LogicalPlan> {
    let mut first_copies = HashMap::new();
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::SubqueryAlias(mut cte) if names.contains(&cte.alias.table().to_lowercase()) => {
            cte.input = first_copies.entry(cte.clone()).or_insert(cte.input).clone();
            Ok(Transformed::yes(LogicalPlan::SubqueryAlias(cte)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(plan?.data)
}

struct Context<'a> {
    binder: &'a Binder<'a>,
    files: Vec<LogicalPlan>,
    /// Their names, in lower case.
    ctes: HashSet<String>,
    /// Why a table could not be read. DataFusion's own error would lose the kind and the hint.
    table_error: RefCell<Option<Error>>,
}

impl VisitorMut for Context<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        self.ctes
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        match expr {
            ast::Expr::Collate { .. } => {
                ControlFlow::Break(unsupported("COLLATE in the datafusion dialect").at(expr.span()))
            }
            _ => ControlFlow::Continue(()),
        }
    }

    /// DataFusion's table functions take no named arguments, so files are read first and given table names.
    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        // DataFusion would pass over it, and give all the rows.
        if let TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } = factor {
            return ControlFlow::Break(unsupported("TABLESAMPLE in the datafusion dialect").at(factor.span()));
        }
        let TableFactor::Table { name, args, .. } = factor else { return ControlFlow::Continue(()) };
        let function = name.to_string().to_lowercase();
        let file = match (quoted_path(name), &args) {
            (Some(path), None) => self.binder.tables.file("", &[path]),
            (_, Some(args)) if reads_files(&function) => self.binder.tables.file(&function, &args.args),
            _ => return ControlFlow::Continue(()),
        };
        match file {
            Ok(file) => self.files.push(file.plan),
            Err(error) => return ControlFlow::Break(error.at(name.span())),
        }
        *name = [FILES.to_owned(), self.files.len().to_string()]
            .map(|part| ast::Ident::with_quote('"', part))
            .to_vec()
            .into();
        *args = None;
        ControlFlow::Continue(())
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> DfResult<Arc<dyn TableSource>> {
        let number = name.table().parse::<usize>().ok().filter(|_| name.schema() == Some(FILES));
        let plan = match number.and_then(|number| self.files.get(number.checked_sub(1)?)) {
            Some(file) => file.clone(),
            None => {
                self.binder
                    .tables
                    .table(&name.to_vec())
                    .map_err(|error| {
                        self.table_error.replace(Some(error));
                        plan_datafusion_err!("table '{name}' not found")
                    })?
                    .plan
            }
        };
        Ok(provider_as_source(Arc::new(ViewTable::new(plan, None))))
    }

    fn get_table_function_source(&self, name: &str, args: Vec<Expr>) -> DfResult<Arc<dyn TableSource>> {
        let state = self.binder.state;
        let function =
            state.table_functions().get(name).ok_or_else(|| plan_datafusion_err!("unknown table function `{name}`"))?;
        let simplifier = ExprSimplifier::new(SimplifyContext::default());
        let args = args
            .into_iter()
            .map(|arg| simplifier.simplify(simplifier.coerce(arg, &DFSchema::empty())?))
            .collect::<DfResult<Vec<_>>>()?;
        let provider = function.create_table_provider_with_args(TableFunctionArgs::new(&args, state))?;
        Ok(provider_as_source(provider))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> DfResult<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.binder.state.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Microseconds))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if name == floats::IS_NAN
            && let Expr::ScalarFunction(own) = floats::is_nan(Expr::Column("value".into()))
        {
            return Some(own.func);
        }
        self.binder.state.scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.binder.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.binder.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.binder.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.binder.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.binder.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.binder.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.binder.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.binder.state.window_functions().keys().cloned().collect()
    }
}

/// Times in microseconds, where DataFusion's nanoseconds end in the year 2262.
#[derive(Debug)]
struct Microseconds;

impl TypePlanner for Microseconds {
    fn plan_type_field(&self, ty: &ast::DataType) -> DfResult<Option<FieldRef>> {
        use ast::TimezoneInfo::{Tz, WithTimeZone};
        let ty = match ty {
            ast::DataType::Timestamp(None, Tz | WithTimeZone) => timestamptz(),
            ast::DataType::Timestamp(None, _) | ast::DataType::Datetime(None) => TIMESTAMP,
            ast::DataType::Time(None, ast::TimezoneInfo::None) => TIME,
            ast::DataType::Custom(name, _) if name.to_string().eq_ignore_ascii_case("timestamp_ns") => TIMESTAMP_NS,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", ty, true))))
    }
}
