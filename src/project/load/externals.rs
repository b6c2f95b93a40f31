//! `external_models.yaml`: files under a name. Each becomes a model that is a view of its files.

use super::external_entries::is_for_chosen_gateway;
use super::external_model::{ExternalFiles, ExternalModel};
use crate::config::yaml::{Key, require_set};
use crate::config::{Config, Remarked, yaml};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{
    Audit, AuditCall, AuditDefinition, DeclaredColumn, Defaults, FileFormat, Model,
};
use crate::name::ModelName;
use crate::sql::Fragment;

const HONOURED: [&str; 7] = [
    "name",
    "path",
    "format",
    "options",
    "columns",
    "gateway",
    "description",
];
const AUDIT_KEYS: [&str; 2] = ["audits", "assertions"];
const WITHOUT_EFFECT: [&str; 8] = [
    "dialect",
    "owner",
    "tags",
    "terms",
    "grain",
    "grains",
    "column_descriptions",
    "column_tags",
];

pub enum External {
    Located(Box<Model>),
    /// A table of some other database. Reading it is an error; merely listing it is not.
    Unlocated(ModelName),
}

pub fn read(
    file: &Fragment,
    config: &Config,
    defaults: &Defaults,
    audits: &[AuditDefinition],
) -> Remarked<Result<Vec<External>>> {
    Remarked::collect(|remarks| {
        let document = yaml::read(&file.file, &file.text, &config.env_vars)?;
        yaml::remember_secrets(&document, &file.text, &config.env_vars);
        let root = document.root();
        if root.is_given() && !root.value.is_array() {
            let error = Error::invalid("expected a list of external models");
            return Err(root.blame(error.hint("start each with `- name: schema.table`")));
        }

        let mut externals = Vec::new();
        for entry in root.items() {
            let Some(name) = entry.get("name").text()? else {
                return Err(entry.blame(Error::invalid("an external model has no `name`")));
            };
            if !is_for_chosen_gateway(&entry, config)? {
                continue;
            }
            remarks.extend(
                entry.unknown_fields(&[&HONOURED[..], &AUDIT_KEYS, &WITHOUT_EFFECT].concat())?,
            );
            let line = entry.get("name").line();
            let external = read_entry(&entry, &name, line, defaults, audits);
            externals.push(
                external.map_err(|error| error.at_line(line).in_file(&file.file, &file.text))?,
            );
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
    let Some(files) = read_files(entry, &name)? else {
        return Ok(External::Unlocated(name));
    };
    let columns = read_columns(entry)?;
    let dialect = files.dialect(defaults.dialect());
    let external = ExternalModel {
        name,
        files,
        columns,
        dialect,
        audits: read_audits(entry, audits, dialect)?,
        description: entry.get("description").text()?,
        file: entry.file.to_owned(),
        line,
    };
    Ok(External::Located(Box::new(
        external.into_model(&defaults.variables)?,
    )))
}

/// `None` if the entry has no `path`.
fn read_files(entry: &Key, name: &ModelName) -> Result<Option<ExternalFiles>> {
    let paths = entry.get("path").texts()?;
    let Some(first_path) = paths.first() else {
        return Ok(None);
    };
    let named_format = entry.get("format").text()?;
    let Some(format) = FileFormat::of_path(named_format.as_ref().unwrap_or(first_path)) else {
        return Err(Error::invalid(format!("cannot tell the format of {name}"))
            .hint("add `format: parquet`, `format: csv` or `format: json`"));
    };
    let mut options = Vec::new();
    for option in entry.get("options").fields()? {
        require_set(option.value).map_err(|error| option.blame(error))?;
        options.push((option.name().to_owned(), option.value.clone()));
    }
    Ok(Some(ExternalFiles {
        format,
        paths,
        options,
    }))
}

fn read_columns(entry: &Key) -> Result<Vec<DeclaredColumn>> {
    let column = |key: &Key| {
        Ok(DeclaredColumn {
            name: key.name().to_owned(),
            of: key.text()?.unwrap_or_default(),
        })
    };
    entry.get("columns").fields()?.iter().map(column).collect()
}

fn read_audits(entry: &Key, defined: &[AuditDefinition], dialect: Dialect) -> Result<Vec<Audit>> {
    let mut audits = Vec::new();
    for item in AUDIT_KEYS.iter().flat_map(|key| entry.get(key).items()) {
        let audit =
            audit_call(&item, dialect).and_then(|call| call.resolve(defined.iter(), dialect));
        audits.extend(audit.map_err(|error| item.blame(error))?);
    }
    Ok(audits)
}

/// `not_null(columns := (id))`, or `{name: not_null, columns: "[id]"}`, whose values are SQL.
fn audit_call(call: &Key, dialect: Dialect) -> Result<AuditCall> {
    let Some(name) = call.get("name").text()? else {
        if call.value.is_object() {
            return Err(Error::invalid("an audit has no `name`"));
        }
        return AuditCall::parse(&call.text()?.unwrap_or_default(), dialect);
    };
    let mut arguments = Vec::new();
    for field in call.fields()?.iter().filter(|field| field.name() != "name") {
        let sql = if field.value.is_array() {
            format!("[{}]", field.texts()?.join(", "))
        } else {
            field.text()?.unwrap_or_default()
        };
        arguments.push((field.name().to_owned(), sql));
    }
    AuditCall::new(&name, &arguments, dialect)
}
