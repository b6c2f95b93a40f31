//! What the Arrow schema that pyarrow and Polars put in a footer adds to Parquet's own types.
//!
//! Only meanings are taken from it, never layouts such as dictionaries and list views. It is read
//! from its flatbuffer, as Arrow's conversion panics on a type that it does not know.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use arrow::ipc;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::metadata::FileMetaData;

/// Comes before the message's length.
const CONTINUATION: [u8; 4] = [0xff; 4];

pub enum Hint {
    Type(DataType),
    Int128 { is_signed: bool },
}

/// An entry for each leaf column. `None` if the footer has no Arrow schema that fits the file.
pub fn hints(file: &FileMetaData) -> Option<Vec<Option<Hint>>> {
    let entry = file
        .key_value_metadata()?
        .iter()
        .find(|entry| entry.key == ARROW_SCHEMA_META_KEY)?;
    let bytes = STANDARD.decode(entry.value.as_ref()?).ok()?;
    let message = if bytes.starts_with(&CONTINUATION) {
        bytes.get(8..)?
    } else {
        &bytes
    };
    let mut hints = Vec::new();
    for field in ipc::root_as_message(message)
        .ok()?
        .header_as_schema()?
        .fields()?
    {
        add_leaves(field, &mut hints);
    }
    (hints.len() == file.schema_descr().num_columns()).then_some(hints)
}

fn add_leaves(field: ipc::Field, hints: &mut Vec<Option<Hint>>) {
    match field.children() {
        Some(children) if !children.is_empty() => {
            for child in children {
                add_leaves(child, hints);
            }
        }
        _ => hints.push(hint(field)),
    }
}

fn hint(leaf: ipc::Field) -> Option<Hint> {
    Some(Hint::Type(match leaf.type_type() {
        ipc::Type::Int => {
            let int = leaf.type_as_int()?;
            return (int.bitWidth() == 128).then(|| Hint::Int128 {
                is_signed: int.is_signed(),
            });
        }
        ipc::Type::Timestamp => {
            let timestamp = leaf.type_as_timestamp()?;
            // The values are in UTC whichever zone is named.
            let zone = timestamp
                .timezone()
                .filter(|zone| !zone.is_empty())
                .map(|_| "UTC".into());
            DataType::Timestamp(unit(timestamp.unit())?, zone)
        }
        ipc::Type::Duration => DataType::Duration(unit(leaf.type_as_duration()?.unit())?),
        ipc::Type::Time => match unit(leaf.type_as_time()?.unit())? {
            coarse @ (TimeUnit::Second | TimeUnit::Millisecond) => DataType::Time32(coarse),
            fine => DataType::Time64(fine),
        },
        ipc::Type::Date if leaf.type_as_date()?.unit() == ipc::DateUnit::MILLISECOND => {
            DataType::Date64
        }
        ipc::Type::Interval => DataType::Interval(IntervalUnit::DayTime),
        ipc::Type::Utf8 | ipc::Type::LargeUtf8 | ipc::Type::Utf8View => DataType::Utf8,
        _ => return None,
    }))
}

fn unit(unit: ipc::TimeUnit) -> Option<TimeUnit> {
    Some(match unit {
        ipc::TimeUnit::SECOND => TimeUnit::Second,
        ipc::TimeUnit::MILLISECOND => TimeUnit::Millisecond,
        ipc::TimeUnit::MICROSECOND => TimeUnit::Microsecond,
        ipc::TimeUnit::NANOSECOND => TimeUnit::Nanosecond,
        _ => return None,
    })
}
