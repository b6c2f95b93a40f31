//! Scans of Parquet files that we already know, so that planning lists no directory and reads no footer.

mod adapter;
pub mod digits;
mod guarded;
pub mod values;

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics, TableReference};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parquet::arrow::async_reader::AsyncFileReader;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, Volatility, create_udf,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use indexmap::IndexMap;

use super::{Engine, Rows};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::{Kernel, external};
use crate::model::{Column, Type};
use crate::snapshot::{DataFile, Manifest};
use crate::storage::{ParquetFile, decode_intervals, stored_type};

#[derive(Debug)]
pub struct ParquetTable {
    schema: TableSchema,
    files: Vec<PartitionedFile>,
    readers: Arc<Readers>,
    statistics: Statistics,
}

impl ParquetTable {
    /// `constants` are the columns whose value each file carries in `partition_values`.
    pub fn new(
        columns: &[Column],
        constants: &[Column],
        files: Vec<(PartitionedFile, ParquetFile)>,
        rows: u64,
    ) -> Self {
        let (files, readers) = files.into_iter().unzip();
        let schema = TableSchema::builder(arrow_schema(columns))
            .with_table_partition_cols(constants.iter().map(|column| Arc::new(column.field())).collect::<Vec<_>>())
            .build();
        let row_bytes: usize = columns.iter().map(|column| column.of.arrow().primitive_width().unwrap_or(16)).sum();
        let statistics = Statistics {
            num_rows: Precision::Exact(rows as usize),
            total_byte_size: Precision::Inexact((rows as usize).saturating_mul(row_bytes)),
            column_statistics: Statistics::unknown_column(schema.table_schema()),
        };
        Self { schema, files, readers: Readers(readers).into(), statistics }
    }

    /// Another writer's bounds may be loose or wrong, so they only serve estimates.
    pub fn with_likely_ranges(mut self, ranges: impl Iterator<Item = Option<(i64, i64)>>) -> Self {
        let columns = self.statistics.column_statistics.iter_mut().zip(self.schema.table_schema().fields());
        for ((column, field), range) in columns.zip(ranges) {
            [column.min_value, column.max_value] = bounds(range, field.data_type()).map(Precision::to_inexact);
        }
        self
    }

    /// The file at a position in `files`. The scan knows it by that position alone, and sorts the files by it as text.
    pub fn listed(position: usize, bytes: u64) -> PartitionedFile {
        PartitionedFile::new(format!("{position:010}"), bytes)
    }
}

#[derive(Debug)]
struct Readers(Vec<ParquetFile>);

impl Readers {
    fn find(&self, listed: &PartitionedFile) -> datafusion::error::Result<&ParquetFile> {
        let file = listed.path().as_ref().parse().ok().and_then(|position: usize| self.0.get(position));
        file.ok_or_else(|| external(Error::bug("a scan asked for a file that it was not given")))
    }
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        _: usize,
        listed: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.find(&listed)?.reader()))
    }
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        if self.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(&self.schema(), projection)?)));
        }
        let mut source: Arc<dyn FileSource> =
            Arc::new(ParquetSource::new(self.schema.clone()).with_parquet_file_reader_factory(self.readers.clone()));
        if self.readers.0.iter().any(ParquetFile::is_foreign) {
            source = Arc::new(guarded::GuardedSource { inner: source, files: self.readers.clone() });
        }
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file_groups(FileGroup::new(self.files.clone()).split_files(state.config().target_partitions()))
            .with_statistics(self.statistics.clone())
            .with_expr_adapter(Some(Arc::new(adapter::Adapters)))
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

pub fn arrow_schema(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(Column::field).collect::<Vec<_>>()))
}

pub fn scan_of(name: &str, table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?.build()?)
}

impl Engine {
    /// The rows in `files`, with the columns that the manifest has now.
    pub fn scan<'e>(&'e self, manifest: &Manifest, files: &[DataFile]) -> Result<Rows<'e>> {
        let mut by_columns: IndexMap<_, Vec<&DataFile>> = IndexMap::new();
        for file in files {
            let columns = file.columns.as_deref().unwrap_or(&manifest.columns);
            by_columns.entry((columns, &file.stored_as)).or_default().push(file);
        }
        let mut plan: Option<LogicalPlan> = None;
        for ((columns, _), files) in &by_columns {
            let part = self.scan_alike(manifest, columns, files)?.padded_to(&manifest.columns, Dialect::DuckDb)?.plan;
            plan = Some(match plan {
                Some(earlier) => LogicalPlanBuilder::from(earlier).union(part)?.build()?,
                None => part,
            });
        }
        let plan = plan.map_or_else(|| self.scan_alike(manifest, &manifest.columns, &[]).map(|rows| rows.plan), Ok)?;
        Ok(Rows::named_by_schema(self, plan, files.iter().map(|file| file.bytes).sum()))
    }

    fn scan_alike<'e>(&'e self, manifest: &Manifest, columns: &[Column], files: &[&DataFile]) -> Result<Rows<'e>> {
        let as_stored = |column: &Column| {
            let name = files.first().map_or(column.name.as_str(), |file| file.stored_name(&column.name));
            Column::new(name, stored_type(&column.of))
        };
        let stored: Vec<Column> = columns.iter().map(as_stored).collect();
        let known = |(position, file): (usize, &&DataFile)| {
            let listed =
                ParquetTable::listed(position, file.bytes).with_statistics(Arc::new(file_statistics(file, columns)));
            Ok((listed, self.warehouse.parquet(file)?))
        };
        let listed = files.iter().enumerate().map(known).collect::<Result<Vec<_>>>()?;
        let each_file = listed.iter().filter_map(|(file, _)| file.statistics.as_deref());
        let merged = Statistics::try_merge_iter(each_file, &arrow_schema(&stored))?;
        let mut table = ParquetTable::new(&stored, &[], listed, files.iter().map(|file| file.rows).sum());
        table.statistics.column_statistics = merged.column_statistics;
        let mut plan = scan_of(manifest.model.as_str(), Arc::new(table))?;
        if stored != columns {
            let decode = |(value, column): (datafusion::common::Column, &Column)| {
                with_intervals_decoded(value.into(), &column.of).alias(&column.name)
            };
            let decoded: Vec<Expr> = plan.schema().columns().into_iter().zip(columns).map(decode).collect();
            plan = LogicalPlanBuilder::from(plan).project(decoded)?.build()?;
        }
        Ok(Rows::named_by_schema(self, plan, 0))
    }
}

fn bounds(range: Option<(i64, i64)>, of: &DataType) -> [Precision<ScalarValue>; 2] {
    let through = if *of == DataType::Date32 { DataType::Int32 } else { DataType::Int64 };
    let typed = |value: i64| ScalarValue::from(value).cast_to(&through).ok()?.cast_to(of).ok();
    <[_; 2]>::from(range.unzip()).map(|value| value.and_then(typed).map_or(Precision::Absent, Precision::Exact))
}

fn file_statistics(file: &DataFile, columns: &[Column]) -> Statistics {
    let of_column = |column: &Column| {
        let Some(stats) = file.stats.get(&column.name) else { return ColumnStatistics::new_unknown() };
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
    if stored_type(of).arrow() == ty { stored } else { Kernel::StoredInterval.apply(vec![stored], ty) }
}
