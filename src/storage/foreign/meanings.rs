//! The Arrow types that a file's columns are decoded to, and marks on those whose type does not say
//! what they hold.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::SchemaDescriptor;

use super::arrow_hints::{Hint, hints};

const MEANING_KEY: &str = "vulcan.meaning";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnMeaning {
    Uuid,
    /// Bytes that are text, as the names of an enum are.
    Text,
    /// Months, days and milliseconds, each in four bytes.
    Interval,
    /// The same from Arrow, whose milliseconds have a sign.
    SignedInterval,
    /// Little-endian, from Polars.
    Int128,
    UInt128,
    /// Timestamps among which the greatest and least integers stand for infinity.
    Unbounded,
    /// Nanoseconds that may be before 1970, which Arrow's cast would round up.
    BeforeEpoch,
    Json,
    /// A time of day in UTC.
    InUtc,
    /// Well-known binary.
    Geometry,
}

impl ColumnMeaning {
    const ALL: [Self; 11] = [
        Self::Uuid,
        Self::Text,
        Self::Interval,
        Self::SignedInterval,
        Self::Int128,
        Self::UInt128,
        Self::Unbounded,
        Self::BeforeEpoch,
        Self::Json,
        Self::InUtc,
        Self::Geometry,
    ];

    pub fn of(field: &Field) -> Option<Self> {
        let mark = field.metadata().get(MEANING_KEY)?;
        Self::ALL
            .into_iter()
            .find(|meaning| meaning.mark() == *mark)
    }

    fn mark(self) -> String {
        format!("{self:?}")
    }
}

/// The Arrow schema to decode a file to, given its footer as `written` and its `mended` schema.
/// `None` if the decoder's own choice is right.
pub fn arrow_schema(
    written: &ParquetMetaData,
    mended: &SchemaDescriptor,
) -> Result<Option<Schema>> {
    let plain = parquet_to_arrow_schema(mended, None)?;
    let mut leaves = Leaves {
        written,
        hints: hints(written.file_metadata()).unwrap_or_default(),
        next: 0,
    };
    let fields: Fields = plain
        .fields()
        .iter()
        .map(|field| leaves.retyped(field))
        .collect();
    Ok((fields != *plain.fields()).then(|| Schema::new(fields)))
}

/// Goes through the leaf columns, which Arrow and Parquet have in the same order.
struct Leaves<'a> {
    written: &'a ParquetMetaData,
    hints: Vec<Option<Hint>>,
    next: usize,
}

impl Leaves<'_> {
    fn retyped(&mut self, field: &FieldRef) -> FieldRef {
        let mut retyped = field.as_ref().clone();
        let of = match field.data_type() {
            DataType::List(item) => DataType::List(self.retyped(item)),
            DataType::Map(entry, is_sorted) => DataType::Map(self.retyped(entry), *is_sorted),
            DataType::Struct(fields) => {
                DataType::Struct(fields.iter().map(|field| self.retyped(field)).collect())
            }
            plain => {
                let of = self.leaf_type(plain);
                if let Some(meaning) = self.meaning(&of) {
                    retyped.set_metadata(HashMap::from([(MEANING_KEY.to_owned(), meaning.mark())]));
                }
                self.next += 1;
                of
            }
        };
        Arc::new(retyped.with_data_type(of))
    }

    fn hint(&self) -> Option<&Hint> {
        self.hints.get(self.next)?.as_ref()
    }

    fn leaf_type(&self, plain: &DataType) -> DataType {
        use DataType::*;
        let hinted = if let Some(Hint::Type(hinted)) = self.hint() {
            hinted
        } else {
            plain
        };
        let is_int96 = self
            .written
            .file_metadata()
            .schema_descr()
            .column(self.next)
            .physical_type()
            == Physical::INT96;
        match (plain, hinted) {
            (Timestamp(unit, plain_zone), _) => {
                let zone = if let Timestamp(_, zone @ Some(_)) = hinted {
                    zone
                } else {
                    plain_zone
                };
                // Nanoseconds reach only from 1677 to 2262.
                Timestamp(
                    if is_int96 {
                        TimeUnit::Microsecond
                    } else {
                        *unit
                    },
                    zone.clone(),
                )
            }
            (Int64, Timestamp(..) | Duration(_) | Date64 | Time64(_)) | (Int32, Time32(_)) => {
                hinted.clone()
            }
            _ => plain.clone(),
        }
    }

    fn meaning(&self, of: &DataType) -> Option<ColumnMeaning> {
        let column = self
            .written
            .file_metadata()
            .schema_descr()
            .column(self.next);
        let logical = column.logical_type_ref();
        let converted = column.converted_type();
        Some(match (of, self.hint()) {
            (DataType::FixedSizeBinary(16), _) if logical == Some(&LogicalType::Uuid) => {
                ColumnMeaning::Uuid
            }
            (DataType::FixedSizeBinary(16), Some(Hint::Int128 { is_signed: true })) => {
                ColumnMeaning::Int128
            }
            (DataType::FixedSizeBinary(16), Some(Hint::Int128 { is_signed: false })) => {
                ColumnMeaning::UInt128
            }
            (DataType::FixedSizeBinary(12), Some(Hint::Type(DataType::Interval(_)))) => {
                ColumnMeaning::SignedInterval
            }
            (DataType::FixedSizeBinary(12), _) if converted == ConvertedType::INTERVAL => {
                ColumnMeaning::Interval
            }
            (DataType::Binary, Some(Hint::Type(DataType::Utf8))) => ColumnMeaning::Text,
            (DataType::Binary, _) if converted == ConvertedType::ENUM => ColumnMeaning::Text,
            (DataType::Timestamp(..), _) if self.reaches_infinity() => ColumnMeaning::Unbounded,
            (DataType::Timestamp(TimeUnit::Nanosecond, _), _) if self.may_be_negative() => {
                ColumnMeaning::BeforeEpoch
            }
            (DataType::Utf8, _) if converted == ConvertedType::JSON => ColumnMeaning::Json,
            _ if matches!(logical, Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c) => {
                ColumnMeaning::InUtc
            }
            (DataType::Binary, _)
                if matches!(logical, Some(LogicalType::Geometry(_)))
                    || self.is_listed_as_geometry(column.path().parts()) =>
            {
                ColumnMeaning::Geometry
            }
            _ => return None,
        })
    }

    /// GeoParquet 1 names its columns in the footer's `geo` entry.
    fn is_listed_as_geometry(&self, path: &[String]) -> bool {
        let [name] = path else { return false };
        let mut entries = self
            .written
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten();
        let Some(text) = entries
            .find(|entry| entry.key == "geo")
            .and_then(|entry| entry.value.as_ref())
        else {
            return false;
        };
        serde_json::from_str::<serde_json::Value>(text)
            .is_ok_and(|geo| geo["columns"][name]["encoding"] == "WKB")
    }

    fn may_be_negative(&self) -> bool {
        self.written
            .row_groups()
            .iter()
            .any(|group| match group.column(self.next).statistics() {
                Some(Statistics::Int64(bounds)) => match bounds.min_opt() {
                    Some(least) => *least < 0,
                    None => bounds.null_count_opt() != u64::try_from(group.num_rows()).ok(),
                },
                _ => true,
            })
    }

    fn reaches_infinity(&self) -> bool {
        self.written
            .row_groups()
            .iter()
            .any(|group| match group.column(self.next).statistics() {
                Some(Statistics::Int64(bounds)) => {
                    bounds.max_opt() == Some(&i64::MAX) || bounds.min_opt() == Some(&-i64::MAX)
                }
                _ => false,
            })
    }
}
