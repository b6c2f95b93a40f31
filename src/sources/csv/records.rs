//! Splits a CSV file into records, and finds out how: its encoding, its delimiter and where its
//! table starts.

use std::cell::Cell;
use std::io::{BufRead, Read};
use std::ops::Range;

use csv::{ByteRecord, ReaderBuilder, StringRecord};
use encoding_rs::UTF_8;

use super::sample::RecordSample;
use super::spaces::CellCleaner;
use crate::error::{Error, Result};
use crate::sources::files::SourceFile;
use crate::sources::options::ReadOptions;

pub const MAX_RECORD_BYTES: usize = 64 << 20;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// Ends a record at a quote that is never closed, or only by the one that opens a later row's cell.
pub const OPEN_MARK: &str = "\u{1}open\u{1}";
/// Ends a record at a cell whose quotes are right only if a backslash escapes them.
pub const BACKSLASH_MARK: &str = "\u{1}backslash\u{1}";
/// Stands for an empty line that is a row, since the reader passes over empty lines.
pub const BLANK_MARK: &str = "\u{1}blank\u{1}";

/// How one file is split into records and cells.
#[derive(Clone, Debug)]
pub struct CsvLayout {
    pub file: SourceFile,
    pub options: ReadOptions,
    pub delimiter: u8,
    /// The lines above the table.
    pub skip: u64,
    /// Every delimiter is followed by a space that is no part of the value.
    pub spaced: bool,
    /// The lines on which a blank record is a row. Only a file of one column has any.
    pub blank_rows: Range<u64>,
    /// How many cells such a row has.
    pub blank_cells: usize,
}

/// Fails once `left` is used up.
struct LimitedRead<'a, R> {
    inner: R,
    left: &'a Cell<usize>,
}

impl<R: Read> Read for LimitedRead<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        let read = self.inner.read(into)?;
        let too_long = || {
            std::io::Error::other(format!(
                "a record is longer than {} MiB; is a quote never closed?",
                MAX_RECORD_BYTES >> 20
            ))
        };
        let left = self.left.get().checked_sub(read).ok_or_else(too_long)?;
        self.left.set(left);
        Ok(read)
    }
}

pub enum ReadError {
    /// The line escapes a quote with a backslash, and the layout has no escape.
    Backslash(u64),
    Failed(Error),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl CsvLayout {
    pub fn detect(file: &SourceFile, options: &ReadOptions) -> Result<Self, ReadError> {
        let mut layout = Self {
            file: file.clone(),
            options: options.clone(),
            delimiter: b',',
            skip: options.skip.unwrap_or(0),
            spaced: false,
            blank_rows: 0..0,
            blank_cells: 0,
        };
        let mut start = Vec::new();
        file.open_text(options.encoding.unwrap_or(UTF_8))?
            .take(64)
            .read_to_end(&mut start)
            .map_err(|cause| layout.unreadable(cause))?;
        if start.contains(&0) || start.starts_with(b"PK\x03\x04") {
            let error = Error::invalid(
                "this is not text in a known encoding: it has NUL bytes, or is a ZIP or Excel file",
            );
            return Err(file
                .error_at(
                    0,
                    error.hint(format!(
                        "if it is UTF-16, {}",
                        options.spell("encoding", "'utf-16le'")
                    )),
                )
                .into());
        }
        // Excel's way to name the delimiter.
        let named = match start.as_slice() {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(*delimiter),
            _ => None,
        };
        layout.skip = layout.skip.max(named.is_some().into());
        let candidates = options
            .delimiter
            .or(named)
            .map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
        let mut best: Option<(RecordSample, u8)> = None;
        for delimiter in candidates {
            let sample = RecordSample::take(&Self {
                delimiter,
                ..layout.clone()
            })?;
            if best
                .as_ref()
                .is_none_or(|(best, _)| sample.score() > best.score())
            {
                best = Some((sample, delimiter));
            }
        }
        if let Some((sample, delimiter)) = best {
            layout.delimiter = delimiter;
            let header = if options.skip.is_none() && options.header != Some(false) {
                sample.header_after_title(&layout)?
            } else {
                0
            };
            if let Some((line, first)) = sample.records.get(header) {
                layout.skip = if header > 0 { line - 1 } else { layout.skip };
                layout.spaced =
                    first.len() > 1 && first.iter().skip(1).all(|cell| cell.starts_with(' '));
            }
        }
        Ok(layout)
    }

    /// Calls `each` with the line and the cells of every record, until it returns false. Blank ones
    /// are left out, but for `blank_rows`.
    pub fn each_record(
        &self,
        each: &mut dyn FnMut(u64, &StringRecord) -> Result<bool>,
    ) -> Result<(), ReadError> {
        let mut text = UnixLineEndings {
            inner: self
                .file
                .open_text(self.options.encoding.unwrap_or(UTF_8))?,
            after_return: false,
        };
        let mut skipped = std::io::BufReader::new(&mut text);
        for _ in 0..self.skip {
            if skipped
                .skip_until(b'\n')
                .map_err(|cause| self.unreadable(cause))?
                == 0
            {
                break;
            }
        }
        let text = CellCleaner::new(skipped, self);
        let left = Cell::new(MAX_RECORD_BYTES);
        let text = LimitedRead {
            inner: text,
            left: &left,
        };
        let mut reader = self.reader_builder().from_reader(text.chain(&b"\n"[..]));
        let mut bytes = ByteRecord::new();
        while reader
            .read_byte_record(&mut bytes)
            .map_err(|cause| self.unreadable(cause.into()))?
        {
            left.set(MAX_RECORD_BYTES);
            let line = self.first_line(&bytes, reader.position().line());
            if bytes.as_slice().ends_with(BACKSLASH_MARK.as_bytes()) {
                return Err(ReadError::Backslash(line));
            }
            if bytes.as_slice().ends_with(OPEN_MARK.as_bytes()) {
                return Err(open_quote(&self.file, line).into());
            }
            if bytes.as_slice() == BLANK_MARK.as_bytes() {
                if self.options.skip_blank_lines == Some(true) {
                    continue;
                }
                bytes.clear();
                bytes.extend(std::iter::repeat_n(b"", self.blank_cells));
            }
            let record = StringRecord::from_byte_record(bytes).map_err(|_| self.not_utf8(line))?;
            let is_row = !record.as_slice().trim().is_empty() || self.blank_rows.contains(&line);
            if is_row && !each(line, &record)? {
                break;
            }
            bytes = record.into_byte_record();
        }
        Ok(())
    }

    fn reader_builder(&self) -> ReaderBuilder {
        let quote = self.quote();
        let mut builder = ReaderBuilder::new();
        builder
            .has_headers(false)
            .flexible(true)
            .delimiter(self.delimiter)
            .quoting(quote.is_some())
            .quote(quote.unwrap_or(b'"'))
            .escape(self.escape())
            .comment(self.options.comment);
        builder
    }

    /// The line of the file on which a record starts, from the reader's line after it. The reader's
    /// own start position is before any blank lines, so this counts back from the record's end.
    fn first_line(&self, record: &ByteRecord, line_after: u64) -> u64 {
        let bytes = record.as_slice().iter();
        let inner_lines = bytes.filter(|byte| **byte == b'\n').count() as u64;
        (self.skip + line_after)
            .saturating_sub(inner_lines + 1)
            .max(1)
    }

    pub fn quote(&self) -> Option<u8> {
        self.options.quote.unwrap_or(Some(b'"'))
    }

    pub fn escape(&self) -> Option<u8> {
        self.options
            .escape
            .filter(|escape| Some(*escape) != self.quote())
    }

    pub fn failure(&self, stop: ReadError) -> Error {
        match stop {
            ReadError::Failed(error) => error,
            ReadError::Backslash(line) => open_quote(&self.file, line),
        }
    }

    fn not_utf8(&self, line: u64) -> Error {
        let hint = format!(
            "name its encoding: {}",
            self.options.spell("encoding", "'windows-1252'")
        );
        self.file
            .error_at(line, Error::invalid("this line is not UTF-8").hint(hint))
    }

    fn unreadable(&self, cause: std::io::Error) -> Error {
        Error::io("read", self.file.label.as_ref(), cause)
    }
}

pub fn open_quote(file: &SourceFile, line: u64) -> Error {
    let error = Error::invalid("a quote opens here and is never closed");
    file.error_at(
        line,
        error.hint("close it, or write a quote inside a value as \"\""),
    )
}

/// Makes every line ending `\n`, so that a value with a line break in it is the same from any
/// system.
struct UnixLineEndings<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for UnixLineEndings<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            let read = self.inner.read(buffer)?;
            if read == 0 || (!self.after_return && !buffer[..read].contains(&b'\r')) {
                return Ok(read);
            }
            let mut kept = 0;
            for index in 0..read {
                let byte = buffer[index];
                let ends_crlf = self.after_return && byte == b'\n';
                self.after_return = byte == b'\r';
                if !ends_crlf {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
