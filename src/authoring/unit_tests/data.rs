//! The rows of one input or output of a test, in any of the ways to give them.

use std::collections::BTreeMap;

use bytes::Bytes;
use indexmap::{IndexMap, IndexSet};
use regex::{Regex, regex};
use serde_json::Value;

use crate::config::yaml::Key;
use crate::config::{Config, MAX_SEED_MIB, read_at_most, read_text};
use crate::dialect::Dialect;
use crate::engine::{Engine, Grid, spelled_as};
use crate::error::{Error, Remark, Result};
use crate::model::{Column, Kind, Model, Setting, Type};
use crate::name::ModelName;
use crate::sql::{Fragment, parse_query, tokenize};
use crate::time::Timestamp;

/// The names of `csv_settings`, which are those of pandas, and of our reader's options.
const CSV_SETTINGS: [(&str, &str); 15] = [
    ("skip_blank_lines", "skip_blank_lines"),
    ("sep", "delim"),
    ("delimiter", "delim"),
    ("quotechar", "quote"),
    ("escapechar", "escape"),
    ("comment", "comment"),
    ("encoding", "encoding"),
    ("skiprows", "skip"),
    ("decimal", "decimal_separator"),
    ("thousands", "thousands"),
    ("date_format", "dateformat"),
    ("dateformat", "dateformat"),
    ("timestampformat", "timestampformat"),
    ("units_row", "units_row"),
    ("totals_row", "totals_row"),
];
/// The reader finds these out, or already behaves so.
const IMPLIED_SETTINGS: [&str; 5] = [
    "skipinitialspace",
    "doublequote",
    "lineterminator",
    "parse_dates",
    "engine",
];
/// Tests that were written for pandas spell NULL in these ways.
const CSV_NULLS: [&str; 10] = [
    "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan",
];

fn date_pattern() -> &'static Regex {
    regex!(r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d.*)?$")
}

pub struct TestData {
    rows: RowSource,
    /// Names and types.
    pub columns: Vec<(String, String)>,
    pub partial: bool,
    /// The keys that lead to it, and their line.
    place: (String, usize),
}

enum RowSource {
    /// Of unknown types.
    Written(Grid),
    Csv {
        name: String,
        bytes: Bytes,
        options: BTreeMap<String, Setting>,
    },
    Query(String),
}

impl TestData {
    pub fn unknown_fields(key: &Key) -> Result<Vec<Remark>> {
        if !key.value.is_object() {
            return Ok(Vec::new());
        }
        key.unknown_fields(&[
            "rows",
            "query",
            "path",
            "format",
            "csv_settings",
            "columns",
            "partial",
        ])
    }

    pub fn read(config: &Config, key: &Key, partial: bool) -> Result<Self> {
        let place = (key.name().to_owned(), key.line());
        if !key.value.is_object() {
            return Ok(Self {
                rows: written(key)?,
                columns: Vec::new(),
                partial,
                place,
            });
        }
        let rows = RowSource::read(config, key)?;
        let column = |key: &Key| Ok((key.name().to_owned(), key.text()?.unwrap_or_default()));
        let columns = key
            .get("columns")
            .fields()?
            .iter()
            .map(column)
            .collect::<Result<_>>()?;
        Ok(Self {
            rows,
            columns,
            partial: partial || key.get("partial").flag()?.unwrap_or_default(),
            place,
        })
    }

    /// `expected` settles what the cells of a CSV leave open, such as whether `1.10` is text.
    pub fn grid(
        &self,
        engine: &Engine,
        dialect: Dialect,
        now: Timestamp,
        expected: &[Column],
    ) -> Result<Grid> {
        match &self.rows {
            RowSource::Written(grid) => Ok(grid.clone()),
            RowSource::Csv {
                name,
                bytes,
                options,
            } => {
                let content = blake3::hash(bytes).into();
                let kind = Kind::Seed {
                    path: name.clone(),
                    content,
                    options: options.clone(),
                };
                let seed = Model::new(
                    ModelName::from_parts(&["rows"])?,
                    kind,
                    dialect,
                    Fragment::whole(name, ""),
                );
                engine.seed_grid(&seed, bytes.clone(), expected)
            }
            RowSource::Query(sql) => {
                let no_table = |name: &ModelName| {
                    Err(Error::invalid(format!("a test's query cannot read {name}")))
                };
                let run = |dialect: Dialect| {
                    engine
                        .query_on(
                            &parse_query(tokenize(sql, dialect.syntax())?, dialect.syntax())?,
                            dialect,
                            now,
                            &no_table,
                        )?
                        .grid()
                };
                // Elsewhere tests run on DuckDB whatever the models' dialect, so their queries may
                // be written for it.
                run(dialect).or_else(|error| run(Dialect::DuckDb).map_err(|_| error.unplaced()))
            }
        }
    }

    pub fn blame(&self, error: Error, file: &str) -> Error {
        error
            .context(&self.place.0)
            .at_line(self.place.1)
            .in_file(file, "")
    }
}

impl RowSource {
    /// From exactly one of `rows`, `path` and `query`.
    fn read(config: &Config, key: &Key) -> Result<Self> {
        let rows = key.get("rows");
        let path = key.get("path").text()?;
        let query = key.get("query").text()?;
        let is_csv = key
            .get("format")
            .read(|format| match format.to_lowercase().as_str() {
                known @ ("csv" | "yaml") => Ok(known == "csv"),
                _ => Err(Error::invalid(format!(
                    "expected yaml or csv, found `{format}`"
                ))),
            })?;
        let is_csv = is_csv.unwrap_or(
            rows.value.is_string() || path.as_ref().is_some_and(|path| path.ends_with(".csv")),
        );
        let csv = |name, bytes| {
            Ok(RowSource::Csv {
                name,
                bytes,
                options: csv_options(&key.get("csv_settings"))?,
            })
        };
        let file = |path: &str| {
            let beside_test = config.base().join(key.file).with_file_name(path);
            let found = [config.root.join(path), beside_test]
                .into_iter()
                .find(|path| path.is_file());
            let missing = Error::not_found(format!("there is no file {path}"))
                .hint("the path is relative to the project");
            found.ok_or_else(|| key.get("path").blame(missing))
        };
        match (rows.is_given(), path, query) {
            (true, None, None) if is_csv => csv(
                format!("the rows of {}", key.name()),
                rows.text()?.unwrap_or_default().into(),
            ),
            (true, None, None) => written(&rows),
            (false, Some(path), None) if is_csv => {
                let bytes = read_at_most(&file(&path)?, MAX_SEED_MIB)
                    .map_err(|cause| Error::io("read", path.as_ref(), cause))?;
                csv(path, bytes.into())
            }
            (false, Some(path), None) => {
                let file = read_text(config, &file(&path)?)?;
                let document = super::file::parse(config, &file)?;
                let root = document.root();
                written(&root.get("rows").or(root))
            }
            (false, None, Some(query)) => Ok(RowSource::Query(query)),
            _ => Err(key.blame(Error::invalid(
                "expected exactly one of `rows`, `path` and `query`",
            ))),
        }
    }
}

fn written(list: &Key) -> Result<RowSource> {
    let shape = "write each row as `- {column: value}`, and no rows as `[]`";
    let refuse = |what: String| list.blame(Error::invalid(what).hint(shape));
    let rows = list
        .value
        .as_array()
        .ok_or_else(|| refuse("expected a list of rows".to_owned()))?;
    let rows = rows.iter().enumerate().map(|(index, row)| {
        row.as_object().ok_or_else(|| {
            refuse(format!(
                "row {} does not give columns their values",
                index + 1
            ))
        })
    });
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let names: IndexSet<&String> = rows.iter().flat_map(|row| row.keys()).collect();
    Ok(RowSource::Written(Grid {
        columns: names
            .iter()
            .map(|name| Column::new(*name, Type::Unknown))
            .collect(),
        rows: rows
            .iter()
            .map(|row| {
                names
                    .iter()
                    .map(|name| row.get(*name).cloned().into())
                    .collect()
            })
            .collect(),
    }))
}

fn csv_options(settings: &Key) -> Result<BTreeMap<String, Setting>> {
    let mut options = BTreeMap::new();
    let mut nulls = [settings.get("na_values").texts()?, vec![String::new()]].concat();
    if settings.get("keep_default_na").flag()?.unwrap_or(true) {
        nulls.extend(CSV_NULLS.map(str::to_owned));
    }
    options.insert("nullstr".to_owned(), Setting::List(nulls));
    options.insert(
        "skip_blank_lines".to_owned(),
        Setting::Text("true".to_owned()),
    );
    for setting in settings.fields()? {
        let name = setting.name();
        if let Some((_, option)) = CSV_SETTINGS.iter().find(|(known, _)| *known == name) {
            options.extend(
                setting
                    .text()?
                    .map(|text| ((*option).to_owned(), Setting::Text(text))),
            );
        } else if !IMPLIED_SETTINGS.contains(&name)
            && !["na_values", "keep_default_na"].contains(&name)
        {
            let known = CSV_SETTINGS.map(|(known, _)| known);
            let error = Error::invalid("this setting is not supported").suggest(name, known);
            return Err(setting
                .blame(error.hint(format!("the settings are na_values, {}", known.join(", ")))));
        }
    }
    Ok(options)
}

/// The type of a column of which only the values are known. With `dates`, text that spells a date
/// is one.
pub fn type_of(values: &[&Value], dialect: Dialect, dates: bool) -> Type {
    let values: Vec<&Value> = values
        .iter()
        .copied()
        .filter(|value| !value.is_null())
        .collect();
    let all = |is: &dyn Fn(&Value) -> bool| values.iter().all(|value| is(value));
    let is_time = |value: &Value| {
        value.as_str().is_some_and(|text| {
            date_pattern().is_match(text) && spelled_as(text, &Type::Timestamp).is_some()
        })
    };
    if values.is_empty() {
        Type::Unknown
    } else if all(&Value::is_boolean) {
        Type::Boolean
    } else if all(&Value::is_i64) {
        let fits_32_bits = |value: &Value| {
            value
                .as_i64()
                .is_some_and(|whole| i32::try_from(whole).is_ok())
        };
        Type::Int(if all(&fits_32_bits) { 32 } else { 64 })
    } else if all(&Value::is_number) {
        decimal_or_double(&values, dialect)
    } else if dates && all(&is_time) {
        if all(&|value| value.as_str().is_some_and(|text| !text.contains(':'))) {
            Type::Date
        } else {
            Type::Timestamp
        }
    } else if all(&Value::is_array) {
        let items: Vec<&Value> = values
            .iter()
            .filter_map(|value| value.as_array())
            .flatten()
            .collect();
        Type::List(Box::new(type_of(&items, dialect, dates)))
    } else if all(&|value| value.as_object().is_some_and(|fields| !fields.is_empty())) {
        struct_type(&values, dialect, dates)
    } else {
        Type::Text
    }
}

/// The type of numbers that are not all BIGINTs.
fn decimal_or_double(values: &[&Value], dialect: Dialect) -> Type {
    // In PostgreSQL such a literal is NUMERIC, and `round(x, 2)` takes nothing else.
    let texts: Vec<String> = values.iter().map(ToString::to_string).collect();
    let scale = texts
        .iter()
        .filter_map(|text| text.split_once('.'))
        .map(|(_, digits)| digits.len())
        .max();
    let is_short = texts
        .iter()
        .all(|text| text.len() <= 12 && !text.contains('e'));
    match scale {
        None if is_short || values.iter().all(|value| !value.is_f64()) => Type::Decimal(38, 0),
        Some(scale) if is_short && dialect.rules().test_fractions_are_decimals => {
            Type::Decimal(12 + scale as u8, scale as i8)
        }
        _ => Type::Double,
    }
}

/// A struct with each field that one of the objects has.
fn struct_type(values: &[&Value], dialect: Dialect, dates: bool) -> Type {
    let mut fields: IndexMap<&String, Vec<&Value>> = IndexMap::new();
    for (name, value) in values
        .iter()
        .filter_map(|value| value.as_object())
        .flatten()
    {
        fields.entry(name).or_default().push(value);
    }
    Type::Struct(
        fields
            .iter()
            .map(|(name, values)| Column::new(*name, type_of(values, dialect, dates)))
            .collect(),
    )
}
