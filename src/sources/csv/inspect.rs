//! The first pass over a CSV file, which finds its header, its columns and what their values say
//! about their types.

use csv::StringRecord;

use super::column_types::ColumnEvidence;
use super::records::{CsvLayout, ReadError, open_quote};
use super::title_and_total_rows::SpecialRow;
use super::{CsvColumn, CsvFile};
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};
use crate::sources::column_errors::{ColumnErrors, type_mismatch};
use crate::sources::files::SourceFile;
use crate::sources::options::ReadOptions;
use crate::sources::{SourceRequest, holds};

const MAX_COLUMNS: usize = 10_000;

/// What reading all records of a file has found.
struct RecordSurvey {
    first_line: u64,
    /// It may be the header.
    first: StringRecord,
    last_line: u64,
    /// For each column, from all records but the first.
    evidence: Vec<ColumnEvidence>,
}

impl CsvFile {
    pub(super) fn inspect(file: &SourceFile, request: &SourceRequest) -> Result<Self> {
        let mut options = request.options.clone();
        options.encoding = Some(file.encoding(options.encoding)?);
        loop {
            match Self::inspect_as(file, request, &options) {
                Ok(csv) => return Ok(csv),
                Err(ReadError::Failed(error)) => return Err(error),
                Err(ReadError::Backslash(_)) if options.escape.is_none() => {
                    options.escape = Some(b'\\')
                }
                Err(ReadError::Backslash(line)) => return Err(open_quote(file, line)),
            }
        }
    }

    fn inspect_as(
        file: &SourceFile,
        request: &SourceRequest,
        options: &ReadOptions,
    ) -> Result<Self, ReadError> {
        let layout = CsvLayout::detect(file, options)?;
        let mut csv = Self {
            layout,
            has_header: false,
            width: 0,
            columns: Vec::new(),
            special_rows: Vec::new(),
        };
        let Some(RecordSurvey {
            first_line,
            first,
            last_line,
            evidence,
        }) = csv.survey()?
        else {
            return Ok(csv);
        };
        let mut with_first = evidence.clone();
        add_record(&mut with_first, first_line, &first, &csv.layout);
        // With one column, a blank line is how a NULL is written. A seed is kept in an editor,
        // which leaves some at the end.
        if csv.width == 1 || options.skip_blank_lines == Some(false) {
            let start = if options.header == Some(false) {
                0
            } else {
                first_line
            };
            let end = if options.is_seed { last_line } else { u64::MAX };
            csv.layout.blank_rows = start..end;
            csv.layout.blank_cells = csv.width;
        }
        csv.has_header = options
            .header
            .unwrap_or_else(|| is_header(&first, &evidence, &with_first, request));
        if options.complete && options.names.len() != csv.width {
            let message = format!(
                "`columns` names {} columns, but the file has {}",
                options.names.len(),
                csv.width
            );
            return Err(file.error_at(first_line, Error::invalid(message)).into());
        }
        let header = csv.has_header.then_some(&first);
        let evidence = if csv.has_header { evidence } else { with_first };
        csv.name_columns(header, evidence, request, options);
        Ok(csv)
    }

    /// Sets `columns`, under the names that the options give, or else the header.
    fn name_columns(
        &mut self,
        header: Option<&StringRecord>,
        evidence: Vec<ColumnEvidence>,
        request: &SourceRequest,
        options: &ReadOptions,
    ) {
        let written = |index: usize| {
            options
                .names
                .get(index)
                .map(String::as_str)
                .or_else(|| header?.get(index))
        };
        let names = request.column_names((0..self.width).map(|index| written(index).unwrap_or("")));
        for (position, (name, evidence)) in names.into_iter().zip(evidence).enumerate() {
            // A spreadsheet saves the unused cells beside its table too.
            let is_unused =
                !evidence.seen && written(position).is_some_and(|name| name.trim().is_empty());
            if !is_unused {
                self.columns.push(CsvColumn {
                    position,
                    name,
                    evidence,
                });
            }
        }
    }

    /// Reads every record, and sets `width` and `special_rows`. `None` if there is no record.
    fn survey(&mut self) -> Result<Option<RecordSurvey>, ReadError> {
        let layout = self.layout.clone();
        let options = &layout.options;
        let mut first: Option<(u64, StringRecord)> = None;
        let mut evidence: Vec<ColumnEvidence> = Vec::new();
        // Rows that look like units or totals count only once the other rows have shown the types.
        let mut suspects: Vec<(SpecialRow, u64, StringRecord)> = Vec::new();
        let mut is_second = true;
        let mut last_line = 0;
        layout.each_record(&mut |line, record| {
            last_line = line;
            if first.is_none() {
                if record.len() > MAX_COLUMNS {
                    let error =
                        Error::invalid(format!("there are more than {MAX_COLUMNS} columns"));
                    return Err(layout.file.error_at(line, error));
                }
                first = Some((line, record.clone()));
                self.width = record.len();
                evidence = vec![ColumnEvidence::new(&layout); record.len()];
                return Ok(true);
            }
            if options.null_padding && !options.complete && record.len() > self.width {
                let used = (self.width..record.len().min(MAX_COLUMNS))
                    .rfind(|index| !record[*index].trim().is_empty());
                self.width = used.map_or(self.width, |last| last + 1);
                evidence.resize(self.width, ColumnEvidence::new(&layout));
            }
            if self.is_whole(line, record)? {
                if let Some((_, line, not_last)) =
                    suspects.pop_if(|(kind, ..)| *kind == SpecialRow::Totals)
                {
                    add_record(&mut evidence, line, &not_last, &layout);
                }
                match SpecialRow::suspect(record, is_second) {
                    Some(kind) => suspects.push((kind, line, record.clone())),
                    None => add_record(&mut evidence, line, record, &layout),
                }
                is_second = false;
            }
            Ok(true)
        })?;
        for (kind, line, record) in suspects {
            if kind.confirm(line, &record, &evidence, &layout)? {
                self.special_rows.push(line);
            } else {
                add_record(&mut evidence, line, &record, &layout);
            }
        }
        Ok(first.map(|(first_line, first)| RecordSurvey {
            first_line,
            first,
            last_line,
            evidence,
        }))
    }

    pub(super) fn compare_with_plan(
        &self,
        request: &SourceRequest,
        faults: &mut ColumnErrors,
    ) -> Result<()> {
        for CsvColumn {
            position,
            name,
            evidence,
        } in &self.columns
        {
            let Some(planned) = request.planned(name) else {
                continue;
            };
            if !holds(&planned.of, &evidence.narrowest()) && !faults.has(name) {
                let (line, value) = self.first_mismatch(*position, &planned.of)?;
                faults.add(
                    name,
                    self.layout
                        .file
                        .error_at(line, type_mismatch(value, planned)),
                );
            }
        }
        let Some(CsvColumn { name: last, .. }) =
            self.columns.last().filter(|_| request.options.is_planned)
        else {
            return Ok(());
        };
        let has_rows = self.columns.iter().any(|column| column.evidence.seen);
        let is_cut = |planned: &Column| {
            planned.name.starts_with(last.as_str()) && self.column(&planned.name).is_none()
        };
        if !has_rows
            && request.expected.iter().any(is_cut)
            && find_column(request.expected, last).is_none()
        {
            let error = Error::invalid("the file ends within its header")
                .hint("it may still be being written");
            return Err(self.layout.file.error_at(1, error));
        }
        Ok(())
    }

    /// The line and the value from which on the column is no longer of that type.
    fn first_mismatch(&self, position: usize, of: &Type) -> Result<(u64, String)> {
        let layout = &self.layout;
        let mut evidence = ColumnEvidence::new(layout);
        let mut is_header = self.has_header;
        let mut found = None;
        let read = layout.each_record(&mut |line, record| {
            if std::mem::take(&mut is_header)
                || self.special_rows.contains(&line)
                || !self.is_whole(line, record)?
            {
                return Ok(true);
            }
            if let Some(text) = record
                .get(position)
                .and_then(|cell| layout.typed_value(layout.value(cell)?))
            {
                evidence.add(text, line, layout);
                found = (!holds(of, &evidence.narrowest())).then(|| (line, format!("'{text}'")));
            }
            Ok(found.is_none())
        });
        read.map_err(|stop| layout.failure(stop))?;
        Ok(found.unwrap_or_else(|| (0, "a value".to_owned())))
    }
}

fn add_record(
    evidence: &mut [ColumnEvidence],
    line: u64,
    record: &StringRecord,
    layout: &CsvLayout,
) {
    for (cell, column) in record.iter().zip(evidence) {
        if let Some(text) = layout.value(cell).and_then(|text| layout.typed_value(text)) {
            column.add(text, line, layout);
        }
    }
}

/// The first row is a header unless it fits the types of the rows below it. Over text alone, it is
/// one.
fn is_header(
    first: &StringRecord,
    below: &[ColumnEvidence],
    with_first: &[ColumnEvidence],
    request: &SourceRequest,
) -> bool {
    let known = request
        .options
        .names
        .iter()
        .chain(request.expected.iter().map(|column| &column.name));
    let names_a_column = known.clone().any(|name| {
        first
            .iter()
            .any(|cell| cell.trim().eq_ignore_ascii_case(name))
    });
    let breaks_a_type = below
        .iter()
        .zip(with_first)
        .any(|(below, with_first)| below.is_typed() && !with_first.is_typed());
    names_a_column || breaks_a_type || !with_first.iter().any(ColumnEvidence::is_typed)
}
