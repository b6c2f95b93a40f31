//! CSV files as people save them. One pass over each finds its layout and types; queries then read it again.

mod column_types;
mod records;
mod sample;
mod spaces;
mod title_and_total_rows;

use std::collections::HashMap;
use std::sync::Arc;

use self::column_types::{Evidence, Spelling};
use self::records::{Layout, Stop, open_quote};
use self::title_and_total_rows::Margin;
use super::column_errors::{Faults, misfit};
use super::dates::read_time;
use super::files::SourceFile;
use super::numbers::{Digits, Number};
use super::options::Options;
use super::stream::{BATCH_ROWS, Emit, StreamedFile};
use super::{Request, SourceKind, SourceTable, holds, stream, wider};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::cast_array;
use crate::model::{Column, Type, find_column};
use arrow::array::{
    ArrayRef, Date32Array, StringArray, StringViewArray, Time64MicrosecondArray, TimestampMicrosecondArray,
};
use csv::StringRecord;
use indexmap::IndexSet;

const MAX_COLUMNS: usize = 10_000;

#[derive(Debug)]
struct CsvFile {
    layout: Layout,
    has_header: bool,
    /// The number of cells that a record should have.
    width: usize,
    /// Each with its position in a record.
    columns: Vec<(usize, String, Evidence)>,
    /// The lines of the rows of units and totals.
    margins: Vec<u64>,
}

/// What a source's files agree on, by the column's name in lower case.
#[derive(Clone)]
pub struct Spellings(HashMap<String, Evidence>);

pub struct Csv;

impl SourceKind for Csv {
    fn open(&self, request: &Request) -> Result<SourceTable> {
        request.require_text()?;
        open(request)
    }
}

pub fn open(request: &Request) -> Result<SourceTable> {
    let mut files = request.files.iter().map(|file| CsvFile::inspect(file, request)).collect::<Result<Vec<_>>>()?;
    share_evidence(&mut files);
    let is_open = files.iter().flat_map(|file| &file.columns).any(|(.., evidence)| evidence.is_ambiguous());
    if let Some(siblings) = request.siblings.filter(|_| is_open) {
        siblings()?.teach(&mut files);
    }
    let typed = |file: &CsvFile| {
        file.columns.iter().map(|(_, name, evidence)| Column::new(name, evidence.narrowest())).collect()
    };
    let mut each_file: Vec<Vec<Column>> = files.iter().map(typed).collect();
    if request.options.null_padding {
        pad_with_unnamed_columns(&mut each_file, request);
    }
    let mut faults = Faults::default();
    for file in &files {
        file.compare_with_plan(request, &mut faults)?;
    }
    let mut columns = request.unite(&each_file, |left, right| wider(left, right).unwrap_or(Type::Text), &mut faults);
    for column in &mut columns {
        // A big integer in one file and a fraction in another must not meet in a DOUBLE.
        let digits = files.iter().filter_map(|file| file.column(&column.name)?.2.digits()).reduce(Digits::merge);
        let mut found = digits.filter(|_| column.of == Type::Double).map_or(column.of.clone(), Digits::narrowest);
        let names_months =
            |file: &CsvFile| file.column(&column.name).is_some_and(|(.., evidence)| evidence.names_months);
        if files.iter().any(names_months) && !expects_dates(request, &column.name) {
            found = Type::Text;
        }
        column.of = request.settle(&column.name, found);
    }
    if columns.is_empty() {
        columns = if request.options.complete { &request.options.types } else { request.expected }.to_vec();
    }
    if columns.is_empty() {
        return Err(request.files[0].error_at(0, Error::invalid("the file is empty, so its columns are unknown")));
    }
    let table = stream::table(request, columns, files.into_iter().map(|file| Box::new(file) as _).collect(), faults)?;
    match request.options.types.iter().find(|typed| find_column(&table.columns, &typed.name).is_none()) {
        Some(stray) => {
            Err(Error::not_found(format!("a type is given for `{}`, but the file has no such column", stray.name))
                .suggest(&stray.name, table.columns.iter().map(|column| &column.name)))
        }
        None => Ok(table),
    }
}

/// DuckDB leaves `4 Mar 2026` as text unless it is told otherwise, and queries that were written for it parse that.
fn expects_dates(request: &Request, column: &str) -> bool {
    let Request { options, expected, .. } = request;
    let has_format = options.date_format.is_some() || options.timestamp_format.is_some();
    options.of_seed || has_format || find_column(expected, column).is_some_and(|index| expected[index].of.is_temporal())
}

/// The columns that long rows have added to some file are NULL in the others, as they are in short rows.
fn pad_with_unnamed_columns(each_file: &mut [Vec<Column>], request: &Request) {
    let is_unnamed = |name: &str| name.strip_prefix("column").is_some_and(|index| index.parse::<usize>().is_ok());
    let planned = if request.options.is_planned { request.expected } else { &[] };
    let names = each_file.iter().flatten().chain(planned).map(|column| &column.name);
    let unnamed: IndexSet<String> = names.filter(|name| is_unnamed(name)).cloned().collect();
    for columns in each_file.iter_mut().filter(|columns| !columns.is_empty()) {
        for name in &unnamed {
            if find_column(columns, name).is_none() {
                columns.push(Column::new(name, Type::Unknown));
            }
        }
    }
}

/// Settles a column's spelling by its file's other columns first, then by the same column in the other files.
fn share_evidence(files: &mut [CsvFile]) -> Spellings {
    for file in files.iter_mut() {
        let all: Vec<Evidence> = file.columns.iter().map(|(_, _, evidence)| evidence.clone()).collect();
        for (_, _, evidence) in &mut file.columns {
            for other in all.iter() {
                evidence.learn_from(other);
            }
        }
    }
    let mut agreed: HashMap<String, Evidence> = HashMap::new();
    for (_, name, evidence) in files.iter().flat_map(|file| &file.columns) {
        agreed.entry(name.to_lowercase()).or_insert_with(|| evidence.clone()).learn_from(evidence);
    }
    let agreed = Spellings(agreed);
    agreed.teach(files);
    agreed
}

/// A file that cannot be read has no say.
pub fn spellings(request: &Request) -> Spellings {
    share_evidence(
        &mut request.files.iter().filter_map(|file| CsvFile::inspect(file, request).ok()).collect::<Vec<_>>(),
    )
}

impl Spellings {
    fn teach(&self, files: &mut [CsvFile]) {
        for (_, name, evidence) in files.iter_mut().flat_map(|file| &mut file.columns) {
            if let Some(agreed) = self.0.get(&name.to_lowercase()) {
                evidence.learn_from(agreed);
            }
        }
    }
}

impl CsvFile {
    fn inspect(file: &SourceFile, request: &Request) -> Result<Self> {
        let mut options = request.options.clone();
        options.encoding = Some(file.encoding(options.encoding)?);
        loop {
            match Self::inspect_as(file, request, &options) {
                Ok(csv) => return Ok(csv),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Backslash(_)) if options.escape.is_none() => options.escape = Some(b'\\'),
                Err(Stop::Backslash(line)) => return Err(open_quote(file, line)),
            }
        }
    }

    fn inspect_as(file: &SourceFile, request: &Request, options: &Options) -> Result<Self, Stop> {
        let mut csv = Self {
            layout: Layout::detect(file, options)?,
            has_header: false,
            width: 0,
            columns: Vec::new(),
            margins: Vec::new(),
        };
        let layout = csv.layout.clone();
        let mut first: Option<(u64, StringRecord)> = None;
        let mut evidence: Vec<Evidence> = Vec::new();
        let add = |evidence: &mut [Evidence], line, record: &StringRecord| {
            for (cell, column) in record.iter().zip(evidence) {
                layout.value(cell).and_then(|text| layout.figure(text)).inspect(|text| column.add(text, line, &layout));
            }
        };
        let mut suspects: Vec<(Margin, u64, StringRecord)> = Vec::new();
        let mut is_second = true;
        let mut last_line = 0;
        layout.each_record(&mut |line, record| {
            last_line = line;
            if first.is_none() {
                if record.len() > MAX_COLUMNS {
                    return Err(
                        file.error_at(line, Error::invalid(format!("there are more than {MAX_COLUMNS} columns")))
                    );
                }
                first = Some((line, record.clone()));
                csv.width = record.len();
                evidence = vec![Evidence::new(&layout); record.len()];
                return Ok(true);
            }
            if options.null_padding && !options.complete && record.len() > csv.width {
                let used = (csv.width..record.len().min(MAX_COLUMNS)).rfind(|index| !record[*index].trim().is_empty());
                csv.width = used.map_or(csv.width, |last| last + 1);
                evidence.resize(csv.width, Evidence::new(&layout));
            }
            if csv.is_whole(line, record)? {
                if let Some((_, line, not_last)) = suspects.pop_if(|(margin, ..)| *margin == Margin::Totals) {
                    add(&mut evidence, line, &not_last);
                }
                match Margin::suspect(record, std::mem::take(&mut is_second)) {
                    Some(margin) => suspects.push((margin, line, record.clone())),
                    None => add(&mut evidence, line, record),
                }
            }
            Ok(true)
        })?;
        for (margin, line, record) in suspects {
            if margin.confirm(line, &record, &evidence, &layout)? {
                csv.margins.push(line)
            } else {
                add(&mut evidence, line, &record)
            }
        }
        let Some((first_line, first)) = first else { return Ok(csv) };
        // With one column, a blank line is how a NULL is written. A seed is kept in an editor, which leaves some at the end.
        if csv.width == 1 || options.skip_blank_lines == Some(false) {
            let start = if options.header == Some(false) { 0 } else { first_line };
            let end = if options.of_seed { last_line } else { u64::MAX };
            csv.layout.blank_rows = start..end;
            csv.layout.blank_cells = csv.width;
        }

        let mut with_first = evidence.clone();
        add(&mut with_first, first_line, &first);
        csv.has_header = options.header.unwrap_or_else(|| is_header(&first, &evidence, &with_first, request));
        if options.complete && options.names.len() != csv.width {
            let error = Error::invalid(format!(
                "`columns` names {} columns, but the file has {}",
                options.names.len(),
                csv.width
            ));
            return Err(file.error_at(first_line, error).into());
        }
        let written =
            |index: usize| options.names.get(index).map(String::as_str).or(first.get(index).filter(|_| csv.has_header));
        let names = request.column_names((0..csv.width).map(|index| written(index).unwrap_or("")));
        let columns = names.into_iter().zip(if csv.has_header { evidence } else { with_first }).enumerate();
        // A spreadsheet saves the unused cells beside its table too.
        let used = columns.filter(|(index, (_, evidence))| {
            evidence.seen || written(*index).is_none_or(|name| !name.trim().is_empty())
        });
        csv.columns = used.map(|(index, (name, evidence))| (index, name, evidence)).collect();
        Ok(csv)
    }

    fn compare_with_plan(&self, request: &Request, faults: &mut Faults) -> Result<()> {
        for (position, name, evidence) in &self.columns {
            let Some(planned) = request.planned(name) else { continue };
            if !holds(&planned.of, &evidence.narrowest()) && !faults.has(name) {
                let (line, value) = self.first_misfit(*position, &planned.of)?;
                faults.add(name, self.layout.file.error_at(line, misfit(value, planned)));
            }
        }
        let Some((_, last, _)) = self.columns.last().filter(|_| request.options.is_planned) else { return Ok(()) };
        let has_rows = self.columns.iter().any(|(.., evidence)| evidence.seen);
        let is_cut = |planned: &Column| planned.name.starts_with(last.as_str()) && self.column(&planned.name).is_none();
        if !has_rows && request.expected.iter().any(is_cut) && find_column(request.expected, last).is_none() {
            let error = Error::invalid("the file ends within its header").hint("it may still be being written");
            return Err(self.layout.file.error_at(1, error));
        }
        Ok(())
    }

    /// The line and the value from which on the column is no longer of that type.
    fn first_misfit(&self, position: usize, of: &Type) -> Result<(u64, String)> {
        let layout = &self.layout;
        let mut evidence = Evidence::new(layout);
        let mut is_header = self.has_header;
        let mut found = None;
        let read = layout.each_record(&mut |line, record| {
            if std::mem::take(&mut is_header) || self.margins.contains(&line) || !self.is_whole(line, record)? {
                return Ok(true);
            }
            if let Some(text) = record.get(position).and_then(|cell| layout.figure(layout.value(cell)?)) {
                evidence.add(text, line, layout);
                found = (!holds(of, &evidence.narrowest())).then(|| (line, format!("'{text}'")));
            }
            Ok(found.is_none())
        });
        read.map_err(|stop| layout.failure(stop))?;
        Ok(found.unwrap_or_else(|| (0, "a value".to_owned())))
    }

    fn column(&self, name: &str) -> Option<&(usize, String, Evidence)> {
        self.columns.iter().find(|(_, own, _)| own.eq_ignore_ascii_case(name))
    }

    /// False for a record that is to be passed over.
    fn is_whole(&self, line: u64, record: &StringRecord) -> Result<bool> {
        let options = &self.layout.options;
        let spills = record.iter().skip(self.width).any(|cell| !cell.trim().is_empty());
        if !spills && (record.len() >= self.width || options.null_padding) {
            return Ok(true);
        }
        let hint = match spills {
            true => format!("quote values that hold a `{}`", char::from(self.layout.delimiter).escape_default()),
            false if options.of_seed => "give every row all its cells".to_owned(),
            false => format!("to read the missing ones as NULL, {}", options.spell("null_padding", "true")),
        };
        let error = Error::invalid(format!("this row has {} cells, but the first has {}", record.len(), self.width));
        if options.ignore_errors { Ok(false) } else { Err(self.layout.file.error_at(line, error.hint(hint))) }
    }

    fn arrays(&self, batch: &Batch, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let array = |column: &Column| {
            let Some((position, name, evidence)) = self.column(&column.name) else {
                return Ok(arrow::array::new_null_array(&column.of.arrow(), batch.lines.len()));
            };
            let spelling = evidence.spelling(name, &column.of, &self.layout)?;
            let cell =
                |row: usize| batch.cells.get(row * self.width + position).and_then(|cell| self.layout.value(cell));
            let cells: Vec<Option<&str>> = (0..batch.lines.len()).map(cell).collect();
            self.convert(&cells, &column.of, spelling).ok_or_else(|| {
                let row =
                    cells.iter().position(|cell| self.convert(&[*cell], &column.of, spelling).is_none()).unwrap_or(0);
                let value = cells.get(row).copied().flatten().unwrap_or_default();
                let error = Error::invalid(format!("cannot convert '{value}' in the column `{name}` to {}", column.of));
                self.layout.file.error_at(batch.lines.get(row).copied().unwrap_or(0), error)
            })
        };
        columns.iter().map(array).collect()
    }

    fn convert(&self, cells: &[Option<&str>], of: &Type, spelling: Spelling) -> Option<ArrayRef> {
        let values = cells.iter().map(|cell| cell.and_then(|text| self.layout.figure(text)));
        let moment = |text: &str| self.layout.moment(text, spelling.order);
        fn all<'t, T, A: FromIterator<Option<T>>>(
            values: impl Iterator<Item = Option<&'t str>>,
            read: impl Fn(&'t str) -> Option<T>,
        ) -> Option<A> {
            values.map(|value| value.map_or(Some(None), |text| read(text).map(Some))).collect()
        }
        Some(match of {
            Type::Text => Arc::new(cells.iter().copied().collect::<StringViewArray>()),
            Type::Date => Arc::new(all::<_, Date32Array>(values, |text| moment(text).map(|moment| moment.days()))?),
            Type::Time => {
                Arc::new(all::<_, Time64MicrosecondArray>(values, |text| read_time(text).map(|time| time.0))?)
            }
            Type::Timestamp | Type::TimestampTz => {
                let micros: TimestampMicrosecondArray = all(values, |text| moment(text).map(|moment| moment.micros))?;
                Arc::new(micros.with_data_type(of.arrow()))
            }
            _ => {
                let plain = |text| match Number::read(text, spelling.marks) {
                    Some(number) => Some(number.plain),
                    // There is one NaN, and it has no sign.
                    None if text.eq_ignore_ascii_case("-nan") => Some("nan".into()),
                    None => Some(text.into()),
                };
                let texts: ArrayRef = Arc::new(all::<_, StringArray>(values, plain)?);
                cast_array(&texts, &of.arrow(), Dialect::DuckDb).ok()?
            }
        })
    }
}

/// The first row is a header unless it fits the types of the rows below it. Over text alone, it is one.
fn is_header(first: &StringRecord, below: &[Evidence], with_first: &[Evidence], request: &Request) -> bool {
    let known = request.options.names.iter().chain(request.expected.iter().map(|column| &column.name));
    let names_a_column = known.clone().any(|name| first.iter().any(|cell| cell.trim().eq_ignore_ascii_case(name)));
    let breaks_a_type =
        below.iter().zip(with_first).any(|(below, with_first)| below.is_typed() && !with_first.is_typed());
    names_a_column || breaks_a_type || !with_first.iter().any(Evidence::is_typed)
}

impl Layout {
    /// The cell's text, or `None` for NULL.
    fn value<'c>(&self, cell: &'c str) -> Option<&'c str> {
        let cell = if self.options.skip_initial_space { cell.trim_start_matches(' ') } else { cell };
        let is_null =
            self.options.nulls.as_ref().map_or(cell.is_empty(), |nulls| nulls.iter().any(|null| null == cell));
        (!is_null).then_some(cell)
    }

    /// The value as a column that is not text sees it. There, a seed's `NULL` can mean nothing else.
    fn figure<'c>(&self, value: &'c str) -> Option<&'c str> {
        let spells_null =
            |text: &str| self.options.of_seed && self.options.nulls.is_none() && ["NULL", "null"].contains(&text);
        Some(value.trim()).filter(|text| !text.is_empty() && !spells_null(text))
    }
}

/// Records laid end to end, each padded to the file's width.
#[derive(Default)]
struct Batch {
    cells: StringRecord,
    lines: Vec<u64>,
}

impl Batch {
    fn push(&mut self, line: u64, record: &StringRecord, width: usize) {
        for index in 0..width {
            self.cells.push_field(record.get(index).unwrap_or(""));
        }
        self.lines.push(line);
    }
}

impl StreamedFile for CsvFile {
    fn read(&self, columns: &[Column], emit: Emit) -> Result<()> {
        let mut batch = Batch::default();
        let mut is_header = self.has_header;
        let converts = |line, record: &StringRecord| {
            let mut alone = Batch::default();
            alone.push(line, record, self.width);
            self.arrays(&alone, &self.layout.options.types).is_ok()
        };
        let read = self.layout.each_record(&mut |line, record| {
            if !std::mem::take(&mut is_header)
                && !self.margins.contains(&line)
                && self.is_whole(line, record)?
                && (!self.layout.options.ignore_errors || converts(line, record))
            {
                batch.push(line, record, self.width);
            }
            if batch.lines.len() < BATCH_ROWS {
                return Ok(true);
            }
            let full = std::mem::take(&mut batch);
            emit(self.arrays(&full, columns)?, full.lines.len())
        });
        read.map_err(|stop| self.layout.failure(stop))?;
        emit(self.arrays(&batch, columns)?, batch.lines.len()).map(drop)
    }
}
