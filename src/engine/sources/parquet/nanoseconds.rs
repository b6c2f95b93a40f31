//! Which timestamps need their nanoseconds. pandas counts all in those, and few have any, so a column is a TIMESTAMP_NS
//! only if a value would lose digits as a TIMESTAMP.

use std::collections::HashMap;
use std::ops::ControlFlow;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Field, Fields, TimestampNanosecondType};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::leaves::{each_batch, each_leaf};
use crate::engine::functions::nanoseconds::Nanos;
use crate::engine::functions::types::TIMESTAMP_NS;
use crate::engine::sources::files::SourceFile;
use crate::error::Result;
use crate::model::{Column, Subtype, find_column};
use crate::storage::has_leaf;

/// For each such column, by its name in lower case, the first file that shows it. One that is `expected` keeps its type, unless that was only found so far
/// and a file's least or greatest value now says otherwise: reading them all again would cost each run its history.
pub fn needed<'a>(
    files: impl Iterator<Item = (&'a SourceFile, &'a Fields)>,
    expected: &[Column],
) -> Result<HashMap<String, &'a SourceFile>> {
    let mut found = HashMap::new();
    for (file, fields) in files {
        for (position, field) in fields.iter().enumerate() {
            let name = field.name().to_ascii_lowercase();
            if !has_leaf(field, &|leaf| *leaf.data_type() == TIMESTAMP_NS) || found.contains_key(&name) {
                continue;
            }
            let is_needed = match find_column(expected, &name) {
                Some(known) => expected[known].subtype == Subtype::WholeMicroseconds && in_bounds(file, field)?,
                None => in_values(file, position, field)?,
            };
            found.extend(is_needed.then_some((name, file)));
        }
    }
    Ok(found)
}

fn in_bounds(file: &SourceFile, field: &Field) -> Result<bool> {
    let footer = file.footer()?;
    let Ok(bounds) = StatisticsConverter::try_new(field.name(), footer.schema(), footer.parquet_schema()) else {
        return Ok(false);
    };
    let groups = footer.metadata().row_groups();
    Ok([bounds.row_group_mins(groups), bounds.row_group_maxes(groups)].iter().flatten().any(has_nanoseconds))
}

fn in_values(file: &SourceFile, position: usize, field: &Field) -> Result<bool> {
    let mut is_found = false;
    each_batch(file, vec![position], |batch| {
        each_leaf(batch.column(0), field, &mut |values, _| {
            is_found |= has_nanoseconds(values);
            Ok(())
        })?;
        Ok(if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(is_found)
}

fn has_nanoseconds(values: &ArrayRef) -> bool {
    let times = values.as_primitive_opt::<TimestampNanosecondType>().filter(|_| *values.data_type() == TIMESTAMP_NS);
    times.is_some_and(|times| times.iter().flatten().any(|nanos| Nanos(nanos).rest() != 0))
}
