//! Compares the rows that a test expects with those that a query gave, by the types of the query's columns.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use crate::engine::{Grid, Sample, cell_text, spelled_as};
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};
use crate::name::ModelName;

const RELATIVE_TOLERANCE: f64 = 1e-5;
const ABSOLUTE_TOLERANCE: f64 = 1e-8;
/// Pairing a missing row with the unexpected one most like it looks at every pair.
const MOST_PAIRS: usize = 250_000;
/// Of a wider table, a diff of changed rows shows the first columns and those that differ.
const NARROW: usize = 6;

type Row = Vec<Value>;

pub enum Order {
    Any,
    /// Sorted by the columns at these positions. Rows that tie may come in any order.
    By(Vec<usize>),
    Exact,
}

#[derive(Serialize)]
pub struct Difference {
    /// `None` for the model's whole query.
    cte: Option<String>,
    columns: Vec<String>,
    missing: Vec<Row>,
    unexpected: Vec<Row>,
    changed: Vec<Change>,
    /// The rows are right, and `changed` has those that stand in another's place.
    wrong_order: bool,
}

#[derive(Serialize)]
struct Change {
    /// Among the expected rows, from 1.
    row: usize,
    expected: Row,
    actual: Row,
    #[serde(skip)]
    differs: Vec<bool>,
}

/// A column that `expected` lacks is NULL, or with `partial` is not looked at.
pub fn compare(
    cte: Option<String>,
    expected: &Grid,
    actual: &Grid,
    partial: bool,
    order: Order,
) -> Result<Option<Difference>> {
    let mut sources = vec![Vec::new(); actual.columns.len()];
    for (from, Column { name, .. }) in expected.columns.iter().enumerate() {
        let index = find_column(&actual.columns, name.trim_matches('"')).ok_or_else(|| {
            let names: Vec<&str> = actual.columns.iter().map(|column| column.name.as_str()).collect();
            Error::not_found(format!("the result has no column `{name}`"))
                .suggest(name, &names)
                .hint(format!("its columns are {}", names.join(", ")))
        })?;
        sources[index].push(from);
    }
    let is_compared = |index: &usize| !partial || expected.columns.is_empty() || !sources[*index].is_empty();
    let kept: Vec<usize> = (0..sources.len()).filter(is_compared).collect();
    let types: Vec<&Type> = kept.iter().map(|index| &actual.columns[*index].of).collect();
    let cell = |row: &Row, index: usize| {
        let given = sources[index].iter().map(|from| &row[*from]).find(|value| !value.is_null());
        given.map_or(Value::Null, |value| normal(value, &actual.columns[index].of))
    };
    let wanted: Vec<Row> = expected.rows.iter().map(|row| kept.iter().map(|at| cell(row, *at)).collect()).collect();
    let found: Vec<Row> = actual.rows.iter().map(|row| kept.iter().map(|at| row[*at].clone()).collect()).collect();
    let differs = |want: usize, got: usize| -> Vec<bool> {
        (0..kept.len()).map(|at| !same(&wanted[want][at], &found[got][at], types[at])).collect()
    };
    let change = |(want, got): (usize, usize)| Change {
        row: want + 1,
        expected: wanted[want].clone(),
        actual: found[got].clone(),
        differs: differs(want, got),
    };

    let (mut missing, mut unexpected) = unmatched(&wanted, &found);
    let is_near =
        |want: usize, got: usize| (0..kept.len()).all(|at| same(&wanted[want][at], &found[got][at], types[at]));
    missing.retain(|want| {
        unexpected.iter().position(|got| is_near(*want, *got)).map(|at| unexpected.remove(at)).is_none()
    });
    let wrong_order = missing.is_empty() && unexpected.is_empty();
    let mut pairs = Vec::new();
    if wrong_order {
        let keys = match order {
            Order::Any => return Ok(None),
            Order::By(keys) => keys.iter().map(|key| kept.iter().position(|index| index == key)).collect(),
            Order::Exact => None,
        };
        let keys: Vec<usize> = keys.unwrap_or_else(|| (0..kept.len()).collect());
        let is_misplaced = |row: &usize| keys.iter().any(|at| !same(&wanted[*row][*at], &found[*row][*at], types[*at]));
        pairs.extend((0..wanted.len()).filter(is_misplaced).map(|row| (row, row)));
        if pairs.is_empty() {
            return Ok(None);
        }
    } else if missing.len() * unexpected.len() <= MOST_PAIRS {
        let distance = |want, got| differs(want, got).into_iter().filter(|differs| *differs).count();
        let mut candidates: Vec<(usize, usize, usize)> =
            missing.iter().flat_map(|want| unexpected.iter().map(|got| (distance(*want, *got), *want, *got))).collect();
        candidates.sort_unstable();
        for (_, want, got) in candidates.into_iter().take_while(|(distance, ..)| distance * 2 <= kept.len()) {
            if let (Ok(left), Ok(right)) = (missing.binary_search(&want), unexpected.binary_search(&got)) {
                pairs.push((missing.remove(left), unexpected.remove(right)));
            }
        }
        pairs.sort_unstable();
    }
    Ok(Some(Difference {
        cte,
        columns: kept.iter().map(|index| actual.columns[*index].name.clone()).collect(),
        missing: missing.into_iter().map(|row| wanted[row].clone()).collect(),
        unexpected: unexpected.into_iter().map(|row| found[row].clone()).collect(),
        changed: pairs.into_iter().map(change).collect(),
        wrong_order,
    }))
}

/// The positions, on each side and in order, of the rows that have no exact twin on the other.
fn unmatched(wanted: &[Row], found: &[Row]) -> (Vec<usize>, Vec<usize>) {
    let mut spare: HashMap<&Row, Vec<usize>> = HashMap::new();
    for (index, row) in found.iter().enumerate() {
        spare.entry(row).or_default().push(index);
    }
    let missing = (0..wanted.len()).filter(|index| spare.get_mut(&wanted[*index]).and_then(Vec::pop).is_none());
    let missing = missing.collect();
    let mut unexpected = spare.into_values().flatten().collect::<Vec<_>>();
    unexpected.sort_unstable();
    (missing, unexpected)
}

/// The value as the engine spells one of this type. One that the type cannot hold stays as it is, and so differs.
fn normal(value: &Value, of: &Type) -> Value {
    match (value, of) {
        (Value::Array(items), Type::List(item)) => items.iter().map(|value| normal(value, item)).collect(),
        (Value::Object(given), Type::Struct(fields))
            if given.keys().all(|name| find_column(fields, name).is_some()) =>
        {
            let given = |field: &Column| given.iter().find(|(name, _)| name.eq_ignore_ascii_case(&field.name));
            let value = |field| given(field).map_or(Value::Null, |(_, value)| normal(value, &field.of));
            fields.iter().map(|field| (&field.name, value(field))).collect()
        }
        (Value::Object(entries), Type::Map(key, item)) => {
            entries.iter().map(|(name, value)| (spelled(name.clone(), key), normal(value, item))).collect()
        }
        (Value::String(text), Type::List(_) | Type::Struct(_) | Type::Map(..)) => {
            let parsed = crate::config::yaml::parse(text).ok().filter(|value| value.is_array() || value.is_object());
            parsed.map_or_else(|| value.clone(), |parsed| normal(&parsed, of))
        }
        (Value::Array(_) | Value::Object(_), _) => value.clone(),
        _ => cell_text(value).map(|text| spelled(text, of)).into(),
    }
}

fn spelled(text: String, of: &Type) -> String {
    let cast = match of {
        Type::Text | Type::Unknown => None,
        Type::Date => spelled_as(&text, &Type::Timestamp)
            .map_or_else(|| spelled_as(&text, of), |time| time.strip_suffix(" 00:00:00").map(str::to_owned)),
        // A cast rounds, and 1.4 must not pass for 1.
        Type::Int(_) | Type::UInt(_) | Type::Decimal(..) => {
            spelled_as(&text, of).filter(|cast| cast.parse::<f64>().ok() == text.parse().ok())
        }
        _ => spelled_as(&text, of),
    };
    cast.unwrap_or(text)
}

fn same(expected: &Value, actual: &Value, of: &Type) -> bool {
    match (expected, actual, of) {
        _ if expected == actual => true,
        (Value::String(want), Value::String(got), Type::Float | Type::Double | Type::Decimal(_, 1..)) => {
            want.parse::<f64>().ok().zip(got.parse::<f64>().ok()).is_some_and(|(want, got)| {
                got.is_finite() && (want - got).abs() <= ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * got.abs()
            })
        }
        (Value::Null, Value::String(got), Type::Float | Type::Double) => got.parse().is_ok_and(f64::is_nan),
        (Value::Array(want), Value::Array(got), Type::List(item)) => {
            want.len() == got.len() && want.iter().zip(got).all(|(want, got)| same(want, got, item))
        }
        (Value::Object(want), Value::Object(got), Type::Struct(_) | Type::Map(..)) => {
            let type_of = |name: &str| match of {
                Type::Struct(fields) => find_column(fields, name).map_or(of, |index| &fields[index].of),
                Type::Map(_, item) => item,
                _ => of,
            };
            want.len() == got.len()
                && want.iter().all(|(name, want)| got.get(name).is_some_and(|got| same(want, got, type_of(name))))
        }
        // JSON is text here.
        (Value::Array(_) | Value::Object(_), Value::String(got), Type::Text) => {
            serde_json::from_str::<Value>(got).is_ok_and(|got| got == *expected)
        }
        _ => false,
    }
}

impl Difference {
    pub fn summary(&self, model: &ModelName) -> String {
        let what = self.cte.as_ref().map_or(model.to_string(), |cte| format!("the CTE `{cte}` of {model}"));
        if self.wrong_order {
            return format!("{what} gives its rows in another order");
        }
        let counts =
            [(self.changed.len(), "changed"), (self.missing.len(), "missing"), (self.unexpected.len(), "unexpected")];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}"));
        format!("{what} gives other rows ({})", counts.collect::<Vec<_>>().join(", "))
    }

    /// At most `limit` rows of each kind.
    pub fn table(&self, limit: usize) -> String {
        let is_whole =
            limit == usize::MAX || self.columns.len() <= NARROW || self.missing.len() + self.unexpected.len() > 0;
        let is_shown = |at: &usize| is_whole || *at < 2 || self.changed.iter().any(|change| change.differs[*at]);
        let shown: Vec<usize> = (0..self.columns.len()).filter(is_shown).collect();
        let line = |label: String, cell: &dyn Fn(usize) -> String| -> Vec<Option<String>> {
            [label].into_iter().chain(shown.iter().map(|at| cell(*at))).map(Some).collect()
        };
        let changed = self.changed.iter().take(limit).map(|Change { row, expected, actual, differs }| {
            line(format!("row {row}"), &|at| {
                if differs[at] {
                    format!("expected {}, got {}", show(&expected[at]), show(&actual[at]))
                } else {
                    show(&actual[at])
                }
            })
        });
        let others = [("missing", &self.missing), ("unexpected", &self.unexpected)]
            .into_iter()
            .flat_map(|(label, rows)| rows.iter().take(limit).map(|row| line(label.to_owned(), &|at| show(&row[at]))));
        Sample {
            columns: [String::new()].into_iter().chain(shown.iter().map(|at| self.columns[*at].clone())).collect(),
            rows: changed.chain(others).collect(),
            total: (self.changed.len() + self.missing.len() + self.unexpected.len()) as u64,
        }
        .to_string()
    }
}

/// Text that could be taken for something else, or that has unseen spaces, is quoted.
fn show(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) if text.is_empty() || text == "NULL" || text.trim() != text => format!("'{text}'"),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<String> = fields.iter().map(|(name, value)| format!("{name}: {}", show(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        other => other.to_string(),
    }
}
