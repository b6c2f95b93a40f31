//! Writes a test that expects what a model gives now.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::file::{is_test_file, read_file};
use super::run::TestRun;
use crate::authoring::edit_files::{write_whole, yaml_text};
use crate::config::{Config, Remarked, relative};
use crate::engine::{Grid, cell_text};
use crate::error::{Error, Remark, Result};
use crate::model::{Bindings, Model, Type, find_column};
use crate::name::ModelName;
use crate::project::KnownColumns;
use crate::sql::Fragment;

/// A YAML number is read as a double, which holds this many digits.
const EXACT_DIGITS: usize = 15;

#[derive(Default)]
pub struct NewTest {
    pub name: Option<String>,
    /// Relative to `tests/`.
    pub path: Option<String>,
    pub vars: Vec<(String, String)>,
    pub include_ctes: bool,
    pub overwrite: bool,
}

/// A test that is ready to be written.
pub struct ComposedTest {
    pub name: String,
    /// Relative to the project.
    pub file: String,
    path: PathBuf,
    text: String,
}

impl ComposedTest {
    pub fn write(&self) -> Result<()> {
        write_whole(&self.path, &self.text)
    }
}

pub fn compose_test(
    known_columns: &KnownColumns,
    model: &Model,
    inputs: &[(ModelName, Grid)],
    new: &NewTest,
) -> Result<Remarked<ComposedTest>> {
    let config = known_columns.config;
    let name = new
        .name
        .clone()
        .unwrap_or_else(|| format!("test_{}", model.name.table()));
    let path = new_test_path(config, new.path.as_ref().unwrap_or(&name), new.overwrite)?;
    let file = relative(config, &path);

    let mut text = format!(
        "{}:\n  model: {}\n",
        yaml_text(&name),
        yaml_text(model.name.as_str())
    );
    let vars = var_lines(known_columns, model, new);
    if !vars.is_empty() {
        text += &format!("  vars:\n    {}\n", vars.join("\n    "));
    }
    if !inputs.is_empty() {
        text += "  inputs:\n";
    }
    for (table, grid) in inputs {
        text += &input(known_columns, table, grid);
    }

    // The outputs come from the inputs as they read back, so that the test passes as it is written.
    let read = |text: String| {
        let test = read_file(config, &Fragment::whole(&file, &text))
            .ignore_remarks()?
            .pop();
        test.ok_or_else(|| Error::bug("the new test does not read back"))
    };
    let draft = read(format!("{text}  outputs:\n    query: []\n"))?;
    let test_run = TestRun::new(&draft, known_columns, model);
    let query = test_run.model_query()?;
    let result = test_run.result(query.as_ref())?;
    text += "  outputs:\n";
    if let Some(query) = query.as_ref().filter(|_| new.include_ctes)
        && let Some(with) = &query.with
    {
        text += "    ctes:\n";
        for cte in with.cte_tables.iter().map(|cte| &cte.alias.name.value) {
            text += &rows(cte, &test_run.result(Some(&test_run.cte(query, cte)?))?, 6);
        }
    }
    text += &rows("query", &result, 4);

    let is_unsteady = read(text.clone())?.run(known_columns).failure(0).is_some();
    let remarks = warnings(model, &result, is_unsteady, &path, &file);
    Ok(Remarked {
        value: ComposedTest {
            name,
            file,
            path,
            text,
        },
        remarks,
    })
}

/// The entries under `vars`. The clock is frozen if the model reads it.
fn var_lines(known_columns: &KnownColumns, model: &Model, new: &NewTest) -> Vec<String> {
    let mut vars: Vec<String> = new
        .vars
        .iter()
        .map(|(name, value)| format!("{}: {}", yaml_text(name), var(value)))
        .collect();
    let sets_clock = |name: &str| {
        name == "execution_time" || Bindings::is_time_variable(name) && name.starts_with("exec")
    };
    if reads_clock(model) && !new.vars.iter().any(|(name, _)| sets_clock(name)) {
        vars.push(format!(
            "execution_time: \"{}\"",
            known_columns.engine.now.strftime("%Y-%m-%d %H:%M:%S")
        ));
    }
    vars
}

/// `is_unsteady` says that the new test has failed when it was run again.
fn warnings(
    model: &Model,
    result: &Grid,
    is_unsteady: bool,
    path: &Path,
    file: &str,
) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut warn = |warning: String| remarks.push(Remark::Warning(warning));
    if is_unsteady {
        warn(format!(
            "{} gives other rows each time, so the test fails; leave columns out with `partial`",
            model.name
        ));
    }
    if result.rows.is_empty() {
        warn(
            "the test expects no rows; an incremental model needs --var start DATE --var end DATE"
                .to_owned(),
        );
    }
    if !is_test_file(path) {
        warn(format!(
            "{file} runs only when it is named, as its name does not start with `test`"
        ));
    }
    remarks
}

/// `written` is relative to `tests/`, and may lack its extension.
fn new_test_path(config: &Config, written: &str, overwrite: bool) -> Result<PathBuf> {
    if !Path::new(written)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(Error::invalid(format!(
            "{written} is not a path inside tests/"
        )));
    }
    let extension = if written.ends_with(".yaml") || written.ends_with(".yml") {
        ""
    } else {
        ".yaml"
    };
    let path = config
        .root
        .join("tests")
        .join(format!("{written}{extension}"));
    if path.exists() && !overwrite {
        let file = relative(config, &path);
        return Err(Error::invalid(format!("{file} exists already"))
            .hint("pass --overwrite, or another --name"));
    }
    Ok(path)
}

fn reads_clock(model: &Model) -> bool {
    let text = model
        .query
        .as_ref()
        .map(|query| query.text.to_lowercase())
        .unwrap_or_default();
    [
        "now(",
        "today(",
        "current_date",
        "current_time",
        "localtime",
        "_timestamp()",
    ]
    .iter()
    .any(|call| text.contains(call))
}

/// A number or a boolean stays one.
fn var(text: &str) -> String {
    let is_bare = serde_json::from_str::<Value>(text)
        .is_ok_and(|value| value.is_number() || value.is_boolean());
    if is_bare {
        text.to_owned()
    } else {
        yaml_text(text)
    }
}

/// With the types that the project would not give the columns.
fn input(known_columns: &KnownColumns, table: &ModelName, grid: &Grid) -> String {
    let known = known_columns.columns(table).unwrap_or_default();
    let is_known = |name: &str| {
        find_column(&known, name).is_some_and(|index| known[index].of != Type::Unknown)
    };
    let types: String = (grid.columns.iter().filter(|column| !is_known(&column.name)))
        .map(|column| {
            format!(
                "        {}: {}\n",
                yaml_text(&column.name),
                yaml_text(&column.of.to_string())
            )
        })
        .collect();
    if types.is_empty() {
        rows(table.as_str(), grid, 4)
    } else {
        format!(
            "    {}:\n      columns:\n{types}{}",
            yaml_text(table.as_str()),
            rows("rows", grid, 6)
        )
    }
}

fn rows(key: &str, grid: &Grid, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let mut text = format!(
        "{margin}{}:{}\n",
        yaml_text(key),
        if grid.rows.is_empty() { " []" } else { "" }
    );
    for row in &grid.rows {
        for (index, (column, value)) in grid.columns.iter().zip(row).enumerate() {
            let dash = if index == 0 { '-' } else { ' ' };
            text += &format!(
                "{margin}  {dash} {}: {}\n",
                yaml_text(&column.name),
                cell(value, &column.of)
            );
        }
    }
    text
}

fn cell(value: &Value, of: &Type) -> String {
    match (value, of) {
        (Value::Array(items), Type::List(item)) => {
            format!(
                "[{}]",
                items
                    .iter()
                    .map(|value| cell(value, item))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        (Value::Object(fields), _) => {
            let field = |(index, (name, value)): (usize, (&String, &Value))| {
                let of = match of {
                    Type::Struct(fields) => fields.get(index).map_or(of, |field| &field.of),
                    Type::Map(_, item) => item,
                    _ => of,
                };
                format!("{}: {}", yaml_text(name), cell(value, of))
            };
            format!(
                "{{{}}}",
                fields
                    .iter()
                    .enumerate()
                    .map(field)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ => cell_text(value).map_or("null".to_owned(), |text| {
            let is_bare = match of {
                Type::Boolean | Type::Int(_) | Type::UInt(_) | Type::Float | Type::Double => true,
                Type::Decimal(..) => {
                    text.bytes().filter(u8::is_ascii_digit).count() <= EXACT_DIGITS
                }
                _ => false,
            };
            if is_bare { text } else { yaml_text(&text) }
        }),
    }
}
