//! Finds what a name such as `o.amount` stands for in a scope, and words the error when it stands
//! for nothing.

use datafusion::logical_expr::Expr;
use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Span;

use super::StatementBinder;
use super::expr::records::record;
use super::scope::{NameScope, NamedExpr, TypedExpr, as_outer, position_in};
use crate::error::{Code, Error, Result, nearest};
use crate::model::GENERATED_PREFIX;

impl StatementBinder<'_> {
    pub fn spell_all(&self, name: &ast::ObjectName) -> Vec<String> {
        name.0
            .iter()
            .map(|part| {
                part.as_ident().map_or_else(
                    || part.to_string(),
                    |ident| self.dialect.syntax().spell(ident),
                )
            })
            .collect()
    }

    /// Binds a column's name, and any field names that follow it. An unknown name is recorded and
    /// bound as NULL.
    pub fn name(&mut self, parts: &[Ident], scope: &NameScope) -> Result<TypedExpr> {
        if let Some(value) = self.try_name(parts, scope)? {
            return Ok(value);
        }
        if !scope.levels().any(|level| level.input.has_unknown_columns) {
            self.record_unknown_name(self.unknown_name(parts, scope));
        }
        Ok(TypedExpr::null())
    }

    pub fn try_name(&mut self, parts: &[Ident], scope: &NameScope) -> Result<Option<TypedExpr>> {
        let spelled: Vec<String> = parts
            .iter()
            .map(|part| self.dialect.syntax().spell(part))
            .collect();
        let span = Span::union_iter(parts.iter().map(|part| part.span));
        for (depth, level) in scope.levels().enumerate() {
            let Some((mut value, used)) = self
                .find_at_level(&spelled, level)
                .map_err(|error| error.at(span))?
            else {
                continue;
            };
            if let Expr::Column(column) = &mut value.expr {
                column.spans_mut().0 = datafusion::common::Span::try_from_sqlparser_span(span)
                    .into_iter()
                    .collect();
            }
            if depth > 0 {
                self.outer_references += 1;
                value.expr = as_outer(value.expr, &level.input.plan)?;
            }
            for field in &spelled[used..] {
                value = self.field(value, field).map_err(|error| error.at(span))?;
            }
            return Ok(Some(value));
        }
        Ok(None)
    }

    /// The value that the first parts of a name stand for at one level, and how many parts that
    /// took.
    fn find_at_level(
        &self,
        parts: &[String],
        scope: &NameScope,
    ) -> Result<Option<(TypedExpr, usize)>> {
        let Some(first) = parts.first() else {
            return Ok(None);
        };
        if let Some(position) = position_in(first) {
            let column = scope
                .input
                .columns
                .iter()
                .filter(|column| !column.hidden)
                .nth(position);
            return Ok(column.map(|column| (column.value.clone(), 1)));
        }
        let find_in = |names: &[NamedExpr]| {
            let found = names
                .iter()
                .rev()
                .find(|named| self.dialect.syntax().same_name(&named.name, first));
            found.map(|named| named.value.clone())
        };
        if let Some(parameter) = find_in(scope.locals) {
            return Ok(Some((parameter, 1)));
        }
        if parts.len() == 1
            && let Some(alias) = find_in(scope.overriding_aliases)
        {
            return Ok(Some((alias, 1)));
        }
        for at in (0..parts.len()).rev() {
            if let Some(column) =
                self.find_column(&scope.input.columns, &parts[..at], &parts[at])?
            {
                return Ok(Some((column.value.clone(), at + 1)));
            }
        }
        if let Some(alias) = find_in(scope.aliases) {
            if alias.expr.is_volatile() {
                let message =
                    format!("the alias `{first}` cannot be reused, as it would get a new value");
                return Err(Error::invalid(message).hint("compute it in a subquery"));
            }
            return Ok(Some((alias, 1)));
        }
        if parts.len() > 1 {
            return Ok(None);
        }
        Ok(self.table_as_row(parts, scope)?.map(|row| (row, 1)))
    }

    /// A table's name as a value, as in `SELECT t FROM t`: a struct of its columns.
    fn table_as_row(&self, table: &[String], scope: &NameScope) -> Result<Option<TypedExpr>> {
        let columns: Vec<_> = scope
            .input
            .columns
            .iter()
            .filter(|column| column.is_in(table, self.dialect))
            .collect();
        if let [
            only @ NamedExpr {
                is_whole_row: true, ..
            },
        ] = columns[..]
        {
            return Ok(Some(only.value.clone()));
        }
        let not_null_tests = columns
            .iter()
            .map(|column| column.value.expr.clone().is_not_null());
        let Some(has_value) = not_null_tests.reduce(Expr::or) else {
            return Ok(None);
        };
        let row = record(
            columns
                .iter()
                .map(|column| (column.name.clone(), column.value.clone()))
                .collect(),
        );
        if self.rules().queries.rows_are_null_by_fields {
            return self.choose(vec![has_value], vec![row], "a row").map(Some);
        }
        Ok(Some(row))
    }

    pub fn find_column<'c>(
        &self,
        columns: &'c [NamedExpr],
        qualifier: &[String],
        name: &str,
    ) -> Result<Option<&'c NamedExpr>> {
        let mut found = columns.iter().filter(|column| {
            self.dialect.syntax().same_name(&column.name, name)
                && if qualifier.is_empty() {
                    !column.hidden
                } else {
                    column.is_in(qualifier, self.dialect)
                }
        });
        let first = found.next();
        let second = found.next();
        let (Some(first), Some(second)) = (first, second) else {
            return Ok(first);
        };
        let error = Error::new(
            Code::AmbiguousColumn,
            format!("the column name `{name}` is ambiguous"),
        );
        Err(match (first.table.last(), second.table.last()) {
            (Some(one), Some(other)) if one != other => {
                error.hint(format!("write `{one}.{name}` or `{other}.{name}`"))
            }
            _ => error,
        })
    }

    fn unknown_name(&self, parts: &[Ident], scope: &NameScope) -> Error {
        let spelled: Vec<String> = parts
            .iter()
            .map(|part| self.dialect.syntax().spell(part))
            .collect();
        let span = Span::union_iter(parts.iter().map(|part| part.span));
        let Some((name, qualifier)) = spelled.split_last() else {
            return Error::bug("a name has no parts");
        };
        let columns: Vec<&NamedExpr> = scope
            .levels()
            .flat_map(|scope| scope.input.columns.iter().chain(scope.aliases))
            .collect();
        let reached = columns
            .iter()
            .filter(|column| qualifier.is_empty() || column.is_in(qualifier, self.dialect));
        let known: Vec<&str> = reached.map(|column| column.name.as_str()).collect();
        if known.is_empty() && !qualifier.is_empty() {
            return unknown_table(qualifier, columns).at(span);
        }
        unknown_name_error(
            Code::UnknownColumn,
            format!("unknown column `{}`", spelled.join(".")),
            name,
            "columns",
            known,
        )
        .at(span)
    }
}

pub fn unknown_table<'a>(
    qualifier: &[String],
    columns: impl IntoIterator<Item = &'a NamedExpr>,
) -> Error {
    let known = columns
        .into_iter()
        .filter_map(|column| column.table.last())
        .map(String::as_str);
    let name = qualifier.join(".");
    unknown_name_error(
        Code::UnknownQualifier,
        format!("unknown table or alias `{name}`"),
        &name,
        "tables",
        known.collect(),
    )
}

/// An error that hints at the nearest known name, or else lists them.
pub fn unknown_name_error(
    code: Code,
    message: String,
    wrong: &str,
    plural: &str,
    mut known: Vec<&str>,
) -> Error {
    const MOST_LISTED: usize = 20;
    let error = Error::new(code, message);
    known.retain(|name| !name.starts_with(GENERATED_PREFIX));
    if known.is_empty() || nearest(wrong, &known).is_some() {
        return error.suggest(wrong, known);
    }
    let known: indexmap::IndexSet<&str> = known.into_iter().collect();
    let mut listed: Vec<&str> = known.iter().copied().take(MOST_LISTED).collect();
    if known.len() > MOST_LISTED {
        listed.push("...");
    }
    error.hint(format!("the {plural} are {}", listed.join(", ")))
}
