//! `vulcan create_external_models`: brings `external_models.yaml` up to date with the models and
//! the files.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::edit_files::{EditableFile, yaml_text};
use super::external_models_text::{Columns, entries_of, with_columns};
use crate::config::yaml;
use crate::error::{Error, Result};
use crate::model::{Column, Model, Type, Window};
use crate::name::{EnvName, ModelName, NameIndex};
use crate::project::external_entries::{self, ExternalEntry};
use crate::project::{Hook, KnownColumns, Stage, hook_statements, model_statements, tables_of};
use crate::sql::Fragment;

#[derive(Serialize)]
pub struct ExternalsReport {
    pub file: String,
    pub added: Vec<ModelName>,
    /// Entries whose `columns` changed.
    pub refreshed: Vec<ModelName>,
    /// Tables that models read, and whose files are not known.
    pub without_path: Vec<ModelName>,
}

/// With `strict`, a table without a path is an error. After an error the file is as it was.
pub fn list_externals(known_columns: &KnownColumns, strict: bool) -> Result<ExternalsReport> {
    let config = known_columns.config;
    let name = external_entries::main_file(config);
    let file = EditableFile::open(&config.root.join(name), name.to_owned())?;
    let without_path = unlocated(known_columns)?;
    if strict {
        let refuse = |name| {
            Error::not_found(format!(
                "{name} is no model, and has no `path` in {}",
                file.name
            ))
        };
        Error::all(without_path.iter().map(refuse))?;
    }
    let added: Vec<ModelName> = without_path
        .iter()
        .filter(|name| !known_columns.is_declared(name))
        .cloned()
        .collect();

    let read =
        |text: &str| yaml::read(&file.name, text, &config.env_vars).map(|document| document.value);
    let mut intended = read(&file.text)?.as_array().cloned().unwrap_or_default();
    let (head, mut entries, margin) = entries_of(&file.text);
    let mut refreshed = Vec::new();
    let located = external_entries::in_file(config, &Fragment::whole(&file.name, &file.text))?
        .into_iter()
        .filter(|entry| entry.has_path);
    let found =
        Error::gather(located.map(|entry| Ok((columns_now(known_columns, &entry)?, entry))))?;
    for (columns, entry) in found
        .into_iter()
        .filter(|(columns, entry)| *columns != entry.columns)
    {
        if let (Some(text), Some(Value::Object(fields))) = (
            entries.get_mut(entry.position),
            intended.get_mut(entry.position),
        ) {
            *text = with_columns(text, &entry.columns, &columns);
            fields.insert("columns".to_owned(), columns.into_iter().collect());
        }
        refreshed.push(entry.name);
    }
    entries.extend(
        added
            .iter()
            .map(|name| format!("{margin}- name: {}\n", yaml_text(name.as_str()))),
    );
    intended.extend(added.iter().map(|name| json!({"name": name})));

    if !added.is_empty() || !refreshed.is_empty() {
        let text = head + &entries.concat();
        if entries.len() != intended.len() || read(&text).ok() != Some(Value::Array(intended)) {
            return Err(Error::invalid(format!(
                "{} is laid out in a way that cannot be edited safely",
                file.name
            ))
            .hint("start each entry on a line of its own, with `- name:`"));
        }
        file.replace(&text)?;
    }
    Ok(ExternalsReport {
        file: file.name,
        added,
        refreshed,
        without_path,
    })
}

/// The tables that models read, but that no model, file or statement makes.
fn unlocated(known_columns: &KnownColumns) -> Result<Vec<ModelName>> {
    let settings = &known_columns.definitions.settings;
    let window = Window::made_up(0);
    let env = EnvName::prod();
    let mut read = BTreeSet::new();
    let mut statements = hook_statements(
        settings,
        Hook::BeforeAll,
        &env,
        known_columns.definitions.models.keys(),
        window.now,
    )?;
    for model in known_columns.definitions.models.values() {
        if model.query.is_some() {
            read.extend(
                tables_of(model.render(window)?, model.dialect)
                    .into_iter()
                    .map(|(name, _)| name),
            );
        }
        read.extend(model.depends_on.iter().cloned());
        for fragments in [&model.pre_statements, &model.post_statements] {
            statements.extend(model_statements(
                model,
                fragments,
                window,
                Stage::Creating,
                &env,
            )?);
        }
    }
    let made = NameIndex::new(
        statements
            .iter()
            .filter_map(|(statement, _)| statement.target()),
    );
    Ok(read
        .into_iter()
        .filter(|name| known_columns.model(name).is_none() && made.find(name).is_none())
        .collect())
}

/// The files' columns. A type that the user gave stays while the values can take it.
fn columns_now(known_columns: &KnownColumns, entry: &ExternalEntry) -> Result<Columns> {
    let Some(model) = known_columns.model(&entry.name) else {
        return Ok(entry.columns.clone());
    };
    let engine = known_columns.engine;
    let bare = Model {
        columns: Vec::new(),
        ..model.clone()
    };
    let no_table = |name: &ModelName| Error::bug(format!("an external model read {name}"));
    let found = engine
        .describe(&bare, &|name| Err(no_table(name)), None)?
        .columns;
    let can_take = |column: &Column, of: Type| {
        let rounds = matches!(
            (&column.of, &of),
            (
                Type::Float | Type::Double | Type::Decimal(_, 1..),
                Type::Int(_)
            )
        );
        let cast_all = || {
            let query = bare.render(Window::since(engine.now, engine.now))?;
            let rows = engine.query_on(&query, bare.dialect, engine.now, &|name| {
                Err(no_table(name))
            })?;
            rows.padded_to(&[Column::new(&column.name, of.clone())], bare.dialect)?
                .for_each(|_| Ok(()))
        };
        column.of.fits(&of) || of == Type::Text || !rounds && cast_all().is_ok()
    };
    let is_named = |name: &str, column: &Column| name.eq_ignore_ascii_case(&column.name);
    let kept = entry.columns.iter().filter_map(|(name, sql)| {
        let column = found.iter().find(|column| is_named(name, column))?;
        let stays = engine
            .parse_type(sql, model.dialect)
            .is_ok_and(|of| can_take(column, of));
        Some((
            name.clone(),
            if stays {
                sql.clone()
            } else {
                column.of.to_string()
            },
        ))
    });
    let new = found
        .iter()
        .filter(|column| !entry.columns.iter().any(|(name, _)| is_named(name, column)));
    Ok(kept
        .chain(new.map(|column| (column.name.clone(), column.of.to_string())))
        .collect())
}
