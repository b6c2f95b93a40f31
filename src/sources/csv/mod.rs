//! CSV files as people save them. One pass over each finds its layout and types; queries then read
//! it again.

mod column_types;
mod inspect;
mod read;
mod records;
mod sample;
mod spaces;
mod title_and_total_rows;

use std::collections::HashMap;

use csv::StringRecord;
use indexmap::IndexSet;

use self::column_types::ColumnEvidence;
use self::records::CsvLayout;
use super::column_errors::ColumnErrors;
use super::numbers::DigitCounts;
use super::{SourceKind, SourceRequest, SourceTable, stream, wider};
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};

#[derive(Debug)]
struct CsvFile {
    layout: CsvLayout,
    has_header: bool,
    /// The number of cells that a record should have.
    width: usize,
    columns: Vec<CsvColumn>,
    /// The lines of the rows of units and totals.
    special_rows: Vec<u64>,
}

#[derive(Debug)]
struct CsvColumn {
    /// In a record.
    position: usize,
    name: String,
    evidence: ColumnEvidence,
}

/// What a source's files agree on, by the column's name in lower case.
#[derive(Clone)]
pub struct Spellings(HashMap<String, ColumnEvidence>);

pub struct Csv;

impl SourceKind for Csv {
    fn open(&self, request: &SourceRequest) -> Result<SourceTable> {
        request.require_text()?;
        open(request)
    }
}

pub fn open(request: &SourceRequest) -> Result<SourceTable> {
    let mut files = request
        .files
        .iter()
        .map(|file| CsvFile::inspect(file, request))
        .collect::<Result<Vec<_>>>()?;
    share_evidence(&mut files);
    let is_open = files
        .iter()
        .flat_map(|file| &file.columns)
        .any(|column| column.evidence.is_ambiguous());
    if let Some(siblings) = request.siblings.filter(|_| is_open) {
        siblings()?.apply_to(&mut files);
    }
    let typed = |file: &CsvFile| {
        file.columns
            .iter()
            .map(|column| Column::new(&column.name, column.evidence.narrowest()))
            .collect()
    };
    let mut each_file: Vec<Vec<Column>> = files.iter().map(typed).collect();
    if request.options.null_padding {
        pad_with_unnamed_columns(&mut each_file, request);
    }
    let mut faults = ColumnErrors::default();
    for file in &files {
        file.compare_with_plan(request, &mut faults)?;
    }
    let mut columns = request.unite(
        &each_file,
        |left, right| wider(left, right).unwrap_or(Type::Text),
        &mut faults,
    );
    for column in &mut columns {
        column.of = type_across_files(column, &files, request);
    }
    if columns.is_empty() {
        columns = if request.options.complete {
            &request.options.types
        } else {
            request.expected
        }
        .to_vec();
    }
    if columns.is_empty() {
        return Err(request.files[0].error_at(
            0,
            Error::invalid("the file is empty, so its columns are unknown"),
        ));
    }
    let table = stream::table(
        request,
        columns,
        files.into_iter().map(|file| Box::new(file) as _).collect(),
        faults,
    )?;
    check_typed_columns(&table.columns, request)?;
    Ok(table)
}

/// The type of a column, which has the type in which those of the single files meet.
fn type_across_files(column: &Column, files: &[CsvFile], request: &SourceRequest) -> Type {
    // A big integer in one file and a fraction in another must not meet in a DOUBLE.
    let digits = files
        .iter()
        .filter_map(|file| file.column(&column.name)?.evidence.digits())
        .reduce(DigitCounts::merge);
    let mut found = digits
        .filter(|_| column.of == Type::Double)
        .map_or(column.of.clone(), DigitCounts::narrowest);
    let names_months = |file: &CsvFile| {
        file.column(&column.name)
            .is_some_and(|column| column.evidence.names_months)
    };
    if files.iter().any(names_months) && !expects_dates(request, &column.name) {
        found = Type::Text;
    }
    request.column_type(&column.name, found)
}

/// Fails if the options give a type for a column that is not there.
fn check_typed_columns(columns: &[Column], request: &SourceRequest) -> Result<()> {
    for Column { name, .. } in &request.options.types {
        if find_column(columns, name).is_none() {
            let message = format!("a type is given for `{name}`, but the file has no such column");
            let known = columns.iter().map(|column| &column.name);
            return Err(Error::not_found(message).suggest(name, known));
        }
    }
    Ok(())
}

/// DuckDB leaves `4 Mar 2026` as text unless it is told otherwise, and queries that were written
/// for it parse that.
fn expects_dates(request: &SourceRequest, column: &str) -> bool {
    let SourceRequest {
        options, expected, ..
    } = request;
    let has_format = options.date_format.is_some() || options.timestamp_format.is_some();
    options.is_seed
        || has_format
        || find_column(expected, column).is_some_and(|index| expected[index].of.is_temporal())
}

/// The columns that long rows have added to some file are NULL in the others, as they are in short
/// rows.
fn pad_with_unnamed_columns(each_file: &mut [Vec<Column>], request: &SourceRequest) {
    let is_unnamed = |name: &str| {
        name.strip_prefix("column")
            .is_some_and(|index| index.parse::<usize>().is_ok())
    };
    let planned = if request.options.is_planned {
        request.expected
    } else {
        &[]
    };
    let names = each_file
        .iter()
        .flatten()
        .chain(planned)
        .map(|column| &column.name);
    let unnamed: IndexSet<String> = names.filter(|name| is_unnamed(name)).cloned().collect();
    for columns in each_file.iter_mut().filter(|columns| !columns.is_empty()) {
        for name in &unnamed {
            if find_column(columns, name).is_none() {
                columns.push(Column::new(name, Type::Unknown));
            }
        }
    }
}

/// Settles a column's spelling by its file's other columns first, then by the same column in the
/// other files.
fn share_evidence(files: &mut [CsvFile]) -> Spellings {
    for file in files.iter_mut() {
        let all: Vec<ColumnEvidence> = file
            .columns
            .iter()
            .map(|column| column.evidence.clone())
            .collect();
        for CsvColumn { evidence, .. } in &mut file.columns {
            for other in all.iter() {
                evidence.learn_from(other);
            }
        }
    }
    let mut agreed: HashMap<String, ColumnEvidence> = HashMap::new();
    for CsvColumn { name, evidence, .. } in files.iter().flat_map(|file| &file.columns) {
        agreed
            .entry(name.to_lowercase())
            .or_insert_with(|| evidence.clone())
            .learn_from(evidence);
    }
    let agreed = Spellings(agreed);
    agreed.apply_to(files);
    agreed
}

/// A file that cannot be read has no say.
pub fn spellings(request: &SourceRequest) -> Spellings {
    share_evidence(
        &mut request
            .files
            .iter()
            .filter_map(|file| CsvFile::inspect(file, request).ok())
            .collect::<Vec<_>>(),
    )
}

impl Spellings {
    fn apply_to(&self, files: &mut [CsvFile]) {
        for CsvColumn { name, evidence, .. } in files.iter_mut().flat_map(|file| &mut file.columns)
        {
            if let Some(agreed) = self.0.get(&name.to_lowercase()) {
                evidence.learn_from(agreed);
            }
        }
    }
}

impl CsvFile {
    fn column(&self, name: &str) -> Option<&CsvColumn> {
        self.columns
            .iter()
            .find(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// False for a record that is to be passed over.
    fn is_whole(&self, line: u64, record: &StringRecord) -> Result<bool> {
        let options = &self.layout.options;
        let spills = record
            .iter()
            .skip(self.width)
            .any(|cell| !cell.trim().is_empty());
        if !spills && (record.len() >= self.width || options.null_padding) {
            return Ok(true);
        }
        let hint = if spills {
            format!(
                "quote values that hold a `{}`",
                char::from(self.layout.delimiter).escape_default()
            )
        } else if options.is_seed {
            "give every row all its cells".to_owned()
        } else {
            format!(
                "to read the missing ones as NULL, {}",
                options.spell("null_padding", "true")
            )
        };
        let error = Error::invalid(format!(
            "this row has {} cells, but the first has {}",
            record.len(),
            self.width
        ));
        if options.ignore_errors {
            Ok(false)
        } else {
            Err(self.layout.file.error_at(line, error.hint(hint)))
        }
    }
}

impl CsvLayout {
    /// The cell's text, or `None` for NULL.
    fn value<'c>(&self, cell: &'c str) -> Option<&'c str> {
        let cell = if self.options.skip_initial_space {
            cell.trim_start_matches(' ')
        } else {
            cell
        };
        let is_null = self
            .options
            .nulls
            .as_ref()
            .map_or(cell.is_empty(), |nulls| {
                nulls.iter().any(|null| null == cell)
            });
        (!is_null).then_some(cell)
    }

    /// The value as a column that is not text sees it. There, a seed's `NULL` can mean nothing
    /// else.
    fn typed_value<'c>(&self, value: &'c str) -> Option<&'c str> {
        let spells_null = |text: &str| {
            self.options.is_seed && self.options.nulls.is_none() && ["NULL", "null"].contains(&text)
        };
        Some(value.trim()).filter(|text| !text.is_empty() && !spells_null(text))
    }
}
