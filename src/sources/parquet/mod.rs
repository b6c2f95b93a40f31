//! Parquet files that others wrote. Their footers are read once, for the columns, row counts and
//! ranges.

mod leaves;
mod nanoseconds;
pub mod table;
mod types;
mod wide_numbers;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields};
use datafusion::common::ScalarValue;
use parquet::basic::LogicalType;

use self::table::ParquetTable;
use self::types::{ParquetTyping, common, holds, subtype_of};
use self::wide_numbers::NumberWidths;
use super::column_errors::{ColumnErrors, type_mismatch};
use super::files::SourceFile;
use super::{SourceKind, SourceRequest, SourceTable};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Subtype, Type, find_column};
use crate::storage::{footer_range, map_concurrently};

/// How the names start of what Spark, Databricks and Dask leave beside the files of a table.
const BOOKKEEPING: [&str; 5] = [
    "_SUCCESS",
    "_committed_",
    "_started_",
    "_metadata",
    "_common_metadata",
];

struct Footer {
    fields: Fields,
    rows: u64,
    /// Of the integer, date and timestamp columns.
    ranges: HashMap<String, (i64, i64)>,
}

pub struct Parquet;

impl SourceKind for Parquet {
    fn open(&self, request: &SourceRequest) -> Result<SourceTable> {
        open(request)
    }

    fn version(&self, file: &SourceFile) -> Result<Digest> {
        match &file.etag {
            // A query reads only parts of such an object, and it cannot grow.
            Some(etag) => Ok(Hasher::new("entity tag").text(etag).finish()),
            None => file.digest_of_first(file.bytes),
        }
    }
}

fn open(request: &SourceRequest) -> Result<SourceTable> {
    let files: Vec<SourceFile> = request
        .files
        .iter()
        .filter(|file| !is_bookkeeping(file))
        .cloned()
        .collect();
    let has_columns = !files.is_empty() || request.options.is_planned;
    open_all(&SourceRequest {
        files: if has_columns { &files } else { request.files },
        ..*request
    })
}

fn is_bookkeeping(file: &SourceFile) -> bool {
    let name = file.label.rsplit('/').next().unwrap_or_default();
    !name.contains('.') && BOOKKEEPING.iter().any(|start| name.starts_with(start))
}

fn open_all(request: &SourceRequest) -> Result<SourceTable> {
    let footers = map_concurrently(request.files, footer)?;
    let mut faults = ColumnErrors::default();
    let own = united_columns(request, &columns_of_each(request, &footers)?, &mut faults);
    for file in request.files {
        for column in file
            .footer()?
            .parquet_schema()
            .root_schema()
            .get_fields()
            .iter()
            .filter(|column| has_variant(column))
        {
            let error = Error::invalid(format!(
                "`{}` holds a VARIANT, which is not supported",
                column.name()
            ));
            faults.add(
                column.name(),
                file.error_at(0, error.hint("write it as JSON, or leave the column out")),
            );
        }
    }
    let (constants, values): (Vec<_>, Vec<_>) = request
        .path_columns(&own, &mut faults)?
        .into_iter()
        .map(|path| (path.column, path.values))
        .unzip();
    let listed = request.files.iter().enumerate().map(|(index, file)| {
        let mut listed = ParquetTable::listed(index, file.bytes);
        listed.partition_values = values
            .iter()
            .map(|values| ScalarValue::try_from_array(values, index))
            .collect::<Result<_, _>>()?;
        Ok((listed, file.parquet()))
    });
    let rows = footers
        .iter()
        .map(|footer| footer.rows)
        .fold(0, u64::saturating_add);
    let table = ParquetTable::new(&own, &constants, listed.collect::<Result<_>>()?, rows);
    let range = |column: &Column| {
        let each = footers
            .iter()
            .filter(|footer| footer.rows > 0)
            .map(|footer| footer.ranges.get(&column.name).copied());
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

/// It would be read as the struct of bytes that encodes it.
fn has_variant(column: &parquet::schema::types::Type) -> bool {
    matches!(
        column.get_basic_info().logical_type_ref(),
        Some(LogicalType::Variant(_))
    ) || column.is_group() && column.get_fields().iter().any(|field| has_variant(field))
}

fn footer(file: &SourceFile) -> Result<Footer> {
    let footer = file.footer()?;
    let metadata = footer.metadata();
    let schema = footer.schema();
    let range = |field: &FieldRef| {
        let column = Column::new(field.name(), Type::of(field.data_type()).ok()?);
        Some((
            field.name().clone(),
            footer_range(metadata, schema, &column)?,
        ))
    };
    Ok(Footer {
        fields: schema.fields().clone(),
        rows: metadata.file_metadata().num_rows().unsigned_abs(),
        ranges: schema.fields().iter().filter_map(range).collect(),
    })
}

fn columns_of_each(request: &SourceRequest, footers: &[Footer]) -> Result<Vec<Vec<Column>>> {
    let each_file = || {
        request
            .files
            .iter()
            .zip(footers.iter().map(|footer| &footer.fields))
    };
    let widths = if request.options.is_planned {
        NumberWidths::default()
    } else {
        NumberWidths::measure(each_file())?
    };
    let in_nanoseconds = nanoseconds::needed(each_file(), request.expected)?;
    let column = |file: &SourceFile, field: &FieldRef| {
        let applied =
            find_column(request.expected, field.name()).map(|index| &request.expected[index]);
        let needs_nanoseconds = in_nanoseconds
            .get(&field.name().to_ascii_lowercase())
            .is_some_and(|shown| std::ptr::eq(*shown, file));
        let of = ParquetTyping {
            width: widths.of(field.name()),
            needs_nanoseconds,
        }
        .type_of(field, applied.map(|column| &column.of));
        let of = of
            .map_err(|error| error.context(format_args!("`{}` in {}", field.name(), file.label)))?;
        let subtype = match applied.map(|column| &column.subtype) {
            // An applied column gains no subtype, as that would change its readers.
            Some(kept @ (Subtype::Plain | Subtype::Decimal)) => kept.clone(),
            None | Some(Subtype::WholeMicroseconds) if of == Type::Timestamp => {
                Subtype::WholeMicroseconds
            }
            _ => subtype_of(field),
        };
        Ok(Column {
            name: field.name().clone(),
            of,
            subtype,
        })
    };
    each_file()
        .map(|(file, fields)| fields.iter().map(|field| column(file, field)).collect())
        .collect()
}

fn united_columns(
    request: &SourceRequest,
    each_file: &[Vec<Column>],
    faults: &mut ColumnErrors,
) -> Vec<Column> {
    let may_become_text = request.options.union_by_name;
    // By a column's name in lower case: each type that it has, with the first file that has it.
    let mut types: HashMap<String, Vec<(&Type, &SourceFile)>> = HashMap::new();
    for (file, columns) in request.files.iter().zip(each_file) {
        for column in columns {
            let known = types.entry(column.name.to_ascii_lowercase()).or_default();
            if known.iter().all(|(of, _)| **of != column.of) {
                known.push((&column.of, file));
            }
        }
    }
    let mut united = request.unite(each_file, |first, _| first.clone(), faults);
    for column in &mut united {
        // What only some of the files say of a column does not hold for it.
        let mut own = each_file
            .iter()
            .flatten()
            .filter(|own| own.name.eq_ignore_ascii_case(&column.name));
        if let Some(first) = own.next()
            && !first.subtype.is_plain()
        {
            let is_shared = own.all(|own| own.subtype == first.subtype && own.of == first.of);
            column.subtype = if is_shared {
                first.subtype.clone()
            } else {
                Subtype::Plain
            };
        }
        let found = types
            .remove(&column.name.to_ascii_lowercase())
            .unwrap_or_default();
        if let Some(planned) = request.planned(&column.name) {
            // Files that each fit the plan need not fit each other.
            if let Some((of, file)) = found
                .iter()
                .find(|(of, _)| !holds(&planned.of, of, may_become_text))
            {
                faults.add(&column.name, file.error_at(0, type_mismatch(of, planned)));
            }
            column.of = planned.of.clone();
        } else if !found.is_empty() {
            match common(
                &found.iter().map(|(of, _)| *of).collect::<Vec<_>>(),
                may_become_text,
            ) {
                Some(common) => column.of = common,
                None => faults.add(&column.name, clash(&column.name, &found)),
            }
        }
        column.of = column.of.clone().or_known(&Type::Int(32));
    }
    united
}

fn clash(column: &str, found: &[(&Type, &SourceFile)]) -> Error {
    let each: Vec<String> = found
        .iter()
        .map(|(of, file)| format!("{of} in {}", file.label))
        .collect();
    let can_be_text = common(&found.iter().map(|(of, _)| *of).collect::<Vec<_>>(), true).is_some();
    Error::invalid(format!("`{column}` is {}", each.join(", but "))).hint(if can_be_text {
        "to read it as text, add `union_by_name = true`"
    } else {
        "read the kinds of file apart, cast, and put them together with UNION ALL"
    })
}
