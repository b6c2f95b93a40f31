//! Pages of a stored result, as text.

use std::fs::File;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::export::{csv_line, json_values};
use crate::error::{Code, Error, Result};
use crate::functions::{to_canonical, to_text};

const MAX_PAGE_BYTES: usize = 64 << 20;

pub struct ResultFile(ParquetRecordBatchReaderBuilder<File>);

#[derive(Clone, Copy, PartialEq)]
pub enum PageFormat {
    /// Each row as an array.
    Json,
    /// With `inert`, text that a spreadsheet would run as a formula gets a `'` before it.
    Csv { inert: bool },
}

pub struct Page {
    /// The positions of the columns to show.
    pub columns: Vec<usize>,
    pub offset: usize,
    pub limit: Option<usize>,
}

impl ResultFile {
    pub fn open(file: File) -> Result<Self> {
        ParquetRecordBatchReaderBuilder::try_new(file)
            .map(Self)
            .map_err(damaged)
    }

    pub fn rows(&self) -> u64 {
        self.0.metadata().file_metadata().num_rows().unsigned_abs()
    }

    pub fn batches(self) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        Ok(self
            .0
            .build()
            .map_err(damaged)?
            .map(|batch| batch.map_err(damaged)))
    }

    /// A line for each row, after the header if it is CSV.
    pub fn lines(self, page: &Page, format: PageFormat) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let mut bytes = 0;
        if let PageFormat::Csv { inert } = format {
            let names = page
                .columns
                .iter()
                .filter_map(|index| self.0.schema().fields().get(*index));
            lines.push(csv(
                names.map(|field| Some(spreadsheet_text(field.name(), inert)))
            ));
        }
        let all = usize::try_from(self.rows()).unwrap_or(usize::MAX);
        let reader = self
            .0
            .with_offset(page.offset.min(all))
            .with_limit(page.limit.unwrap_or(all).min(all));
        for batch in reader.build().map_err(damaged)? {
            let new = batch_lines(&batch.map_err(damaged)?.project(&page.columns)?, format)?;
            bytes += new.iter().map(String::len).sum::<usize>();
            if bytes > MAX_PAGE_BYTES {
                let error = Error::new(
                    Code::Exhausted,
                    format!("the page is larger than {} MiB", MAX_PAGE_BYTES >> 20),
                );
                return Err(error.hint("use `limit` and `offset`, or the format parquet"));
            }
            lines.extend(new);
        }
        Ok(lines)
    }
}

fn batch_lines(batch: &RecordBatch, format: PageFormat) -> Result<Vec<String>> {
    let columns = batch
        .columns()
        .iter()
        .map(to_canonical)
        .collect::<Result<Vec<_>, _>>()?;
    let rows = 0..batch.num_rows();
    let PageFormat::Csv { inert } = format else {
        let values = columns.iter().map(json_cells).collect::<Result<Vec<_>>>()?;
        return Ok(rows
            .map(|row| {
                format!(
                    "[{}]",
                    values
                        .iter()
                        .map(|all| &*all[row])
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            })
            .collect());
    };
    let texts = columns.iter().map(to_text).collect::<Result<Vec<_>>>()?;
    let is_inert = |column: &ArrayRef| inert && !column.data_type().is_numeric();
    let cells = |row| {
        texts.iter().zip(&columns).map(move |(text, column)| {
            text.is_valid(row)
                .then(|| spreadsheet_text(text.value(row), is_inert(column)))
        })
    };
    Ok(rows.map(|row| csv(cells(row))).collect())
}

/// Timestamps as ISO 8601 has them, which is what clients parse.
fn json_cells(column: &ArrayRef) -> Result<Vec<String>> {
    let cells = json_values(column)?;
    let iso = |cell: String| cell.replacen(' ', "T", 1).replace("+00\"", "Z\"");
    Ok(if let DataType::Timestamp(..) = column.data_type() {
        cells.into_iter().map(iso).collect()
    } else {
        cells
    })
}

fn csv(cells: impl Iterator<Item = Option<String>>) -> String {
    let mut line = String::new();
    csv_line(&mut line, ',', cells);
    line
}

fn spreadsheet_text(text: &str, inert: bool) -> String {
    let is_formula =
        text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if inert && is_formula {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the result is damaged: {cause}"))
}
