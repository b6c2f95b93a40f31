//! A table over files, each of which is read from start to end as the query asks for rows.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, project_schema};
use datafusion::datasource::TableType;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use super::column_errors::ColumnErrors;
use super::path_columns::PathColumn;
use super::{SourceRequest, SourceTable, arrow_schema};
use crate::error::{Error, Result};
use crate::functions::cast::subtypes;
use crate::functions::external;
use crate::model::{Column, Subtype, find_column};

pub const BATCH_ROWS: usize = 8192;

/// Takes one array for each column asked for, and the number of rows. Returns false when it wants
/// no more.
pub type Emit<'a> = &'a mut dyn FnMut(Vec<ArrayRef>, usize) -> Result<bool>;

pub trait StreamedFile: Debug + Send + Sync {
    fn read(&self, columns: &[Column], emit: Emit) -> Result<()>;
}

#[derive(Debug)]
struct StreamedTable(Arc<StreamedFiles>);

#[derive(Debug)]
struct StreamedFiles {
    files: Vec<Box<dyn StreamedFile>>,
    own: Vec<Column>,
    from_path: Vec<PathColumn>,
    schema: SchemaRef,
}

/// Some of the files, with some of the columns.
#[derive(Clone, Debug)]
struct FilePartition {
    table: Arc<StreamedFiles>,
    files: std::ops::Range<usize>,
    projection: Vec<usize>,
    schema: SchemaRef,
}

pub fn table(
    request: &SourceRequest,
    mut own: Vec<Column>,
    files: Vec<Box<dyn StreamedFile>>,
    mut faults: ColumnErrors,
) -> Result<SourceTable> {
    for column in &mut own {
        // An applied column gains no subtype, as that would change its readers.
        let mut known = [request.expected, &request.options.types].into_iter();
        let known = known.find_map(|columns| Some(&columns[find_column(columns, &column.name)?]));
        column.subtype = known
            .filter(|known| known.of == column.of)
            .map_or(Subtype::Plain, |known| known.subtype.clone());
    }
    let from_path = request.path_columns(&own, &mut faults)?;
    let columns: Vec<Column> = own
        .iter()
        .chain(from_path.iter().map(|path| &path.column))
        .cloned()
        .collect();
    let provider = Arc::new(StreamedTable(Arc::new(StreamedFiles {
        files,
        own,
        from_path,
        schema: arrow_schema(&columns),
    })));
    Ok(faults.guard(SourceTable {
        columns,
        provider,
        bytes: request.bytes(),
        faults: Vec::new(),
    }))
}

/// A table of one file that is no source.
pub fn table_of(own: Vec<Column>, file: Box<dyn StreamedFile>) -> Arc<dyn TableProvider> {
    Arc::new(StreamedTable(Arc::new(StreamedFiles {
        files: vec![file],
        schema: arrow_schema(&own),
        own,
        from_path: Vec::new(),
    })))
}

#[async_trait]
impl TableProvider for StreamedTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.0.schema, projection)?;
        let projection = projection
            .cloned()
            .unwrap_or_else(|| (0..schema.fields().len()).collect());
        let count = self.0.files.len();
        let size = count.div_ceil(state.config().target_partitions()).max(1);
        let share = |first: usize| {
            let files = first..count.min(first + size);
            Arc::new(FilePartition {
                table: self.0.clone(),
                files,
                projection: projection.clone(),
                schema: schema.clone(),
            }) as _
        };
        let shares = (0..count).step_by(size).map(share).collect();
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            shares,
            None,
            [],
            false,
            limit,
        )?))
    }
}

impl PartitionStream for FilePartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let sender = stream.tx();
        let share = self.clone();
        stream.spawn_blocking(move || {
            let wanted: Vec<Column> = share
                .projection
                .iter()
                .filter_map(|index| share.table.own.get(*index).cloned())
                .collect();
            for file in share.files.clone().take_while(|_| !sender.is_closed()) {
                let mut emit = |arrays, rows| {
                    Ok(sender
                        .blocking_send(Ok(share.batch(file, arrays, rows)?))
                        .is_ok())
                };
                share.table.files[file]
                    .read(&wanted, &mut emit)
                    .map_err(external)?;
            }
            Ok(())
        });
        stream.build()
    }
}

impl FilePartition {
    fn batch(&self, file: usize, own: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let mut own = own.into_iter();
        let mut arrays = Vec::with_capacity(self.projection.len());
        for index in &self.projection {
            match index
                .checked_sub(self.table.own.len())
                .and_then(|index| self.table.from_path.get(index))
            {
                Some(path) => arrays
                    .push(ScalarValue::try_from_array(&path.values, file)?.to_array_of_size(rows)?),
                None => {
                    let Column { name, subtype, .. } = &self.table.own[*index];
                    let checked = own
                        .next()
                        .map(|values| subtypes::check(&values, subtype))
                        .transpose();
                    arrays.extend(
                        checked.map_err(|cause| {
                            Error::from(cause).context(format_args!("`{name}`"))
                        })?,
                    );
                }
            }
        }
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    }
}
