//! Parquet files that others wrote. Their footers are read once, for the columns, row counts and ranges.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;

use super::faults::{Faults, misfit};
use super::files::SourceFile;
use super::{Request, SourceTable, wider};
use crate::engine::scan::ParquetTable;
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};
use crate::storage::{footer_range, side_by_side};

const EXACT_IN_DOUBLE: i64 = 1 << 53;

struct Footer {
    rows: u64,
    /// Of the integer, date and timestamp columns.
    ranges: HashMap<String, (i64, i64)>,
}

pub fn open(request: &Request) -> Result<SourceTable> {
    let footers = side_by_side(request.files, footer)?;
    let (each_file, footers): (Vec<Vec<Column>>, Vec<_>) = footers.into_iter().unzip();
    let mut faults = Faults::default();
    for ((file, columns), footer) in request.files.iter().zip(&each_file).zip(&footers) {
        for column in columns {
            let is_rounded = |planned: &Column| {
                let is_exact =
                    |(least, greatest): &(i64, i64)| *least >= -EXACT_IN_DOUBLE && *greatest <= EXACT_IN_DOUBLE;
                planned.of == Type::Double
                    && matches!(column.of, Type::Int(64) | Type::UInt(64))
                    && footer.ranges.get(&column.name).is_some_and(|range| !is_exact(range))
            };
            let is_misfit = |planned: &&Column| !holds(&planned.of, &column.of) || is_rounded(planned);
            if let Some(planned) = request.planned(&column.name).filter(is_misfit) {
                faults.add(&column.name, file.error_at(0, misfit(&column.of, planned)));
            }
        }
    }
    // Files that each fit the plan need not fit each other.
    let common =
        |left: &Type, right: &Type| if request.options.is_planned { Some(left.clone()) } else { wider(left, right) };
    let mut own = request.unite(&each_file, common, &mut faults);
    // The scan matches names exactly, and would read another spelling as NULL.
    for (file, columns) in request.files.iter().zip(&each_file) {
        for odd in columns.iter().filter(|column| own.iter().all(|united| united.name != column.name)) {
            let message =
                format!("{} spells the column `{}` in another case than the files before it", file.label, odd.name);
            let hint = "read the two kinds of file apart, and put them together with UNION ALL";
            faults.add(&odd.name, Error::invalid(message).hint(hint));
        }
    }
    for column in &mut own {
        column.of = request.planned(&column.name).unwrap_or(column).of.clone().or_known(&Type::Int(32));
    }
    let (constants, values): (Vec<_>, Vec<_>) =
        request.path_columns(&own, &mut faults)?.into_iter().map(|path| (path.column, path.values)).unzip();
    let listed = request.files.iter().enumerate().map(|(index, file)| {
        let mut listed = ParquetTable::listed(index, file.bytes);
        listed.partition_values =
            values.iter().map(|values| ScalarValue::try_from_array(values, index)).collect::<Result<_, _>>()?;
        Ok((listed, file.parquet()))
    });
    let table = ParquetTable::new(
        &own,
        &constants,
        listed.collect::<Result<_>>()?,
        footers.iter().map(|footer| footer.rows).sum(),
    );
    let range = |column: &Column| {
        let each =
            footers.iter().filter(|footer| footer.rows > 0).map(|footer| footer.ranges.get(&column.name).copied());
        each.reduce(|a, b| a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))))?
    };
    let provider = Arc::new(table.with_likely_ranges(own.iter().map(range)));
    Ok(faults.guard(SourceTable {
        columns: [own, constants].concat(),
        provider,
        bytes: request.bytes(),
        faults: Vec::new(),
    }))
}

/// A struct may gain fields, as a file may gain columns.
fn holds(planned: &Type, found: &Type) -> bool {
    match (planned, found) {
        (Type::List(planned), Type::List(found)) => holds(planned, found),
        (Type::Struct(planned), Type::Struct(found)) => planned.iter().all(|field| {
            find_column(found, &field.name)
                .is_some_and(|at| found[at].name == field.name && holds(&field.of, &found[at].of))
        }),
        _ => wider(found, planned).as_ref() == Some(planned),
    }
}

fn footer(file: &SourceFile) -> Result<(Vec<Column>, Footer)> {
    let metadata = file.footer()?;
    let column = |field: &arrow::datatypes::FieldRef| {
        let of = Type::of(field.data_type())
            .map_err(|error| error.context(format_args!("`{}` in {}", field.name(), file.label)))?;
        Ok(Column::new(field.name(), of))
    };
    let rows = metadata.metadata().file_metadata().num_rows().max(0) as u64;
    let columns: Vec<Column> = metadata.schema().fields().iter().map(column).collect::<Result<_>>()?;
    let ranges = columns
        .iter()
        .filter_map(|column| Some((column.name.clone(), footer_range(metadata.metadata(), metadata.schema(), column)?)))
        .collect();
    Ok((columns, Footer { rows, ranges }))
}
