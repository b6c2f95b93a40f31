//! A table over Parquet files that we already know, ours or a source's, so that planning lists no
//! directory and reads no footer.

mod adapter;
pub mod digits;
mod guarded;
pub mod values;

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parquet::arrow::async_reader::AsyncFileReader;

use crate::error::Error;
use crate::functions::external;
use crate::model::Column;
use crate::storage::ParquetFile;

#[derive(Debug)]
pub struct ParquetTable {
    schema: TableSchema,
    files: Vec<PartitionedFile>,
    readers: Arc<FileReaders>,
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
            .with_table_partition_cols(
                constants
                    .iter()
                    .map(|column| Arc::new(column.field()))
                    .collect::<Vec<_>>(),
            )
            .build();
        let row_bytes: usize = columns
            .iter()
            .map(|column| column.of.arrow().primitive_width().unwrap_or(16))
            .sum();
        let statistics = Statistics {
            num_rows: Precision::Exact(rows as usize),
            total_byte_size: Precision::Inexact((rows as usize).saturating_mul(row_bytes)),
            column_statistics: Statistics::unknown_column(schema.table_schema()),
        };
        Self {
            schema,
            files,
            readers: FileReaders(readers).into(),
            statistics,
        }
    }

    /// For our own files, whose statistics are exact.
    pub fn with_column_statistics(mut self, columns: Vec<ColumnStatistics>) -> Self {
        self.statistics.column_statistics = columns;
        self
    }

    /// Another writer's bounds may be loose or wrong, so they only serve estimates.
    pub fn with_likely_ranges(mut self, ranges: impl Iterator<Item = Option<(i64, i64)>>) -> Self {
        let columns = self
            .statistics
            .column_statistics
            .iter_mut()
            .zip(self.schema.table_schema().fields());
        for ((column, field), range) in columns.zip(ranges) {
            [column.min_value, column.max_value] =
                bounds(range, field.data_type()).map(Precision::to_inexact);
        }
        self
    }

    /// The file at a position in `files`. The scan knows it by that position alone, and sorts the
    /// files by it as text.
    pub fn listed(position: usize, bytes: u64) -> PartitionedFile {
        PartitionedFile::new(format!("{position:010}"), bytes)
    }
}

#[derive(Debug)]
struct FileReaders(Vec<ParquetFile>);

impl FileReaders {
    fn find(&self, listed: &PartitionedFile) -> datafusion::error::Result<&ParquetFile> {
        let file = listed
            .path()
            .as_ref()
            .parse()
            .ok()
            .and_then(|position: usize| self.0.get(position));
        file.ok_or_else(|| external(Error::bug("a scan asked for a file that it was not given")))
    }
}

impl ParquetFileReaderFactory for FileReaders {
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
            return Ok(Arc::new(EmptyExec::new(
                datafusion::common::project_schema(&self.schema(), projection)?,
            )));
        }
        let mut source: Arc<dyn FileSource> = Arc::new(
            ParquetSource::new(self.schema.clone())
                .with_parquet_file_reader_factory(self.readers.clone()),
        );
        if self.readers.0.iter().any(ParquetFile::is_foreign) {
            source = Arc::new(guarded::GuardedSource {
                inner: source,
                files: self.readers.clone(),
            });
        }
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file_groups(
                FileGroup::new(self.files.clone()).split_files(state.config().target_partitions()),
            )
            .with_statistics(self.statistics.clone())
            .with_expr_adapter(Some(Arc::new(adapter::Adapters)))
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

pub fn arrow_schema(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(
        columns.iter().map(Column::field).collect::<Vec<_>>(),
    ))
}

pub fn bounds(range: Option<(i64, i64)>, of: &DataType) -> [Precision<ScalarValue>; 2] {
    let through = if *of == DataType::Date32 {
        DataType::Int32
    } else {
        DataType::Int64
    };
    let typed = |value: i64| {
        ScalarValue::from(value)
            .cast_to(&through)
            .ok()?
            .cast_to(of)
            .ok()
    };
    <[_; 2]>::from(range.unzip()).map(|value| {
        value
            .and_then(typed)
            .map_or(Precision::Absent, Precision::Exact)
    })
}
