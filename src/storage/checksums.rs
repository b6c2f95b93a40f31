//! Checksums that let a reader check each byte that it uses, without reading the rest of the file.
//!
//! The manifest has a hash of the whole file. For a large file it also has a seal: a hash of the
//! footer, which holds a CRC-32 of each block before it.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parquet::file::metadata::{KeyValue, ParquetMetaData};

use crate::hash::Digest;
use crate::snapshot::FooterChecksum;

pub const BLOCK_BYTES: u64 = 16 << 10;
/// A file with less data than this is read whole.
const SEALED_FROM_BYTES: u64 = 256 << 10;
const FOOTER_KEY: &str = "vulcan.crc32";

/// A writer that computes the checksums of what passes through it.
pub struct Checksummed<W> {
    pub inner: W,
    whole: blake3::Hasher,
    blocks: Vec<u32>,
    block: crc32fast::Hasher,
    /// Where the footer starts, and its hash so far.
    footer: Option<(u64, blake3::Hasher)>,
}

impl<W> Checksummed<W> {
    pub fn new(inner: W) -> Self {
        Self {
            inner,
            whole: blake3::Hasher::new(),
            blocks: Vec::new(),
            block: crc32fast::Hasher::new(),
            footer: None,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.whole.count()
    }

    pub fn checksum(&self) -> Digest {
        self.whole.finalize().into()
    }

    /// Ends the data. Returns the entry that the footer must hold, unless the file is too small for
    /// a seal.
    pub fn begin_footer(&mut self) -> Option<KeyValue> {
        if self.bytes() < SEALED_FROM_BYTES {
            return None;
        }
        self.footer = Some((self.bytes(), blake3::Hasher::new()));
        self.blocks.push(std::mem::take(&mut self.block).finalize());
        let bytes: Vec<u8> = self
            .blocks
            .iter()
            .flat_map(|crc| crc.to_le_bytes())
            .collect();
        Some(KeyValue::new(FOOTER_KEY.to_owned(), STANDARD.encode(bytes)))
    }

    pub fn seal(&self) -> Option<FooterChecksum> {
        self.footer.as_ref().map(|(start, footer)| FooterChecksum {
            start: *start,
            checksum: footer.finalize().into(),
        })
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = &bytes[..self.inner.write(bytes)?];
        let mut at = self.bytes();
        self.whole.update(written);
        if let Some((_, footer)) = &mut self.footer {
            footer.update(written);
            return Ok(written.len());
        }
        let mut rest = written;
        while !rest.is_empty() {
            let (part, further) =
                rest.split_at(rest.len().min((BLOCK_BYTES - at % BLOCK_BYTES) as usize));
            self.block.update(part);
            rest = further;
            at += part.len() as u64;
            if at.is_multiple_of(BLOCK_BYTES) {
                self.blocks.push(std::mem::take(&mut self.block).finalize());
            }
        }
        Ok(written.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

pub fn blocks_in(footer: &ParquetMetaData) -> Option<Vec<u32>> {
    let entry = footer
        .file_metadata()
        .key_value_metadata()?
        .iter()
        .find(|entry| entry.key == FOOTER_KEY)?;
    let bytes = STANDARD.decode(entry.value.as_ref()?).ok()?;
    Some(
        bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes)
            .collect(),
    )
}
