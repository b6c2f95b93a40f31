//! What the first records of a CSV file say about its delimiter, and about where its table starts.

use std::collections::BTreeMap;

use csv::StringRecord;

use super::records::{CsvLayout, ReadError};
use super::title_and_total_rows::{could_be_units, is_missing};
use crate::error::{Error, Result};
use crate::sources::options::ReadOptions;

const SAMPLE_RECORDS: usize = 200;
const MAX_TITLE_RECORDS: usize = 20;

/// The first records, as one delimiter splits them.
pub struct RecordSample {
    pub records: Vec<(u64, StringRecord)>,
    /// The commonest number of cells, and how many records have it.
    width: usize,
    agreeing: usize,
}

impl RecordSample {
    pub fn take(layout: &CsvLayout) -> Result<Self, ReadError> {
        let mut records = Vec::new();
        let read = layout.each_record(&mut |line, record| {
            records.push((line, record.clone()));
            Ok(records.len() < SAMPLE_RECORDS)
        });
        // Other errors do not count: a wrong delimiter can leave a quote open, and with the right
        // one the full pass reports it.
        if matches!(read, Err(ReadError::Backslash(_))) && layout.options.escape.is_none() {
            let options = ReadOptions {
                escape: Some(b'\\'),
                ..layout.options.clone()
            };
            return Self::take(&CsvLayout {
                options,
                ..layout.clone()
            });
        }
        let mut widths: BTreeMap<usize, usize> = BTreeMap::new();
        for (_, record) in records.iter() {
            *widths.entry(record.len()).or_default() += 1;
        }
        let (width, agreeing) = widths
            .into_iter()
            .max_by_key(|(width, count)| (*count, *width))
            .unwrap_or_default();
        Ok(Self {
            records,
            width,
            agreeing,
        })
    }

    pub fn score(&self) -> (bool, usize, usize) {
        (self.width > 1, self.agreeing, self.width)
    }

    /// The position of the header, if what stands above it is clearly a title; else 0.
    pub fn header_after_title(&self, layout: &CsvLayout) -> Result<usize> {
        let used = self
            .records
            .iter()
            .map(|(_, record)| filled(record))
            .max()
            .unwrap_or(0);
        let is_header = |record: &StringRecord| {
            record.len() >= self.width
                && filled(record) == used
                && record.iter().filter(|cell| is_label(cell)).count() == used
        };
        let is_sparse = |record: &StringRecord| {
            if layout.options.null_padding {
                // Then the header itself may be shorter than the rows.
                starts_row(record) && filled(record) == 1 && used > 2
            } else {
                starts_row(record) && (record.len() < self.width || filled(record) * 2 <= used)
            }
        };
        let top = || {
            self.records
                .iter()
                .take(MAX_TITLE_RECORDS)
                .map(|(_, record)| record)
        };
        let sparse = top().take_while(|record| is_sparse(record)).count();
        if sparse > 0 && top().nth(sparse).is_some_and(is_header) {
            return Ok(sparse);
        }

        match top().skip(1).position(is_header) {
            Some(index) => self.header_after_wide_title(index + 1, used, layout),
            None => Ok(0),
        }
    }

    /// `header` if that record is the header, and else 0. `used` is the most cells that a record
    /// fills.
    ///
    /// A title with delimiters in it is as wide as a header. Then only the figures below show which
    /// is which.
    fn header_after_wide_title(
        &self,
        header: usize,
        used: usize,
        layout: &CsvLayout,
    ) -> Result<usize> {
        let (above, [(line, labels), below @ ..]) = self.records.split_at(header) else {
            return Ok(0);
        };
        let figures = (0..self.width).filter(|column| {
            let mut cells = below
                .iter()
                .filter_map(|(_, record)| record.get(*column))
                .filter(|cell| !cell.trim().is_empty())
                .peekable();
            cells.peek().is_some() && cells.all(is_number_or_date)
        });
        let figures = figures.count();
        let has_one_gap = above.last().is_some_and(|(last, _)| last + 1 < *line)
            && below.first().is_some_and(|(next, _)| *next == line + 1);
        let is_under_header = header == 1 && !has_one_gap && filled(&above[0].1) == used;
        if figures == 0
            || used < 2
            || labels.iter().any(is_missing)
            || (is_under_header && could_be_units(labels))
        {
            Ok(0)
        } else if above
            .iter()
            .all(|(_, record)| starts_row(record) && filled(record) < used)
            || (header == 1 && has_one_gap)
        {
            Ok(header)
        } else if header == 1
            && figures == used
            && layout.options.names.is_empty()
            && !layout.options.all_varchar
        {
            let hint = format!(
                "if it is, {}; 0 keeps it as data",
                layout.options.spell("skip", &(line - 1).to_string())
            );
            Err(layout.file.error_at(
                *line,
                Error::invalid("this row could be the header, under a title").hint(hint),
            ))
        } else {
            Ok(0)
        }
    }
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn starts_row(record: &StringRecord) -> bool {
    record.get(0).is_some_and(|cell| !cell.trim().is_empty())
}

/// A number or a date, in any spelling.
pub fn is_number_or_date(cell: &str) -> bool {
    cell.trim()
        .trim_start_matches(['-', '+', '.'])
        .starts_with(|ch: char| ch.is_ascii_digit())
}

fn is_label(cell: &str) -> bool {
    !cell.trim().is_empty() && !is_number_or_date(cell)
}
