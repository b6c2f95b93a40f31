//! `external_models.yaml`: files under a name. Each becomes a model that is a view of its files.

use std::collections::BTreeMap;

use crate::config::Remarked;
use crate::config::yaml;
use crate::config::yaml::{Key, require_set};
use crate::config::{Config, as_sql};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{Audit, AuditCall, AuditDefinition, DeclaredColumn, Defaults, Format, Kind, Model};
use crate::name::ModelName;
use crate::sql::{Fragment, macros, quote_name};

const HONOURED: [&str; 7] = ["name", "path", "format", "options", "columns", "gateway", "description"];
const AUDIT_KEYS: [&str; 2] = ["audits", "assertions"];
const WITHOUT_EFFECT: [&str; 8] =
    ["dialect", "owner", "tags", "terms", "grain", "grains", "column_descriptions", "column_tags"];

pub enum External {
    Located(Box<Model>),
    /// A table of some other database. Reading it is an error; merely listing it is not.
    Unlocated(ModelName),
}

pub fn read(file: &Fragment, config: &Config, defaults: &Defaults, audits: &[AuditDefinition]) -> Remarked<Result<Vec<External>>> {
    Remarked::collect(|remarks| {
        let document = yaml::read(&file.file, &file.text, &config.env_vars)?;
        yaml::remember_secrets(&document, &file.text, &config.env_vars);
        let root = document.root();
        if root.is_given() && !root.value.is_array() {
            let error = Error::invalid("expected a list of external models");
            return Err(root.blame(error.hint("start each with `- name: schema.table`")));
        }
        let is_chosen = |gateway: &str| config.gateway.as_ref().is_some_and(|chosen| chosen.eq_ignore_ascii_case(gateway));
        let mut externals = Vec::new();
        for entry in root.items() {
            let Some(name) = entry.get("name").text()? else {
                return Err(entry.blame(Error::invalid("an external model has no `name`")));
            };
            if entry.get("gateway").text()?.is_some_and(|gateway| !is_chosen(&gateway)) {
                continue;
            }
            remarks.extend(entry.unknown_fields(&[&HONOURED[..], &AUDIT_KEYS, &WITHOUT_EFFECT].concat())?);
            let line = entry.get("name").line();
            let external = read_entry(&entry, &name, line, defaults, audits);
            externals.push(external.map_err(|error| error.at_line(line).in_file(&file.file, &file.text))?);
        }
        Ok(externals)
    })
}

fn read_entry(
    entry: &Key,
    name: &str,
    line: usize,
    defaults: &Defaults,
    audits: &[AuditDefinition],
) -> Result<External> {
    let name: ModelName = name.parse()?;
    let paths = entry.get("path").texts()?;
    let Some(first_path) = paths.first() else { return Ok(External::Unlocated(name)) };
    let format =
        Format::of_path(&entry.get("format").text()?.unwrap_or_else(|| first_path.clone())).ok_or_else(|| {
            Error::invalid(format!("cannot tell the format of {name}"))
                .hint("add `format: parquet`, `format: csv` or `format: json`")
        })?;

    let mut arguments = vec![as_sql(&if paths.len() == 1 { first_path.as_str().into() } else { paths.into() })];
    for option in entry.get("options").fields()? {
        require_set(option.value).map_err(|error| option.blame(error))?;
        arguments.push(format!("{} = {}", quote_name(option.name()), as_sql(option.value)));
    }
    let text = format!("SELECT * FROM {}({})", format.function(), arguments.join(", "));
    let column = |key: &Key| Ok(DeclaredColumn { name: key.name().to_owned(), of: key.text()?.unwrap_or_default() });
    let columns: Vec<DeclaredColumn> = entry.get("columns").fields()?.iter().map(column).collect::<Result<_>>()?;

    let described: Vec<String> = columns.iter().map(|column| format!("\n  {}: {}", column.name, column.of)).collect();
    let definition =
        Fragment { file: entry.file.to_owned(), line, text: format!("{name}: {text}{}\n", described.concat()) };
    let query = Fragment { text, ..definition.clone() };
    // Only DuckDB's grammar has the `{...}` that some options need.
    let dialect = if query.text.contains(" = {") { Dialect::DuckDb } else { defaults.dialect() };
    let mut model = Model::new(name, Kind::External, dialect, definition);
    let mut mentioned = macros::mentioned(&query.tokens(dialect.syntax())?);
    for given in entry.get("audits").items().iter().chain(&entry.get("assertions").items()) {
        let audit = audit_call(given, dialect).and_then(|call| call.resolve(audits.iter(), dialect));
        if let Some(audit) = audit.map_err(|error| given.blame(error))? {
            mentioned.extend(audit.mentioned()?);
            model.audits.push(Audit { line, ..audit });
        }
    }
    model.variables = macros::used(mentioned, &defaults.variables);
    model.labels = entry
        .get("description")
        .text()?
        .map(|text| BTreeMap::from([("description".to_owned(), text)]))
        .unwrap_or_default();
    model.query = Some(query);
    model.columns = columns;
    Ok(External::Located(Box::new(model)))
}

/// `not_null(columns := (id))`, or `{name: not_null, columns: "[id]"}`, whose values are SQL.
fn audit_call(given: &Key, dialect: Dialect) -> Result<AuditCall> {
    let Some(name) = given.get("name").text()? else {
        return AuditCall::parse(&given.text()?.unwrap_or_default(), dialect);
    };
    let argument = |field: &Key| {
        let sql = if field.value.is_array() {
            format!("[{}]", field.texts()?.join(", "))
        } else {
            field.text()?.unwrap_or_default()
        };
        Ok(format!("{} := {sql}", quote_name(field.name())))
    };
    let arguments =
        given.fields()?.iter().filter(|field| field.name() != "name").map(argument).collect::<Result<Vec<_>>>()?;
    AuditCall::parse(&format!("{name}({})", arguments.join(", ")), dialect)
}
