//! What DataFusion's SQL planner asks of us: tables, files, functions and the meaning of type
//! names.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result as DfResult, TableReference, plan_datafusion_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use sqlparser::ast::{self, Spanned, TableFactor, VisitorMut};

use crate::binder::query::from::{quoted_path, reads_files};
use crate::binder::{Binder, unsupported};
use crate::error::Error;
use crate::functions::numbers::floats;
use crate::functions::types::{TIME, TIMESTAMP, TIMESTAMP_NS, timestamptz};

/// The schema under which the files of a query are planned as tables, by their number.
const FILES: &str = "file read by the query";

pub struct QueryContext<'a> {
    pub binder: &'a Binder<'a>,
    pub files: Vec<LogicalPlan>,
    /// The names of the query's CTEs, in lower case.
    pub ctes: HashSet<String>,
    /// Why a table could not be read. DataFusion's own error would lose the kind and the hint.
    pub table_error: RefCell<Option<Error>>,
}

impl QueryContext<'_> {
    fn file_named(&self, name: &TableReference) -> Option<&LogicalPlan> {
        if name.schema() != Some(FILES) {
            return None;
        }
        let number: usize = name.table().parse().ok()?;
        self.files.get(number.checked_sub(1)?)
    }
}

impl VisitorMut for QueryContext<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        self.ctes.extend(
            query
                .with
                .iter()
                .flat_map(|with| &with.cte_tables)
                .map(|cte| cte.alias.name.value.to_lowercase()),
        );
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

    /// DataFusion's table functions take no named arguments, so files are read first and given
    /// table names.
    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        // DataFusion would pass over it, and give all the rows.
        if let TableFactor::Table {
            sample: Some(_), ..
        }
        | TableFactor::Derived {
            sample: Some(_), ..
        } = factor
        {
            return ControlFlow::Break(
                unsupported("TABLESAMPLE in the datafusion dialect").at(factor.span()),
            );
        }
        let TableFactor::Table { name, args, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let function = name.to_string().to_lowercase();
        let file = match (quoted_path(name), &args) {
            (Some(path), None) => self.binder.tables.file("", &[path]),
            (_, Some(args)) if reads_files(&function) => {
                self.binder.tables.file(&function, &args.args)
            }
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

impl ContextProvider for QueryContext<'_> {
    fn get_table_source(&self, name: TableReference) -> DfResult<Arc<dyn TableSource>> {
        let plan = match self.file_named(&name) {
            Some(file) => file.clone(),
            None => match self.binder.tables.table(&name.to_vec()) {
                Ok(table) => table.plan,
                Err(error) => {
                    self.table_error.replace(Some(error));
                    return Err(plan_datafusion_err!("table '{name}' not found"));
                }
            },
        };
        Ok(provider_as_source(Arc::new(ViewTable::new(plan, None))))
    }

    fn get_table_function_source(
        &self,
        name: &str,
        args: Vec<Expr>,
    ) -> DfResult<Arc<dyn TableSource>> {
        let state = self.binder.state;
        let function = state
            .table_functions()
            .get(name)
            .ok_or_else(|| plan_datafusion_err!("unknown table function `{name}`"))?;
        let simplifier = ExprSimplifier::new(SimplifyContext::default());
        let args = args
            .into_iter()
            .map(|arg| simplifier.simplify(simplifier.coerce(arg, &DFSchema::empty())?))
            .collect::<DfResult<Vec<_>>>()?;
        let provider =
            function.create_table_provider_with_args(TableFunctionArgs::new(&args, state))?;
        Ok(provider_as_source(provider))
    }

    fn create_cte_work_table(
        &self,
        name: &str,
        schema: SchemaRef,
    ) -> DfResult<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(
            name, schema,
        ))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.binder.state.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Microseconds))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if name == floats::IS_NAN
            && let Expr::ScalarFunction(call) = floats::is_nan(Expr::Column("value".into()))
        {
            return Some(call.func);
        }
        self.binder.state.scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.binder
            .state
            .higher_order_functions()
            .get(name)
            .cloned()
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
        self.binder
            .state
            .scalar_functions()
            .keys()
            .cloned()
            .collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.binder
            .state
            .higher_order_functions()
            .keys()
            .cloned()
            .collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.binder
            .state
            .aggregate_functions()
            .keys()
            .cloned()
            .collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.binder
            .state
            .window_functions()
            .keys()
            .cloned()
            .collect()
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
            ast::DataType::Custom(name, _)
                if name.to_string().eq_ignore_ascii_case("timestamp_ns") =>
            {
                TIMESTAMP_NS
            }
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", ty, true))))
    }
}
