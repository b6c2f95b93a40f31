//! Which timestamps need their nanoseconds. pandas counts all in those, and few have any, so a
//! column is a TIMESTAMP_NS only if a value would lose digits as a TIMESTAMP.

use std::collections::HashMap;
use std::ops::ControlFlow;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Field, Fields, TimestampNanosecondType};

use super::leaves::{each_batch, each_leaf};
use crate::error::Result;
use crate::functions::time::nanoseconds::Nanos;
use crate::functions::types::TIMESTAMP_NS;
use crate::model::{Column, Subtype, find_column};
use crate::sources::files::SourceFile;
use crate::storage::{has_leaf, map_concurrently};

/// For each such column, by its name in lower case, the first file that shows it. One that is
/// `expected` keeps its type, unless that was only found so far.
pub fn needed<'a>(
    files: impl Iterator<Item = (&'a SourceFile, &'a Fields)>,
    expected: &[Column],
) -> Result<HashMap<String, &'a SourceFile>> {
    let is_open = |field: &Field| {
        has_leaf(field, &|leaf| *leaf.data_type() == TIMESTAMP_NS)
            && find_column(expected, field.name())
                .is_none_or(|known| expected[known].subtype == Subtype::WholeMicroseconds)
    };
    let mut open = Vec::new();
    for (file, fields) in files {
        let columns = fields
            .iter()
            .enumerate()
            .filter(|(_, field)| is_open(field));
        open.extend(columns.map(|(position, field)| (file, position, field)));
    }
    let verdicts = map_concurrently(&open, |(file, position, field)| {
        in_values(file, *position, field)
    })?;
    let mut found = HashMap::new();
    for ((file, _, field), _) in open
        .into_iter()
        .zip(verdicts)
        .filter(|(_, is_needed)| *is_needed)
    {
        found
            .entry(field.name().to_ascii_lowercase())
            .or_insert(file);
    }
    Ok(found)
}

fn in_values(file: &SourceFile, position: usize, field: &Field) -> Result<bool> {
    let mut is_found = false;
    each_batch(file, vec![position], |batch| {
        each_leaf(batch.column(0), field, &mut |values, _| {
            is_found |= has_nanoseconds(values);
            Ok(())
        })?;
        Ok(if is_found {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    Ok(is_found)
}

fn has_nanoseconds(values: &ArrayRef) -> bool {
    let times = values
        .as_primitive_opt::<TimestampNanosecondType>()
        .filter(|_| *values.data_type() == TIMESTAMP_NS);
    times.is_some_and(|times| times.iter().flatten().any(|nanos| Nanos(nanos).rest() != 0))
}
