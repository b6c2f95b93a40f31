//! JSON files: an array of objects, or objects one after another. Values stay text until their type
//! is known, so a big number keeps its digits.

mod inferred_type;
mod read;
mod records;

use std::cell::Cell;
use std::io::BufReader;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use serde_json::value::RawValue;

use self::inferred_type::InferredType;
use self::records::CountingLines;
use super::column_errors::{ColumnErrors, type_mismatch};
use super::dates::{DateOrder, ParsedTime, starts_with_year};
use super::files::SourceFile;
use super::options::ReadOptions;
use super::{SourceKind, SourceRequest, SourceTable, stream};
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};

/// The one column of records that are keyed by ids.
const WHOLE_RECORD: &str = "json";

type Object<'j> = IndexMap<String, &'j RawValue>;

#[derive(Debug)]
struct JsonFile {
    file: SourceFile,
    encoding: &'static Encoding,
    options: ReadOptions,
    /// Each record is one value, a map.
    is_keyed: bool,
}

pub struct Json;

impl SourceKind for Json {
    fn open(&self, request: &SourceRequest) -> Result<SourceTable> {
        request.require_text()?;
        open(request)
    }
}

fn open(request: &SourceRequest) -> Result<SourceTable> {
    let options = request.options;
    let mut all = InferredType::Nothing;
    let mut files = Vec::new();
    let mut faults = ColumnErrors::default();
    for file in request.files {
        let encoding = file.encoding(options.encoding)?;
        let mut json = JsonFile {
            file: file.clone(),
            encoding,
            options: options.clone(),
            is_keyed: false,
        };
        if !options.complete {
            let mut records = InferredType::Nothing;
            json.each_record(&mut |record| {
                records.add(record, &json, 0);
                Ok(true)
            })?;
            json.is_keyed = were_keyed(&records, request);
            json.compare_with_plan(&records, request, &mut faults)?;
            all.merge(records);
        }
        files.push(json);
    }
    let is_keyed = were_keyed(&all, request) || (!options.is_planned && are_keyed(&all, request));
    let found = found_columns(&all, is_keyed, request)?;
    let mut columns: Vec<Column> = options
        .names
        .iter()
        .map(|name| Column::new(name, request.column_type(name, Type::Unknown)))
        .collect();
    for Column { name, of, .. } in found {
        let is_plain = name.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
        let name = if request.fold_names && is_plain {
            name.to_ascii_lowercase()
        } else {
            name
        };
        columns.push(Column::new(&name, request.column_type(&name, of)));
    }
    // JSON leaves out what is null, so a key that was there when the model was planned may simply
    // not occur.
    if !options.complete && !is_keyed {
        columns.extend(absent_columns(&columns, request, &mut faults)?);
    }
    if columns.is_empty() {
        return Err(Error::invalid(format!(
            "{} holds no JSON object, so its columns are unknown",
            request.files[0].label
        ))
        .hint("name them, as in columns = {'id': 'BIGINT'}"));
    }
    let files = files
        .into_iter()
        .map(|json| Box::new(JsonFile { is_keyed, ..json }) as _)
        .collect();
    stream::table(request, columns, files, faults)
}

/// The columns of the records of all files.
fn found_columns(
    all: &InferredType,
    is_keyed: bool,
    request: &SourceRequest,
) -> Result<Vec<Column>> {
    Ok(match all {
        InferredType::Nothing => Vec::new(),
        _ if is_keyed => {
            let map = applied_map(request)
                .cloned()
                .unwrap_or(Type::Map(Type::Text.into(), Type::Unknown.into()));
            vec![Column::new(WHOLE_RECORD, all.narrowest(Some(&map))?)]
        }
        InferredType::Object(records) => records.columns(request.expected)?,
        _ => {
            let error =
                Error::invalid("the records are now keyed by ids, and were planned as columns");
            return Err(
                request.files[0].error_at(0, error.hint("take the change in with `vulcan plan`"))
            );
        }
    })
}

/// The expected columns that neither the records nor the paths give.
fn absent_columns(
    columns: &[Column],
    request: &SourceRequest,
    faults: &mut ColumnErrors,
) -> Result<Vec<Column>> {
    let from_path = request.path_columns(columns, faults)?;
    let is_absent = |expected: &&Column| {
        find_column(columns, &expected.name).is_none()
            && from_path
                .iter()
                .all(|path| path.column.name != expected.name)
    };
    Ok(request.expected.iter().filter(is_absent).cloned().collect())
}

fn applied_map<'r>(request: &'r SourceRequest) -> Option<&'r Type> {
    let first = request
        .expected
        .first()
        .filter(|column| column.name == WHOLE_RECORD)?;
    matches!(first.of, Type::Map(..)).then_some(&first.of)
}

/// Whether the records were applied as maps, and not as objects that have such a column.
fn were_keyed(records: &InferredType, request: &SourceRequest) -> bool {
    let is_a_key = |column: &Column| {
        matches!(
            records,
            InferredType::Object(records) if records.get(&column.name).is_some()
        )
    };
    records.is_nested() && applied_map(request).is_some() && !request.expected.iter().any(is_a_key)
}

fn are_keyed(records: &InferredType, request: &SourceRequest) -> bool {
    match records {
        InferredType::Object(records) => records.are_keyed_records(request.expected),
        other => other.is_nested(),
    }
}

fn fields(value: &RawValue) -> Object<'_> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

fn items(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

fn field<'j>(object: &Object<'j>, name: &str) -> Option<&'j RawValue> {
    let found = object.get(name).or_else(|| {
        object
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    });
    found.copied().and_then(unless_null)
}

fn unless_null(value: &RawValue) -> Option<&RawValue> {
    (value.get() != "null").then_some(value)
}

/// Only dates that start with their year are recognised unasked: JSON is written by programs.
fn moment(text: &str, options: &ReadOptions) -> Option<ParsedTime> {
    let by_format = [&options.timestamp_format, &options.date_format]
        .into_iter()
        .flatten()
        .find_map(|format| ParsedTime::read_as(text, format));
    by_format.or_else(|| {
        ParsedTime::read(text, DateOrder::Ymd)
            .filter(|_| starts_with_year(text) && !text[4..].starts_with('.'))
    })
}

impl JsonFile {
    fn compare_with_plan(
        &self,
        records: &InferredType,
        request: &SourceRequest,
        faults: &mut ColumnErrors,
    ) -> Result<()> {
        for planned in request
            .expected
            .iter()
            .filter_map(|column| request.planned(&column.name))
        {
            let seen = match records {
                _ if self.is_keyed => Some(records).filter(|_| planned.name == WHOLE_RECORD),
                InferredType::Object(records) => records.get(&planned.name),
                _ => None,
            };
            if seen.is_some_and(|seen| !seen.fits(&planned.of)) && !faults.has(&planned.name) {
                faults.add(&planned.name, self.first_mismatch(planned)?);
            }
        }
        Ok(())
    }

    /// The error for the value from which on the key is no longer of its planned type.
    fn first_mismatch(&self, planned: &Column) -> Result<Error> {
        let breaks = Cell::new(0);
        let mut seen = InferredType::Nothing;
        let mut error = self.file.error_at(0, type_mismatch("a value", planned));
        let text = BufReader::new(CountingLines {
            inner: self.file.open_text(self.encoding)?,
            breaks: &breaks,
        });
        self.each_record_in(text, &mut |record| {
            let value = if self.is_keyed {
                Some(record)
            } else {
                field(&fields(record), &planned.name)
            };
            let Some(value) = value else { return Ok(true) };
            seen.add(value, self, 1);
            if seen.fits(&planned.of) {
                // Going through all the keys so far for each record would be quadratic.
                if seen.is_nested() {
                    seen = InferredType::Nothing;
                }
                return Ok(true);
            }
            // The reader stands at the record's end, or with `ignore_errors` after its line.
            let offset = value
                .get()
                .as_ptr()
                .addr()
                .saturating_sub(record.get().as_ptr().addr());
            let below = record
                .get()
                .bytes()
                .skip(offset)
                .filter(|byte| *byte == b'\n')
                .count() as u64;
            let line =
                (breaks.get() + u64::from(!self.options.ignore_errors)).saturating_sub(below);
            error = self.file.error_at(
                line,
                type_mismatch(format_args!("{:.60}", value.get()), planned),
            );
            Ok(false)
        })?;
        Ok(error)
    }
}
