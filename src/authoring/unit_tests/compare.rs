//! Compares the rows that a test expects with those that a query gave, by the types of the query's
//! columns.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::values::{normalized, same};
use crate::engine::{Grid, Sample};
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};
use crate::name::ModelName;

/// Pairing a missing row with the unexpected one most like it looks at every pair.
const MAX_PAIRS: usize = 250_000;
/// Of a wider table, a diff of changed rows shows the first columns and those that differ.
const NARROW: usize = 6;

type Row = Vec<Value>;

pub enum RowOrder {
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
    changed: Vec<ChangedRow>,
    /// The rows are right, and `changed` has those that stand in another's place.
    wrong_order: bool,
}

#[derive(Serialize)]
struct ChangedRow {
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
    order: RowOrder,
) -> Result<Option<Difference>> {
    let sides = AlignedRows::new(expected, actual, partial)?;
    let (mut missing, mut unexpected) = unmatched(&sides.expected, &sides.actual);
    // Rows that differ only within the tolerance of floats match too.
    missing.retain(|want| {
        let Some(at) = unexpected
            .iter()
            .position(|got| sides.differences(*want, *got).all(|differs| !differs))
        else {
            return true;
        };
        unexpected.remove(at);
        false
    });
    let has_same_rows = missing.is_empty() && unexpected.is_empty();
    let pairs = if has_same_rows {
        sides.misplaced(order)
    } else {
        sides.pair_alike(&mut missing, &mut unexpected)
    };
    if has_same_rows && pairs.is_empty() {
        return Ok(None);
    }
    let changed_row = |(want, got): (usize, usize)| ChangedRow {
        row: want + 1,
        expected: sides.expected[want].clone(),
        actual: sides.actual[got].clone(),
        differs: sides.differences(want, got).collect(),
    };
    Ok(Some(Difference {
        cte,
        columns: sides
            .columns
            .iter()
            .map(|index| actual.columns[*index].name.clone())
            .collect(),
        missing: missing
            .into_iter()
            .map(|row| sides.expected[row].clone())
            .collect(),
        unexpected: unexpected
            .into_iter()
            .map(|row| sides.actual[row].clone())
            .collect(),
        changed: pairs.into_iter().map(changed_row).collect(),
        wrong_order: has_same_rows,
    }))
}

/// Both sides with the compared columns only, in the same order and spelled alike.
struct AlignedRows<'a> {
    /// The positions of those columns in the result.
    columns: Vec<usize>,
    types: Vec<&'a Type>,
    expected: Vec<Row>,
    actual: Vec<Row>,
}

impl<'a> AlignedRows<'a> {
    fn new(expected: &Grid, actual: &'a Grid, partial: bool) -> Result<Self> {
        // Rows may spell a column's name differently, so a column of the result can have several in
        // `expected`.
        let mut sources = vec![Vec::new(); actual.columns.len()];
        for (from, Column { name, .. }) in expected.columns.iter().enumerate() {
            let index = find_column(&actual.columns, name.trim_matches('"')).ok_or_else(|| {
                let names: Vec<&str> = actual
                    .columns
                    .iter()
                    .map(|column| column.name.as_str())
                    .collect();
                Error::not_found(format!("the result has no column `{name}`"))
                    .suggest(name, &names)
                    .hint(format!("its columns are {}", names.join(", ")))
            })?;
            sources[index].push(from);
        }
        let is_compared =
            |index: &usize| !partial || expected.columns.is_empty() || !sources[*index].is_empty();
        let columns: Vec<usize> = (0..sources.len()).filter(is_compared).collect();
        let expected_cell = |row: &Row, index: usize| {
            let written = sources[index]
                .iter()
                .map(|from| &row[*from])
                .find(|value| !value.is_null());
            written.map_or(Value::Null, |value| {
                normalized(value, &actual.columns[index].of)
            })
        };
        let expected_row = |row: &Row| {
            columns
                .iter()
                .map(|index| expected_cell(row, *index))
                .collect()
        };
        let actual_row = |row: &Row| columns.iter().map(|index| row[*index].clone()).collect();
        Ok(Self {
            types: columns
                .iter()
                .map(|index| &actual.columns[*index].of)
                .collect(),
            expected: expected.rows.iter().map(expected_row).collect(),
            actual: actual.rows.iter().map(actual_row).collect(),
            columns,
        })
    }

    fn differs(&self, want: usize, got: usize, column: usize) -> bool {
        !same(
            &self.expected[want][column],
            &self.actual[got][column],
            self.types[column],
        )
    }

    /// For each column, whether the expected row `want` and the actual row `got` differ in it.
    fn differences(&self, want: usize, got: usize) -> impl Iterator<Item = bool> {
        (0..self.columns.len()).map(move |column| self.differs(want, got, column))
    }

    /// Where both sides have the same rows: those that stand in another's place.
    fn misplaced(&self, order: RowOrder) -> Vec<(usize, usize)> {
        let keys = match order {
            RowOrder::Any => return Vec::new(),
            RowOrder::By(keys) => keys
                .iter()
                .map(|key| self.columns.iter().position(|index| index == key))
                .collect(),
            RowOrder::Exact => None,
        };
        let keys: Vec<usize> = keys.unwrap_or_else(|| (0..self.columns.len()).collect());
        let is_misplaced = |row: &usize| keys.iter().any(|key| self.differs(*row, *row, *key));
        (0..self.expected.len())
            .filter(is_misplaced)
            .map(|row| (row, row))
            .collect()
    }

    /// Takes out and pairs the missing and unexpected rows that agree in half of their columns, the
    /// most alike first.
    fn pair_alike(
        &self,
        missing: &mut Vec<usize>,
        unexpected: &mut Vec<usize>,
    ) -> Vec<(usize, usize)> {
        if missing.len() * unexpected.len() > MAX_PAIRS {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        for &want in missing.iter() {
            for &got in unexpected.iter() {
                let distance = self
                    .differences(want, got)
                    .filter(|differs| *differs)
                    .count();
                if distance * 2 <= self.columns.len() {
                    candidates.push((distance, want, got));
                }
            }
        }
        candidates.sort_unstable();
        let mut pairs = Vec::new();
        for (_, want, got) in candidates {
            if let (Ok(left), Ok(right)) =
                (missing.binary_search(&want), unexpected.binary_search(&got))
            {
                pairs.push((missing.remove(left), unexpected.remove(right)));
            }
        }
        pairs.sort_unstable();
        pairs
    }
}

/// The positions, on each side and in order, of the rows that have no exact twin on the other.
fn unmatched(wanted: &[Row], found: &[Row]) -> (Vec<usize>, Vec<usize>) {
    let mut spare: HashMap<&Row, Vec<usize>> = HashMap::new();
    for (index, row) in found.iter().enumerate() {
        spare.entry(row).or_default().push(index);
    }
    let missing = (0..wanted.len())
        .filter(|index| spare.get_mut(&wanted[*index]).and_then(Vec::pop).is_none());
    let missing = missing.collect();
    let mut unexpected = spare.into_values().flatten().collect::<Vec<_>>();
    unexpected.sort_unstable();
    (missing, unexpected)
}

impl Difference {
    pub fn summary(&self, model: &ModelName) -> String {
        let what = self.cte.as_ref().map_or(model.to_string(), |cte| {
            format!("the CTE `{cte}` of {model}")
        });
        if self.wrong_order {
            return format!("{what} gives its rows in another order");
        }
        let counts = [
            (self.changed.len(), "changed"),
            (self.missing.len(), "missing"),
            (self.unexpected.len(), "unexpected"),
        ];
        let counts = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| format!("{count} {kind}"));
        format!(
            "{what} gives other rows ({})",
            counts.collect::<Vec<_>>().join(", ")
        )
    }

    /// At most `limit` rows of each kind.
    pub fn table(&self, limit: usize) -> String {
        let is_whole = limit == usize::MAX
            || self.columns.len() <= NARROW
            || self.missing.len() + self.unexpected.len() > 0;
        let is_shown = |at: &usize| {
            is_whole || *at < 2 || self.changed.iter().any(|change| change.differs[*at])
        };
        let shown: Vec<usize> = (0..self.columns.len()).filter(is_shown).collect();
        let line = |label: String, cell: &dyn Fn(usize) -> String| -> Vec<Option<String>> {
            [label]
                .into_iter()
                .chain(shown.iter().map(|at| cell(*at)))
                .map(Some)
                .collect()
        };
        let changed = self.changed.iter().take(limit).map(
            |ChangedRow {
                 row,
                 expected,
                 actual,
                 differs,
             }| {
                line(format!("row {row}"), &|at| {
                    if differs[at] {
                        format!(
                            "expected {}, got {}",
                            show(&expected[at]),
                            show(&actual[at])
                        )
                    } else {
                        show(&actual[at])
                    }
                })
            },
        );
        let others = [("missing", &self.missing), ("unexpected", &self.unexpected)]
            .into_iter()
            .flat_map(|(label, rows)| {
                rows.iter()
                    .take(limit)
                    .map(|row| line(label.to_owned(), &|at| show(&row[at])))
            });
        Sample {
            columns: [String::new()]
                .into_iter()
                .chain(shown.iter().map(|at| self.columns[*at].clone()))
                .collect(),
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
        Value::String(text) if text.is_empty() || text == "NULL" || text.trim() != text => {
            format!("'{text}'")
        }
        Value::String(text) => text.clone(),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(show).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(fields) => {
            let fields: Vec<String> = fields
                .iter()
                .map(|(name, value)| format!("{name}: {}", show(value)))
                .collect();
            format!("{{{}}}", fields.join(", "))
        }
        other => other.to_string(),
    }
}
