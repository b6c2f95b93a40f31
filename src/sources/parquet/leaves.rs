//! Reads the values of some of a file's columns, where its footer does not tell which type holds
//! them.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use crate::error::Result;
use crate::sources::files::SourceFile;
use crate::storage::without_panic;

/// `columns` are positions among the file's own.
pub fn each_batch(
    file: &SourceFile,
    columns: Vec<usize>,
    mut each: impl FnMut(&RecordBatch) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let footer = file.footer()?;
    let parquet = file.parquet();
    let read = || {
        let mask = ProjectionMask::roots(footer.parquet_schema(), columns);
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(parquet.reader(), footer);
        let mut batches = builder
            .with_projection(mask)
            .build()
            .map_err(|cause| parquet.failed(cause))?;
        while let Some(batch) = futures::executor::block_on(batches.try_next())
            .map_err(|cause| parquet.failed(cause))?
        {
            if each(&batch)?.is_break() {
                break;
            }
        }
        Ok(())
    };
    without_panic(read).map_err(|panic| parquet.unreadable(panic))?
}

/// Gives `each` the values inside lists, maps and structs, or else the array itself.
pub fn each_leaf(
    array: &ArrayRef,
    field: &Field,
    each: &mut impl FnMut(&ArrayRef, &Field) -> Result<()>,
) -> Result<()> {
    match array.data_type() {
        DataType::List(item) => each_leaf(array.as_list::<i32>().values(), item, each),
        DataType::Map(entry, _) => each_leaf(
            &(Arc::new(array.as_map().entries().clone()) as _),
            entry,
            each,
        ),
        DataType::Struct(fields) => array
            .as_struct()
            .columns()
            .iter()
            .zip(fields)
            .try_for_each(|(array, field)| each_leaf(array, field, each)),
        _ => each(array, field),
    }
}
