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
use crate::storage::{Address, Footers, ParquetFile};
use crate::time::Timestamp;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone)]
pub struct SourceFile {
    /// The path as the user would write it.
    pub label: String,
    pub address: Address,
    pub bytes: u64,
    pub modified: Timestamp,
    pub etag: Option<String>,
    pub footers: Arc<Footers>,
    /// A seed's bytes come from its snapshot, not from the disk.
    pub content: Option<Bytes>,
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
        }
    }

    pub fn parquet(&self) -> ParquetFile {
        ParquetFile::foreign(self.address.clone(), self.bytes, self.footers.clone())
    }

    pub fn footer(&self) -> Result<ArrowReaderMetadata> {
        ArrowReaderMetadata::try_new(self.parquet().metadata()?, ArrowReaderOptions::new())
            .map_err(|cause| Error::invalid(format!("{} is not a readable Parquet file: {cause}", self.label)))
    }

    /// The content, unzipped and turned into UTF-8. A byte-order mark overrules `encoding`. With neither, bytes pass
    /// through unchecked, and the caller finds out whether they are UTF-8.
    pub fn open_text(&self, encoding: Option<&'static Encoding>) -> Result<impl BufRead + use<>> {
        let failed = |cause| Error::io("read", Path::new(&self.label), cause);
        let mut raw: Box<dyn BufRead> = match &self.content {
            Some(content) => Box::new(Cursor::new(content.clone())),
            None => Box::new(BufReader::new(self.address.stream(self.bytes)?)),
        };
        let zipped = raw.fill_buf().map_err(failed)?.starts_with(&GZIP_MAGIC);
        let plain: Box<dyn Read> = if zipped { Box::new(MultiGzDecoder::new(raw)) } else { raw };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(BufReader::with_capacity(1 << 16, decoder.build(plain)))
    }

    pub fn error_at(&self, line: u64, error: Error) -> Error {
        error.at_line(line as usize).in_file(&self.label, "")
    }
}
