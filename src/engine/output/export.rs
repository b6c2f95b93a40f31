//! Results as text and as files for other tools. Values are spelled as DuckDB casts them to text.

use std::fmt;
use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::dialect::Dialect;
use crate::engine::Rows;
use crate::error::{Code, Error, Result};
use crate::functions::{column_text, to_text};
use crate::model::{Column, Type};
use crate::sources::arrow_schema;
use crate::storage::{with_intervals_as, without_float_bounds};

const ROW_GROUP_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub enum ExportFormat {
    Csv { header: bool, delimiter: u8 },
    JsonArray,
    JsonLines,
    Parquet,
}

impl Rows<'_> {
    pub fn export(&self, format: ExportFormat, out: &mut (dyn Write + Send)) -> Result<()> {
        match format {
            ExportFormat::Csv { header, delimiter } => {
                self.export_csv(header, char::from(delimiter), out)
            }
            ExportFormat::JsonArray | ExportFormat::JsonLines => {
                self.export_json(matches!(format, ExportFormat::JsonArray), out)
            }
            ExportFormat::Parquet => self.export_parquet(out),
        }?;
        out.flush().map_err(unwritable)
    }

    fn export_csv(&self, header: bool, delimiter: char, out: &mut dyn Write) -> Result<()> {
        // The header waits for the first rows, so that a query that fails at once prints nothing.
        let mut text = String::new();
        if header {
            csv_line(
                &mut text,
                delimiter,
                self.names.iter().map(|name| Some(name.as_str())),
            );
        }
        let columns = self.columns()?;
        self.for_each(|batch| {
            let texts = batch
                .columns()
                .iter()
                .zip(&columns)
                .map(|(array, column)| column_text(array, column))
                .collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                csv_line(
                    &mut text,
                    delimiter,
                    texts
                        .iter()
                        .map(|column| column.is_valid(row).then(|| column.value(row))),
                );
            }
            out.write_all(std::mem::take(&mut text).as_bytes())
                .map_err(unwritable)
        })?;
        out.write_all(text.as_bytes()).map_err(unwritable)
    }

    fn export_json(&self, as_array: bool, out: &mut dyn Write) -> Result<()> {
        let names: Vec<String> = self
            .columns()?
            .into_iter()
            .map(|column| column.name)
            .collect();
        let mut separator = if as_array { "[\n" } else { "" };
        let mut has_rows = false;
        self.for_each(|batch| {
            for object in json_objects(names.iter(), batch.columns(), batch.num_rows())? {
                write!(out, "{separator}{object}").map_err(unwritable)?;
                separator = if as_array { ",\n" } else { "\n" };
                has_rows = true;
            }
            Ok(())
        })?;
        let end = match (as_array, has_rows) {
            (true, true) => "\n]\n",
            (true, false) => "[]\n",
            (false, true) => "\n",
            (false, false) => "",
        };
        out.write_all(end.as_bytes()).map_err(unwritable)
    }

    fn export_parquet(&self, out: &mut (dyn Write + Send)) -> Result<()> {
        let writable = |column: Column| {
            Column::new(
                column.name,
                with_intervals_as(&column.of, &Type::Text).or_known(&Type::Int(32)),
            )
        };
        let columns: Vec<Column> = self.columns()?.into_iter().map(writable).collect();
        let schema = arrow_schema(&columns);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .build();
        let properties = without_float_bounds(properties, &schema).map_err(unwritable)?;
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true);
        let mut writer =
            ArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(unwritable)?;
        let rows = self.clone().padded_to(&columns, Dialect::DuckDb)?;
        rows.for_each(|batch| {
            writer
                .write(&RecordBatch::try_new(
                    schema.clone(),
                    batch.columns().to_vec(),
                )?)
                .map_err(unwritable)?;
            if writer.memory_size() > ROW_GROUP_BYTES {
                writer.flush().map_err(unwritable)?;
            }
            Ok(())
        })?;
        writer.close().map_err(unwritable)?;
        Ok(())
    }
}

pub fn csv_line(
    text: &mut String,
    delimiter: char,
    cells: impl Iterator<Item = Option<impl AsRef<str>>>,
) {
    for (index, cell) in cells.enumerate() {
        if index > 0 {
            text.push(delimiter);
        }
        match cell.as_ref().map(AsRef::as_ref) {
            None => {}
            // Quotes tell the empty string from NULL.
            Some(cell) if cell.is_empty() || cell.contains([delimiter, '"', '\n', '\r']) => {
                *text += &crate::sql::quote_name(cell)
            }
            Some(cell) => *text += cell,
        }
    }
    text.push('\n');
}

fn unwritable(cause: impl fmt::Display) -> Error {
    Error::new(
        Code::Unavailable,
        format!("cannot write the result: {cause}"),
    )
}

fn json_objects<'n>(
    names: impl Iterator<Item = &'n String>,
    arrays: &[ArrayRef],
    rows: usize,
) -> Result<Vec<String>> {
    let fields = names
        .zip(arrays)
        .map(|(name, array)| Ok((json_string(name), json_values(array)?)))
        .collect::<Result<Vec<_>>>()?;
    let object = |row: usize| {
        fields
            .iter()
            .map(|(name, values)| format!("{name}: {}", values[row]))
            .collect::<Vec<_>>()
            .join(", ")
    };
    Ok((0..rows)
        .map(|row| format!("{{{}}}", object(row)))
        .collect())
}

/// Numbers are written digit for digit, never through a float.
pub fn json_values(array: &ArrayRef) -> Result<Vec<String>> {
    let values: Vec<String> = match array.data_type() {
        DataType::Struct(fields) => json_objects(
            fields.iter().map(|field| field.name()),
            array.as_struct().columns(),
            array.len(),
        )?,
        DataType::List(_) => {
            let list = |items: Option<ArrayRef>| {
                Ok(format!(
                    "[{}]",
                    items
                        .as_ref()
                        .map(json_values)
                        .transpose()?
                        .unwrap_or_default()
                        .join(", ")
                ))
            };
            array
                .as_list::<i32>()
                .iter()
                .map(list)
                .collect::<Result<_>>()?
        }
        data_type => {
            let is_bare = |text: &str| {
                *data_type == DataType::Boolean
                    || (data_type.is_numeric() && text.ends_with(|ch: char| ch.is_ascii_digit()))
            };
            let value = |text: &str| match text.split_once('.') {
                _ if !is_bare(text) => json_string(text),
                // A DECIMAL(2,2) is spelled `.50`, which is not JSON.
                Some((sign @ ("" | "-"), fraction)) => format!("{sign}0.{fraction}"),
                _ => text.to_owned(),
            };
            to_text(array)?
                .iter()
                .map(|text| text.map_or("null".to_owned(), value))
                .collect()
        }
    };
    Ok(values
        .into_iter()
        .enumerate()
        .map(|(row, value)| {
            if array.is_null(row) {
                "null".to_owned()
            } else {
                value
            }
        })
        .collect())
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
