//! DuckDB's `COLUMNS(...)`: `max(COLUMNS('price_.*'))` stands for one `max` for each column that
//! matches.

use std::ops::ControlFlow;

use regex::Regex;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, WildcardAdditionalOptions};

use super::star::call_arguments;
use crate::binder::expr::place;
use crate::binder::scope::{NameScope, NamedExpr, TypedExpr};
use crate::binder::{StatementBinder, unsupported};
use crate::error::{Error, Result};
use crate::functions::text::regex_compiler::regex;
use crate::sql::UNPACKED_COLUMNS;

/// The name under which each column of `COLUMNS(...)` is bound in turn.
const EACH: &str = "each column";

/// The arguments of the first `COLUMNS(...)` in `expr`, unless a subquery comes before it.
pub(super) fn columns_call(expr: &ast::Expr) -> Option<Vec<FunctionArg>> {
    let found = ast::visit_expressions(expr, |part| match part {
        ast::Expr::Subquery(_) | ast::Expr::Exists { .. } | ast::Expr::InSubquery { .. } => {
            ControlFlow::Break(None)
        }
        _ => call_arguments(part, "columns").map_or(ControlFlow::Continue(()), |args| {
            ControlFlow::Break(Some(args.to_vec()))
        }),
    });
    found.break_value().flatten()
}

pub(super) fn pattern_in(args: &[FunctionArg]) -> Option<String> {
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Value(pattern)))] = args else {
        return None;
    };
    pattern.clone().into_string()
}

/// The alias of a column of `COLUMNS(pattern)`, in which `\0` is its name, and `\1` to `\9` are the
/// pattern's groups.
pub(super) fn expand_alias(alias: &str, pattern: &Regex, column: &str) -> String {
    let groups = pattern.captures(column);
    let mut name = alias.to_owned();
    for number in 1..10 {
        let group = groups.as_ref().and_then(|groups| groups.get(number));
        name = name.replace(
            &format!("\\{number}"),
            group.map_or("", |group| group.as_str()),
        );
    }
    name.replace(r"\0", column)
}

impl StatementBinder<'_> {
    /// The values of a list of arguments, in which `*COLUMNS(...)` stands for several.
    pub fn unpacked<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &NameScope,
    ) -> Result<Vec<TypedExpr>> {
        let mut values = Vec::new();
        for expr in exprs {
            match call_arguments(expr, UNPACKED_COLUMNS) {
                Some(args) => values.extend(
                    self.selected_columns(args, scope)?
                        .into_iter()
                        .map(|column| column.value),
                ),
                None => values.push(self.expr(expr, scope)?),
            }
        }
        Ok(values)
    }

    /// If `expr` uses `COLUMNS(...)`, its value for each of those columns.
    pub fn for_each_column(
        &mut self,
        expr: &ast::Expr,
        scope: &NameScope,
    ) -> Result<Option<Vec<NamedExpr>>> {
        let Some(args) = columns_call(expr) else {
            return Ok(None);
        };
        let mut template = expr.clone();
        let _: ControlFlow<()> = ast::visit_expressions_mut(&mut template, |part| {
            if call_arguments(part, "columns") == Some(&args) {
                *part = ast::Expr::Identifier(EACH.into());
            }
            ControlFlow::Continue(())
        });
        let mut expansions = Vec::new();
        for column in self
            .selected_columns(&args, scope)
            .map_err(|error| error.at(place(expr)))?
        {
            let locals = [NamedExpr::new(EACH, column.value)];
            expansions.push(NamedExpr::new(
                column.name,
                self.expr(
                    &template,
                    &NameScope {
                        locals: &locals,
                        ..*scope
                    },
                )?,
            ));
        }
        Ok(Some(expansions))
    }

    /// The columns for whose names the lambda is true.
    fn filter_by_name(
        &mut self,
        columns: Vec<NamedExpr>,
        lambda: &ast::LambdaFunction,
        scope: &NameScope,
    ) -> Result<Vec<NamedExpr>> {
        let mut kept = Vec::new();
        for column in columns {
            let params = lambda.params.iter();
            let locals: Vec<_> = params
                .map(|param| NamedExpr::new(&param.name.value, TypedExpr::text(&column.name)))
                .collect();
            let test = self.predicate(
                &lambda.body,
                &NameScope {
                    locals: &locals,
                    ..*scope
                },
                "COLUMNS",
            )?;
            if self.constant(&TypedExpr::boolean(test), "the test of COLUMNS")? == true.into() {
                kept.push(column);
            }
        }
        Ok(kept)
    }

    /// The columns that `COLUMNS(args)` stands for.
    fn selected_columns(
        &mut self,
        args: &[FunctionArg],
        scope: &NameScope,
    ) -> Result<Vec<NamedExpr>> {
        let all = WildcardAdditionalOptions::default();
        let columns = match args {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => self.star(None, &all, scope)?,
            [FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(options))] => {
                self.star(None, options, scope)?
            }
            [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name))] => {
                self.columns_of(name, scope)?
            }
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Array(names)))] => {
                let names = self.exprs(&names.elem, scope)?;
                let mut columns = self.star(None, &all, scope)?;
                columns.retain(|column| {
                    names
                        .iter()
                        .filter_map(TypedExpr::as_text)
                        .any(|name| self.dialect.syntax().same_name(name, &column.name))
                });
                columns
            }
            [
                star @ ..,
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Lambda(lambda))),
            ] => {
                let offered = if star.is_empty() {
                    self.star(None, &all, scope)?
                } else {
                    self.selected_columns(star, scope)?
                };
                self.filter_by_name(offered, lambda, scope)?
            }
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(pattern @ ast::Expr::Value(_)))] => {
                let pattern = self.expr(pattern, scope)?;
                let pattern = regex(
                    &self.constant_text(&pattern, "the pattern of COLUMNS")?,
                    "",
                    self.rules().text.regex,
                )?;
                self.star(None, &all, scope)?
                    .into_iter()
                    .filter(|column| pattern.is_match(&column.name))
                    .collect()
            }
            _ => {
                return Err(unsupported("this form of COLUMNS")
                    .hint("give `*`, a pattern, a lambda or a list of names"));
            }
        };
        if columns.is_empty() && !scope.input.has_unknown_columns {
            Err(Error::not_found("COLUMNS matches no column"))
        } else {
            Ok(columns)
        }
    }
}
