//! Hooks and a model's statements: reading them, and what each does to the columns of the plain tables.

use sqlparser::tokenizer::Token;

use super::keys::Key;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::{
    Alteration, Bindings, Column, Contents, DeclaredColumn, Defaults, Model, Statement, Type, Window, find_column,
};
use crate::name::EnvName;
use crate::snapshot::Settings;
use crate::sql::{Dialect, Fragment, macros, split};
use crate::time::Timestamp;

/// A statement, with the text that its errors belong to.
pub type Placed<'f> = (Statement, &'f Fragment);

pub(super) fn read_hooks(top: &Key, defaults: &Defaults) -> Result<Settings> {
    let dialect = defaults.dialect();
    let mut settings = Settings { dialect, ..Settings::default() };
    for (name, hooks) in [("before_all", &mut settings.before_all), ("after_all", &mut settings.after_all)] {
        let key = top.get(name);
        let mut line = key.line() + 1;
        for text in key.texts()? {
            let whole = Fragment { file: top.file.to_owned(), line, text };
            let tokens = whole.tokens(dialect)?;
            let used = macros::mentioned(&tokens);
            settings.variables.extend(defaults.variables.clone().into_iter().filter(|(name, _)| used.contains(name)));
            for statement in split(&tokens, &Token::SemiColon) {
                hooks.push(match Statement::read(statement, dialect) {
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
    }
    Ok(settings)
}

pub fn hook_statements<'f>(
    settings: &Settings,
    hooks: &'f [Fragment],
    env: &EnvName,
    now: Timestamp,
) -> Result<Vec<Placed<'f>>> {
    let bindings = Bindings::new(&settings.variables, Window::since(Timestamp::UNIX_EPOCH, now)).in_env(env);
    read_all(hooks, &bindings, settings.dialect)
}

pub fn model_statements<'f>(
    model: &Model,
    statements: &'f [Fragment],
    window: Window,
    env: &EnvName,
) -> Result<Vec<Placed<'f>>> {
    if statements.is_empty() {
        return Ok(Vec::new());
    }
    read_all(statements, &Bindings::of(model, window).in_env(env), model.dialect)
}

fn read_all<'f>(fragments: &'f [Fragment], bindings: &Bindings, dialect: Dialect) -> Result<Vec<Placed<'f>>> {
    let read = |fragment| Statement::read(&bindings.expand(fragment, dialect)?, dialect);
    Error::gather(
        fragments.iter().map(|fragment| Ok((read(fragment).map_err(|error| fragment.locate(error))?, fragment))),
    )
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
