//! Chooses each column's Parquet encoding from a sample of its values. A dictionary of values that
//! seldom repeat costs more than all the rest of writing, and saves nothing.

use std::collections::HashSet;
use std::hash::Hash;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::file::integers;
use crate::model::{Column, Type};

const ROW_GROUP_ROWS: usize = 128 * 1024;
const SAMPLE_ROWS: usize = 8192;
/// Wider decimals are stored as bytes.
const INTEGER_DIGITS: u8 = 18;
/// How often a value must occur on average to be worth a dictionary.
const NUMBER_REPEATS: usize = 64;
const TEXT_REPEATS: f64 = 1.1;
/// With this many runs for each value, every page holds nearly all of them, and its bounds would
/// rule nothing out.
const RUNS_WHEN_MIXED: usize = 16;

/// How the values of a column repeat.
#[derive(Default)]
struct Spread {
    values: usize,
    distinct: usize,
    /// The stretches of equal values.
    runs: usize,
}

/// Too few rows to judge by get Parquet's defaults.
pub fn properties(columns: &[Column], first_rows: &RecordBatch) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_write_batch_size(SAMPLE_ROWS)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    if first_rows.num_rows() < SAMPLE_ROWS / 2 {
        return properties.build();
    }
    let sample = first_rows.slice(0, first_rows.num_rows().min(SAMPLE_ROWS));
    for (column, array) in columns.iter().zip(sample.columns()) {
        let Some(Spread {
            values,
            distinct,
            runs,
        }) = Spread::of_column(array, &column.of)
        else {
            continue;
        };
        let path = || ColumnPath::new(vec![column.name.clone()]);
        let repeats = if column.of == Type::Text {
            values as f64 >= distinct as f64 * TEXT_REPEATS
        } else {
            values >= distinct * NUMBER_REPEATS
        };
        properties = properties.set_column_dictionary_enabled(path(), repeats);
        if is_stored_as_integer(&column.of) {
            // Packed bits do not compress.
            properties = properties.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
            if !repeats {
                properties = properties.set_column_compression(path(), Compression::UNCOMPRESSED);
            }
        } else if column.of == Type::Text && runs > distinct * RUNS_WHEN_MIXED {
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    properties.build()
}

/// Bounds leave NaN out, so a reader that prunes by them, as DuckDB does, would miss it.
pub fn without_float_bounds(
    properties: WriterProperties,
    schema: &Schema,
) -> parquet::errors::Result<WriterProperties> {
    let mut properties = properties.into_builder();
    for leaf in ArrowSchemaConverter::new().convert(schema)?.columns() {
        if matches!(leaf.physical_type(), Physical::FLOAT | Physical::DOUBLE) {
            properties = properties
                .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
        }
    }
    Ok(properties.build())
}

fn is_stored_as_integer(of: &Type) -> bool {
    matches!(
        of,
        Type::Int(_)
            | Type::Date
            | Type::Timestamp
            | Type::TimestampTz
            | Type::Decimal(..=INTEGER_DIGITS, _)
    )
}

impl Spread {
    fn of_column(array: &ArrayRef, of: &Type) -> Option<Self> {
        Some(match of {
            Type::Text => Self::of(array.as_string_view_opt()?.iter().flatten()),
            Type::Decimal(..) => {
                Self::of(array.as_primitive_opt::<Decimal128Type>()?.iter().flatten())
            }
            Type::Double => Self::of(
                array
                    .as_primitive_opt::<Float64Type>()?
                    .iter()
                    .flatten()
                    .map(f64::to_bits),
            ),
            Type::Float => Self::of(
                array
                    .as_primitive_opt::<Float32Type>()?
                    .iter()
                    .flatten()
                    .map(f32::to_bits),
            ),
            _ => Self::of(integers(array, of)?.iter().flatten()),
        })
    }

    fn of<T: Copy + Eq + Hash>(values: impl Iterator<Item = T>) -> Self {
        let mut spread = Self::default();
        let mut seen = HashSet::new();
        let mut last = None;
        for value in values {
            spread.values += 1;
            if last.replace(value) != Some(value) {
                spread.runs += 1;
                seen.insert(value);
            }
        }
        Self {
            distinct: seen.len(),
            ..spread
        }
    }
}
