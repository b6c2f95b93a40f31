//! DuckDB's JSON paths, such as `$.items[0].name` and `/items/0/name`.

use datafusion::common::Result;

use super::{JsonNode, JsonStyle, item_index, open};
use crate::functions::cast::cursor::TextCursor;
use crate::functions::kernel::failure;

pub(super) enum PathStep<'p> {
    Key(&'p str),
    Index(i64),
    /// A part of a JSON pointer, which is a key or an index.
    Either(&'p str),
    /// Each member of an object, or each item of an array.
    Each,
    EachMember,
    EachItem,
    /// The value and all that is inside it, level by level.
    Descend,
}

/// DuckDB's `$.key[0]`, `/key/0`, or a bare key.
fn steps(path: &str) -> Option<Vec<PathStep<'_>>> {
    if let Some(pointer) = path.strip_prefix('/') {
        return Some(pointer.split('/').map(PathStep::Either).collect());
    }
    let Some(rest) = path.strip_prefix('$') else {
        return Some(if path.is_empty() {
            Vec::new()
        } else {
            vec![PathStep::Key(path)]
        });
    };
    let mut cursor = TextCursor::new(rest);
    let mut steps = Vec::new();
    while !cursor.rest.is_empty() {
        let (step, rest) = if cursor.eat(".**") {
            steps.push(PathStep::Descend);
            if !cursor.rest.is_empty() {
                continue;
            }
            (PathStep::Each, cursor.rest)
        } else if cursor.rest.starts_with("..") {
            (
                PathStep::Descend,
                &cursor.rest[if cursor.rest[2..].starts_with('[') {
                    2
                } else {
                    1
                }..],
            )
        } else if cursor.eat("[*]") {
            (PathStep::EachItem, cursor.rest)
        } else if cursor.eat(".*") {
            (PathStep::EachMember, cursor.rest)
        } else if cursor.eat(".\"") {
            cursor
                .rest
                .split_once('"')
                .map(|(key, rest)| (PathStep::Key(key), rest))?
        } else if cursor.eat(".") {
            let (key, rest) = cursor
                .rest
                .split_at(cursor.rest.find(['.', '[']).unwrap_or(cursor.rest.len()));
            if key.is_empty() || key == "*" {
                return None;
            }
            (PathStep::Key(key), rest)
        } else {
            let (index, rest) = cursor.rest.strip_prefix('[')?.split_once(']')?;
            (
                PathStep::Index(index.trim_start_matches('#').parse().ok()?),
                rest,
            )
        };
        steps.push(step);
        cursor.rest = rest;
    }
    Some(steps)
}

pub fn has_wildcard(path: &str) -> bool {
    steps(path).is_some_and(|steps| {
        steps.iter().any(|step| {
            matches!(
                step,
                PathStep::Each | PathStep::EachMember | PathStep::EachItem | PathStep::Descend
            )
        })
    })
}

/// The parts of the document that the steps lead to.
pub(super) fn follow<'a>(json: &'a str, steps: &[PathStep]) -> Result<Vec<&'a str>> {
    let mut found = vec![json];
    for step in steps {
        if matches!(step, PathStep::Descend) {
            let mut level = found.clone();
            while !level.is_empty() {
                level = level
                    .iter()
                    .map(|json| follow(json, &[PathStep::Each]))
                    .collect::<Result<Vec<_>>>()?
                    .concat();
                found.extend(&level);
            }
            continue;
        }
        let item =
            |items: Vec<&'a str>, index: Option<i64>| Some(items[item_index(items.len(), index?)?]);
        for json in std::mem::take(&mut found) {
            match (open(json)?, step) {
                (JsonNode::Object(members), PathStep::Key(key) | PathStep::Either(key)) => found
                    .extend(
                        members
                            .iter()
                            .find(|member| member.0 == *key)
                            .map(|member| member.1),
                    ),
                (JsonNode::Object(members), PathStep::Each | PathStep::EachMember) => {
                    found.extend(members.iter().map(|member| member.1))
                }
                (JsonNode::Array(items), PathStep::Index(index)) => {
                    found.extend(item(items, Some(*index)))
                }
                (JsonNode::Array(items), PathStep::Either(index)) => {
                    found.extend(item(items, index.parse().ok().filter(|index| *index >= 0)))
                }
                (JsonNode::Array(items), PathStep::Each | PathStep::EachItem) => {
                    found.extend(items)
                }
                _ => {}
            }
        }
    }
    Ok(found)
}

pub(super) fn extract(json: &str, path: &str) -> Result<Vec<String>> {
    let steps = steps(path).ok_or_else(|| failure(format!("cannot use the JSON path '{path}'")))?;
    follow(json, &steps)?
        .into_iter()
        .map(|found| JsonStyle::Compact.write(found))
        .collect()
}

pub(super) fn extract_one(json: &str, path: &str) -> Result<Option<String>> {
    if (path.contains('*') || path.contains("..")) && has_wildcard(path) {
        return Err(failure("a JSON path with a wildcard must be a constant"));
    }
    Ok(extract(json, path)?.pop())
}
