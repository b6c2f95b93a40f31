//! Parquet files that others wrote. Their footers are read once, for the columns and the row counts.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};

use super::files::SourceFile;
use super::{Request, SourceTable, wider};
use crate::engine::scan::ParquetTable;
use crate::error::{Error, Result};
use crate::model::{Column, Type};

pub fn open(request: &Request) -> Result<SourceTable> {
    let footers = request.files.iter().map(footer).collect::<Result<Vec<_>>>()?;
    let (each_file, rows): (Vec<Vec<Column>>, Vec<u64>) = footers.into_iter().unzip();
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
        let mut listed = ParquetTable::file(&file.path, file.bytes)?;
        listed.object_meta.last_modified = file.modified.into();
        listed.partition_values =
            values.iter().map(|values| ScalarValue::try_from_array(values, index)).collect::<Result<_, _>>()?;
        Ok(listed)
    });
    let provider = Arc::new(ParquetTable::new(&own, &constants, listed.collect::<Result<_>>()?, rows.iter().sum()));
    Ok(SourceTable { columns: [own, constants].concat(), provider, bytes: request.bytes() })
}

fn footer(file: &SourceFile) -> Result<(Vec<Column>, u64)> {
    let opened = std::fs::File::open(&file.path).map_err(|cause| Error::io("read", file.label.as_ref(), cause))?;
    let metadata = ArrowReaderMetadata::load(&opened, ArrowReaderOptions::new())
        .map_err(|cause| Error::invalid(format!("{} is not a readable Parquet file: {cause}", file.label)))?;
    let column = |field: &arrow::datatypes::FieldRef| {
        let of = Type::of(field.data_type())
            .map_err(|error| error.context(format_args!("`{}` in {}", field.name(), file.label)))?;
        Ok(Column::new(field.name(), of))
    };
    let rows = metadata.metadata().file_metadata().num_rows().max(0) as u64;
    Ok((metadata.schema().fields().iter().map(column).collect::<Result<_>>()?, rows))
}
