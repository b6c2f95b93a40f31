//! The keys of a joined file or of deduplicated rows as numbers, and their stored form: one sorted
//! column of Parquet.
//!
//! The numbers are compared with those that earlier releases stored, so how they are made must
//! never change.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;
use twox_hash::XxHash64;

use crate::dialect::Dialect;
use crate::engine::{Engine, Rows};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::Column;
use crate::snapshot::KeySet;

/// So many decimal digits always fit in 63 bits.
const MAX_DIGITS: usize = 18;

/// Looks up a blob in the state.
pub type Blobs = dyn Fn(Digest) -> Result<Option<Bytes>> + Send + Sync;

/// Keys as numbers, sorted and distinct.
#[derive(Default)]
pub struct SortedKeys(Vec<i64>);

impl Engine {
    pub fn with_blobs(self, blobs: Arc<Blobs>) -> Self {
        Self {
            blobs: Some(blobs),
            ..self
        }
    }

    pub fn read_set(&self, set: &KeySet) -> Result<ParquetRecordBatchReader> {
        let mut bytes = set.bytes.clone();
        if let (None, Some(blobs)) = (&bytes, &self.blobs) {
            bytes = blobs(set.blob)?;
        }
        let bytes = bytes
            .ok_or_else(|| Error::not_found(format!("the state lacks the keys {}", set.blob)))?;
        Ok(ParquetRecordBatchReader::try_new(bytes, 1 << 16).map_err(ArrowError::from)?)
    }

    pub fn load_keys(&self, set: &KeySet) -> Result<SortedKeys> {
        let mut keys = Vec::new();
        for batch in self.read_set(set)? {
            keys.extend(numbers(batch?.column(0))?.values());
        }
        Ok(SortedKeys(keys))
    }
}

impl SortedKeys {
    /// The keys in `columns` that hold no NULL. There are none if there are fewer than `least_rows`
    /// rows.
    pub fn read(rows: Rows, columns: &[Column], least_rows: usize) -> Result<Self> {
        let mut keys = Vec::new();
        let mut count = 0;
        let add = |batch: RecordBatch| {
            count += batch.num_rows();
            let mut more: Vec<i64> = combined_numbers(batch.columns())?
                .iter()
                .flatten()
                .collect();
            more.dedup();
            // Repeats go before it grows, so that memory follows the keys and not the rows.
            if keys.len() + more.len() > keys.capacity() {
                keys = Self::sorted(std::mem::take(&mut keys)).0;
                keys.reserve(keys.len() + more.len());
            }
            keys.append(&mut more);
            Ok(())
        };
        rows.padded_to(columns, Dialect::DuckDb)?.for_each(add)?;
        Ok(if count < least_rows {
            Self::default()
        } else {
            Self::sorted(keys)
        })
    }

    pub fn union(all: Vec<Self>) -> Self {
        Self::sorted(all.into_iter().flat_map(|keys| keys.0).collect())
    }

    pub fn sorted(mut keys: Vec<i64>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        Self(keys)
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        self.0.iter().copied()
    }

    pub fn are_among(&self, others: &Self) -> bool {
        self.0.iter().all(|key| others.0.binary_search(key).is_ok())
    }

    pub fn to_set(&self) -> Result<KeySet> {
        let batch = RecordBatch::try_from_iter([(
            "key",
            Arc::new(Int64Array::from(self.0.clone())) as ArrayRef,
        )])?;
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_encoding(Encoding::DELTA_BINARY_PACKED)
            .set_compression(Compression::SNAPPY);
        as_set(batch.schema(), &[batch], properties.build())
    }
}

/// Writes the batches as Parquet, in memory.
pub fn as_set(
    schema: SchemaRef,
    batches: &[RecordBatch],
    properties: WriterProperties,
) -> Result<KeySet> {
    let write = || {
        let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties))?;
        for batch in batches {
            writer.write(batch)?;
        }
        writer.into_inner()
    };
    Ok(KeySet::new(write().map_err(ArrowError::from)?.into()))
}

/// One number for each row's key, or NULL if a part of the key is NULL.
pub fn combined_numbers(key: &[ArrayRef]) -> Result<Int64Array> {
    let mut combined = numbers(&key[0])?;
    for column in &key[1..] {
        let join = |first: i64, next| hash(0, &first.to_le_bytes()).wrapping_add(next);
        combined = arrow::compute::binary(&combined, &numbers(column)?, join)?;
    }
    Ok(combined)
}

fn numbers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(match values.data_type() {
        DataType::UInt64 => values
            .as_primitive::<arrow::datatypes::UInt64Type>()
            .unary(u64::cast_signed),
        other if other.is_integer() => cast(values, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .clone(),
        _ => cast(values, &DataType::Utf8View)?
            .as_string_view()
            .iter()
            .map(|text| text.map(text_as_number))
            .collect(),
    })
}

/// Hashes the text before its last digits, and adds those. So `C10` and `C11` stay neighbours,
/// which take little room.
fn text_as_number(text: &str) -> i64 {
    let digits = text
        .bytes()
        .rev()
        .take(MAX_DIGITS)
        .take_while(u8::is_ascii_digit)
        .count();
    let (prefix, number) = text.split_at(text.len() - digits);
    hash(digits as u64, prefix.as_bytes()).wrapping_add(number.parse().unwrap_or(0))
}

pub fn hash(seed: u64, bytes: &[u8]) -> i64 {
    XxHash64::oneshot(seed, bytes).cast_signed()
}
