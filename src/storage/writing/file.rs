//! Writes one Parquet file, gathering what its manifest says about it.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{Int64Type, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;

use crate::error::{Code, Error, Result};
use crate::hash::random_id;
use crate::model::{Column, Type};
use crate::snapshot::{ColumnStats, DataFile};
use crate::storage::address::NewFile;
use crate::storage::intervals::encode_intervals;
use crate::storage::{Address, Checksummed, Warehouse, stored_type, without_float_bounds};
use crate::time::{Interval, Timestamp};

const MICROS_PER_DAY: i64 = 86_400_000_000;

pub struct FileWriter {
    writer: ArrowWriter<Checksummed<BufWriter<NewFile>>>,
    schema: SchemaRef,
    relative: String,
    path: Address,
    columns: Arc<[Column]>,
    stats: Vec<ColumnStats>,
    rows: u64,
    /// A row group is held in memory until it is this large.
    row_group_bytes: usize,
}

impl FileWriter {
    pub fn create(
        warehouse: &Warehouse,
        directory: &str,
        columns: Arc<[Column]>,
        properties: WriterProperties,
        row_group_bytes: usize,
    ) -> Result<Self> {
        let relative = format!("{directory}/{}.parquet", random_id()?);
        let path = warehouse.root.join(&relative);
        let file = BufWriter::with_capacity(1 << 16, path.create()?);
        let fields = columns
            .iter()
            .map(|column| Column::new(&column.name, stored_type(&column.of)).field());
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

        let properties =
            without_float_bounds(properties, &schema).map_err(|cause| failed(&path, cause))?;
        // Without Arrow's own metadata, other tools see plain strings rather than string views.
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true);
        let sink = Checksummed::new(file);
        let writer = ArrowWriter::try_new_with_options(sink, schema.clone(), options)
            .map_err(|cause| failed(&path, cause))?;
        let stats = vec![ColumnStats::default(); columns.len()];
        Ok(Self {
            writer,
            schema,
            relative,
            path,
            columns,
            stats,
            rows: 0,
            row_group_bytes,
        })
    }

    pub fn relative_path(&self) -> &str {
        &self.relative
    }

    pub fn bytes(&self) -> usize {
        self.writer.bytes_written() + self.writer.in_progress_size()
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (array, stats) in batch.columns().iter().zip(&mut self.stats) {
            stats.nulls += array.logical_null_count() as u64;
        }
        self.rows += batch.num_rows() as u64;
        let columns = batch.columns().iter().zip(self.schema.fields());
        let encoded = columns.map(|(array, field)| encode_intervals(array, field.data_type()));
        let stored = RecordBatch::try_new(self.schema.clone(), encoded.collect::<Result<_>>()?);
        let stored = stored.map_err(|cause| failed(&self.path, cause))?;
        self.writer
            .write(&stored)
            .map_err(|cause| failed(&self.path, cause))?;
        if self.writer.memory_size() > self.row_group_bytes {
            self.writer
                .flush()
                .map_err(|cause| failed(&self.path, cause))?;
        }
        Ok(())
    }

    /// The file is complete afterwards, but not yet synced.
    pub fn finish(mut self, time_column: Option<usize>) -> Result<DataFile> {
        self.writer
            .flush()
            .map_err(|cause| failed(&self.path, cause))?;
        self.writer
            .sync()
            .map_err(|cause| failed(&self.path, cause))?;
        if let Some(checksums) = self.writer.inner_mut().begin_footer() {
            self.writer.append_key_value_metadata(checksums);
        }
        let footer = self
            .writer
            .finish()
            .map_err(|cause| failed(&self.path, cause))?;
        for (column, stats) in self.columns.iter().zip(&mut self.stats) {
            stats.range = footer_range(&footer, &self.schema, column);
        }
        let sink = self.writer.inner_mut();
        sink.flush().map_err(|cause| failed(&self.path, cause))?;
        sink.inner.get_mut().finish()?;
        let time = time_column
            .and_then(|index| time_span(self.stats.get(index)?, &self.columns.get(index)?.of));
        Ok(DataFile {
            path: self.relative,
            rows: self.rows,
            bytes: sink.bytes(),
            checksum: sink.checksum(),
            seal: sink.seal(),
            time,
            stats: self
                .columns
                .iter()
                .map(|column| column.name.clone())
                .zip(self.stats)
                .collect(),
            columns: None,
            stored_as: Default::default(),
        })
    }
}

/// The least and greatest value of an integer, date or timestamp column, as the footer's statistics
/// give them.
pub fn footer_range(
    footer: &ParquetMetaData,
    schema: &Schema,
    column: &Column,
) -> Option<(i64, i64)> {
    let stored = schema.field_with_name(&column.name).ok()?.data_type();
    if *stored != column.of.arrow() || !has_range(&column.of) {
        return None;
    }
    let bounds =
        StatisticsConverter::try_new(&column.name, schema, footer.file_metadata().schema_descr())
            .ok()?;
    let least = bounds.row_group_mins(footer.row_groups()).ok()?;
    let greatest = bounds.row_group_maxes(footer.row_groups()).ok()?;
    min(&integers(&least, &column.of)?).zip(max(&integers(&greatest, &column.of)?))
}

/// The interval that holds all the values of a time column.
fn time_span(stats: &ColumnStats, time_type: &Type) -> Option<Interval> {
    let (first, last) = stats.range?;
    let scale = micros_per_value(time_type);
    let at = |value: i64| Timestamp::from_microsecond(value.saturating_mul(scale)).ok();
    Interval::new(at(first)?, at(last.saturating_add(1))?)
}

fn has_range(of: &Type) -> bool {
    matches!(
        of,
        Type::Int(_) | Type::Date | Type::Timestamp | Type::TimestampTz
    )
}

/// A column's values as integers. `None` unless the manifest keeps a range for its type.
pub fn integers(array: &ArrayRef, of: &Type) -> Option<Int64Array> {
    if !has_range(of) {
        return None;
    }
    Some(
        cast(array, &Type::Int(64).arrow())
            .ok()?
            .as_primitive_opt::<Int64Type>()?
            .clone(),
    )
}

pub fn micros_per_value(time_type: &Type) -> i64 {
    if *time_type == Type::Date {
        MICROS_PER_DAY
    } else {
        1
    }
}

fn failed(path: &Address, cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::Unavailable,
        format!(
            "cannot write {path}: {}",
            cause.to_string().trim_start_matches("External: ")
        ),
    )
}
