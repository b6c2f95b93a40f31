//! Reads Parquet files by ranges. What comes from a file of ours is checked first, so damage is never taken for rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataReader};

use super::checksums::{BLOCK_BYTES, blocks_in};
use super::{Address, PinnedFile, foreign, without_panic};
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::{DataFile, Seal};

/// In the metadata of each file's schema: what to call the file.
pub const LABEL_KEY: &str = "vulcan.label";
const FOOTER_GUESS_BYTES: u64 = 64 << 10;
const CACHE_BYTES: usize = 32 << 20;
const REPAIR: &str = "`vulcan verify` tells what is lost, and how to mend it";

#[derive(Clone)]
pub struct ParquetFile {
    address: Address,
    /// Of a file that is not ours: its path as the user would write it.
    label: Option<String>,
    pub bytes: u64,
    /// Of a file of ours. One that is read whole is all footer.
    seal: Option<Seal>,
    /// Of a local file that is not ours.
    pinned: Option<Arc<PinnedFile>>,
    cache: Arc<Footers>,
}

/// By address, so a file that is not pinned must stay the same for as long as this lives.
#[derive(Default)]
pub struct Footers(Mutex<(HashMap<String, Arc<Footer>>, usize)>);

struct Footer {
    metadata: Arc<ParquetMetaData>,
    /// The end of the file.
    tail: Bytes,
    blocks: Vec<u32>,
}

impl ParquetFile {
    pub fn foreign(
        label: &str,
        address: Address,
        bytes: u64,
        pinned: Option<Arc<PinnedFile>>,
        cache: Arc<Footers>,
    ) -> Self {
        Self { address, label: Some(label.to_owned()), bytes, seal: None, pinned, cache }
    }

    pub(super) fn own(address: Address, file: &DataFile, cache: Arc<Footers>) -> Self {
        let seal = file.seal.unwrap_or(Seal { start: 0, checksum: file.checksum });
        Self { address, label: None, bytes: file.bytes, seal: Some(seal), pinned: None, cache }
    }

    pub fn is_foreign(&self) -> bool {
        self.label.is_some()
    }

    /// Blocks.
    pub fn metadata(&self) -> Result<Arc<ParquetMetaData>> {
        let footer = self.footer(async |range| match &self.pinned {
            Some(pinned) => Ok(pinned.read_ranges(&[range])?.swap_remove(0)),
            None => self.address.read_range(range),
        });
        Ok(futures::executor::block_on(footer)?.metadata.clone())
    }

    async fn footer<F: Future<Output = Result<Bytes>>>(&self, read: impl Fn(Range<u64>) -> F) -> Result<Arc<Footer>> {
        let key = self.address.to_string() + &self.pinned.as_deref().map(PinnedFile::version).unwrap_or_default();
        if let Some(known) = self.cache.0.lock().0.get(&key) {
            return Ok(known.clone());
        }
        let mut start =
            self.seal.map_or(self.bytes.saturating_sub(FOOTER_GUESS_BYTES), |seal| seal.start.min(self.bytes));
        let mut reader = ParquetMetaDataReader::new();
        let mut tail = Bytes::new();
        while tail.len() as u64 != self.bytes - start || tail.is_empty() {
            tail = read(start..self.bytes).await?;
            let is_whole = self.seal.is_none_or(|seal| seal.checksum == blake3::hash(&tail).into());
            if !is_whole || tail.len() as u64 != self.bytes - start || tail.is_empty() {
                return Err(self.unreadable("it is cut short"));
            }
            match without_panic(|| reader.try_parse_sized(&tail, self.bytes)).map_err(|panic| self.unreadable(panic))? {
                Err(ParquetError::NeedMoreData(bytes)) if bytes > tail.len() => {
                    start = self.bytes.checked_sub(bytes as u64).ok_or_else(|| self.unreadable("it is cut short"))?
                }
                parsed => parsed.map_err(|cause| self.unreadable(cause))?,
            }
        }
        let mut metadata = reader.finish().map_err(|cause| self.unreadable(cause))?;
        if self.is_foreign() {
            let mended = without_panic(|| foreign::mended(metadata)).map_err(|panic| self.unreadable(panic))?;
            metadata = mended.map_err(|cause| self.unreadable(cause))?;
        }
        let metadata = Arc::new(self.labelled(metadata));
        let bytes = tail.len() + metadata.memory_size();
        let footer = Arc::new(Footer { blocks: blocks_in(&metadata).unwrap_or_default(), metadata, tail });
        let (known, held) = &mut *self.cache.0.lock();
        if *held > CACHE_BYTES {
            (*known, *held) = Default::default();
        }
        *held += bytes;
        known.insert(key, footer.clone());
        Ok(footer)
    }

    /// The label also sets the file's schema apart from the table's. Were they equal, a scan would skip its adapter.
    fn labelled(&self, footer: ParquetMetaData) -> ParquetMetaData {
        let file = footer.file_metadata();
        let mut entries = file.key_value_metadata().cloned().unwrap_or_default();
        entries
            .push(KeyValue::new(LABEL_KEY.to_owned(), self.label.clone().unwrap_or_else(|| self.address.to_string())));
        let writer = file.created_by().map(str::to_owned);
        let orders = file.column_orders().cloned();
        let file =
            FileMetaData::new(file.version(), file.num_rows(), writer, Some(entries), file.schema_descr_ptr(), orders);
        ParquetMetaData::new(file, footer.into_builder().take_row_groups())
    }

    async fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        if let Some(pinned) = &self.pinned {
            return pinned.read_ranges(&ranges);
        }
        self.address.read_ranges(ranges).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound if self.seal.is_some() => {
                Error::corrupt(format!("the file {} is missing", self.address)).hint(REPAIR)
            }
            _ => error,
        })
    }

    async fn read(&self, footer: &Footer, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let tail_start = self.bytes - footer.tail.len() as u64;
        if ranges.iter().any(|range| range.start > range.end || range.end > self.bytes) {
            return Err(self.unreadable("it points past its end"));
        }
        let in_blocks = |range: &Range<u64>| match self.seal {
            Some(_) => range.start / BLOCK_BYTES * BLOCK_BYTES..range.end.next_multiple_of(BLOCK_BYTES).min(tail_start),
            None => range.clone(),
        };
        let wanted: Vec<_> = ranges.iter().filter(|range| range.start < tail_start).map(in_blocks).collect();
        let fetched = if wanted.is_empty() { Vec::new() } else { self.fetch(wanted.clone()).await? };
        let mut fetched = wanted.into_iter().zip(fetched);
        let cut = |range: Range<u64>| {
            let (start, bytes) = match (range.start < tail_start).then(|| fetched.next()).flatten() {
                Some((read, bytes)) => (read.start, self.checked(footer, read.start, bytes)?),
                None => (tail_start, footer.tail.clone()),
            };
            let within = (range.start - start) as usize..(range.end - start) as usize;
            (within.end <= bytes.len()).then(|| bytes.slice(within)).ok_or_else(|| self.unreadable("it is cut short"))
        };
        ranges.into_iter().map(cut).collect()
    }

    fn checked(&self, footer: &Footer, start: u64, bytes: Bytes) -> Result<Bytes> {
        let mut blocks = ((start / BLOCK_BYTES) as usize..).zip(bytes.chunks(BLOCK_BYTES as usize));
        let is_sound = |(index, block)| footer.blocks.get(index) == Some(&crc32fast::hash(block));
        if self.seal.is_none() || blocks.all(is_sound) { Ok(bytes) } else { Err(self.unreadable("")) }
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        let Some(label) = &self.label else {
            return Error::corrupt(format!("the file {} is damaged", self.address)).hint(REPAIR);
        };
        let cause = cause.to_string();
        let cause = cause.rsplit("Parquet error: ").next().unwrap_or(&cause);
        Error::invalid(format!("{label} is not a readable Parquet file: {cause}"))
            .hint("write the file again, or leave it out of the path")
    }

    /// For an error of the decoder, which may only be carrying one of ours.
    pub fn failed(&self, cause: ParquetError) -> Error {
        match &cause {
            ParquetError::External(inner) if let Some(ours) = inner.downcast_ref::<Error>() => ours.clone(),
            _ => self.unreadable(cause),
        }
    }

    pub fn reader(&self) -> impl AsyncFileReader + use<> {
        FileReader { file: self.clone(), footer: None }
    }
}

struct FileReader {
    file: ParquetFile,
    footer: Option<Arc<Footer>>,
}

impl FileReader {
    async fn footer(&mut self) -> Result<Arc<Footer>, ParquetError> {
        let file = &self.file;
        let footer = match self.footer.take() {
            Some(footer) => footer,
            None => {
                let read = |range| async move { Ok(file.fetch(vec![range]).await?.swap_remove(0)) };
                file.footer(read).await.map_err(carried)?
            }
        };
        Ok(self.footer.insert(footer).clone())
    }
}

impl AsyncFileReader for FileReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(async move { Ok(self.get_byte_ranges(vec![range]).await?.swap_remove(0)) })
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        Box::pin(async move {
            let footer = self.footer().await?;
            self.file.read(&footer, ranges).await.map_err(carried)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        Box::pin(async move { Ok(self.footer().await?.metadata.clone()) })
    }
}

fn carried(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl std::fmt::Debug for ParquetFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.address.fmt(f)
    }
}
