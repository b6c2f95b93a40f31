//! Scans of a stored table's files.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use indexmap::IndexMap;

use super::{Engine, Rows};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::functions::Kernel;
use crate::model::{Column, Type};
use crate::snapshot::{DataFile, Manifest};
use crate::sources::{ParquetTable, arrow_schema, bounds};
use crate::storage::stored_type;

pub fn scan_of(name: &str, table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(
        LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?
            .build()?,
    )
}

impl Engine {
    /// The rows in `files`, with the columns that the manifest has now.
    pub fn scan<'e>(&'e self, manifest: &Manifest, files: &[DataFile]) -> Result<Rows<'e>> {
        let mut by_columns: IndexMap<_, Vec<&DataFile>> = IndexMap::new();
        for file in files {
            let columns = file.columns.as_deref().unwrap_or(&manifest.columns);
            by_columns
                .entry((columns, &file.stored_as))
                .or_default()
                .push(file);
        }
        let mut plan: Option<LogicalPlan> = None;
        for ((columns, _), files) in &by_columns {
            let part = self
                .scan_alike(manifest, columns, files)?
                .padded_to(&manifest.columns, Dialect::DuckDb)?
                .plan;
            plan = Some(match plan {
                Some(earlier) => LogicalPlanBuilder::from(earlier).union(part)?.build()?,
                None => part,
            });
        }
        let plan = match plan {
            Some(plan) => plan,
            None => self.scan_alike(manifest, &manifest.columns, &[])?.plan,
        };
        Ok(Rows::named_by_schema(
            self,
            plan,
            files.iter().map(|file| file.bytes).sum(),
        ))
    }

    /// Scans files that were all written with the same `columns`.
    fn scan_alike<'e>(
        &'e self,
        manifest: &Manifest,
        columns: &[Column],
        files: &[&DataFile],
    ) -> Result<Rows<'e>> {
        let as_stored = |column: &Column| {
            let name = files
                .first()
                .map_or(column.name.as_str(), |file| file.stored_name(&column.name));
            Column::new(name, stored_type(&column.of))
        };
        let stored: Vec<Column> = columns.iter().map(as_stored).collect();
        let known = |(position, file): (usize, &&DataFile)| {
            let listed = ParquetTable::listed(position, file.bytes)
                .with_statistics(Arc::new(file_statistics(file, columns)));
            Ok((listed, self.warehouse.parquet(file)?))
        };
        let listed = files
            .iter()
            .enumerate()
            .map(known)
            .collect::<Result<Vec<_>>>()?;
        let each_file = listed
            .iter()
            .filter_map(|(file, _)| file.statistics.as_deref());
        let merged = Statistics::try_merge_iter(each_file, &arrow_schema(&stored))?;
        let rows = files.iter().map(|file| file.rows).sum();
        let table = ParquetTable::new(&stored, &[], listed, rows)
            .with_column_statistics(merged.column_statistics);
        let mut plan = scan_of(manifest.model.as_str(), Arc::new(table))?;
        if stored != columns {
            let decode = |(value, column): (datafusion::common::Column, &Column)| {
                with_intervals_decoded(value.into(), &column.of).alias(&column.name)
            };
            let decoded: Vec<Expr> = plan
                .schema()
                .columns()
                .into_iter()
                .zip(columns)
                .map(decode)
                .collect();
            plan = LogicalPlanBuilder::from(plan).project(decoded)?.build()?;
        }
        Ok(Rows::named_by_schema(self, plan, 0))
    }
}

fn file_statistics(file: &DataFile, columns: &[Column]) -> Statistics {
    let of_column = |column: &Column| {
        let Some(stats) = file.stats.get(&column.name) else {
            return ColumnStatistics::new_unknown();
        };
        let [least, greatest] = bounds(stats.range, &column.of.arrow());
        ColumnStatistics::new_unknown()
            .with_null_count(Precision::Exact(stats.nulls as usize))
            .with_min_value(least)
            .with_max_value(greatest)
    };
    Statistics {
        num_rows: Precision::Exact(file.rows as usize),
        total_byte_size: Precision::Inexact(file.bytes as usize),
        column_statistics: columns.iter().map(of_column).collect(),
    }
}

fn with_intervals_decoded(stored: Expr, of: &Type) -> Expr {
    let ty = of.arrow();
    if stored_type(of).arrow() == ty {
        stored
    } else {
        Kernel::StoredInterval.apply(vec![stored], ty)
    }
}
