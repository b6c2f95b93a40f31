//! Drops the spaces around a quoted cell, so that its quotes count as quotes. In a file that has a
//! space after every delimiter, it drops that one too. As it knows what is quoted, it also marks
//! the empty lines that are rows, and deals with quotes that do not end their cell, which the
//! reader above would drop.

use std::io::{Read, Result};

use super::records::{BACKSLASH_MARK, BLANK_MARK, CsvLayout, MAX_RECORD_BYTES, OPEN_MARK};

const CHUNK_BYTES: u64 = 1 << 16;

pub struct CellCleaner<R> {
    inner: R,
    delimiter: u8,
    quote: Option<u8>,
    escape: Option<u8>,
    comment: Option<u8>,
    is_spaced: bool,
    marks_empty_lines: bool,
    input: Vec<u8>,
    /// Where in `input` the next cell starts.
    start: usize,
    is_line_start: bool,
    output: Vec<u8>,
    consumed: usize,
}

impl<R: Read> CellCleaner<R> {
    pub fn new(inner: R, layout: &CsvLayout) -> Self {
        Self {
            inner,
            delimiter: layout.delimiter,
            quote: layout.quote(),
            escape: layout.escape(),
            comment: layout.options.comment,
            is_spaced: layout.spaced,
            // Where NULL has another spelling, an empty line is no value.
            marks_empty_lines: !layout.blank_rows.is_empty() && layout.value("").is_none(),
            input: Vec::new(),
            start: 0,
            is_line_start: true,
            output: Vec::new(),
            consumed: 0,
        }
    }

    /// `None` at the end, and past the length at which the reader above refuses a record.
    fn peek(&mut self, at: usize) -> Result<Option<u8>> {
        if at >= self.input.len() && at - self.start <= 2 * MAX_RECORD_BYTES {
            (&mut self.inner)
                .take(CHUNK_BYTES)
                .read_to_end(&mut self.input)?;
        }
        Ok(self.input.get(at).copied())
    }

    /// The position of the first byte from `at` on that passes the test, or of the end.
    fn find(&mut self, mut at: usize, test: impl Fn(u8) -> bool) -> Result<usize> {
        while self.peek(at)?.is_some() {
            match self.input[at..].iter().position(|byte| test(*byte)) {
                Some(offset) => return Ok(at + offset),
                None => at = self.input.len(),
            }
        }
        Ok(at)
    }

    fn after_spaces(&mut self, at: usize) -> Result<usize> {
        if self.delimiter == b' ' {
            Ok(at)
        } else {
            self.find(at, |byte| byte != b' ')
        }
    }

    /// The position after the quote that closes the one at `opening`, if one opens there and one
    /// closes it.
    fn after_quoted(&mut self, opening: usize) -> Result<Option<usize>> {
        let quote = self.quote;
        let escape = self.escape;
        if quote.is_none() || self.peek(opening)? != quote {
            return Ok(None);
        }
        let mut at = opening + 1;
        loop {
            at = self.find(at, |byte| Some(byte) == quote || Some(byte) == escape)?;
            let Some(mark) = self.peek(at)? else {
                return Ok(None);
            };
            let next = self.peek(at + 1)?;
            if Some(mark) == quote && next != quote {
                return Ok(Some(at + 1));
            }
            at += 1 + usize::from(next.is_some());
        }
    }

    /// Passes on the next cell, with the delimiter or line break after it.
    fn pass_cell(&mut self) -> Result<()> {
        let delimiter = self.delimiter;
        let ends_cell = |byte: u8| byte == delimiter || byte == b'\n';
        let first = self.peek(self.start)?;
        if self.is_line_start && first == self.comment {
            let end = self.find(self.start, |byte| byte == b'\n')?;
            return self.pass_through(end);
        }
        if self.marks_empty_lines && self.is_line_start && first == Some(b'\n') {
            self.output.extend_from_slice(BLANK_MARK.as_bytes());
            return self.pass_through(self.start);
        }
        if self.is_spaced && !self.is_line_start && first == Some(b' ') {
            self.start += 1;
        }
        let opening = self.after_spaces(self.start)?;
        if let Some(closed) = self.after_quoted(opening)? {
            let end = self.after_spaces(closed)?;
            if self.peek(end)?.is_none_or(ends_cell) {
                self.output.extend_from_slice(&self.input[opening..closed]);
                self.start = end;
                return self.pass_through(end);
            }
            // With words after them, as in `"Dune" by Herbert`, quotes after a space are part of
            // the text.
            if opening == self.start {
                let end = self.find(closed, ends_cell)?;
                return self.pass_misquoted(closed, end);
            }
        } else if opening == self.start && self.quote.is_some() && self.peek(opening)? == self.quote
        {
            return self.pass_mark(self.input.len(), self.input.len());
        }
        let end = self.find(opening, ends_cell)?;
        self.pass_through(end)
    }

    /// A cell that goes on after its quotes, as `"Big" sale` does, is read as it is written.
    fn pass_misquoted(&mut self, closed: usize, end: usize) -> Result<()> {
        if self.input[self.start..closed].contains(&b'\n') || self.lacks_escape(closed) {
            return self.pass_mark(closed, end);
        }
        self.output.extend(self.quote);
        for byte in &self.input[self.start..end] {
            let is_special = [self.quote, self.escape].contains(&Some(*byte));
            self.output
                .extend(std::iter::repeat_n(*byte, 1 + usize::from(is_special)));
        }
        self.output.extend(self.quote);
        self.start = end;
        self.pass_through(end)
    }

    fn lacks_escape(&self, until: usize) -> bool {
        let is_escaped_quote = |pair: &[u8]| pair[0] == b'\\' && Some(pair[1]) == self.quote;
        self.escape.is_none()
            && self.input[self.start..until]
                .windows(2)
                .any(is_escaped_quote)
    }

    /// Ends the record with a mark in place of the cell, which is quoted up to `closed`.
    fn pass_mark(&mut self, closed: usize, end: usize) -> Result<()> {
        let mark = if self.lacks_escape(closed) {
            BACKSLASH_MARK
        } else {
            OPEN_MARK
        };
        self.output.extend_from_slice(mark.as_bytes());
        self.output.push(b'\n');
        self.start = end;
        self.pass_through(end)
    }

    fn pass_through(&mut self, last: usize) -> Result<()> {
        self.is_line_start = self.peek(last)? == Some(b'\n');
        let end = self.input.len().min(last + 1);
        self.output.extend_from_slice(&self.input[self.start..end]);
        self.start = end;
        Ok(())
    }

    fn refill(&mut self) -> Result<()> {
        self.input.drain(..self.start);
        self.output.clear();
        self.start = 0;
        self.consumed = 0;
        self.peek(0)?;
        let held = self.input.len();
        let needs_marks = self.marks_empty_lines
            && (self.input.starts_with(b"\n") || self.input.windows(2).any(|pair| pair == b"\n\n"));
        // Most files have nothing to drop.
        if !self.is_spaced
            && !needs_marks
            && self.quote.is_none_or(|quote| !self.input.contains(&quote))
            && let Some(last) = self.input.iter().rposition(|byte| *byte == b'\n')
        {
            return self.pass_through(last);
        }
        while self.start < held {
            self.pass_cell()?;
        }
        Ok(())
    }
}

impl<R: Read> Read for CellCleaner<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if self.consumed == self.output.len() {
            self.refill()?;
        }
        let read = (&self.output[self.consumed..]).read(buffer)?;
        self.consumed += read;
        Ok(read)
    }
}
