//! JSON files: an array of objects, or objects one after another. Values stay text until their type is known, so a
//! big number keeps its digits.

mod inferred_type;
mod records;

use std::cell::Cell;
use std::io::BufReader;
use std::sync::Arc;

use self::inferred_type::Seen;
use self::records::CountingLines;
use super::column_errors::{Faults, misfit};
use super::dates::{Moment, Order, starts_with_year};
use super::files::SourceFile;
use super::options::Options;
use super::stream::{BATCH_ROWS, Emit, StreamedFile};
use super::{Request, SourceKind, SourceTable, stream};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::cast_array;
use crate::functions::json::Style;
use crate::model::{Column, Subtype, Type, find_column};
use arrow::array::{ArrayRef, ListArray, MapArray, StringArray, StringViewArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use encoding_rs::Encoding;
use indexmap::IndexMap;
use serde_json::value::RawValue;

/// The one column of records that are keyed by ids.
const WHOLE_RECORD: &str = "json";

type Object<'j> = IndexMap<String, &'j RawValue>;

#[derive(Debug)]
struct JsonFile {
    file: SourceFile,
    encoding: &'static Encoding,
    options: Options,
    /// Each record is one value, a map.
    is_keyed: bool,
}

pub struct Json;

impl SourceKind for Json {
    fn open(&self, request: &Request) -> Result<SourceTable> {
        request.require_text()?;
        open(request)
    }
}

fn open(request: &Request) -> Result<SourceTable> {
    let options = request.options;
    let mut all = Seen::Nothing;
    let mut files = Vec::new();
    let mut faults = Faults::default();
    for file in request.files {
        let encoding = file.encoding(options.encoding)?;
        let mut json = JsonFile { file: file.clone(), encoding, options: options.clone(), is_keyed: false };
        if !options.complete {
            let mut records = Seen::Nothing;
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
    let found = match &all {
        Seen::Nothing => Vec::new(),
        _ if is_keyed => {
            let map = applied_map(request).cloned().unwrap_or(Type::Map(Type::Text.into(), Type::Unknown.into()));
            vec![Column::new(WHOLE_RECORD, all.narrowest(Some(&map))?)]
        }
        Seen::Object(records) => records.columns(request.expected)?,
        _ => {
            let error = Error::invalid("the records are now keyed by ids, and were planned as columns");
            return Err(request.files[0].error_at(0, error.hint("take the change in with `vulcan plan`")));
        }
    };
    let mut columns: Vec<Column> =
        options.names.iter().map(|name| Column::new(name, request.settle(name, Type::Unknown))).collect();
    for Column { name, of, .. } in found {
        let is_plain = name.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
        let name = if request.fold_names && is_plain { name.to_ascii_lowercase() } else { name };
        columns.push(Column::new(&name, request.settle(&name, of)));
    }
    // JSON leaves out what is null, so a key that was there when the model was planned may simply not occur.
    if !options.complete && !is_keyed {
        let from_path = request.path_columns(&columns, &mut faults)?;
        let is_absent = |expected: &&Column| {
            find_column(&columns, &expected.name).is_none()
                && from_path.iter().all(|path| path.column.name != expected.name)
        };
        columns.extend(request.expected.iter().filter(is_absent).cloned().collect::<Vec<_>>());
    }
    if columns.is_empty() {
        return Err(Error::invalid(format!(
            "{} holds no JSON object, so its columns are unknown",
            request.files[0].label
        ))
        .hint("name them, as in columns = {'id': 'BIGINT'}"));
    }
    let files = files.into_iter().map(|json| Box::new(JsonFile { is_keyed, ..json }) as _).collect();
    stream::table(request, columns, files, faults)
}

fn applied_map<'r>(request: &'r Request) -> Option<&'r Type> {
    let first = request.expected.first().filter(|column| column.name == WHOLE_RECORD)?;
    matches!(first.of, Type::Map(..)).then_some(&first.of)
}

/// Whether the records were applied as maps, and not as objects that have such a column.
fn were_keyed(records: &Seen, request: &Request) -> bool {
    let is_a_key = |column: &Column| matches!(records, Seen::Object(records) if records.get(&column.name).is_some());
    records.is_nested() && applied_map(request).is_some() && !request.expected.iter().any(is_a_key)
}

fn are_keyed(records: &Seen, request: &Request) -> bool {
    match records {
        Seen::Object(records) => records.are_keyed_records(request.expected),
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
    let found = object
        .get(name)
        .or_else(|| object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value));
    found.copied().and_then(unless_null)
}

fn unless_null(value: &RawValue) -> Option<&RawValue> {
    (value.get() != "null").then_some(value)
}

/// Only dates that start with their year are recognised unasked: JSON is written by programs.
fn moment(text: &str, options: &Options) -> Option<Moment> {
    let by_format = [&options.timestamp_format, &options.date_format]
        .into_iter()
        .flatten()
        .find_map(|format| Moment::read_as(text, format));
    by_format
        .or_else(|| Moment::read(text, Order::Ymd).filter(|_| starts_with_year(text) && !text[4..].starts_with('.')))
}

impl JsonFile {
    fn compare_with_plan(&self, records: &Seen, request: &Request, faults: &mut Faults) -> Result<()> {
        for planned in request.expected.iter().filter_map(|column| request.planned(&column.name)) {
            let seen = match records {
                _ if self.is_keyed => Some(records).filter(|_| planned.name == WHOLE_RECORD),
                Seen::Object(records) => records.get(&planned.name),
                _ => None,
            };
            if seen.is_some_and(|seen| !seen.fits(&planned.of)) && !faults.has(&planned.name) {
                faults.add(&planned.name, self.first_misfit(planned)?);
            }
        }
        Ok(())
    }

    /// The error for the value from which on the key is no longer of its planned type.
    fn first_misfit(&self, planned: &Column) -> Result<Error> {
        let breaks = Cell::new(0);
        let mut seen = Seen::Nothing;
        let mut error = self.file.error_at(0, misfit("a value", planned));
        let text = BufReader::new(CountingLines { inner: self.file.open_text(self.encoding)?, breaks: &breaks });
        self.each_record_in(text, &mut |record| {
            let value = if self.is_keyed { Some(record) } else { field(&fields(record), &planned.name) };
            let Some(value) = value else { return Ok(true) };
            seen.add(value, self, 1);
            if seen.fits(&planned.of) {
                // Going through all the keys so far for each record would be quadratic.
                if seen.is_nested() {
                    seen = Seen::Nothing;
                }
                return Ok(true);
            }
            // The reader stands at the record's end, or with `ignore_errors` after its line.
            let offset = value.get().as_ptr().addr().saturating_sub(record.get().as_ptr().addr());
            let below = record.get().bytes().skip(offset).filter(|byte| *byte == b'\n').count() as u64;
            let line = (breaks.get() + u64::from(!self.options.ignore_errors)).saturating_sub(below);
            error = self.file.error_at(line, misfit(format_args!("{:.60}", value.get()), planned));
            Ok(false)
        })?;
        Ok(error)
    }

    fn array(&self, values: &[Option<&RawValue>], of: &Type, subtype: &Subtype) -> Result<ArrayRef> {
        let nulls = || Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
        let opening = if matches!(of, Type::List(_)) { '[' } else { '{' };
        let stray = values.iter().flatten().find(|value| !value.get().starts_with(opening));
        match (of, stray) {
            (Type::List(_) | Type::Struct(_) | Type::Map(..), Some(stray)) => {
                Err(Error::invalid(format!("cannot convert {stray} to {of}")))
            }
            (Type::List(item), None) => {
                let lists: Vec<Vec<&RawValue>> =
                    values.iter().map(|list| list.map(items).unwrap_or_default()).collect();
                let flat: Vec<_> = lists.iter().flatten().copied().map(unless_null).collect();
                let field = Arc::new(Field::new_list_field(item.arrow(), true));
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
                Ok(Arc::new(ListArray::try_new(field, offsets, self.array(&flat, item, subtype)?, nulls())?))
            }
            (Type::Map(key, value), None) => {
                let objects: Vec<Object> = values.iter().map(|object| object.map(fields).unwrap_or_default()).collect();
                let keys: ArrayRef = Arc::new(objects.iter().flat_map(Object::keys).map(Some).collect::<StringArray>());
                let flat: Vec<_> = objects.iter().flat_map(Object::values).copied().map(unless_null).collect();
                let parts = vec![
                    cast_array(&keys, &key.arrow(), Dialect::DuckDb)?,
                    self.array(&flat, value, subtype.field(1))?,
                ];
                let not_a_map = || Error::bug("a map has no entries");
                let DataType::Map(entry, _) = of.arrow() else { return Err(not_a_map()) };
                let DataType::Struct(pair) = entry.data_type() else { return Err(not_a_map()) };
                let entries = StructArray::try_new(pair.clone(), parts, None)?;
                let offsets = OffsetBuffer::from_lengths(objects.iter().map(Object::len));
                Ok(Arc::new(MapArray::try_new(entry, offsets, entries, nulls(), false)?))
            }
            (Type::Text, _) if *subtype == Subtype::Json => {
                let compact =
                    |value: &Option<&RawValue>| value.map(|value| Style::Compact.write(value.get())).transpose();
                Ok(Arc::new(values.iter().map(compact).collect::<Result<StringViewArray, _>>()?))
            }
            (Type::Struct(columns), None) => {
                let with_subtype = |(index, column): (usize, &Column)| Column {
                    subtype: subtype.field(index).clone(),
                    ..column.clone()
                };
                let columns: Vec<Column> = columns.iter().enumerate().map(with_subtype).collect();
                let objects: Vec<Object> = values.iter().map(|object| object.map(fields).unwrap_or_default()).collect();
                Ok(Arc::new(StructArray::try_new(
                    columns.iter().map(Column::field).collect(),
                    self.arrays(&objects, &columns)?,
                    nulls(),
                )?))
            }
            _ => {
                let is_time = matches!(of, Type::Date | Type::Timestamp | Type::TimestampTz);
                let text = |value: &RawValue| {
                    let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
                    let moment = moment(&text, &self.options).filter(|_| is_time);
                    let instant = moment.and_then(|moment| jiff::Timestamp::from_microsecond(moment.micros).ok());
                    instant.map_or(text, |instant| instant.strftime("%Y-%m-%d %H:%M:%S%.f").to_string())
                };
                let texts: StringArray = values.iter().map(|value| value.map(text)).collect();
                cast_array(&(Arc::new(texts) as ArrayRef), &of.arrow(), Dialect::DuckDb)
            }
        }
    }

    fn arrays(&self, objects: &[Object], columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let array = |column: &Column| {
            let values: Vec<_> = objects.iter().map(|object| field(object, &column.name)).collect();
            self.array(&values, &column.of, &column.subtype)
                .map_err(|error| error.context(format_args!("`{}`", column.name)))
        };
        columns.iter().map(array).collect()
    }
}

impl StreamedFile for JsonFile {
    fn read(&self, columns: &[Column], emit: Emit) -> Result<()> {
        let mut flush = |records: Vec<Box<RawValue>>| {
            let objects: Vec<Object> = if self.is_keyed {
                records.iter().map(|record| Object::from([(WHOLE_RECORD.to_owned(), &**record)])).collect()
            } else {
                records.iter().map(|record| fields(record)).collect()
            };
            emit(self.arrays(&objects, columns).map_err(|error| self.file.error_at(0, error))?, records.len())
        };
        let mut records = Vec::new();
        self.each_record(&mut |record| {
            records.push(record.to_owned());
            if records.len() < BATCH_ROWS { Ok(true) } else { flush(std::mem::take(&mut records)) }
        })?;
        flush(records).map(drop)
    }
}
