//! What the values at one place in a source's records have been so far, and the type that holds
//! them.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{JsonFile, fields, items, moment};
use crate::error::{Error, Result};
use crate::model::{Column, Type};
use crate::sources::dates::ParsedTime;
use crate::sources::numbers::{DigitCounts, Number, NumberMarks};
use crate::sources::{holds, wider};

const MAX_DEPTH: usize = 64;
/// With more keys than this an object is a map whatever it holds, and they are no longer kept.
const MAX_FIELDS: usize = 10_000;
/// These two are DuckDB's. Objects are maps if they have so many keys, or have less than one in so
/// many of all keys.
const MANY_KEYS: usize = 200;
const SPARSE: usize = 10;

#[derive(Clone, Default)]
pub enum InferredType {
    #[default]
    Nothing,
    Number(DigitCounts),
    Plain(Type),
    List(Box<InferredType>),
    Object(Box<InferredObject>),
    /// The values of objects with too many keys to keep.
    Map(Box<InferredType>),
}

#[derive(Clone, Default)]
pub struct InferredObject {
    /// In lower case: keys that differ only in case are one field, as they are to SQL.
    keys: IndexMap<String, InferredField>,
    /// How many objects there were, and how many keys they had in all.
    count: usize,
    members: usize,
    /// For the first object that had one key in two cases.
    clash: Option<Error>,
}

#[derive(Clone)]
struct InferredField {
    name: String,
    seen: InferredType,
    /// The number of the last object that had it.
    last_object: usize,
}

fn folded(key: &str) -> Cow<'_, str> {
    if key.bytes().any(|byte| byte.is_ascii_uppercase()) {
        key.to_ascii_lowercase().into()
    } else {
        key.into()
    }
}

impl InferredType {
    pub fn add(&mut self, value: &RawValue, json: &JsonFile, depth: usize) {
        let text = value.get();
        match (text.as_bytes().first(), &mut *self) {
            (Some(b'n'), _) | (_, Self::Plain(Type::Text)) => {}
            (Some(b'{' | b'['), _) if depth > MAX_DEPTH => *self = Self::Plain(Type::Text),
            (Some(b'{'), Self::Object(objects)) => {
                objects.add(value, json, depth + 1);
                self.limit_fields();
            }
            (Some(b'{'), Self::Map(values)) => {
                for value in fields(value).into_values() {
                    values.add(value, json, depth + 1);
                }
            }
            (Some(b'['), Self::List(item)) => {
                for value in items(value) {
                    item.add(value, json, depth + 1);
                }
            }
            (Some(open @ (b'{' | b'[')), Self::Nothing) => {
                *self = if *open == b'{' {
                    Self::Object(Box::default())
                } else {
                    Self::List(Box::default())
                };
                self.add(value, json, depth);
            }
            (Some(b't' | b'f'), _) => self.merge(Self::Plain(Type::Boolean)),
            (Some(b'"'), _) => self.merge(Self::Plain(
                match moment(text.trim_matches('"'), &json.options) {
                    Some(ParsedTime {
                        has_time: false, ..
                    }) => Type::Date,
                    Some(_) => Type::Timestamp,
                    None => Type::Text,
                },
            )),
            _ => self.merge(Number::read(text, NumberMarks::PLAIN).map_or(
                Self::Plain(Type::Text),
                |number| {
                    let mut digits = DigitCounts::default();
                    digits.add(&number);
                    Self::Number(digits)
                },
            )),
        }
    }

    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Nothing) => {}
            (Self::Nothing, other) => *self = other,
            (Self::Number(digits), Self::Number(other)) => *digits = digits.merge(other),
            (Self::Plain(of), Self::Plain(other)) => *of = wider(of, &other).unwrap_or(Type::Text),
            (Self::List(inner), Self::List(other)) | (Self::Map(inner), Self::Map(other)) => {
                inner.merge(*other)
            }
            (Self::Map(values), Self::Object(objects)) => values.merge(objects.into_values()),
            (Self::Object(objects), Self::Map(mut values)) => {
                values.merge(std::mem::take(objects).into_values());
                *self = Self::Map(values);
            }
            (Self::Object(objects), Self::Object(other)) => {
                objects.merge(*other);
                self.limit_fields();
            }
            _ => *self = Self::Plain(Type::Text),
        }
    }

    fn limit_fields(&mut self) {
        if let Self::Object(objects) = self
            && objects.keys.len() > MAX_FIELDS
        {
            *self = Self::Map(std::mem::take(objects).into_values().into());
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Object(_) | Self::Map(_))
    }

    /// An object may lack keys, and may gain some. With only new ones, as ids are, nothing would be
    /// left of it.
    pub fn fits(&self, planned: &Type) -> bool {
        match (self, planned) {
            (_, Type::Text) => true,
            (Self::List(inner), Type::List(planned))
            | (Self::Map(inner), Type::Map(_, planned)) => inner.fits(planned),
            (Self::Object(objects), Type::Map(_, planned)) => {
                objects.values().all(|seen| seen.fits(planned))
            }
            (Self::Object(objects), Type::Struct(planned)) => {
                let mut shared = planned
                    .iter()
                    .filter_map(|field| Some((objects.get(&field.name)?, field)))
                    .peekable();
                (shared.peek().is_some() || objects.keys.is_empty())
                    && shared.all(|(seen, field)| seen.fits(&field.of))
            }
            (Self::Map(values), Type::Struct(planned)) => {
                planned.iter().all(|field| values.fits(&field.of))
            }
            _ => {
                !self.is_nested()
                    && self
                        .narrowest(None)
                        .is_ok_and(|found| holds(planned, &found))
            }
        }
    }

    /// Objects stay what they were `applied` as, a struct or a map, while they can.
    pub fn narrowest(&self, applied: Option<&Type>) -> Result<Type> {
        Ok(match (self, applied) {
            (Self::Nothing, _) => Type::Unknown,
            (Self::Number(digits), _) => digits.narrowest(),
            (Self::Plain(of), _) => of.clone(),
            (Self::List(item), Some(Type::List(applied))) => {
                Type::List(item.narrowest(Some(applied))?.into())
            }
            (Self::List(item), _) => Type::List(item.narrowest(None)?.into()),
            (Self::Map(values), _) => values.map_of_these(applied)?,
            (Self::Object(objects), _)
                if objects.keys.is_empty() && !matches!(applied, Some(Type::Map(..))) =>
            {
                Type::Text
            }
            (Self::Object(objects), Some(Type::Struct(fields)))
                if objects.are_among(fields) || !objects.are_maps() =>
            {
                Type::Struct(objects.columns(fields)?)
            }
            (Self::Object(objects), _)
                if objects.are_maps() || matches!(applied, Some(Type::Map(..))) =>
            {
                objects.clone().into_values().map_of_these(applied)?
            }
            (Self::Object(objects), _) => Type::Struct(objects.columns(&[])?),
        })
    }

    fn map_of_these(&self, applied: Option<&Type>) -> Result<Type> {
        let applied = if let Some(Type::Map(_, values)) = applied {
            Some(values.as_ref())
        } else {
            None
        };
        let found = self.narrowest(applied)?;
        let values = applied
            .filter(|applied| holds(applied, &found))
            .cloned()
            .unwrap_or(found);
        Ok(Type::Map(Type::Text.into(), values.into()))
    }

    /// What JSON calls the values. Mixed ones count as strings.
    fn kind(&self) -> Option<&'static str> {
        Some(match self {
            Self::Nothing => return None,
            Self::Number(_) => "number",
            Self::Plain(Type::Boolean) => "boolean",
            Self::Plain(_) => "string",
            Self::List(_) => "array",
            Self::Object(_) | Self::Map(_) => "object",
        })
    }
}

impl InferredObject {
    fn add(&mut self, object: &RawValue, json: &JsonFile, depth: usize) {
        self.count += 1;
        for (name, value) in fields(object) {
            let lower = folded(&name);
            let index = self.keys.get_index_of(lower.as_ref()).unwrap_or_else(|| {
                let key = InferredField {
                    name: name.clone(),
                    seen: InferredType::Nothing,
                    last_object: 0,
                };
                self.keys.insert_full(lower.into_owned(), key).0
            });
            let key = &mut self.keys[index];
            if key.last_object != self.count {
                key.last_object = self.count;
                self.members += 1;
            } else if self.clash.is_none() {
                self.clash = Some(clash(object, &name, json));
            }
            key.seen.add(value, json, depth);
        }
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.members += other.members;
        self.clash = self.clash.take().or(other.clash);
        for (lower, key) in other.keys {
            match self.keys.get_mut(&lower) {
                Some(known) => known.seen.merge(key.seen),
                None => {
                    self.keys.insert(lower, key);
                }
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&InferredType> {
        self.keys.get(folded(name).as_ref()).map(|key| &key.seen)
    }

    fn values(&self) -> impl Iterator<Item = &InferredType> {
        self.keys.values().map(|key| &key.seen)
    }

    fn into_values(self) -> InferredType {
        let mut values = InferredType::Nothing;
        for key in self.keys.into_values() {
            values.merge(key.seen);
        }
        values
    }

    fn is_sparse(&self) -> bool {
        self.members * SPARSE < self.count.saturating_mul(self.keys.len())
    }

    /// Whether the keys are data, as ids are, and not the names of fields.
    fn are_maps(&self) -> bool {
        let mut kinds = self.values().filter_map(InferredType::kind);
        let first = kinds.next();
        let are_alike = kinds.all(|kind| Some(kind) == first);
        let are_many = self.keys.len() >= MANY_KEYS;
        if are_alike {
            are_many || self.is_sparse()
        } else {
            are_many && self.is_sparse()
        }
    }

    /// The same for whole records, where many plain values under the same keys each time are a wide
    /// table.
    pub fn are_keyed_records(&self, applied: &[Column]) -> bool {
        let is_table =
            self.count > 1 && !self.is_sparse() && !self.values().any(InferredType::is_nested);
        let were_columns =
            !applied.is_empty() && (self.keys.len() < MANY_KEYS || self.are_among(applied));
        self.are_maps() && !is_table && !were_columns
    }

    fn are_among(&self, fields: &[Column]) -> bool {
        fields
            .iter()
            .filter(|field| self.get(&field.name).is_some())
            .count()
            == self.keys.len()
    }

    pub fn columns(&self, applied: &[Column]) -> Result<Vec<Column>> {
        if let Some(clash) = &self.clash {
            return Err(clash.clone());
        }
        let applied: HashMap<_, _> = applied
            .iter()
            .map(|field| (folded(&field.name), &field.of))
            .collect();
        let column = |(lower, key): (&String, &InferredField)| {
            Ok(Column::new(
                &key.name,
                key.seen.narrowest(applied.get(lower.as_str()).copied())?,
            ))
        };
        self.keys.iter().map(column).collect()
    }
}

fn clash(object: &RawValue, key: &str, json: &JsonFile) -> Error {
    let first = fields(object)
        .into_keys()
        .find(|other| other.eq_ignore_ascii_case(key))
        .unwrap_or_default();
    let error = Error::invalid(format!(
        "the keys `{first}` and `{key}` differ only in case, so they would be one column"
    ));
    json.file.error_at(
        0,
        error.hint("rename one, or list the keys to read, as in columns = {'id': 'BIGINT'}"),
    )
}
