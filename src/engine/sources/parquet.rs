//! Parquet files that others wrote. Their footers are read once, for the columns, row counts and ranges.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;

use super::files::SourceFile;
use super::{Request, SourceTable, wider};
use crate::engine::scan::ParquetTable;
use crate::error::{Error, Result};
use crate::model::{Column, Type};
use crate::storage::{footer_range, side_by_side};

struct Footer {
    rows: u64,
    /// Of the integer, date and timestamp columns.
    ranges: HashMap<String, (i64, i64)>,
}

pub fn open(request: &Request) -> Result<SourceTable> {
    let footers = side_by_side(request.files, footer)?;
    let (each_file, footers): (Vec<Vec<Column>>, Vec<_>) = footers.into_iter().unzip();
    let own = request.unite(&each_file, wider)?;
    // The scan matches names exactly, and would read another spelling as NULL.
    for (file, columns) in request.files.iter().zip(&each_file) {
        if let Some(odd) = columns.iter().find(|column| own.iter().all(|united| united.name != column.name)) {
            let message =
                format!("{} spells the column `{}` in another case than the files before it", file.label, odd.name);
            return Err(
                Error::invalid(message).hint("read the two kinds of file apart, and put them together with UNION ALL")
            );
        }
    }
    let own: Vec<Column> =
        own.into_iter().map(|column| Column::new(column.name, column.of.or_known(&Type::Int(32)))).collect();
    let (constants, values): (Vec<_>, Vec<_>) =
        request.path_columns(&own)?.into_iter().map(|path| (path.column, path.values)).unzip();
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
    Ok(SourceTable { columns: [own, constants].concat(), provider, bytes: request.bytes() })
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
