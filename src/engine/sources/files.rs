//! Opens a source's files, and reads the columns that their paths hold.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use bytes::Bytes;
use encoding_rs::{Encoding, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};

use super::Request;
use super::numbers::{Marks, Number};
use crate::engine::functions::cast_array;
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};
use crate::sql::Dialect;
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

    /// The `key=value` folders on the way to the file.
    fn partitions(&self) -> Vec<(&str, &str)> {
        let folders = self.label.split(['/', '\\']).rev().skip(1).filter_map(|folder| folder.split_once('='));
        let mut partitions: Vec<_> = folders.filter(|(key, _)| !key.is_empty()).collect();
        partitions.sort_unstable();
        partitions
    }
}

/// A column that has one value for each file.
#[derive(Clone, Debug)]
pub struct PathColumn {
    pub column: Column,
    pub values: ArrayRef,
}

impl Request<'_> {
    /// The Hive partitions, unless the files hold such columns themselves, and the file's name if asked for.
    pub fn path_columns(&self, own: &[Column]) -> Result<Vec<PathColumn>> {
        let partitions: Vec<_> = self.files.iter().map(SourceFile::partitions).collect();
        let keys = |file: &[(&str, &str)]| file.iter().map(|(key, _)| key.to_lowercase()).collect::<Vec<_>>();
        let first = partitions.first().map(Vec::as_slice).unwrap_or_default();
        let stray = partitions.iter().position(|file| keys(file) != keys(first));
        if let (Some(stray), Some(true)) = (stray, self.options.hive_partitioning) {
            let (stray, first) = (&self.files[stray].label, &self.files[0].label);
            return Err(Error::invalid(format!("{stray} and {first} are not partitioned by the same keys")));
        }
        let mut columns = Vec::new();
        let used =
            first.iter().enumerate().filter(|_| stray.is_none() && self.options.hive_partitioning != Some(false));
        for (index, (key, _)) in used.filter(|(_, (key, _))| find_column(own, key).is_none()) {
            let texts: StringArray = partitions.iter().map(|file| partition_value(file[index].1)).collect();
            let is_date = |text: &str| text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok();
            let is_integer = |text: &str| {
                Number::read(text, Marks::PLAIN).is_some_and(|number| number.fits_bigint() && !number.padded)
            };
            let found = match () {
                () if texts.iter().flatten().all(is_date) => Type::Date,
                () if texts.iter().flatten().all(is_integer) => Type::Int(64),
                () => Type::Text,
            };
            let name = self.column_names([*key].into_iter()).concat();
            let column = Column::new(&name, self.settle(&name, found));
            columns.push(PathColumn {
                values: cast_array(&(Arc::new(texts) as ArrayRef), &column.of.arrow(), Dialect::DuckDb)?,
                column,
            });
        }
        if let Some(name) = &self.options.filename {
            if find_column(own, name).is_some() {
                return Err(Error::invalid(format!("the files have a column `{name}` already"))
                    .hint("write filename = 'another_name'"));
            }
            let labels = arrow::array::StringViewArray::from_iter_values(self.files.iter().map(|file| &file.label));
            columns.push(PathColumn { column: Column::new(name, Type::Text), values: Arc::new(labels) });
        }
        Ok(columns)
    }
}

fn partition_value(written: &str) -> Option<String> {
    let decoded = percent_encoding::percent_decode_str(written).decode_utf8_lossy();
    (!["NULL", "__HIVE_DEFAULT_PARTITION__"].contains(&written)).then(|| decoded.into_owned())
}
