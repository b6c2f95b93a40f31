//! Reads the rows of a CSV file whose layout and types are known, into Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, StringArray, StringViewArray, Time64MicrosecondArray,
    TimestampMicrosecondArray,
};
use csv::StringRecord;

use super::column_types::Spelling;
use super::{CsvColumn, CsvFile};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::cast_array;
use crate::model::{Column, Type};
use crate::sources::dates::read_time;
use crate::sources::numbers::Number;
use crate::sources::stream::{BATCH_ROWS, Emit, StreamedFile};

/// Records laid end to end, each padded to the file's width.
#[derive(Default)]
struct RawBatch {
    cells: StringRecord,
    lines: Vec<u64>,
}

impl RawBatch {
    fn push(&mut self, line: u64, record: &StringRecord, width: usize) {
        for index in 0..width {
            self.cells.push_field(record.get(index).unwrap_or(""));
        }
        self.lines.push(line);
    }
}

impl StreamedFile for CsvFile {
    fn read(&self, columns: &[Column], emit: Emit) -> Result<()> {
        let mut batch = RawBatch::default();
        let mut is_header = self.has_header;
        let converts = |line, record: &StringRecord| {
            let mut alone = RawBatch::default();
            alone.push(line, record, self.width);
            self.arrays(&alone, &self.layout.options.types).is_ok()
        };
        let read = self.layout.each_record(&mut |line, record| {
            if !std::mem::take(&mut is_header)
                && !self.special_rows.contains(&line)
                && self.is_whole(line, record)?
                && (!self.layout.options.ignore_errors || converts(line, record))
            {
                batch.push(line, record, self.width);
            }
            if batch.lines.len() < BATCH_ROWS {
                return Ok(true);
            }
            let full = std::mem::take(&mut batch);
            emit(self.arrays(&full, columns)?, full.lines.len())
        });
        read.map_err(|stop| self.layout.failure(stop))?;
        emit(self.arrays(&batch, columns)?, batch.lines.len()).map(drop)
    }
}

impl CsvFile {
    fn arrays(&self, batch: &RawBatch, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let array = |column: &Column| {
            let Some(CsvColumn {
                position,
                name,
                evidence,
            }) = self.column(&column.name)
            else {
                return Ok(arrow::array::new_null_array(
                    &column.of.arrow(),
                    batch.lines.len(),
                ));
            };
            let spelling = evidence.spelling(name, &column.of, &self.layout)?;
            let cell = |row: usize| {
                batch
                    .cells
                    .get(row * self.width + position)
                    .and_then(|cell| self.layout.value(cell))
            };
            let cells: Vec<Option<&str>> = (0..batch.lines.len()).map(cell).collect();
            self.convert(&cells, &column.of, spelling).ok_or_else(|| {
                let row = cells
                    .iter()
                    .position(|cell| self.convert(&[*cell], &column.of, spelling).is_none())
                    .unwrap_or(0);
                let value = cells.get(row).copied().flatten().unwrap_or_default();
                let error = Error::invalid(format!(
                    "cannot convert '{value}' in the column `{name}` to {}",
                    column.of
                ));
                self.layout
                    .file
                    .error_at(batch.lines.get(row).copied().unwrap_or(0), error)
            })
        };
        columns.iter().map(array).collect()
    }

    fn convert(&self, cells: &[Option<&str>], of: &Type, spelling: Spelling) -> Option<ArrayRef> {
        let values = cells
            .iter()
            .map(|cell| cell.and_then(|text| self.layout.typed_value(text)));
        let moment = |text: &str| self.layout.moment(text, spelling.order);
        fn all<'t, T, A: FromIterator<Option<T>>>(
            values: impl Iterator<Item = Option<&'t str>>,
            read: impl Fn(&'t str) -> Option<T>,
        ) -> Option<A> {
            values
                .map(|value| value.map_or(Some(None), |text| read(text).map(Some)))
                .collect()
        }
        Some(match of {
            Type::Text => Arc::new(cells.iter().copied().collect::<StringViewArray>()),
            Type::Date => Arc::new(all::<_, Date32Array>(values, |text| {
                moment(text).map(|moment| moment.days())
            })?),
            Type::Time => Arc::new(all::<_, Time64MicrosecondArray>(values, |text| {
                read_time(text).map(|time| time.0)
            })?),
            Type::Timestamp | Type::TimestampTz => {
                let micros: TimestampMicrosecondArray =
                    all(values, |text| moment(text).map(|moment| moment.micros))?;
                Arc::new(micros.with_data_type(of.arrow()))
            }
            _ => {
                let plain = |text| match Number::read(text, spelling.marks) {
                    Some(number) => Some(number.plain),
                    // There is one NaN, and it has no sign.
                    None if text.eq_ignore_ascii_case("-nan") => Some("nan".into()),
                    None => Some(text.into()),
                };
                let texts: ArrayRef = Arc::new(all::<_, StringArray>(values, plain)?);
                cast_array(&texts, &of.arrow(), Dialect::DuckDb).ok()?
            }
        })
    }
}
