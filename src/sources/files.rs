//! Opens a source's files.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};

use crate::error::{Error, Result};
use crate::storage::{Address, Footers, ParquetFile, PinnedFile, without_panic};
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
    pub footers: Arc<Footers>,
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

/// Text as its byte-order mark says, else UTF-8, else Windows-1252, with every line ending made `\n`.
pub fn decode_text(bytes: &[u8]) -> String {
    let unmarked = if std::str::from_utf8(bytes).is_ok() { encoding_rs::UTF_8 } else { WINDOWS_1252 };
    unmarked.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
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
        ParquetFile::foreign(&self.label, self.address.clone(), self.bytes, self.pinned.clone(), self.footers.clone())
    }

    pub fn footer(&self) -> Result<ArrowReaderMetadata> {
        let file = self.parquet();
        let metadata = file.metadata()?;
        let footer = without_panic(|| ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new()));
        footer.map_err(|panic| file.unreadable(panic))?.map_err(|cause| file.unreadable(cause))
    }

    /// The content, unzipped and turned into UTF-8. A byte-order mark overrules `encoding`. With neither, bytes pass
    /// through unchecked, and the caller finds out whether they are UTF-8.
    pub fn open_text(&self, encoding: Option<&'static Encoding>) -> Result<impl BufRead + use<>> {
        let failed = |cause| Error::io("read", Path::new(&self.label), cause);
        let mut raw = self.open_bytes(self.bytes)?;
        let plain: Box<dyn Read> = match raw.fill_buf().map_err(failed)? {
            start if start.starts_with(&GZIP_MAGIC) => Box::new(MultiGzDecoder::new(raw)),
            start if start.starts_with(&ZSTD_MAGIC) => Box::new(zstd::Decoder::with_buffer(raw).map_err(failed)?),
            _ => raw,
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(BufReader::with_capacity(1 << 16, decoder.build(plain)))
    }

    /// The first `bytes` of the version that was listed.
    pub fn open_bytes(&self, bytes: u64) -> Result<Box<dyn BufRead>> {
        let failed = |cause| Error::io("read", Path::new(&self.label), cause);
        Ok(match (&self.content, &self.pinned) {
            (Some(content), _) => Box::new(Cursor::new(content.clone()).take(bytes)),
            (None, Some(pinned)) => Box::new(BufReader::new(pinned.stream(bytes).map_err(failed)?)),
            (None, None) => Box::new(BufReader::new(self.address.stream(bytes)?.take(bytes))),
        })
    }

    pub fn is_replaced(&self) -> bool {
        self.pinned.as_ref().is_some_and(|pinned| pinned.is_replaced(self.bytes))
    }

    /// An export that failed, or has only just begun, leaves a file with nothing in it. That is no table without rows.
    pub fn require_text(&self, encoding: Option<&'static Encoding>) -> Result<()> {
        let first = self.open_text(encoding)?.bytes().find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        let first = first.transpose().map_err(|cause| Error::io("read", Path::new(&self.label), cause))?;
        if first == Some(GZIP_MAGIC[0]) && self.bytes == 1 {
            return Err(self.error_at(0, Error::invalid("the file is cut short")));
        }
        // Spark and Hadoop mark a complete folder so.
        if first.is_some() || Path::new(&self.label).ends_with("_SUCCESS") {
            return Ok(());
        }
        let hint = "it may still be being written. A table with no rows is a header in CSV, and [] in JSON";
        Err(self.error_at(0, Error::invalid("the file is empty").hint(hint)))
    }

    pub fn error_at(&self, line: u64, error: Error) -> Error {
        error.at_line(line as usize).in_file(&self.label, "")
    }
}
