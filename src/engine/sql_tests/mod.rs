//! A database in memory, on which queries are bound and run.

mod plans;
mod scripts;

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ScalarUDF};
use datafusion::prelude::SessionConfig;
use sqlparser::ast;

use super::optimizer::rewrites;
use super::session;
use crate::binder::{Binder, BoundQuery, TablePlan, TableResolver, has_node};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::{self, KernelUdf};
use crate::sql::{parse_query, tokenize};

struct Database {
    dialect: Dialect,
    state: SessionState,
    tables: HashMap<String, TablePlan>,
}

impl TableResolver for Database {
    fn table(&self, name: &[String]) -> Result<TablePlan> {
        let name = name.join(".").to_lowercase();
        self.tables
            .get(&name)
            .cloned()
            .ok_or_else(|| Error::not_found(format!("unknown table `{name}`")))
    }

    fn file(&self, function: &str, _: &[ast::FunctionArg]) -> Result<TablePlan> {
        Err(Error::invalid(format!("{function} is not supported")))
    }
}

/// The plan as another process would have it: each kernel has been through JSON.
fn with_rebuilt_kernels(plan: LogicalPlan) -> LogicalPlan {
    // The readers of a shared `random()` are known by their pointer, which a copy would lose.
    if has_node(&plan, |node| {
        node.expressions().iter().any(Expr::is_volatile)
    }) {
        return plan;
    }
    let rebuilt = plan.transform_up_with_subqueries(|node| {
        node.map_expressions(|expr| expr.transform_up(rebuilt_kernel))
    });
    rebuilt.unwrap().data
}

fn rebuilt_kernel(mut expr: Expr) -> datafusion::common::Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && let Some(udf) = KernelUdf::of(&call.func)
    {
        let kernel = serde_json::from_str(&serde_json::to_string(&udf.kernel).unwrap()).unwrap();
        let body = udf
            .body
            .as_ref()
            .map(|body| body.expr.clone().transform_up(rebuilt_kernel).unwrap().data);
        let again = KernelUdf::new(kernel, call.args.len(), udf.returns.clone(), body);
        assert_eq!(&again, udf);
        call.func = ScalarUDF::new_from_impl(again).into();
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

impl Database {
    fn new(dialect: Dialect) -> Self {
        let config = SessionConfig::new().with_target_partitions(2);
        let state =
            session::configured(SessionStateBuilder::new().with_config(config), "").unwrap();
        Self {
            dialect,
            state,
            tables: HashMap::new(),
        }
    }

    fn bind(&self, sql: &str) -> Result<BoundQuery> {
        let now = "2026-01-04T05:06:07Z".parse().unwrap();
        Binder {
            dialect: self.dialect,
            tables: self,
            state: &self.state,
            now,
        }
        .query(&parse_query(
            tokenize(sql, self.dialect.syntax())?,
            self.dialect.syntax(),
        )?)
    }

    async fn run(&self, sql: &str) -> Result<(Vec<String>, arrow::array::RecordBatch)> {
        let bound = self.bind(sql)?;
        let schema = bound.plan.schema().inner().clone();
        let plan = rewrites::physical_plan(
            &with_rebuilt_kernels(bound.plan.clone()),
            &self.state,
            None,
            &Default::default(),
        )
        .await?;
        let batches = datafusion::physical_plan::collect(plan, self.state.task_ctx()).await?;
        let fields = schema
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_nullable(true));
        let schema = arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()).into();
        // This also checks that the binder's types are those of the result.
        let rows = arrow::compute::concat_batches(&schema, &batches)
            .map_err(|error| Error::bug(error.to_string()))?;
        Ok((bound.names, rows))
    }

    async fn define(&mut self, name: &str, sql: &str) {
        let (names, rows) = self.run(sql).await.unwrap();
        let rows = arrow::array::RecordBatch::try_from_iter(
            names.into_iter().zip(rows.columns().iter().cloned()),
        )
        .unwrap();
        let table = MemTable::try_new(rows.schema(), vec![vec![rows]]).unwrap();
        let scan =
            LogicalPlanBuilder::scan(name, provider_as_source(std::sync::Arc::new(table)), None)
                .unwrap();
        let subtypes = self.bind(sql).unwrap().subtypes;
        self.tables.insert(
            name.to_owned(),
            TablePlan {
                plan: scan.build().unwrap(),
                subtypes,
            },
        );
    }

    /// The rows as a script has them, under the column names if the statement asks for those.
    async fn answer(&self, sql: &str) -> Result<Vec<String>> {
        let (names, rows) = self.run(sql).await?;
        let spell = |column| {
            functions::spell(
                &crate::functions::to_canonical(column).unwrap(),
                self.dialect,
            )
        };
        let columns: Vec<_> = rows.columns().iter().map(spell).collect();
        let cell = |value: Option<&str>| {
            value.map_or("NULL".to_owned(), |text| {
                if text.is_empty() {
                    "(empty)".to_owned()
                } else {
                    text.replace('\n', "\\n")
                }
            })
        };
        let mut columns: Vec<_> = columns.iter().map(|column| column.iter()).collect();
        let line = |_| {
            columns
                .iter_mut()
                .map(|column| cell(column.next().flatten()))
                .collect::<Vec<_>>()
                .join(" | ")
        };
        let header = sql.ends_with("-- names").then(|| names.join(" | "));
        Ok(header
            .into_iter()
            .chain((0..rows.num_rows()).map(line))
            .collect())
    }
}
