//! The keys of a joined file or of deduplicated rows as numbers, and their stored form: one sorted
//! column of Parquet.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;

use crate::dialect::Dialect;
use crate::engine::{Engine, Rows};
use crate::error::{Error, Result};
use crate::functions::key_numbers::{combined_numbers, numbers};
use crate::hash::Digest;
use crate::model::Column;
use crate::snapshot::KeySet;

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
