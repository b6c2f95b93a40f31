//! JSON files: an array of objects, or objects one after another. Values stay text until their type is known, so a
//! big number keeps its digits.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use encoding_rs::{Encoding, WINDOWS_1252};
use indexmap::IndexMap;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::dates::{Moment, Order, starts_with_year};
use super::faults::{Faults, misfit};
use super::files::SourceFile;
use super::numbers::{Digits, Marks, Number};
use super::options::Options;
use super::stream::{self, BATCH_ROWS, Emit, StreamedFile};
use super::{Request, SourceTable, holds, wider};
use crate::engine::functions::cast_array;
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};
use crate::sql::Dialect;

const MAX_DEPTH: usize = 64;

type Object<'j> = IndexMap<String, &'j RawValue>;

/// What the values at one place have been so far.
#[derive(Clone, Default)]
enum Seen {
    #[default]
    Nothing,
    Number(Digits),
    Plain(Type),
    List(Box<Seen>),
    Object(IndexMap<String, Seen>),
}

#[derive(Debug)]
struct JsonFile {
    file: SourceFile,
    encoding: Option<&'static Encoding>,
    options: Options,
}

pub fn open(request: &Request) -> Result<SourceTable> {
    let options = request.options;
    let mut keys: IndexMap<String, Seen> = IndexMap::new();
    let mut files: Vec<Box<dyn StreamedFile>> = Vec::new();
    let mut faults = Faults::default();
    for file in request.files {
        let encoding = match options.encoding {
            None if !is_utf8(file)? => Some(WINDOWS_1252),
            given => given,
        };
        let json = JsonFile { file: file.clone(), encoding, options: options.clone() };
        if !options.complete {
            json.each_record(&mut |record| {
                add_fields(&mut keys, fields(record), options, 0);
                Ok(true)
            })?;
        }
        for (key, seen) in &keys {
            if let Some(planned) = request.planned(key).filter(|planned| !seen.fits(&planned.of) && !faults.has(key)) {
                faults.add(key, json.first_misfit(planned)?);
            }
        }
        if let Some((one, other)) = clashing_keys(&keys) {
            let error = Error::invalid(format!(
                "the keys `{one}` and `{other}` differ only in case, so they would be one column"
            ));
            return Err(
                file.error_at(0, error.hint("rename one, or list the keys to read, as in columns = {'id': 'BIGINT'}"))
            );
        }
        files.push(Box::new(json));
    }
    let mut columns: Vec<Column> =
        options.names.iter().map(|name| Column::new(name, request.settle(name, Type::Unknown))).collect();
    for (key, seen) in &keys {
        let is_plain = key.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
        let name = if request.fold_names && is_plain { key.to_ascii_lowercase() } else { key.clone() };
        columns.push(Column::new(&name, request.settle(&name, seen.narrowest())));
    }
    // JSON leaves out what is null, so a key that was there when the model was planned may simply not occur.
    let absent = request
        .expected
        .iter()
        .filter(|expected| !options.complete && !keys.keys().any(|key| key.eq_ignore_ascii_case(&expected.name)));
    let from_path = request.path_columns(&columns, &mut faults)?;
    columns.extend(absent.filter(|expected| from_path.iter().all(|path| path.column.name != expected.name)).cloned());
    if columns.is_empty() {
        return Err(Error::invalid(format!(
            "{} holds no JSON object, so its columns are unknown",
            request.files[0].label
        ))
        .hint("name them, as in columns = {'id': 'BIGINT'}"));
    }
    stream::table(request, columns, files, faults)
}

fn is_utf8(file: &SourceFile) -> Result<bool> {
    let mut text = file.open_text(None)?;
    let mut line = Vec::new();
    while text.read_until(b',', &mut line).map_err(|cause| Error::io("read", file.label.as_ref(), cause))? > 0 {
        if std::str::from_utf8(&line).is_err() {
            return Ok(false);
        }
        line.clear();
    }
    Ok(true)
}

fn fields(value: &RawValue) -> Object<'_> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

fn items(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

/// Keys that differ only in case are one column, as they are to SQL, unless one object has both.
fn add_fields(known: &mut IndexMap<String, Seen>, object: Object, options: &Options, depth: usize) {
    for (key, value) in &object {
        let alike = |other: &String| other.eq_ignore_ascii_case(key);
        let is_alone = || object.keys().filter(|other| alike(other)).count() == 1;
        let index = known.get_index_of(key).or_else(|| known.keys().position(alike).filter(|_| is_alone()));
        let index = index.unwrap_or_else(|| known.insert_full(key.clone(), Seen::Nothing).0);
        known[index].add(value, options, depth);
    }
}

/// Two keys of one object, at any depth, that SQL cannot tell apart.
fn clashing_keys(keys: &IndexMap<String, Seen>) -> Option<(&String, &String)> {
    let mut folded = std::collections::HashMap::new();
    keys.iter().find_map(|(key, mut seen)| {
        while let Seen::List(item) = seen {
            seen = item;
        }
        let inner = if let Seen::Object(inner) = seen { clashing_keys(inner) } else { None };
        folded.insert(key.to_ascii_lowercase(), key).map(|earlier| (earlier, key)).or(inner)
    })
}

fn field<'j>(object: &Object<'j>, name: &str) -> Option<&'j RawValue> {
    let found = object
        .get(name)
        .or_else(|| object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value));
    found.copied().filter(|value| value.get() != "null")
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

impl Seen {
    fn add(&mut self, value: &RawValue, options: &Options, depth: usize) {
        let json = value.get();
        let mixed = Self::Plain(Type::Text);
        let plain = |seen: &Self, of: Type| match seen {
            Self::Nothing => Self::Plain(of),
            Self::Plain(earlier) => Self::Plain(wider(earlier, &of).unwrap_or(Type::Text)),
            _ => Self::Plain(Type::Text),
        };
        match (json.as_bytes().first(), &mut *self) {
            (Some(b'n'), _) | (_, Self::Plain(Type::Text)) => {}
            (Some(b'{' | b'['), _) if depth >= MAX_DEPTH => *self = mixed,
            (Some(b'{'), Self::Object(known)) => add_fields(known, fields(value), options, depth + 1),
            (Some(b'['), Self::List(item)) => {
                items(value).into_iter().for_each(|value| item.add(value, options, depth + 1))
            }
            (Some(open @ (b'{' | b'[')), Self::Nothing) => {
                *self = if *open == b'{' { Self::Object(IndexMap::new()) } else { Self::List(Box::default()) };
                self.add(value, options, depth);
            }
            (Some(b't' | b'f'), seen) => *seen = plain(seen, Type::Boolean),
            (Some(b'"'), seen) => {
                let of = match moment(json.trim_matches('"'), options) {
                    Some(Moment { has_time: false, .. }) => Type::Date,
                    Some(_) => Type::Timestamp,
                    None => Type::Text,
                };
                *seen = plain(seen, of);
            }
            (_, Self::Nothing | Self::Number(_)) => {
                let mut digits = if let Self::Number(digits) = self { *digits } else { Digits::default() };
                *self = Number::read(json, Marks::PLAIN).map_or(mixed, |number| {
                    digits.add(&number);
                    Self::Number(digits)
                });
            }
            _ => *self = mixed,
        }
    }

    /// An object may lack keys, and may gain some.
    fn fits(&self, planned: &Type) -> bool {
        match (self, planned) {
            (Self::List(item), Type::List(planned)) => item.fits(planned),
            (Self::Object(fields), Type::Struct(planned)) => fields
                .iter()
                .all(|(key, seen)| find_column(planned, key).is_none_or(|index| seen.fits(&planned[index].of))),
            _ => holds(planned, &self.narrowest()),
        }
    }

    fn narrowest(&self) -> Type {
        match self {
            Self::Nothing => Type::Unknown,
            Self::Number(digits) => digits.narrowest(),
            Self::Plain(of) => of.clone(),
            Self::List(item) => Type::List(Box::new(item.narrowest())),
            Self::Object(fields) if fields.is_empty() => Type::Text,
            Self::Object(fields) => {
                Type::Struct(fields.iter().map(|(key, seen)| Column::new(key, seen.narrowest())).collect())
            }
        }
    }
}

type OnRecord<'a> = &'a mut dyn FnMut(&RawValue) -> Result<bool>;

/// Streams the items of a top-level array, so that the file is never held whole.
struct Items<'a> {
    each: OnRecord<'a>,
    /// Why the reading stopped before the end.
    stopped: &'a mut Option<Result<()>>,
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            match (self.each)(&item) {
                Ok(true) => {}
                ended => {
                    *self.stopped = Some(ended.map(drop));
                    return Err(serde::de::Error::custom("stopped"));
                }
            }
        }
        Ok(())
    }
}

/// Counts the line breaks that have been taken from it.
struct CountingLines<'a, R> {
    inner: R,
    breaks: &'a Cell<u64>,
}

impl<R: Read> Read for CountingLines<'_, R> {
    /// One byte at a time, so that no buffer above reads ahead.
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let wanted = buffer.len().min(1);
        let read = self.inner.read(&mut buffer[..wanted])?;
        self.breaks.update(|breaks| breaks + u64::from(buffer[..read] == *b"\n"));
        Ok(read)
    }
}

impl JsonFile {
    /// The error for the value from which on the key is no longer of its planned type.
    fn first_misfit(&self, planned: &Column) -> Result<Error> {
        let (breaks, mut seen) = (Cell::new(0), Seen::Nothing);
        let mut error = self.file.error_at(0, misfit("a value", planned));
        let text = BufReader::new(CountingLines { inner: self.file.open_text(self.encoding)?, breaks: &breaks });
        self.each_record_in(text, &mut |record| {
            let Some(value) = field(&fields(record), &planned.name) else { return Ok(true) };
            seen.add(value, &self.options, 0);
            if seen.fits(&planned.of) {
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

    fn each_record(&self, each: OnRecord) -> Result<()> {
        self.each_record_in(self.file.open_text(self.encoding)?, each)
    }

    fn each_record_in(&self, text: impl BufRead, each: OnRecord) -> Result<()> {
        let unreadable = |cause| Error::io("read", self.file.label.as_ref(), cause);
        let malformed = |cause: serde_json::Error| {
            let message = cause.to_string();
            let what = message.split(" at line ").next().unwrap_or(&message);
            self.file.error_at(cause.line() as u64, Error::invalid(format!("not valid JSON: {what}")))
        };
        let mut count = 0u64;
        let mut checked = |record: &RawValue| {
            count += 1;
            match record.get().starts_with('{') {
                true => each(record),
                false if self.options.ignore_errors => Ok(true),
                false => Err(self.file.error_at(0, Error::invalid(format!("record {count} is not a JSON object")))),
            }
        };
        let first =
            self.file.open_text(self.encoding)?.bytes().find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        if first.transpose().map_err(unreadable)? == Some(b'[') {
            let (mut json, mut stopped) = (serde_json::Deserializer::from_reader(text), None);
            let read =
                json.deserialize_seq(Items { each: &mut checked, stopped: &mut stopped }).and_then(|()| json.end());
            return stopped.unwrap_or_else(|| read.map_err(malformed));
        }
        let records: Box<dyn Iterator<Item = Result<Box<RawValue>>> + '_> = if self.options.ignore_errors {
            Box::new(
                text.lines().filter_map(|line| {
                    line.map(|line| serde_json::from_str(&line).ok()).map_err(unreadable).transpose()
                }),
            )
        } else {
            Box::new(serde_json::Deserializer::from_reader(text).into_iter().map(|record| record.map_err(malformed)))
        };
        for record in records {
            if !checked(&record?)? {
                break;
            }
        }
        Ok(())
    }

    fn array(&self, values: &[Option<&RawValue>], of: &Type) -> Result<ArrayRef> {
        let nulls = || Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
        let opening = if matches!(of, Type::List(_)) { '[' } else { '{' };
        let stray = values.iter().flatten().find(|value| !value.get().starts_with(opening));
        match (of, stray) {
            (Type::List(_) | Type::Struct(_), Some(stray)) => {
                Err(Error::invalid(format!("cannot convert {stray} to {of}")))
            }
            (Type::List(item), None) => {
                let lists: Vec<Vec<&RawValue>> =
                    values.iter().map(|list| list.map(items).unwrap_or_default()).collect();
                let flat: Vec<_> =
                    lists.iter().flatten().map(|value| Some(*value).filter(|value| value.get() != "null")).collect();
                let field = Arc::new(arrow::datatypes::Field::new_list_field(item.arrow(), true));
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
                Ok(Arc::new(ListArray::try_new(field, offsets, self.array(&flat, item)?, nulls())?))
            }
            (Type::Struct(columns), None) => {
                let objects: Vec<Object> = values.iter().map(|object| object.map(fields).unwrap_or_default()).collect();
                Ok(Arc::new(StructArray::try_new(
                    columns.iter().map(Column::field).collect(),
                    self.arrays(&objects, columns)?,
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
            self.array(&values, &column.of).map_err(|error| error.context(format_args!("`{}`", column.name)))
        };
        columns.iter().map(array).collect()
    }
}

impl StreamedFile for JsonFile {
    fn read(&self, columns: &[Column], emit: Emit) -> Result<()> {
        let mut flush = |records: Vec<Box<RawValue>>| {
            let objects: Vec<Object> = records.iter().map(|record| fields(record)).collect();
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
