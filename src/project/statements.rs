//! Hooks and a model's statements: reading them, and what each does to the columns of the plain tables.

use std::collections::BTreeSet;

use sqlparser::tokenizer::Token;

use super::Config;
use super::files::relative;
use super::keys::Key;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::{
    Alteration, Bindings, Column, Contents, DeclaredColumn, Defaults, Model, Statement, Type, Window, find_column,
};
use crate::name::{EnvName, ModelName};
use crate::snapshot::Settings;
use crate::sql::{Dialect, Fragment, macros, split};
use crate::time::Timestamp;

/// A statement, with the text that its errors belong to.
pub type Placed<'f> = (Statement, &'f Fragment);

#[derive(Clone, Copy)]
pub enum Hook {
    BeforeAll,
    AfterAll,
}

/// What `@runtime_stage` says.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The first batch of a table. It is evaluated as well.
    Creating,
    Evaluating,
    Promoting,
}

pub(super) fn read_hooks(top: &Key, defaults: &Defaults) -> Result<Settings> {
    let dialect = defaults.dialect();
    let (before_all, after_all) =
        (read_listed(&top.get("before_all"), dialect)?, read_listed(&top.get("after_all"), dialect)?);
    Ok(Settings { dialect, before_all, after_all, ..Settings::default() })
}

/// Adds a project's hooks to `settings`, with those of its variables and macros that they use.
pub(super) fn add_hooks(settings: &mut Settings, project: &Config, defaults: &Defaults) -> Result<()> {
    let own = &project.settings;
    let hooks = || own.before_all.iter().chain(&own.after_all);
    let tokens = hooks().map(|hook| hook.tokens(own.dialect)).collect::<Result<Vec<_>>>()?;
    let variables = macros::used(macros::mentioned(&tokens.concat()), &defaults.variables);
    if project.base() == project.root {
        *settings = Settings { variables, requirements: std::mem::take(&mut settings.requirements), ..own.clone() };
        return Ok(());
    }
    let placed = |hook: &Fragment| Fragment { file: relative(project, &project.root.join(&hook.file)), ..hook.clone() };
    settings.before_all.extend(own.before_all.iter().map(placed));
    settings.after_all.extend(own.after_all.iter().map(placed));
    settings.further_variables.extend(hooks().next().map(|hook| (placed(hook).file, variables)));
    Ok(())
}

/// The statements in a list of the config.
pub(super) fn read_listed(key: &Key, dialect: Dialect) -> Result<Vec<Fragment>> {
    let (mut statements, mut line) = (Vec::new(), key.line() + 1);
    for text in key.texts()? {
        let whole = Fragment { file: key.file.to_owned(), line, text };
        for statement in split(&whole.tokens(dialect)?, &Token::SemiColon) {
            statements.push(match Statement::read(statement, dialect) {
                // These are skipped anyway, and are where keys and passwords stand.
                Ok(Statement::Skipped(words))
                    if words.ends_with("SECRET") || ["SET", "CREATE ROLE"].contains(&words.as_str()) =>
                {
                    Fragment { text: words, ..whole.clone() }
                }
                _ => whole.part(statement),
            });
        }
        line += whole.text.lines().count() + usize::from(whole.text.contains('\n'));
    }
    Ok(statements)
}

/// `models` are those of the environment.
pub fn hook_statements<'f, 'm>(
    settings: &'f Settings,
    hook: Hook,
    env: &EnvName,
    models: impl Iterator<Item = &'m ModelName>,
    now: Timestamp,
) -> Result<Vec<Placed<'f>>> {
    let (hooks, stage) = match hook {
        Hook::BeforeAll => (&settings.before_all, "before_all"),
        Hook::AfterAll => (&settings.after_all, "after_all"),
    };
    let exposed = models
        .take_while(|_| !hooks.is_empty())
        .map(|name| (name.schema_in(env), format!("{}.{}", name.schema_in(env), name.table())));
    let (schemas, views): (BTreeSet<String>, BTreeSet<String>) = exposed.unzip();
    let list = |names: BTreeSet<String>| macros::Value::List(names.into_iter().map(macros::Value::Text).collect());
    let (schemas, views) = (list(schemas), list(views));
    let read = |hook: &'f Fragment| {
        let variables = settings.further_variables.get(&hook.file).unwrap_or(&settings.variables);
        let bindings = Bindings::new(variables, Window::since(Timestamp::UNIX_EPOCH, now)).in_env(env).at_stage(stage);
        let bindings = bindings.with("schemas", schemas.clone()).with("views", views.clone());
        read_all(std::slice::from_ref(hook), &[bindings], settings.dialect)
    };
    Ok(Error::gather(hooks.iter().map(read))?.into_iter().flatten().collect())
}

pub fn model_statements<'f>(
    model: &Model,
    statements: &'f [Fragment],
    window: Window,
    stage: Stage,
    env: &EnvName,
) -> Result<Vec<Placed<'f>>> {
    let stages: &[&str] = match stage {
        _ if statements.is_empty() => &[],
        Stage::Creating => &["creating", "evaluating"],
        Stage::Evaluating => &["evaluating"],
        Stage::Promoting => &["promoting"],
    };
    let bindings: Vec<_> = stages.iter().map(|stage| Bindings::of(model, window).in_env(env).at_stage(stage)).collect();
    read_all(statements, &bindings, model.dialect)
}

/// A statement that is the same at every stage runs once. A macro may give several statements, or none.
fn read_all<'f>(fragments: &'f [Fragment], stages: &[Bindings], dialect: Dialect) -> Result<Vec<Placed<'f>>> {
    let read = |fragment: &'f Fragment| {
        let mut forms = stages.iter().map(|bindings| bindings.expand(fragment, dialect)).collect::<Result<Vec<_>>>()?;
        forms.dedup();
        let statements = forms.iter().flat_map(|tokens| split(tokens, &Token::SemiColon));
        statements.map(|tokens| Ok((Statement::read(tokens, dialect)?, fragment))).collect::<Result<Vec<_>>>()
    };
    let all = Error::gather(fragments.iter().map(|fragment| read(fragment).map_err(|error| fragment.locate(error))))?;
    Ok(all.into_iter().flatten().collect())
}

/// The columns that the statement's table has afterwards, or `None` if there is no such table then.
/// `before` are those that it has now, and `given` those of the statement's query.
pub fn columns_after(
    statement: &Statement,
    before: Option<&[Column]>,
    given: &[Column],
    dialect: Dialect,
    engine: &Engine,
) -> Result<Option<Vec<Column>>> {
    let Some(table) = statement.target() else { return Ok(None) };
    let typed = |column: &DeclaredColumn| Ok(Column::new(&column.name, engine.parse_type(&column.of, dialect)?));
    let existing =
        || before.map(<[Column]>::to_vec).ok_or_else(|| Error::not_found(format!("there is no table `{table}`")));
    let position = |columns: &[Column], name: &str| {
        find_column(columns, name).ok_or_else(|| {
            Error::not_found(format!("{table} has no column `{name}`"))
                .suggest(name, columns.iter().map(|column| &column.name))
        })
    };
    Ok(Some(match statement {
        Statement::Create { if_absent: true, .. } if before.is_some() => existing()?,
        Statement::Create { replace: false, temporary: false, .. } if before.is_some() => {
            return Err(Error::invalid(format!("the table {table} exists already"))
                .hint("write CREATE TABLE IF NOT EXISTS, or CREATE OR REPLACE TABLE"));
        }
        Statement::Create { contents: Contents::Columns(columns), .. } => {
            columns.iter().map(typed).collect::<Result<_>>()?
        }
        Statement::Create { .. } => {
            given.iter().map(|column| Column::new(&column.name, column.of.clone().or_known(&Type::Text))).collect()
        }
        Statement::Insert { columns: named, .. } => {
            let columns = existing()?;
            named.iter().try_for_each(|name| position(&columns, name).map(drop))?;
            let wanted = if named.is_empty() { columns.len() } else { named.len() };
            if given.len() != wanted {
                return Err(Error::invalid(format!(
                    "the INSERT gives {} values for {wanted} columns of {table}",
                    given.len()
                )));
            }
            columns
        }
        Statement::Alter { change, .. } => {
            let mut columns = existing()?;
            match change {
                Alteration::AddColumn { column, if_absent } if find_column(&columns, &column.name).is_some() => {
                    if !if_absent {
                        return Err(Error::invalid(format!("{table} has a column `{}` already", column.name))
                            .hint("write ADD COLUMN IF NOT EXISTS"));
                    }
                }
                Alteration::AddColumn { column, .. } => columns.push(typed(column)?),
                Alteration::DropColumn { name, if_exists: true } if find_column(&columns, name).is_none() => {}
                Alteration::DropColumn { .. } if columns.len() == 1 => {
                    return Err(Error::invalid(format!("{table} has only one column")));
                }
                Alteration::DropColumn { name, .. } => _ = columns.remove(position(&columns, name)?),
            }
            columns
        }
        Statement::Drop { if_exists: true, .. } => return Ok(None),
        Statement::Drop { .. } => return existing().map(|_| None),
        _ => existing()?,
    }))
}
