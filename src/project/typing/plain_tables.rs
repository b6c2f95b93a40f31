//! What a statement does to the columns of a plain table.

use crate::dialect::Dialect;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::{Alteration, Column, Contents, DeclaredColumn, Statement, Type, find_column};
use crate::name::ModelName;

/// The columns that the statement's table has afterwards, or `None` if there is no such table then.
/// `before` are those that it has now, and `query_columns` those of the statement's query.
pub fn columns_after(
    statement: &Statement,
    before: Option<&[Column]>,
    query_columns: &[Column],
    dialect: Dialect,
    engine: &Engine,
) -> Result<Option<Vec<Column>>> {
    let Some(table) = statement.target() else {
        return Ok(None);
    };
    let typed = |column: &DeclaredColumn| engine.parse_column(&column.name, &column.of, dialect);
    let existing = || {
        before
            .map(<[Column]>::to_vec)
            .ok_or_else(|| Error::not_found(format!("there is no table `{table}`")))
    };
    Ok(Some(match statement {
        Statement::Create {
            if_absent: true, ..
        } if before.is_some() => existing()?,
        Statement::Create {
            replace: false,
            temporary: false,
            ..
        } if before.is_some() => {
            return Err(Error::invalid(format!("the table {table} exists already"))
                .hint("write CREATE TABLE IF NOT EXISTS, or CREATE OR REPLACE TABLE"));
        }
        Statement::Create {
            contents: Contents::Columns(columns),
            ..
        } => columns.iter().map(typed).collect::<Result<_>>()?,
        Statement::Create { .. } => query_columns
            .iter()
            .map(|column| Column::new(&column.name, column.of.clone().or_known(&Type::Text)))
            .collect(),
        Statement::Insert { columns: named, .. } => {
            let columns = existing()?;
            check_insert(table, &columns, named, query_columns)?;
            columns
        }
        Statement::Alter { change, .. } => {
            let mut columns = existing()?;
            alter(table, &mut columns, change, typed)?;
            columns
        }
        Statement::Drop {
            if_exists: true, ..
        } => return Ok(None),
        Statement::Drop { .. } => {
            existing()?;
            return Ok(None);
        }
        _ => existing()?,
    }))
}

/// `named` are the columns that the INSERT lists, if it lists any.
fn check_insert(
    table: &ModelName,
    columns: &[Column],
    named: &[String],
    query_columns: &[Column],
) -> Result<()> {
    for name in named {
        position(table, columns, name)?;
    }
    let wanted = if named.is_empty() {
        columns.len()
    } else {
        named.len()
    };
    if query_columns.len() != wanted {
        return Err(Error::invalid(format!(
            "the INSERT gives {} values for {wanted} columns of {table}",
            query_columns.len()
        )));
    }
    Ok(())
}

fn alter(
    table: &ModelName,
    columns: &mut Vec<Column>,
    change: &Alteration,
    typed: impl Fn(&DeclaredColumn) -> Result<Column>,
) -> Result<()> {
    match change {
        Alteration::AddColumn { column, if_absent }
            if find_column(columns, &column.name).is_some() =>
        {
            if !if_absent {
                return Err(Error::invalid(format!(
                    "{table} has a column `{}` already",
                    column.name
                ))
                .hint("write ADD COLUMN IF NOT EXISTS"));
            }
        }
        Alteration::AddColumn { column, .. } => columns.push(typed(column)?),
        Alteration::DropColumn {
            name,
            if_exists: true,
        } if find_column(columns, name).is_none() => {}
        Alteration::DropColumn { .. } if columns.len() == 1 => {
            return Err(Error::invalid(format!("{table} has only one column")));
        }
        Alteration::DropColumn { name, .. } => {
            let index = position(table, columns, name)?;
            columns.remove(index);
        }
    }
    Ok(())
}

fn position(table: &ModelName, columns: &[Column], name: &str) -> Result<usize> {
    find_column(columns, name).ok_or_else(|| {
        Error::not_found(format!("{table} has no column `{name}`"))
            .suggest(name, columns.iter().map(|column| &column.name))
    })
}
