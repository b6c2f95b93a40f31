//! Footers of Parquet files that others wrote. Each is mended once, as it is read, so that the
//! decoder and the pruning above it can take it at its word.

mod arrow_hints;
mod meanings;
mod panics;

use std::collections::HashSet;
use std::sync::Arc;

pub use meanings::ColumnMeaning;
pub use panics::{is_decoding, without_panic};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::basic::{ColumnOrder, ConvertedType, SortOrder, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::model::unused_name;

const MAGIC_BYTES: i64 = 4;

pub fn mended(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let written = footer.file_metadata().clone();
    let root = written.schema();
    let root = Type::group_type_builder(root.name())
        .with_fields(mended_fields(root)?)
        .build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));

    let typed = meanings::arrow_schema(&footer, &schema)?;
    let entries = typed.map(|typed| {
        vec![KeyValue::new(
            ARROW_SCHEMA_META_KEY.to_owned(),
            encode_arrow_schema(&typed),
        )]
    });

    let groups = footer.into_builder().take_row_groups();
    let groups = groups
        .into_iter()
        .map(|group| mended_group(group, &written))
        .collect::<Result<Vec<_>>>()?;
    // Some writers leave the total at 0, and the decoder would stop there.
    let rows = total_rows(&groups)?;
    let writer = written.created_by().map(str::to_owned);
    let orders = written.column_orders().cloned();
    Ok(ParquetMetaData::new(
        FileMetaData::new(written.version(), rows, writer, entries, schema, orders),
        groups,
    ))
}

fn total_rows(groups: &[RowGroupMetaData]) -> Result<i64> {
    let mut total = 0i64;
    for group in groups {
        total = match total.checked_add(group.num_rows()) {
            Some(sum) if sum >= total => sum,
            _ => {
                return Err(ParquetError::General(
                    "a row group has an impossible number of rows".to_owned(),
                ));
            }
        };
    }
    Ok(total)
}

/// The fields of a group, with names that SQL can tell apart: `a` and `A` become `a` and `A_1`.
fn mended_fields(group: &Type) -> Result<Vec<TypePtr>> {
    let mut taken = HashSet::new();
    let mut fields = Vec::new();
    for field in group.get_fields() {
        let mut name = field.name().to_owned();
        if taken.contains(&name.to_ascii_lowercase()) {
            name = unused_name(&name, taken.iter());
        }
        taken.insert(name.to_ascii_lowercase());
        fields.push(mended_field(field, &name)?);
    }
    Ok(fields)
}

fn mended_field(field: &TypePtr, name: &str) -> Result<TypePtr> {
    let info = field.get_basic_info();
    // The decoder drops an interval's months, so it is to hand over the bytes.
    let is_interval = info.converted_type() == ConvertedType::INTERVAL;
    let converted = if is_interval {
        ConvertedType::NONE
    } else {
        info.converted_type()
    };
    let logical = if is_interval {
        None
    } else {
        info.logical_type_ref().cloned()
    };
    let mended = match field.as_ref() {
        Type::PrimitiveType { .. } if name == field.name() && !is_interval => {
            return Ok(field.clone());
        }
        Type::PrimitiveType {
            physical_type,
            type_length,
            scale,
            precision,
            ..
        } => Type::primitive_type_builder(name, *physical_type)
            .with_repetition(info.repetition())
            .with_converted_type(converted)
            .with_logical_type(logical)
            .with_length(*type_length)
            .with_precision(*precision)
            .with_scale(*scale)
            .build(),
        Type::GroupType { .. } => Type::group_type_builder(name)
            .with_repetition(info.repetition())
            .with_converted_type(converted)
            .with_logical_type(logical)
            .with_fields(mended_fields(field)?)
            .build(),
    };
    mended.map(Arc::new)
}

fn mended_group(mut group: RowGroupMetaData, file: &FileMetaData) -> Result<RowGroupMetaData> {
    for (leaf, chunk) in group.columns_mut().iter_mut().enumerate() {
        if !has_sound_statistics(chunk, file.column_order(leaf)) {
            let builder = chunk.clone().into_builder().clear_statistics();
            *chunk = builder
                .set_column_index_offset(None)
                .set_column_index_length(None)
                .build()?;
        }
        // That is how some writers say that there is no dictionary.
        if chunk
            .dictionary_page_offset()
            .is_some_and(|offset| offset < MAGIC_BYTES)
        {
            *chunk = chunk
                .clone()
                .into_builder()
                .set_dictionary_page_offset(None)
                .build()?;
        }
    }
    Ok(group)
}

fn has_sound_statistics(chunk: &ColumnChunkMetaData, order: ColumnOrder) -> bool {
    if chunk.column_type() == Physical::INT96 || order == ColumnOrder::UNKNOWN {
        return false;
    }
    let Some(statistics) = chunk.statistics() else {
        return true;
    };
    // Pruning takes a missing count for 0.
    let hides_nulls =
        statistics.null_count_opt().is_none() && chunk.column_descr().max_def_level() > 0;
    // The first form of the bounds compared everything as signed, also the bytes of text and
    // decimals.
    let is_signed_integer = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64)
        && chunk.column_descr().sort_order() == SortOrder::SIGNED;
    let is_misordered = statistics.is_min_max_deprecated()
        && statistics.min_bytes_opt().is_some()
        && !is_signed_integer;
    !hides_nulls && !is_misordered
}
