//! JSON, which is kept as text. A document is opened one level at a time, so numbers keep their
//! digits.
//!
//! This file reads and writes documents, and has DuckDB's functions. `jsonb.rs` has PostgreSQL's.

pub mod jsonb;
pub mod path;
pub mod structure;
pub mod to_json;

use datafusion::common::Result;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use self::path::{PathStep, extract, extract_one, follow};
use super::cast::{from_text, to_text};
use super::scalar::{Overload, scalar};
use super::types;
use crate::functions::kernel::cannot_convert;

/// The top level of a document, with the text of each part.
pub enum JsonNode<'a> {
    Object(Vec<(String, &'a str)>),
    Array(Vec<&'a str>),
    Text(String),
    /// A number, a boolean or null.
    Word(&'a str),
}

struct MembersVisitor;

impl<'a> Visitor<'a> for MembersVisitor {
    type Value = Vec<(String, &'a str)>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry::<String, &RawValue>().transpose())
            .map(|entry| entry.map(|(key, value)| (key, value.get())))
            .collect()
    }
}

/// Parses a document's top level.
pub fn open(json: &str) -> Result<JsonNode<'_>> {
    let node = match json.trim_start().bytes().next() {
        Some(b'{') => {
            let mut reader = serde_json::Deserializer::from_str(json);
            reader.deserialize_map(MembersVisitor).and_then(|members| {
                reader.end()?;
                Ok(JsonNode::Object(members))
            })
        }
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(json)
            .map(|items| JsonNode::Array(items.into_iter().map(RawValue::get).collect())),
        Some(b'"') => serde_json::from_str(json).map(JsonNode::Text),
        _ => serde_json::from_str::<&RawValue>(json).map(|word| JsonNode::Word(word.get())),
    };
    node.map_err(|error| {
        cannot_convert(format!(
            "cannot convert '{}' to JSON: {error}",
            super::text::strings::between(json, 0, 80)
        ))
    })
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// How a document is written out.
#[derive(Clone, Copy, PartialEq)]
pub enum JsonStyle {
    /// DuckDB's: no spaces, and fractions as doubles.
    Compact,
    /// PostgreSQL's JSONB: spaces, and each key once, the shortest first.
    Normal,
}

impl JsonStyle {
    #[recursive::recursive]
    pub fn write(self, json: &str) -> Result<String> {
        Ok(match open(json)? {
            JsonNode::Object(members) => {
                let members = members
                    .into_iter()
                    .map(|(key, value)| Ok((key, self.write(value)?)));
                self.object(members.collect::<Result<_>>()?)
            }
            JsonNode::Array(items) => self.array(
                &items
                    .into_iter()
                    .map(|item| self.write(item))
                    .collect::<Result<Vec<_>>>()?,
            ),
            JsonNode::Text(text) => quote(&text),
            JsonNode::Word(word) => self.number(word).unwrap_or_else(|| word.to_owned()),
        })
    }

    /// The number in this style. `None` if it stays as it is written.
    fn number(self, word: &str) -> Option<String> {
        if self == Self::Compact {
            return if word.contains(['.', 'e', 'E']) {
                word.parse().ok().map(double)
            } else {
                None
            };
        }
        let (digits, exponent) = word.split_once(['e', 'E'])?;
        let decimals = digits
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len() as i64);
        let scale = decimals.checked_sub(exponent.parse().ok()?)?.clamp(0, 38) as i8;
        let value = from_text::decimal(word, scale)?;
        if value.abs() < types::power_of_ten(38) {
            Some(to_text::decimal(value, scale))
        } else {
            None
        }
    }

    pub fn array<T: AsRef<str>>(self, items: &[T]) -> String {
        let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
        format!(
            "[{}]",
            items.join(if self == Self::Compact { "," } else { ", " })
        )
    }

    pub fn object<T: AsRef<str>>(self, mut members: Vec<(String, T)>) -> String {
        if self == Self::Normal {
            members.reverse();
            members.sort_by(|(left, _), (right, _)| (left.len(), left).cmp(&(right.len(), right)));
            members.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        let space = if self == Self::Compact { "" } else { " " };
        let members: Vec<String> = members
            .iter()
            .map(|(key, value)| format!("{}:{space}{}", quote(key), value.as_ref()))
            .collect();
        format!("{{{}}}", members.join(&format!(",{space}")))
    }
}

/// A double as DuckDB writes it in JSON.
pub fn double(value: f64) -> String {
    match value.abs() {
        size if size != 0.0 && !(1e-6..1e21).contains(&size) => format!("{value:e}"),
        _ => format!("{value}{}", if value.fract() == 0.0 { ".0" } else { "" }),
    }
}

/// A string without its quotes, NULL for null, and anything else as it is.
pub fn unquoted(json: &str) -> Result<Option<String>> {
    Ok(match json.trim() {
        "null" => None,
        quoted if quoted.starts_with('"') => {
            if let JsonNode::Text(text) = open(quoted)? {
                Some(text)
            } else {
                None
            }
        }
        other => Some(other.to_owned()),
    })
}

/// `unquoted`, for a cast to a number. A boolean is 1 or 0, and a fraction is a double, whose
/// halves round to even.
fn as_number(json: &str, is_whole: bool) -> Result<Option<String>> {
    Ok(match json.trim() {
        "true" => Some("1".to_owned()),
        "false" => Some("0".to_owned()),
        word if is_whole
            && word.contains('.')
            && let Ok(number) = word.parse::<f64>() =>
        {
            Some(number.round_ties_even().to_string())
        }
        other => unquoted(other)?,
    })
}

/// A negative index counts from the end.
pub fn item_index(length: usize, index: i64) -> Option<usize> {
    usize::try_from(if index < 0 {
        length as i64 + index
    } else {
        index
    })
    .ok()
    .filter(|index| *index < length)
}

pub fn type_of(json: &str) -> Result<&'static str> {
    Ok(match open(json)? {
        JsonNode::Object(_) => "OBJECT",
        JsonNode::Array(_) => "ARRAY",
        JsonNode::Text(_) => "VARCHAR",
        JsonNode::Word("null") => "NULL",
        JsonNode::Word("true" | "false") => "BOOLEAN",
        JsonNode::Word(number) if number.parse::<u64>().is_ok() => "UBIGINT",
        JsonNode::Word(number) if number.parse::<i64>().is_ok() => "BIGINT",
        JsonNode::Word(_) => "DOUBLE",
    })
}

/// RFC 7396.
#[recursive::recursive]
fn merge_patch(target: &str, patch: &str) -> Result<String> {
    let JsonNode::Object(changes) = open(patch)? else {
        return JsonStyle::Compact.write(patch);
    };
    let members = if let JsonNode::Object(members) = open(target)? {
        members
    } else {
        Vec::new()
    };
    let kept = members
        .iter()
        .filter(|member| changes.iter().all(|change| change.0 != member.0));
    let mut merged = kept
        .map(|(key, value)| Ok((key.clone(), JsonStyle::Compact.write(value)?)))
        .collect::<Result<Vec<_>>>()?;
    for (key, change) in changes.into_iter().filter(|change| change.1 != "null") {
        let old = members
            .iter()
            .find(|member| member.0 == key)
            .map_or("null", |member| member.1);
        merged.push((key, merge_patch(old, change)?));
    }
    Ok(JsonStyle::Compact.object(merged))
}

/// Whether `json` or any part of it holds `wanted`.
#[recursive::recursive]
fn contains_anywhere(json: &str, wanted: &str) -> Result<bool> {
    let mut found = self::jsonb::contains(json, wanted)?;
    for part in follow(json, &[PathStep::Each])? {
        found = found || contains_anywhere(part, wanted)?;
    }
    Ok(found)
}

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("as json", |json: &str| -> &str {
            open(json).map(|_| json)?
        }),
        scalar!("try as json", |json: &str| -> Option<&str> {
            open(json).ok().map(|_| json)
        }),
        scalar!("json as text", |json: &str| -> Option<String> {
            unquoted(json)?
        }),
        scalar!("json as number", |json: &str| -> Option<String> {
            as_number(json, false)?
        }),
        scalar!("json as integer", |json: &str| -> Option<String> {
            as_number(json, true)?
        }),
        scalar!("json items", |json: &str| -> Option<Vec<&str>> {
            if let JsonNode::Array(items) = open(json)? {
                Some(items)
            } else {
                None
            }
        }),
        scalar!("json", |json: &str| -> String {
            JsonStyle::Compact.write(json)?
        })
        .duckdb(),
        scalar!("json_valid", |json: &str| -> bool { open(json).is_ok() }).duckdb(),
        scalar!("json_extract", |json: &str, path: &str| -> Option<String> {
            extract_one(json, path)?
        })
        .duckdb(),
        scalar!("json_extract", |json: &str, index: i64| -> Option<String> {
            extract_one(json, &format!("$[{index}]"))?
        })
        .duckdb(),
        scalar!("json extract all", |json: &str,
                                     path: &str|
         -> Vec<String> {
            extract(json, path)?
        })
        .duckdb(),
        scalar!("json each value", |json: &str| -> Vec<String> {
            follow(json, &[PathStep::Each])?
                .into_iter()
                .map(|part| JsonStyle::Compact.write(part))
                .collect::<Result<_>>()?
        })
        .duckdb(),
        scalar!("json each key", |json: &str| -> Vec<String> {
            match open(json)? {
                JsonNode::Object(members) => members.into_iter().map(|member| member.0).collect(),
                JsonNode::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
                _ => Vec::new(),
            }
        })
        .duckdb(),
        scalar!("json_type", |json: &str| -> &str { type_of(json)? }).duckdb(),
        scalar!("json_array_length", |json: &str| -> i64 {
            if let JsonNode::Array(items) = open(json)? {
                items.len() as i64
            } else {
                0
            }
        })
        .duckdb(),
        scalar!("json_keys", |json: &str| -> Vec<String> {
            if let JsonNode::Object(members) = open(json)? {
                members.into_iter().map(|member| member.0).collect()
            } else {
                Vec::new()
            }
        })
        .duckdb(),
        scalar!("json_merge_patch", |target: Option<&str>,
                                     patch: &str|
         -> String {
            merge_patch(target.unwrap_or("null"), patch)?
        })
        .duckdb(),
        scalar!("json_contains", |json: &str, wanted: &str| -> bool {
            contains_anywhere(json, wanted)?
        })
        .duckdb(),
    ]
}
