//! Opens a source's files.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};

use super::encoding::{decoded, default_encoding};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::storage::{Address, FooterCache, ParquetFile, PinnedFile, without_panic};
use crate::time::Timestamp;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(&GZIP_MAGIC) || start.starts_with(&ZSTD_MAGIC)
}

#[derive(Clone)]
pub struct SourceFile {
    /// The path as the user would write it.
    pub label: String,
    pub address: Address,
    /// Of text, only so many are read, however long the file is by then.
    pub bytes: u64,
    pub modified: Timestamp,
    pub etag: Option<String>,
    pub footers: Arc<FooterCache>,
    /// A seed's bytes come from its snapshot, not from the disk.
    pub content: Option<Bytes>,
    /// The version that was listed, if it is local. An object is pinned by its address.
    pub pinned: Option<Arc<PinnedFile>>,
}

impl std::fmt::Debug for SourceFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.label)
    }
}

impl SourceFile {
    pub fn in_memory(label: &str, content: Bytes) -> Self {
        let bytes = content.len() as u64;
        Self {
            label: label.to_owned(),
            address: Address::Local(label.into()),
            etag: None,
            footers: Arc::default(),
            bytes,
            modified: Timestamp::UNIX_EPOCH,
            content: Some(content),
            pinned: None,
        }
    }

    pub fn parquet(&self) -> ParquetFile {
        ParquetFile::foreign(
            &self.label,
            self.address.clone(),
            self.bytes,
            self.pinned.clone(),
            self.footers.clone(),
        )
    }

    pub fn footer(&self) -> Result<ArrowReaderMetadata> {
        let file = self.parquet();
        let metadata = file.metadata()?;
        let footer =
            without_panic(|| ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new()));
        footer
            .map_err(|panic| file.unreadable(panic))?
            .map_err(|cause| file.unreadable(cause))
    }

    /// The content, unzipped and turned into UTF-8.
    pub fn open_text(&self, encoding: &'static Encoding) -> Result<impl BufRead + use<>> {
        Ok(decoded(self.open_unzipped()?, encoding))
    }

    /// The encoding that the call names, or else the default. Finding that reads the whole file.
    pub fn encoding(&self, named: Option<&'static Encoding>) -> Result<&'static Encoding> {
        match named {
            Some(encoding) => Ok(encoding),
            None => default_encoding(self.open_unzipped()?).map_err(|cause| self.unreadable(cause)),
        }
    }

    fn open_unzipped(&self) -> Result<Box<dyn Read>> {
        let failed = |cause| self.unreadable(cause);
        let mut raw = self.open_bytes(self.bytes)?;
        Ok(match raw.fill_buf().map_err(failed)? {
            start if start.starts_with(&GZIP_MAGIC) => Box::new(MultiGzDecoder::new(raw)),
            start if start.starts_with(&ZSTD_MAGIC) => {
                Box::new(zstd::Decoder::with_buffer(raw).map_err(failed)?)
            }
            _ => raw,
        })
    }

    pub fn unreadable(&self, cause: std::io::Error) -> Error {
        Error::io("read", Path::new(&self.label), cause)
    }

    /// The first `bytes` of the version that was listed.
    pub fn open_bytes(&self, bytes: u64) -> Result<Box<dyn BufRead>> {
        let failed = |cause| self.unreadable(cause);
        Ok(match (&self.content, &self.pinned) {
            (Some(content), _) => Box::new(Cursor::new(content.clone()).take(bytes)),
            (None, Some(pinned)) => Box::new(BufReader::new(pinned.stream(bytes).map_err(failed)?)),
            (None, None) => Box::new(BufReader::new(self.address.stream(bytes)?.take(bytes))),
        })
    }

    pub fn digest_of_first(&self, bytes: u64) -> Result<Digest> {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update_reader(self.open_bytes(bytes)?)
            .map_err(|cause| self.address.failed("read", cause))?;
        Ok(hasher.finalize().into())
    }

    pub fn is_replaced(&self) -> bool {
        self.pinned
            .as_ref()
            .is_some_and(|pinned| pinned.is_replaced(self.bytes))
    }

    /// An export that failed, or has only just begun, leaves a file with nothing in it. That is no
    /// table without rows.
    pub fn require_text(&self, encoding: Option<&'static Encoding>) -> Result<()> {
        let text = self.open_text(encoding.unwrap_or(UTF_8))?;
        let first = text
            .bytes()
            .find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        let first = first.transpose().map_err(|cause| self.unreadable(cause))?;
        if first == Some(GZIP_MAGIC[0]) && self.bytes == 1 {
            return Err(self.error_at(0, Error::invalid("the file is cut short")));
        }
        // Spark and Hadoop mark a complete folder so.
        if first.is_some() || Path::new(&self.label).ends_with("_SUCCESS") {
            return Ok(());
        }
        let hint = "it may still be being written. A table with no rows is a header in CSV, and [] \
            in JSON";
        Err(self.error_at(0, Error::invalid("the file is empty").hint(hint)))
    }

    pub fn error_at(&self, line: u64, error: Error) -> Error {
        error.at_line(line as usize).in_file(&self.label, "")
    }
}
