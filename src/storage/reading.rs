//! Reads Parquet files by ranges. What comes from a file of ours is checked first, so damage is
//! never taken for rows.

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
use crate::snapshot::{DataFile, FooterChecksum};

/// In the metadata of each file's schema: what to call the file.
pub const LABEL_KEY: &str = "vulcan.label";
const FOOTER_GUESS_BYTES: u64 = 64 << 10;
const CACHE_BYTES: usize = 32 << 20;
const REPAIR_HINT: &str = "`vulcan verify` tells what is lost, and how to mend it";

#[derive(Clone)]
pub struct ParquetFile {
    address: Address,
    /// Set for a file that is not ours: its path as the user would write it.
    label: Option<String>,
    pub bytes: u64,
    /// Set for a file of ours. A small file is read whole, so its seal covers all of it.
    seal: Option<FooterChecksum>,
    /// Set for a local file that is not ours.
    pinned: Option<Arc<PinnedFile>>,
    cache: Arc<FooterCache>,
}

/// A cache of footers. The key is the address, so a file that is not pinned must stay the same
/// while the cache lives.
#[derive(Default)]
pub struct FooterCache(Mutex<CachedFooters>);

#[derive(Default)]
struct CachedFooters {
    by_file: HashMap<String, Arc<ParsedFooter>>,
    bytes: usize,
}

struct ParsedFooter {
    metadata: Arc<ParquetMetaData>,
    /// The end of the file.
    tail: Bytes,
    /// The CRC-32 of each block before the tail.
    blocks: Vec<u32>,
}

impl FooterCache {
    fn get(&self, key: &str) -> Option<Arc<ParsedFooter>> {
        self.0.lock().by_file.get(key).cloned()
    }

    /// A cache that is full starts afresh.
    fn insert(&self, key: String, footer: Arc<ParsedFooter>) {
        let bytes = footer.tail.len() + footer.metadata.memory_size();
        let mut cached = self.0.lock();
        if cached.bytes > CACHE_BYTES {
            *cached = CachedFooters::default();
        }
        cached.bytes += bytes;
        cached.by_file.insert(key, footer);
    }
}

impl ParquetFile {
    pub fn foreign(
        label: &str,
        address: Address,
        bytes: u64,
        pinned: Option<Arc<PinnedFile>>,
        cache: Arc<FooterCache>,
    ) -> Self {
        Self {
            address,
            label: Some(label.to_owned()),
            bytes,
            seal: None,
            pinned,
            cache,
        }
    }

    pub(super) fn in_warehouse(address: Address, file: &DataFile, cache: Arc<FooterCache>) -> Self {
        let seal = file.seal.unwrap_or(FooterChecksum {
            start: 0,
            checksum: file.checksum,
        });
        Self {
            address,
            label: None,
            bytes: file.bytes,
            seal: Some(seal),
            pinned: None,
            cache,
        }
    }

    pub fn is_foreign(&self) -> bool {
        self.label.is_some()
    }

    /// This blocks the thread.
    pub fn metadata(&self) -> Result<Arc<ParquetMetaData>> {
        let footer = self.footer(async |range| match &self.pinned {
            Some(pinned) => Ok(pinned.read_ranges(&[range])?.swap_remove(0)),
            None => self.address.read_range(range),
        });
        Ok(futures::executor::block_on(footer)?.metadata.clone())
    }

    async fn footer<F: Future<Output = Result<Bytes>>>(
        &self,
        read: impl Fn(Range<u64>) -> F,
    ) -> Result<Arc<ParsedFooter>> {
        let key = self.address.to_string()
            + &self
                .pinned
                .as_deref()
                .map(PinnedFile::version)
                .unwrap_or_default();
        if let Some(known) = self.cache.get(&key) {
            return Ok(known);
        }
        let (mut metadata, tail) = self.read_footer(read).await?;
        if self.is_foreign() {
            let mended = without_panic(|| foreign::mended(metadata))
                .map_err(|panic| self.unreadable(panic))?;
            metadata = mended.map_err(|cause| self.unreadable(cause))?;
        }
        let metadata = Arc::new(self.labelled(metadata));
        let footer = Arc::new(ParsedFooter {
            blocks: blocks_in(&metadata).unwrap_or_default(),
            metadata,
            tail,
        });
        self.cache.insert(key, footer.clone());
        Ok(footer)
    }

    /// Reads more and more of the file's end, until that holds the whole footer. Returns those
    /// bytes too.
    async fn read_footer<F: Future<Output = Result<Bytes>>>(
        &self,
        read: impl Fn(Range<u64>) -> F,
    ) -> Result<(ParquetMetaData, Bytes)> {
        let mut start = self
            .seal
            .map_or(self.bytes.saturating_sub(FOOTER_GUESS_BYTES), |seal| {
                seal.start.min(self.bytes)
            });
        let mut reader = ParquetMetaDataReader::new();
        let mut tail = Bytes::new();
        while tail.len() as u64 != self.bytes - start || tail.is_empty() {
            tail = read(start..self.bytes).await?;
            let is_whole = self
                .seal
                .is_none_or(|seal| seal.checksum == blake3::hash(&tail).into());
            if !is_whole || tail.len() as u64 != self.bytes - start || tail.is_empty() {
                return Err(self.unreadable("it is cut short"));
            }
            match without_panic(|| reader.try_parse_sized(&tail, self.bytes))
                .map_err(|panic| self.unreadable(panic))?
            {
                Err(ParquetError::NeedMoreData(bytes)) if bytes > tail.len() => {
                    start = self
                        .bytes
                        .checked_sub(bytes as u64)
                        .ok_or_else(|| self.unreadable("it is cut short"))?
                }
                parsed => parsed.map_err(|cause| self.unreadable(cause))?,
            }
        }
        Ok((
            reader.finish().map_err(|cause| self.unreadable(cause))?,
            tail,
        ))
    }

    /// The label also sets the file's schema apart from the table's. Were they equal, a scan would
    /// skip its adapter.
    fn labelled(&self, footer: ParquetMetaData) -> ParquetMetaData {
        let file = footer.file_metadata();
        let mut entries = file.key_value_metadata().cloned().unwrap_or_default();
        entries.push(KeyValue::new(
            LABEL_KEY.to_owned(),
            self.label
                .clone()
                .unwrap_or_else(|| self.address.to_string()),
        ));
        let writer = file.created_by().map(str::to_owned);
        let orders = file.column_orders().cloned();
        let file = FileMetaData::new(
            file.version(),
            file.num_rows(),
            writer,
            Some(entries),
            file.schema_descr_ptr(),
            orders,
        );
        ParquetMetaData::new(file, footer.into_builder().take_row_groups())
    }

    async fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        if let Some(pinned) = &self.pinned {
            return pinned.read_ranges(&ranges);
        }
        self.address
            .read_ranges(ranges)
            .await
            .map_err(|error| match error.kind() {
                ErrorKind::NotFound if self.seal.is_some() => {
                    Error::corrupt(format!("the file {} is missing", self.address))
                        .hint(REPAIR_HINT)
                }
                _ => error,
            })
    }

    async fn read(&self, footer: &ParsedFooter, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let tail_start = self.bytes - footer.tail.len() as u64;
        if ranges
            .iter()
            .any(|range| range.start > range.end || range.end > self.bytes)
        {
            return Err(self.unreadable("it points past its end"));
        }
        let in_blocks = |range: &Range<u64>| match self.seal {
            Some(_) => {
                range.start / BLOCK_BYTES * BLOCK_BYTES
                    ..range.end.next_multiple_of(BLOCK_BYTES).min(tail_start)
            }
            None => range.clone(),
        };
        let wanted: Vec<_> = ranges
            .iter()
            .filter(|range| range.start < tail_start)
            .map(in_blocks)
            .collect();
        let fetched = if wanted.is_empty() {
            Vec::new()
        } else {
            self.fetch(wanted.clone()).await?
        };
        let mut fetched = wanted.into_iter().zip(fetched);
        let mut parts = Vec::with_capacity(ranges.len());
        for range in ranges {
            let (start, bytes) = if range.start < tail_start
                && let Some((read, bytes)) = fetched.next()
            {
                self.check_blocks(footer, read.start, &bytes)?;
                (read.start, bytes)
            } else {
                (tail_start, footer.tail.clone())
            };
            let within = (range.start - start) as usize..(range.end - start) as usize;
            if within.end > bytes.len() {
                return Err(self.unreadable("it is cut short"));
            }
            parts.push(bytes.slice(within));
        }
        Ok(parts)
    }

    /// `bytes` are whole blocks, from the offset `start` on. A file that is not ours has no
    /// checksums.
    fn check_blocks(&self, footer: &ParsedFooter, start: u64, bytes: &[u8]) -> Result<()> {
        let mut blocks = ((start / BLOCK_BYTES) as usize..).zip(bytes.chunks(BLOCK_BYTES as usize));
        let is_sound = |(index, block)| footer.blocks.get(index) == Some(&crc32fast::hash(block));
        if self.seal.is_none() || blocks.all(is_sound) {
            Ok(())
        } else {
            Err(self.unreadable(""))
        }
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        let Some(label) = &self.label else {
            return Error::corrupt(format!("the file {} is damaged", self.address))
                .hint(REPAIR_HINT);
        };
        let cause = cause.to_string();
        let cause = cause.rsplit("Parquet error: ").next().unwrap_or(&cause);
        Error::invalid(format!("{label} is not a readable Parquet file: {cause}"))
            .hint("write the file again, or leave it out of the path")
    }

    /// For an error of the decoder, which may only be carrying one of ours.
    pub fn failed(&self, cause: ParquetError) -> Error {
        match &cause {
            ParquetError::External(inner) if let Some(ours) = inner.downcast_ref::<Error>() => {
                ours.clone()
            }
            _ => self.unreadable(cause),
        }
    }

    pub fn reader(&self) -> impl AsyncFileReader + use<> {
        FileReader {
            file: self.clone(),
            footer: None,
        }
    }
}

struct FileReader {
    file: ParquetFile,
    footer: Option<Arc<ParsedFooter>>,
}

impl FileReader {
    async fn footer(&mut self) -> Result<Arc<ParsedFooter>, ParquetError> {
        let file = &self.file;
        let footer = match self.footer.take() {
            Some(footer) => footer,
            None => {
                let read = |range| async move { Ok(file.fetch(vec![range]).await?.swap_remove(0)) };
                file.footer(read).await.map_err(as_parquet_error)?
            }
        };
        Ok(self.footer.insert(footer).clone())
    }
}

impl AsyncFileReader for FileReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(async move { Ok(self.get_byte_ranges(vec![range]).await?.swap_remove(0)) })
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        Box::pin(async move {
            let footer = self.footer().await?;
            self.file
                .read(&footer, ranges)
                .await
                .map_err(as_parquet_error)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        Box::pin(async move { Ok(self.footer().await?.metadata.clone()) })
    }
}

fn as_parquet_error(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl std::fmt::Debug for ParquetFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.address.fmt(f)
    }
}
