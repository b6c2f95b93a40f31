//! The types that a stored column can have, and the Arrow type of each.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

use super::Subtype;
use crate::error::{Error, Result};
use crate::sql::quote_name;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub of: Type,
    #[serde(default, skip_serializing_if = "Subtype::is_plain")]
    pub subtype: Subtype,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// Only NULLs so far. Never stored.
    Unknown,
    Boolean,
    /// With its width in bits.
    Int(u8),
    #[serde(rename = "uint")]
    UInt(u8),
    Float,
    Double,
    /// With its precision and scale.
    Decimal(u8, i8),
    Text,
    Blob,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    TimestampNs,
    Interval,
    List(Box<Type>),
    Struct(Vec<Column>),
    Map(Box<Type>, Box<Type>),
}

impl Column {
    pub fn new(name: impl Into<String>, of: Type) -> Self {
        Self {
            name: name.into(),
            of,
            subtype: Subtype::Plain,
        }
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.of.arrow(), true)
    }
}

/// The position of the column with exactly this name, else of one that differs only in case.
pub fn find_column(columns: &[Column], name: &str) -> Option<usize> {
    let exact = columns.iter().position(|column| column.name == name);
    exact.or_else(|| {
        columns
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case(name))
    })
}

/// `name`, or if that is taken the first free one of `name_1`, `name_2` ...
pub fn unused_name<'t>(name: &str, taken: impl Iterator<Item = &'t String> + Clone) -> String {
    let mut candidates =
        std::iter::once(name.to_owned()).chain((1..).map(|n| format!("{name}_{n}")));
    candidates
        .find(|name| !taken.clone().any(|taken| taken.eq_ignore_ascii_case(name)))
        .unwrap_or_default()
}

impl Type {
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Int(8) => DataType::Int8,
            Self::Int(16) => DataType::Int16,
            Self::Int(32) => DataType::Int32,
            Self::Int(_) => DataType::Int64,
            Self::UInt(8) => DataType::UInt8,
            Self::UInt(16) => DataType::UInt16,
            Self::UInt(32) => DataType::UInt32,
            Self::UInt(_) => DataType::UInt64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
            Self::Text => DataType::Utf8View,
            Self::Blob => DataType::BinaryView,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::List(item) => DataType::new_list(item.arrow(), true),
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Column::field).collect()),
            Self::Map(key, value) => {
                let entry = vec![
                    Field::new("key", key.arrow(), false),
                    Field::new("value", value.arrow(), true),
                ];
                DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
            }
        }
    }

    /// The type that holds the values of `arrow`, whichever layout they have.
    pub fn of(arrow: &DataType) -> Result<Self> {
        use DataType as A;
        let inner = |field: &Field| Self::of(field.data_type()).map(Box::new);
        let unsupported = || Error::invalid(format!("the type {arrow} is not supported"));
        let bits = || arrow.primitive_width().map_or(64, |bytes| bytes as u8 * 8);
        Ok(match arrow {
            A::Null => Self::Unknown,
            A::Boolean => Self::Boolean,
            A::Int8 | A::Int16 | A::Int32 | A::Int64 => Self::Int(bits()),
            A::UInt8 | A::UInt16 | A::UInt32 | A::UInt64 => Self::UInt(bits()),
            A::Float16 | A::Float32 => Self::Float,
            A::Float64 => Self::Double,
            A::Decimal32(digits, scale)
            | A::Decimal64(digits, scale)
            | A::Decimal128(digits, scale) => Self::Decimal(*digits, *scale),
            A::Decimal256(digits, scale) if *scale <= 38 => {
                Self::Decimal((*digits).min(38), *scale)
            }
            A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::Text,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::Blob,
            A::Date32 | A::Date64 => Self::Date,
            A::Time32(_) | A::Time64(_) => Self::Time,
            A::Timestamp(TimeUnit::Nanosecond, None) => Self::TimestampNs,
            A::Timestamp(_, None) => Self::Timestamp,
            A::Timestamp(_, Some(_)) => Self::TimestampTz,
            A::Interval(_) | A::Duration(_) => Self::Interval,
            A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => {
                Self::List(inner(item)?)
            }
            A::Struct(fields) => {
                let column = |field: &Arc<Field>| {
                    Ok(Column::new(field.name(), Self::of(field.data_type())?))
                };
                Self::Struct(fields.iter().map(column).collect::<Result<_>>()?)
            }
            A::Map(entries, _) => match entries.data_type() {
                A::Struct(entry) if entry.len() == 2 => {
                    Self::Map(inner(&entry[0])?, inner(&entry[1])?)
                }
                _ => return Err(unsupported()),
            },
            A::Dictionary(_, values) => Self::of(values)?,
            _ => return Err(unsupported()),
        })
    }

    /// A stored column of bare NULLs needs some type; `fallback` is the one that the dialect gives
    /// it.
    pub fn or_known(self, fallback: &Self) -> Self {
        match self {
            Self::Unknown => fallback.clone(),
            Self::List(item) => Self::List(Box::new(item.or_known(fallback))),
            Self::Map(key, value) => Self::Map(
                Box::new(key.or_known(fallback)),
                Box::new(value.or_known(fallback)),
            ),
            Self::Struct(fields) => Self::Struct(
                fields
                    .into_iter()
                    .map(|field| Column::new(field.name, field.of.or_known(fallback)))
                    .collect(),
            ),
            known => known,
        }
    }

    pub fn is_temporal(&self) -> bool {
        *self == Self::Date || self.is_timestamp()
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(
            self,
            Self::Timestamp | Self::TimestampTz | Self::TimestampNs
        )
    }

    /// Whether ids and keys usually have this type.
    pub fn is_key_like(&self) -> bool {
        matches!(self, Self::Int(_) | Self::UInt(_) | Self::Text)
    }

    /// Whether every value of this type is also one of `wider`.
    pub fn fits(&self, wider: &Self) -> bool {
        let digits = |bits: u8| i16::from(bits) * 3 / 10 + 1;
        let whole_digits = |precision: u8, scale: i8| i16::from(precision) - i16::from(scale);
        match (self, wider) {
            (Self::Unknown, _) | (Self::Float, Self::Double) => true,
            (Self::Date, Self::Timestamp | Self::TimestampTz)
            | (Self::Timestamp, Self::TimestampTz) => true,
            // But for its range, beyond which the cast fails.
            (Self::Date | Self::Timestamp, Self::TimestampNs) => true,
            (Self::Int(from), Self::Int(to)) | (Self::UInt(from), Self::UInt(to)) => from <= to,
            (Self::UInt(from), Self::Int(to)) => from < to,
            (Self::Int(bits) | Self::UInt(bits), Self::Double) => *bits <= 32,
            (Self::Int(bits) | Self::UInt(bits), Self::Decimal(precision, scale)) => {
                digits(*bits) - i16::from(*self == Self::Int(64))
                    <= whole_digits(*precision, *scale)
            }
            (Self::Decimal(p1, s1), Self::Decimal(p2, s2)) => {
                s1 <= s2 && whole_digits(*p1, *s1) <= whole_digits(*p2, *s2)
            }
            (Self::List(from), Self::List(to)) => from.fits(to),
            (Self::Map(from_key, from), Self::Map(to_key, to)) => {
                from_key.fits(to_key) && from.fits(to)
            }
            (Self::Struct(from), Self::Struct(to)) => {
                let fits =
                    |(from, to): (&Column, &Column)| from.name == to.name && from.of.fits(&to.of);
                from.len() == to.len() && from.iter().zip(to).all(fits)
            }
            _ => self == wider,
        }
    }

    /// Whether its values stay when a column becomes text, as numeric ids do once one has a letter.
    pub fn is_kept_as(&self, new: &Self) -> bool {
        *new == Self::Text
            && matches!(
                self,
                Self::Int(_) | Self::UInt(_) | Self::Decimal(..) | Self::Date
            )
    }
}

/// As DuckDB spells it, which is also what fingerprints hash.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let integer = |bits: &u8| match bits {
            8 => "TINYINT",
            16 => "SMALLINT",
            32 => "INTEGER",
            _ => "BIGINT",
        };
        match self {
            Self::Unknown => f.write_str("NULL"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Int(bits) => f.write_str(integer(bits)),
            Self::UInt(bits) => write!(f, "U{}", integer(bits)),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision},{scale})"),
            Self::Text => f.write_str("VARCHAR"),
            Self::Blob => f.write_str("BLOB"),
            Self::Date => f.write_str("DATE"),
            Self::Time => f.write_str("TIME"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::TimestampTz => f.write_str("TIMESTAMPTZ"),
            Self::TimestampNs => f.write_str("TIMESTAMP_NS"),
            Self::Interval => f.write_str("INTERVAL"),
            Self::List(item) => write!(f, "{item}[]"),
            Self::Map(key, value) => write!(f, "MAP({key}, {value})"),
            Self::Struct(fields) => {
                let fields: Vec<String> = fields
                    .iter()
                    .map(|field| format!("{} {}", quote_name(&field.name), field.of))
                    .collect();
                write!(f, "STRUCT({})", fields.join(", "))
            }
        }
    }
}
