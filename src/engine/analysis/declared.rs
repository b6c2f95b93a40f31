//! What a model's header adds to what its query gives: declared columns, and what its kind makes of
//! them.

use crate::dialect::NullColumn;
use crate::engine::ModelDescription;
use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::model::{Column, Kind, Model, Type, find_column};
use crate::snapshot::{Fingerprint, Trace};
use crate::time::{TimeFormat, Unit};

/// Applies the header to what the query gives. `added` are the columns that the kind adds itself.
pub fn apply_header(
    model: &Model,
    mut described: ModelDescription,
    declared: &[Column],
    added: Vec<Column>,
) -> Result<ModelDescription> {
    if !declared.is_empty() {
        keep_declared_columns(model, &mut described, declared)?;
    }
    settle_stored_types(model, &mut described);
    trace_rows(model, &mut described)?;
    trace_layout(model, &mut described)?;
    for column in added {
        add_column(model, &mut described, column)?;
    }
    Ok(described)
}

fn keep_declared_columns(
    model: &Model,
    described: &mut ModelDescription,
    declared: &[Column],
) -> Result<()> {
    let ModelDescription {
        columns, lineage, ..
    } = described;
    let position = |column: &Column| {
        find_column(columns, &column.name).ok_or_else(|| {
            let message = format!(
                "{} declares the column `{}`, which its rows do not have",
                model.name, column.name
            );
            Error::not_found(message)
                .suggest(&column.name, columns.iter().map(|column| &column.name))
        })
    };
    let positions = Error::gather(declared.iter().map(position))?;
    lineage.columns = positions
        .into_iter()
        .filter_map(|index| lineage.columns.get(index).cloned())
        .collect();
    *columns = declared.to_vec();
    Ok(())
}

/// Gives a column of bare NULLs the dialect's type for it, and adds each type to its column's
/// digest.
fn settle_stored_types(model: &Model, described: &mut ModelDescription) {
    let bare_null = match model.dialect.rules().types.null_column {
        NullColumn::Integer => Type::Int(32),
        NullColumn::Text => Type::Text,
    };
    for (column, trace) in described
        .columns
        .iter_mut()
        .zip(&mut described.lineage.columns)
    {
        column.of = column.of.clone().or_known(&bare_null);
        let mut stored = Hasher::new("stored");
        stored.digest(trace.digest).text(column.of.to_string());
        trace.digest = stored
            .field(
                "subtype",
                (!column.subtype.is_plain()).then_some(&column.subtype),
            )
            .finish();
    }
}

/// Adds to the trace of the rows what the kind decides them by, such as the key.
fn trace_rows(model: &Model, described: &mut ModelDescription) -> Result<()> {
    let ModelDescription {
        columns, lineage, ..
    } = described;
    let mut rows = Hasher::new("model rows");
    // Two models with one query can still differ, by their start or by what was restated.
    rows.text(&model.name)
        .digest(lineage.rows.digest)
        .digest(Fingerprint::frame_hash(model)?);
    let builds_on_stored_rows = model.kind.is_merged() || model.reads_itself;
    for position in deciding_columns(model, columns)? {
        let deciding = &lineage.columns[position];
        rows.digest(deciding.digest);
        lineage.rows.inputs.extend(deciding.inputs.iter().cloned());
        lineage.rows.arbitrary |= deciding.arbitrary && builds_on_stored_rows;
        lineage.rows.volatile |= deciding.volatile && builds_on_stored_rows;
    }
    lineage.rows.digest = rows.finish();
    Ok(())
}

/// Partitioning and clustering change the order in which the rows are read.
fn trace_layout(model: &Model, described: &mut ModelDescription) -> Result<()> {
    let ModelDescription {
        columns, lineage, ..
    } = described;
    let layout = [&model.partitioned_by[..], &model.clustered_by].concat();
    if layout.is_empty() {
        return Ok(());
    }
    let mut order = Hasher::new("layout");
    order.field("order", lineage.order);
    for position in model.columns_in(&layout, columns)? {
        order.digest(lineage.columns[position].digest);
    }
    lineage.order = Some(order.finish());
    Ok(())
}

fn add_column(model: &Model, described: &mut ModelDescription, column: Column) -> Result<()> {
    let ModelDescription {
        columns, lineage, ..
    } = described;
    if find_column(columns, &column.name).is_some() {
        let message = format!(
            "the query has a column `{}`, which {} adds itself",
            column.name, model.kind
        );
        let error = Error::invalid(message)
            .hint("leave it out, or set `valid_from_name` and `valid_to_name`");
        return Err(model.locate_property("kind", error));
    }
    let digest = Hasher::new("added")
        .digest(lineage.rows.digest)
        .text(&column.name)
        .finish();
    lineage.columns.push(Trace {
        digest,
        ..lineage.rows.clone()
    });
    columns.push(column);
    Ok(())
}

/// The positions of the columns whose values decide which rows the table has.
fn deciding_columns(model: &Model, columns: &[Column]) -> Result<Vec<usize>> {
    let time = model
        .kind
        .time_column()
        .map(|name| check_time_column(model, columns, name))
        .transpose();
    let time = time.map_err(|error| model.locate_property("time_column", error))?;
    Ok(match &model.kind {
        // What it reads of itself, or what a merge computes, may carry any column into any other.
        _ if model.reads_itself => (0..columns.len()).collect(),
        Kind::UniqueKey {
            key,
            when_matched,
            merge_filter: None,
        } if when_matched.is_empty() => model.columns_in(key, columns)?,
        Kind::UniqueKey { .. } | Kind::Scd2(_) => (0..columns.len()).collect(),
        Kind::Partition => model.columns_in(&model.partitioned_by, columns)?,
        _ => time.into_iter().collect(),
    })
}

fn check_time_column(model: &Model, columns: &[Column], name: &str) -> Result<usize> {
    let Some(index) = find_column(columns, name) else {
        let error = Error::not_found(format!(
            "the time column `{name}` is not among the columns of {}",
            model.name
        ));
        return Err(error
            .suggest(name, columns.iter().map(|column| &column.name))
            .hint("select it in the query"));
    };
    let format = if let Kind::TimeRange { format, .. } = &model.kind {
        format.as_deref()
    } else {
        None
    };
    let finest = match &columns[index].of {
        Type::Timestamp | Type::TimestampTz | Type::TimestampNs => Unit::FiveMinute,
        Type::Date => Unit::Day,
        Type::Text | Type::Int(_) | Type::UInt(_) => TimeFormat::new(format, false)
            .finest_unit()
            .unwrap_or(Unit::Day),
        other => {
            return Err(Error::invalid(format!(
                "the time column `{name}` is {other}, not a date, a timestamp or text"
            ))
            .hint(format!("select CAST({name} AS DATE) AS {name}")));
        }
    };
    if model.unit < finest {
        return Err(Error::invalid(format!(
            "the time column `{name}` holds a {finest}, but the interval unit is {}",
            model.unit
        ))
        .hint(format!(
            "use a TIMESTAMP column, or set `interval_unit {finest}`"
        )));
    }
    Ok(index)
}
