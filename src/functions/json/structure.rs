//! The type of a JSON document, as `json_structure` writes it and `from_json` reads it.

use datafusion::common::Result;
use indexmap::IndexMap;

use super::{JsonNode, JsonStyle, open, quote, type_of};
use crate::functions::scalar::{Overload, scalar};

/// What all of the documents have in common.
#[recursive::recursive]
fn structure(documents: &[&str]) -> Result<String> {
    let mut types = Vec::new();
    let mut items = Vec::new();
    let mut members = IndexMap::<String, Vec<&str>>::new();
    for document in documents {
        types.push(type_of(document)?);
        match open(document)? {
            JsonNode::Array(found) => items.extend(found),
            JsonNode::Object(found) => {
                for (key, value) in found {
                    members.entry(key).or_default().push(value);
                }
            }
            _ => {}
        }
    }
    types.retain(|ty| *ty != "NULL");
    types.sort_unstable();
    types.dedup();
    Ok(match types[..] {
        ["ARRAY"] => JsonStyle::Compact.array(&[structure(&items)?]),
        ["OBJECT"] if !members.is_empty() => JsonStyle::Compact.object(
            members
                .into_iter()
                .map(|(key, values)| Ok((key, structure(&values)?)))
                .collect::<Result<_>>()?,
        ),
        [] => quote("NULL"),
        [only] if only != "OBJECT" => quote(only),
        ["BIGINT", "UBIGINT"] => quote("HUGEINT"),
        _ if types
            .iter()
            .all(|ty| ["BIGINT", "UBIGINT", "DOUBLE"].contains(ty)) =>
        {
            quote("DOUBLE")
        }
        _ => quote("JSON"),
    })
}

#[recursive::recursive]
fn pretty(json: &str, depth: usize) -> Result<String> {
    let (brackets, parts): (_, Result<Vec<String>>) = match open(json)? {
        JsonNode::Array(items) if !items.is_empty() => (
            ['[', ']'],
            items.iter().map(|item| pretty(item, depth + 1)).collect(),
        ),
        JsonNode::Object(members) if !members.is_empty() => (
            ['{', '}'],
            members
                .iter()
                .map(|(key, value)| Ok(format!("{}: {}", quote(key), pretty(value, depth + 1)?)))
                .collect(),
        ),
        _ => return JsonStyle::Compact.write(json),
    };
    let outer = "    ".repeat(depth);
    let inner = "    ".repeat(depth + 1);
    Ok(format!(
        "{}\n{inner}{}\n{outer}{}",
        brackets[0],
        parts?.join(&format!(",\n{inner}")),
        brackets[1]
    ))
}

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("json_structure", |json: &str| -> String {
            structure(&[json])?
        })
        .duckdb(),
        scalar!(
            "json structure of all",
            |documents: Vec<Option<&str>>| -> String {
                structure(&documents.into_iter().flatten().collect::<Vec<_>>())?
            }
        ),
        scalar!("json_pretty", |json: &str| -> String { pretty(json, 0)? }).duckdb(),
    ]
}
