//! PostgreSQL's JSON operators and functions. JSONB is text in its normal form, so its parts are
//! normal too.

use datafusion::common::Result;

use super::{JsonNode, JsonStyle, item_index, open, unquoted};
use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};

type Path<'p> = Vec<Option<&'p str>>;

/// Of two members with one key, the last counts.
fn member<'a>(json: &'a str, key: &str) -> Result<Option<&'a str>> {
    let JsonNode::Object(members) = open(json)? else {
        return Ok(None);
    };
    Ok(members
        .iter()
        .rfind(|member| member.0 == key)
        .map(|member| member.1))
}

fn item(json: &str, index: i64) -> Result<Option<&str>> {
    let JsonNode::Array(items) = open(json)? else {
        return Ok(None);
    };
    Ok(item_index(items.len(), index).map(|index| items[index]))
}

fn descend<'a>(json: &'a str, path: &Path) -> Result<Option<&'a str>> {
    let mut current = json;
    for step in path {
        let Some(step) = step else { return Ok(None) };
        let next = if current.trim_start().starts_with('[') {
            let Ok(index) = step.parse() else {
                return Ok(None);
            };
            item(current, index)?
        } else {
            member(current, step)?
        };
        let Some(next) = next else { return Ok(None) };
        current = next;
    }
    Ok(Some(current))
}

fn items(json: &str) -> Result<Vec<&str>> {
    if let JsonNode::Array(items) = open(json)? {
        Ok(items)
    } else {
        Err(failure(format!("the JSON value {json} is not an array")))
    }
}

fn members(json: &str) -> Result<Vec<(String, &str)>> {
    if let JsonNode::Object(members) = open(json)? {
        Ok(members)
    } else {
        Err(failure(format!("the JSON value {json} is not an object")))
    }
}

#[recursive::recursive]
pub fn contains(json: &str, wanted: &str) -> Result<bool> {
    match (open(json)?, open(wanted)?) {
        (JsonNode::Object(members), JsonNode::Object(wanted)) => {
            for (key, value) in &wanted {
                let values = members
                    .iter()
                    .filter(|(other, _)| other == key)
                    .map(|(_, value)| *value);
                if !any_contains(values, value)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (JsonNode::Array(items), JsonNode::Array(wanted)) => {
            for value in wanted {
                if !any_contains(items.iter().copied(), value)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (JsonNode::Text(text), JsonNode::Text(wanted)) => Ok(text == wanted),
        (JsonNode::Word(word), JsonNode::Word(wanted)) => Ok(word == wanted
            || word.contains('.') != wanted.contains('.')
                && word
                    .parse::<f64>()
                    .is_ok_and(|number| wanted.parse() == Ok(number))),
        _ => Ok(false),
    }
}

fn any_contains<'a>(parts: impl Iterator<Item = &'a str>, wanted: &str) -> Result<bool> {
    for part in parts {
        if contains(part, wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A key of an object, or a string in an array.
fn has_key(json: &str, key: &str) -> Result<bool> {
    Ok(match open(json)? {
        JsonNode::Object(members) => members.iter().any(|member| member.0 == key),
        JsonNode::Array(items) => items.contains(&&*super::quote(key)),
        JsonNode::Text(text) => text == key,
        JsonNode::Word(_) => false,
    })
}

fn concatenate(left: &str, right: &str) -> Result<String> {
    if let (JsonNode::Object(left), JsonNode::Object(right)) = (open(left)?, open(right)?) {
        return JsonStyle::Normal.write(&JsonStyle::Normal.object([left, right].concat()));
    }
    // A side that is no array counts as an array of itself.
    let sides = [left, right].map(|side| items(side).unwrap_or_else(|_| vec![side]));
    JsonStyle::Normal.write(&JsonStyle::Normal.array(&sides.concat()))
}

fn delete(json: &str, keys: &Path) -> Result<String> {
    Ok(match open(json)? {
        JsonNode::Object(members) => JsonStyle::Normal.object(
            members
                .into_iter()
                .filter(|member| !keys.contains(&Some(&member.0)))
                .collect(),
        ),
        _ => {
            let quoted: Vec<String> = keys.iter().flatten().map(|key| super::quote(key)).collect();
            JsonStyle::Normal.array(
                &items(json)?
                    .into_iter()
                    .filter(|item| !quoted.iter().any(|key| key == item))
                    .collect::<Vec<_>>(),
            )
        }
    })
}

/// Puts `value` at `path`, or removes what is there.
#[recursive::recursive]
fn set(json: &str, path: &[Option<&str>], value: Option<&str>, create: bool) -> Result<String> {
    let Some((Some(step), rest)) = path.split_first() else {
        return Ok(json.to_owned());
    };
    let changed = |old: Option<&str>| match old {
        Some(old) if !rest.is_empty() => set(old, rest, value, create).map(Some),
        _ if old.is_some() || create && rest.is_empty() => value
            .map(|value| JsonStyle::Normal.write(value))
            .transpose(),
        _ => Ok(None),
    };
    Ok(match open(json)? {
        JsonNode::Object(members) => {
            let new = changed(member(json, step)?)?.map(|value| ((*step).to_owned(), value));
            let others = members
                .into_iter()
                .filter(|member| member.0 != *step)
                .map(|(key, value)| (key, value.to_owned()));
            JsonStyle::Normal.object(others.chain(new).collect())
        }
        JsonNode::Array(mut items) => {
            let index: i64 = step
                .parse()
                .map_err(|_| failure(format!("'{step}' is no position in a JSON array")))?;
            let found = item_index(items.len(), index);
            let new = changed(found.map(|index| items.remove(index)))?;
            let at = found.unwrap_or(if index < 0 { 0 } else { items.len() });
            items.splice(at..at, new.as_deref());
            JsonStyle::Normal.array(&items)
        }
        _ => json.to_owned(),
    })
}

#[recursive::recursive]
fn strip_nulls(json: &str, style: JsonStyle) -> Result<String> {
    Ok(match open(json)? {
        JsonNode::Object(members) => {
            let kept = members.into_iter().filter(|member| member.1 != "null");
            style.object(
                kept.map(|(key, value)| Ok((key, strip_nulls(value, style)?)))
                    .collect::<Result<_>>()?,
            )
        }
        JsonNode::Array(items) => style.array(
            &items
                .into_iter()
                .map(|item| strip_nulls(item, style))
                .collect::<Result<Vec<_>>>()?,
        ),
        _ => json.to_owned(),
    })
}

#[recursive::recursive]
fn pretty(json: &str) -> Result<String> {
    let (parts, brackets): (Result<Vec<String>>, _) = match open(json)? {
        JsonNode::Object(members) => (
            members
                .iter()
                .map(|(key, value)| Ok(format!("{}: {}", super::quote(key), pretty(value)?)))
                .collect(),
            ["{", "}"],
        ),
        JsonNode::Array(items) => (items.into_iter().map(pretty).collect(), ["[", "]"]),
        _ => return Ok(json.to_owned()),
    };
    let lines: Vec<String> = parts?
        .iter()
        .map(|part| format!("\n{part}").replace('\n', "\n    "))
        .collect();
    Ok(format!(
        "{}{}\n{}",
        brackets[0],
        lines.join(","),
        brackets[1]
    ))
}

fn type_of(json: &str) -> Result<&'static str> {
    Ok(match open(json)? {
        JsonNode::Object(_) => "object",
        JsonNode::Array(_) => "array",
        JsonNode::Text(_) => "string",
        JsonNode::Word("null") => "null",
        JsonNode::Word("true" | "false") => "boolean",
        JsonNode::Word(_) => "number",
    })
}

fn count_keys(json: &str, keys: &Path) -> Result<usize> {
    keys.iter()
        .flatten()
        .try_fold(0, |count, key| Ok(count + usize::from(has_key(json, key)?)))
}

pub fn overloads() -> Vec<Overload> {
    let all = [
        scalar!("as jsonb", |json: &str| -> String {
            JsonStyle::Normal.write(json)?
        }),
        scalar!("->", |json: &str, key: &str| -> Option<&str> {
            member(json, key)?
        }),
        scalar!("->", |json: &str, index: i64| -> Option<&str> {
            item(json, index)?
        }),
        scalar!("#>", |json: &str, path: Path| -> Option<&str> {
            descend(json, &path)?
        }),
        scalar!("?, jsonb_exists", |json: &str, key: &str| -> bool {
            has_key(json, key)?
        }),
        scalar!("?|", |json: &str, keys: Path| -> bool {
            count_keys(json, &keys)? > 0
        }),
        scalar!("?&", |json: &str, keys: Path| -> bool {
            count_keys(json, &keys)? == keys.iter().flatten().count()
        }),
        scalar!("#-", |json: &str, path: Path| -> String {
            set(json, &path, None, false)?
        }),
        scalar!("jsonb_contains", |json: &str, wanted: &str| -> bool {
            // An array also contains each of its scalars, though only at the top.
            contains(json, wanted)?
                || !wanted.trim_start().starts_with(['[', '{'])
                    && contains(json, &format!("[{wanted}]"))?
        }),
        scalar!("jsonb_concat", |left: &str, right: &str| -> String {
            concatenate(left, right)?
        }),
        scalar!("jsonb_delete", |json: &str, key: &str| -> String {
            delete(json, &vec![Some(key)])?
        }),
        scalar!("jsonb_delete", |json: &str, keys: Path| -> String {
            delete(json, &keys)?
        }),
        scalar!("jsonb_delete", |json: &str, index: i64| -> String {
            items(json).and_then(|_| set(json, &[Some(&index.to_string())], None, false))?
        }),
        scalar!("jsonb_set", |json: &str,
                              path: Path,
                              value: &str|
         -> String {
            set(&JsonStyle::Normal.write(json)?, &path, Some(value), true)?
        }),
        scalar!("jsonb_set", |json: &str,
                              path: Path,
                              value: &str,
                              create: bool|
         -> String {
            set(&JsonStyle::Normal.write(json)?, &path, Some(value), create)?
        }),
        scalar!("jsonb_pretty", |json: &str| -> String {
            pretty(&JsonStyle::Normal.write(json)?)?
        }),
        scalar!("json_strip_nulls", |json: &str| -> String {
            strip_nulls(json, JsonStyle::Compact)?
        }),
        scalar!("jsonb_strip_nulls", |json: &str| -> String {
            strip_nulls(json, JsonStyle::Normal)?
        }),
        scalar!("json_typeof, jsonb_typeof", |json: &str| -> &str {
            type_of(json)?
        }),
        scalar!(
            "json_array_length, jsonb_array_length",
            |json: &str| -> i64 { items(json)?.len() as i64 }
        ),
        scalar!("json elements", |json: &str| -> Vec<&str> { items(json)? }),
        scalar!("json elements_text", |json: &str| -> Vec<Option<String>> {
            items(json)?
                .into_iter()
                .map(unquoted)
                .collect::<Result<_>>()?
        }),
        scalar!("json keys", |json: &str| -> Vec<String> {
            members(json)?.into_iter().map(|member| member.0).collect()
        }),
        scalar!("json values", |json: &str| -> Vec<&str> {
            members(json)?.into_iter().map(|member| member.1).collect()
        }),
    ];
    all.map(Overload::postgres).into()
}
