//! What is wrong with single columns of a source. It fails only a query that reads the column.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;

use super::SourceTable;
use crate::error::Error;
use crate::functions::external;
use crate::model::{Column, find_column};

/// By the column's name, the first that was found.
#[derive(Default)]
pub struct ColumnErrors(Vec<(String, Error)>);

impl ColumnErrors {
    pub fn add(&mut self, column: &str, error: Error) {
        if !self.has(column) {
            self.0.push((column.to_owned(), error));
        }
    }

    pub fn has(&self, column: &str) -> bool {
        self.0
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case(column))
    }

    pub fn guard(self, table: SourceTable) -> SourceTable {
        let placed =
            |(name, error): (String, Error)| Some((find_column(&table.columns, &name)?, error));
        let faults: Vec<_> = self.0.iter().cloned().filter_map(placed).collect();
        if faults.is_empty() {
            return table;
        }
        SourceTable {
            provider: Arc::new(TableWithBadColumns {
                table: table.provider,
                faults,
            }),
            faults: self.0,
            ..table
        }
    }
}

/// `what` is a value, or a type.
pub fn type_mismatch(what: impl std::fmt::Display, planned: &Column) -> Error {
    Error::invalid(format!(
        "{what} does not fit the column `{}`, which was planned as {}",
        planned.name, planned.of
    ))
    .hint("mend the source, or take the change in with `vulcan plan`")
}

pub fn missing_column(file: &str, column: &str) -> Error {
    Error::invalid(format!("{file} lacks the column `{column}`"))
        .hint("to read it as NULL there, add `union_by_name = true`")
}

#[derive(Debug)]
struct TableWithBadColumns {
    table: Arc<dyn TableProvider>,
    faults: Vec<(usize, Error)>,
}

#[async_trait]
impl TableProvider for TableWithBadColumns {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        // No source filters exactly, so a column that only a filter reads is in the projection too.
        match self
            .faults
            .iter()
            .find(|(position, _)| projection.is_none_or(|read| read.contains(position)))
        {
            Some((_, error)) => Err(external(error.clone())),
            None => self.table.scan(state, projection, filters, limit).await,
        }
    }
}
