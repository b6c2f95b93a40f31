//! `$1` and its like. A value is always bound as a text literal, under a cast if the client gave it
//! a type.

use pgwire::api::portal::{Format, Portal};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::Dialect;
use crate::engine::{WIRE_TYPES, WireType, text_of_binary, wire_type, wire_type_name};
use crate::error::{Error, Result};
use crate::serving::PgCatalog;
use crate::sql::{Parameters, replace_placeholders, spell, tokenize};

/// What the protocol can count.
const MAX_PARAMETERS: usize = u16::MAX as usize;
/// They may stand between a column and the parameter that is compared with it.
const COMPARING: &str = "= <> < > <= >= ( , in not between and any all";

/// A value as text, with the type that it is to have.
pub type BoundValue = (Option<String>, Option<WireType>);

/// The client's own types, and for the rest what the SQL around each suggests, else text.
pub fn types(
    sql: &str,
    declared: &[Option<WireType>],
    catalog: &PgCatalog,
) -> Result<Vec<WireType>> {
    let tokens = tokenize(sql, Dialect::Postgres.syntax())?;
    let mut types = declared.to_vec();
    for (position, token) in tokens.iter().enumerate() {
        let Some(number) = number(token) else {
            continue;
        };
        types.resize(types.len().max(number), None);
        if types[number - 1].is_none() {
            types[number - 1] =
                by_cast(&tokens[position + 1..]).or_else(|| by_use(&tokens[..position], catalog));
        }
    }
    Ok(types
        .into_iter()
        .map(|known| known.unwrap_or(WireType::TEXT))
        .collect())
}

fn number(token: &TokenWithSpan) -> Option<usize> {
    let Token::Placeholder(name) = &token.token else {
        return None;
    };
    name.strip_prefix('$')?
        .parse()
        .ok()
        .filter(|number| (1..=MAX_PARAMETERS).contains(number))
}

fn by_cast(after: &[TokenWithSpan]) -> Option<WireType> {
    let words: Vec<String> = after
        .iter()
        .take(6)
        .map(|token| spell(&token.token))
        .collect();
    let [cast, name, rest @ ..] = &words[..] else {
        return None;
    };
    let name = match (name.as_str(), rest.first().map(String::as_str)) {
        _ if cast != "::" && cast != "as" => return None,
        ("oid", Some("[")) => return Some(WireType::OID_ARRAY),
        ("int", _) => "integer",
        ("decimal", _) => "numeric",
        ("varchar", _) => "text",
        ("float" | "double", _) => "float8",
        ("timestamp", Some("with")) => "timestamptz",
        (name, _) => name,
    };
    let (one, array, _) = WIRE_TYPES
        .into_iter()
        .find(|(wire, _, spelled)| [wire.name(), spelled].contains(&name))?;
    Some(if rest.first().is_some_and(|next| next == "[") {
        array
    } else {
        one
    })
}

fn by_use(before: &[TokenWithSpan], catalog: &PgCatalog) -> Option<WireType> {
    let mut earlier = before
        .iter()
        .enumerate()
        .rev()
        .take(200)
        .filter(|(_, token)| number(token).is_none());
    let mut is_list = false;
    let (last, _) = earlier.find(|(_, token)| {
        let word = spell(&token.token);
        is_list |= word == "any" || word == "all";
        !COMPARING.split(' ').any(|known| known == word)
    })?;
    let words: Vec<String> = before[last.saturating_sub(3)..=last]
        .iter()
        .map(|token| spell(&token.token))
        .collect();
    let types: Vec<WireType> = match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [.., "limit" | "offset"] | ["count", "(", _, ")"] => vec![WireType::INT8],
        [.., "::", _] => Vec::from_iter(by_cast(&before[last - 1..=last])),
        words => catalog
            .types_of(words.last()?.trim_matches('"'))
            .into_iter()
            .map(wire_type)
            .collect(),
    };
    let only = types
        .first()
        .filter(|first| types.iter().all(|other| other == *first))?;
    let (one, array, _) = WIRE_TYPES.into_iter().find(|(one, ..)| one == only)?;
    Some(if is_list { array } else { one })
}

/// A text with no type of the client's stays untyped, as in PostgreSQL. `types` is needed only to
/// read binary values.
pub fn values<S: Clone>(portal: &Portal<S>, types: &[WireType]) -> Result<Vec<BoundValue>> {
    let has_formats =
        !matches!(&portal.parameter_format, Format::Individual(all) if all.len() != types.len());
    if portal.parameters.len() != types.len() || !has_formats {
        return Err(Error::invalid(format!(
            "the query takes {} parameters, not {}",
            types.len(),
            portal.parameters.len()
        )));
    }
    let value = |(index, (bytes, wire)): (usize, (&Option<bytes::Bytes>, &WireType))| {
        let is_binary = portal.parameter_format.is_binary(index);
        let text = bytes
            .as_ref()
            .map(|bytes| text_of_binary(bytes, if is_binary { wire } else { &WireType::TEXT }));
        let declared = portal
            .statement
            .parameter_types
            .get(index)
            .cloned()
            .flatten();
        let text = text.transpose()?.map(|text| {
            if *wire == WireType::UUID {
                with_dashes(text)
            } else {
                text
            }
        });
        Ok((
            text,
            if is_binary {
                Some(wire.clone())
            } else {
                declared
            },
        ))
    };
    portal
        .parameters
        .iter()
        .zip(types)
        .enumerate()
        .map(value)
        .collect()
}

/// A UUID is text here, so it needs its one spelling.
fn with_dashes(uuid: String) -> String {
    let parts =
        [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| uuid.get(part).unwrap_or_default());
    if parts.concat() == uuid && uuid.len() == 32 {
        parts.join("-")
    } else {
        uuid
    }
    .to_lowercase()
}

pub fn bind(sql: &str, values: &[BoundValue]) -> Result<(String, Parameters)> {
    let sql = replace_placeholders(sql, Dialect::Postgres.syntax(), |name| {
        let value = name
            .parse::<usize>()
            .ok()
            .and_then(|number| values.get(number.checked_sub(1)?));
        let (text, wire) = value.ok_or_else(|| {
            Error::invalid(format!("there is no value for the parameter ${name}"))
        })?;
        let of = match wire.as_ref().filter(|wire| **wire != WireType::TEXT) {
            Some(&WireType::OID) => Some("bigint".to_owned()),
            Some(&WireType::NUMERIC) => Some(numeric_type(text.as_deref().unwrap_or_default())),
            wire => wire.and_then(wire_type_name),
        };
        Ok(of.map(|of| format!("CAST(${name} AS {of})")))
    })?;
    Ok((
        sql,
        values
            .iter()
            .zip(1..)
            .map(|((text, _), number): (_, u32)| (number.to_string(), text.clone().into()))
            .collect(),
    ))
}

/// A bare `numeric` has a fixed scale here, which would round some values and overflow with others.
fn numeric_type(text: &str) -> String {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits
        .trim_start_matches(['-', '+', '0'])
        .split_once('.')
        .unwrap_or((digits.trim_start_matches(['-', '+', '0']), ""));
    let exponent = i64::from(exponent.parse::<i16>().unwrap_or(0));
    let scale = (fraction.len() as i64 - exponent).max(0);
    format!(
        "numeric({}, {scale})",
        ((whole.len() as i64 + exponent).max(0) + scale).max(1)
    )
}
