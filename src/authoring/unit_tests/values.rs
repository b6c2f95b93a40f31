//! When a value that a test expects equals one that a query gave, by the type of the query's
//! column.

use serde_json::Value;

use crate::engine::{cell_text, spelled_as};
use crate::model::{Column, Type, find_column};

const RELATIVE_TOLERANCE: f64 = 1e-5;
const ABSOLUTE_TOLERANCE: f64 = 1e-8;

/// The value as the engine spells one of this type. One that the type cannot hold stays as it is,
/// and so differs.
pub fn normalized(value: &Value, of: &Type) -> Value {
    match (value, of) {
        (Value::Array(items), Type::List(item)) => {
            items.iter().map(|value| normalized(value, item)).collect()
        }
        (Value::Object(given), Type::Struct(fields))
            if given.keys().all(|name| find_column(fields, name).is_some()) =>
        {
            let given = |field: &Column| {
                given
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(&field.name))
            };
            let value =
                |field| given(field).map_or(Value::Null, |(_, value)| normalized(value, &field.of));
            fields
                .iter()
                .map(|field| (&field.name, value(field)))
                .collect()
        }
        (Value::Object(entries), Type::Map(key, item)) => entries
            .iter()
            .map(|(name, value)| (spelled(name.clone(), key), normalized(value, item)))
            .collect(),
        (Value::String(text), Type::List(_) | Type::Struct(_) | Type::Map(..)) => {
            let parsed = crate::config::yaml::parse(text)
                .ok()
                .filter(|value| value.is_array() || value.is_object());
            parsed.map_or_else(|| value.clone(), |parsed| normalized(&parsed, of))
        }
        (Value::Array(_) | Value::Object(_), _) => value.clone(),
        _ => cell_text(value).map(|text| spelled(text, of)).into(),
    }
}

fn spelled(text: String, of: &Type) -> String {
    let cast = match of {
        Type::Text | Type::Unknown => None,
        Type::Date => spelled_as(&text, &Type::Timestamp).map_or_else(
            || spelled_as(&text, of),
            |time| time.strip_suffix(" 00:00:00").map(str::to_owned),
        ),
        // A cast rounds, and 1.4 must not pass for 1.
        Type::Int(_) | Type::UInt(_) | Type::Decimal(..) => {
            spelled_as(&text, of).filter(|cast| cast.parse::<f64>().ok() == text.parse().ok())
        }
        _ => spelled_as(&text, of),
    };
    cast.unwrap_or(text)
}

pub fn same(expected: &Value, actual: &Value, of: &Type) -> bool {
    match (expected, actual, of) {
        _ if expected == actual => true,
        (
            Value::String(want),
            Value::String(got),
            Type::Float | Type::Double | Type::Decimal(_, 1..),
        ) => want
            .parse::<f64>()
            .ok()
            .zip(got.parse::<f64>().ok())
            .is_some_and(|(want, got)| {
                got.is_finite()
                    && (want - got).abs() <= ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * got.abs()
            }),
        (Value::Null, Value::String(got), Type::Float | Type::Double) => {
            got.parse().is_ok_and(f64::is_nan)
        }
        (Value::Array(want), Value::Array(got), Type::List(item)) => {
            want.len() == got.len()
                && want
                    .iter()
                    .zip(got)
                    .all(|(want, got)| same(want, got, item))
        }
        (Value::Object(want), Value::Object(got), Type::Struct(_) | Type::Map(..)) => {
            let type_of = |name: &str| match of {
                Type::Struct(fields) => {
                    find_column(fields, name).map_or(of, |index| &fields[index].of)
                }
                Type::Map(_, item) => item,
                _ => of,
            };
            want.len() == got.len()
                && want.iter().all(|(name, want)| {
                    got.get(name)
                        .is_some_and(|got| same(want, got, type_of(name)))
                })
        }
        // JSON is text here.
        (Value::Array(_) | Value::Object(_), Value::String(got), Type::Text) => {
            serde_json::from_str::<Value>(got).is_ok_and(|got| got == *expected)
        }
        _ => false,
    }
}
