//! Small tables as plain values: what unit tests are made of.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions,
    StringViewArray, StructArray, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::datasource::MemTable;
use serde_json::Value;

use crate::dialect::Dialect;
use crate::engine::scan::scan_of;
use crate::engine::{Engine, Rows};
use crate::error::{Error, Result};
use crate::functions::{cast_array, to_canonical, to_text};
use crate::model::{Column, Model, Type, find_column};
use crate::sources::arrow_schema;

/// Lists are arrays, and structs and maps objects. The engine gives every other value as text, so
/// no digit is lost.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Value>>,
}

impl Rows<'_> {
    /// Computes them once, for many readers.
    pub fn in_memory(self) -> Result<Self> {
        let table = MemTable::try_new(arrow_schema(&self.columns()?), vec![self.batches()?])?;
        Ok(Self::named_by_schema(
            self.engine,
            scan_of("rows", Arc::new(table))?,
            0,
        ))
    }
}

impl Engine {
    /// The values, each cast to its column's type.
    pub fn rows_of<'e>(&'e self, name: &str, grid: &Grid) -> Result<Rows<'e>> {
        let arrays = grid.columns.iter().enumerate().map(|(index, column)| {
            array_of(
                &grid.rows.iter().map(|row| &row[index]).collect::<Vec<_>>(),
                &column.of,
            )
            .map_err(|error| error.context(format_args!("column `{}`", column.name)))
        });
        let schema = arrow_schema(&grid.columns);
        let size = RecordBatchOptions::new().with_row_count(Some(grid.rows.len()));
        let batch =
            RecordBatch::try_new_with_options(schema.clone(), Error::gather(arrays)?, &size)?;
        let table = MemTable::try_new(schema, vec![vec![batch]])?;
        Ok(Rows::named_by_schema(
            self,
            scan_of(name, Arc::new(table))?,
            0,
        ))
    }

    pub fn seed_grid(&self, seed: &Model, bytes: Bytes, expected: &[Column]) -> Result<Grid> {
        self.seed_rows(seed, bytes, expected)?.grid()
    }
}

impl Rows<'_> {
    pub fn grid(&self) -> Result<Grid> {
        let mut grid = Grid {
            columns: self.columns()?,
            rows: Vec::new(),
        };
        self.for_each(|batch| {
            grid.rows.extend(rows_of_batch(&batch)?);
            Ok(())
        })?;
        Ok(grid)
    }
}

/// How a value of the type is spelled, if `text` can be cast to it.
pub fn spelled_as(text: &str, of: &Type) -> Option<String> {
    let array = array_of(&[&Value::from(text)], of).ok()?;
    to_text(&array).ok()?.iter().next()?.map(str::to_owned)
}

/// The text of a cell, or `None` for NULL. A list or an object gives its JSON.
pub fn cell_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

fn rows_of_batch(batch: &RecordBatch) -> Result<Vec<Vec<Value>>> {
    let columns = batch
        .columns()
        .iter()
        .map(values_of)
        .collect::<Result<Vec<_>>>()?;
    Ok((0..batch.num_rows())
        .map(|row| columns.iter().map(|all| all[row].clone()).collect())
        .collect())
}

fn values_of(array: &ArrayRef) -> Result<Vec<Value>> {
    let array = to_canonical(array)?;
    let rows = 0..array.len();
    let values: Vec<Value> = match array.data_type() {
        DataType::List(_) => rows
            .map(|row| values_of(&array.as_list::<i32>().value(row)).map(Value::Array))
            .collect::<Result<_>>()?,
        DataType::Struct(fields) => {
            let columns = array
                .as_struct()
                .columns()
                .iter()
                .map(values_of)
                .collect::<Result<Vec<_>>>()?;
            rows.map(|row| {
                fields
                    .iter()
                    .zip(&columns)
                    .map(|(field, all)| (field.name(), all[row].clone()))
                    .collect()
            })
            .collect()
        }
        DataType::Map(..) => {
            let object = |row| {
                let entries = array.as_map().value(row);
                let keys = values_of(entries.column(0))?
                    .into_iter()
                    .map(|key| cell_text(&key).unwrap_or_default());
                Ok(keys.zip(values_of(entries.column(1))?).collect())
            };
            rows.map(object).collect::<Result<_>>()?
        }
        _ => to_text(&array)?.iter().map(Value::from).collect(),
    };
    Ok(values
        .into_iter()
        .enumerate()
        .map(|(row, value)| {
            if array.is_null(row) {
                Value::Null
            } else {
                value
            }
        })
        .collect())
}

fn array_of(values: &[&Value], of: &Type) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_empty_array(&of.arrow()));
    }
    if !matches!(of, Type::List(_) | Type::Struct(_) | Type::Map(..)) {
        return cast_texts(values, of);
    }
    let cells = values
        .iter()
        .map(|value| nested(value, of))
        .collect::<Result<Vec<_>>>()?;
    Ok(arrow::compute::concat(
        &cells.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
    )?)
}

fn cast_texts(values: &[&Value], of: &Type) -> Result<ArrayRef> {
    let mut texts: ArrayRef = Arc::new(
        values
            .iter()
            .map(|value| cell_text(value))
            .collect::<StringViewArray>(),
    );
    if *of == Type::Timestamp {
        // A plain cast would drop an offset rather than apply it.
        texts = cast_array(&texts, &Type::TimestampTz.arrow(), Dialect::DuckDb).unwrap_or(texts);
    }
    cast_array(&texts, &of.arrow(), Dialect::DuckDb)
}

/// An array of this one value.
fn nested(value: &Value, of: &Type) -> Result<ArrayRef> {
    Ok(match (value, of, of.arrow()) {
        (Value::Null, _, arrow) => new_null_array(&arrow, 1),
        (Value::Array(items), Type::List(item), DataType::List(field)) => {
            let values = array_of(&items.iter().collect::<Vec<_>>(), item)?;
            Arc::new(ListArray::try_new(
                field,
                OffsetBuffer::from_lengths([items.len()]),
                values,
                None,
            )?)
        }
        (Value::Object(object), Type::Struct(columns), DataType::Struct(fields)) => {
            let mut values = vec![&Value::Null; columns.len()];
            for (name, value) in object {
                let unknown = || Error::not_found(format!("{of} has no field `{name}`"));
                values[find_column(columns, name).ok_or_else(unknown)?] = value;
            }
            let arrays = values
                .into_iter()
                .zip(columns)
                .map(|(value, column)| array_of(&[value], &column.of));
            Arc::new(StructArray::try_new_with_length(
                fields,
                arrays.collect::<Result<_>>()?,
                None,
                1,
            )?)
        }
        (Value::Object(object), Type::Map(key, item), DataType::Map(field, _)) => {
            let DataType::Struct(pair) = field.data_type().clone() else {
                return Err(Error::bug("a map of no pairs"));
            };
            let keys: Vec<Value> = object.keys().map(|key| key.as_str().into()).collect();
            let arrays = vec![
                array_of(&keys.iter().collect::<Vec<_>>(), key)?,
                array_of(&object.values().collect::<Vec<_>>(), item)?,
            ];
            let entries = StructArray::try_new(pair, arrays, None)?;
            Arc::new(MapArray::try_new(
                field,
                OffsetBuffer::from_lengths([object.len()]),
                entries,
                None,
                false,
            )?)
        }
        _ => cast_texts(&[value], of)?,
    })
}
