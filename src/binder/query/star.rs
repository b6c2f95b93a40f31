//! The columns that one item of the select list gives. `*` and the UNNEST of a struct give many.

use arrow::datatypes::DataType;
use sqlparser::ast::{
    self, ExcludeSelectItem, FunctionArg, FunctionArgExpr, FunctionArguments, RenameSelectItem,
    SelectItemQualifiedWildcardKind as Qualifier, Spanned, WildcardAdditionalOptions,
};

use super::columns_expression::{columns_call, expand_alias, pattern_in};
use crate::binder::calls::table_functions::each_element;
use crate::binder::name_resolution::{unknown_name_error, unknown_table};
use crate::binder::scope::{NameScope, NamedExpr, TypedExpr};
use crate::binder::{StatementBinder, refuse, unsupported};
use crate::error::{Code, Error, Result};
use crate::functions::text::regex_compiler::regex;
use crate::functions::types::{element_of, type_name};
use crate::sql::QUALIFIER;

/// The arguments of `expr`, if it is a call of `name`.
pub fn call_arguments<'e>(expr: &'e ast::Expr, name: &str) -> Option<&'e [FunctionArg]> {
    let ast::Expr::Function(ast::Function {
        name: called,
        args: FunctionArguments::List(list),
        ..
    }) = expr
    else {
        return None;
    };
    called
        .0
        .last()?
        .as_ident()?
        .value
        .eq_ignore_ascii_case(name)
        .then_some(&list.args[..])
}

impl StatementBinder<'_> {
    pub fn star(
        &mut self,
        qualifier: Option<&Qualifier>,
        options: &WildcardAdditionalOptions,
        scope: &NameScope,
    ) -> Result<Vec<NamedExpr>> {
        let span = options.wildcard_token.0.span;
        refuse(&[(
            options.opt_ilike.is_some()
                || options.opt_except.is_some()
                || options.opt_alias.is_some(),
            "this option of `*`",
        )])?;
        let mut columns: Vec<NamedExpr> = match qualifier {
            None if scope.input.columns.is_empty() && !scope.input.has_unknown_columns => {
                return Err(Error::invalid("`*` needs a FROM clause").at(span));
            }
            None => scope
                .input
                .columns
                .iter()
                .filter(|column| !column.hidden)
                .cloned()
                .collect(),
            Some(Qualifier::ObjectName(name)) => self.columns_of(name, scope)?,
            Some(Qualifier::Expr(expr)) => {
                let value = self.expr(expr, scope)?;
                self.fields(&value)?
            }
        };
        self.apply_star_options(&mut columns, options, scope)?;
        Ok(columns
            .into_iter()
            .map(|column| NamedExpr::new(column.name, column.value))
            .collect())
    }

    /// EXCLUDE, REPLACE and RENAME.
    fn apply_star_options(
        &mut self,
        columns: &mut Vec<NamedExpr>,
        options: &WildcardAdditionalOptions,
        scope: &NameScope,
    ) -> Result<()> {
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        for name in excluded {
            for position in self.star_positions(columns, name, scope).into_iter().rev() {
                columns.remove(position);
            }
        }
        for item in options
            .opt_replace
            .iter()
            .flat_map(|replace| &replace.items)
        {
            let value = self.expr(&item.expr, scope)?;
            for position in
                self.star_positions(columns, &vec![item.column_name.clone()].into(), scope)
            {
                columns[position] = NamedExpr::new(
                    self.dialect.syntax().spell(&item.column_name),
                    value.clone(),
                );
            }
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(item)) => std::slice::from_ref(item),
            Some(RenameSelectItem::Multiple(items)) => items,
            None => &[],
        };
        let before = if renamed.is_empty() {
            Vec::new()
        } else {
            columns.clone()
        };
        for item in renamed {
            let parts = item.ident.value.split(QUALIFIER).map(|part| ast::Ident {
                value: part.to_owned(),
                ..item.ident.clone()
            });
            for position in self.star_positions(&before, &parts.collect::<Vec<_>>().into(), scope) {
                columns[position].name = self.dialect.syntax().spell(&item.alias);
            }
        }
        Ok(())
    }

    /// The columns of a table, or the fields of a struct column.
    pub(super) fn columns_of(
        &mut self,
        name: &ast::ObjectName,
        scope: &NameScope,
    ) -> Result<Vec<NamedExpr>> {
        let qualifier = self.spell_all(name);
        let columns: Vec<_> = scope
            .input
            .columns
            .iter()
            .filter(|column| column.is_in(&qualifier, self.dialect))
            .cloned()
            .collect();
        if !columns.is_empty() || scope.input.has_unknown_columns {
            return Ok(columns);
        }
        let parts: Vec<_> = name
            .0
            .iter()
            .filter_map(|part| part.as_ident().cloned())
            .collect();
        match self.try_name(&parts, scope)? {
            Some(value) => self.fields(&value).map_err(|error| error.at(name.span())),
            None => {
                self.record_unknown_name(
                    unknown_table(&qualifier, &scope.input.columns).at(name.span()),
                );
                Ok(Vec::new())
            }
        }
    }

    /// The positions of the columns that an option of `*` names. An unknown name is recorded.
    fn star_positions(
        &mut self,
        columns: &[NamedExpr],
        name: &ast::ObjectName,
        scope: &NameScope,
    ) -> Vec<usize> {
        let mut qualifier = self.spell_all(name);
        let last = qualifier.pop().unwrap_or_default();
        let matches = |column: &NamedExpr| {
            self.dialect.syntax().same_name(&column.name, &last)
                && column.is_in(&qualifier, self.dialect)
        };
        let positions: Vec<usize> = (0..columns.len())
            .filter(|position| matches(&columns[*position]))
            .collect();
        if positions.is_empty() && !scope.input.has_unknown_columns {
            let known = columns.iter().map(|column| column.name.as_str()).collect();
            self.record_unknown_name(
                unknown_name_error(
                    Code::UnknownColumn,
                    format!("unknown column `{name}`"),
                    &last,
                    "columns",
                    known,
                )
                .at(name.span()),
            );
        }
        positions
    }

    pub fn fields(&self, value: &TypedExpr) -> Result<Vec<NamedExpr>> {
        let DataType::Struct(fields) = &value.ty else {
            return Err(Error::invalid(format!(
                "{} has no fields",
                type_name(&value.ty)
            )));
        };
        fields
            .iter()
            .map(|field| {
                Ok(NamedExpr::new(
                    field.name(),
                    self.field(value.clone(), field.name())?,
                ))
            })
            .collect()
    }

    /// The columns that one expression of the select list gives.
    pub fn output_columns(
        &mut self,
        expr: &ast::Expr,
        alias: Option<String>,
        scope: &NameScope,
    ) -> Result<Vec<NamedExpr>> {
        if let Some(mut columns) = self.for_each_column(expr, scope)? {
            if let Some(alias) = alias {
                let pattern = columns_call(expr)
                    .and_then(|args| pattern_in(&args))
                    .unwrap_or_default();
                let pattern = regex(&pattern, "", self.rules().text.regex)?;
                for column in &mut columns {
                    column.name = expand_alias(&alias, &pattern, &column.name);
                }
            }
            return Ok(columns);
        }
        if let Some(
            [
                FunctionArg::Unnamed(FunctionArgExpr::Expr(inner)),
                options @ ..,
            ],
        ) = call_arguments(expr, "unnest")
            && !options
                .iter()
                .any(|option| matches!(option, FunctionArg::Unnamed(_)))
        {
            let mut depth = self.unnest_depth(options, scope)?;
            let reads: Vec<usize> = self.ctes.iter().map(|cte| cte.reads).collect();
            let mut value = self.expr(inner, scope)?;
            while !options.is_empty() && depth > 0 && element_of(&value.ty).is_some() {
                value = each_element(value)?;
                depth -= 1;
            }
            if matches!(value.ty, DataType::Struct(_)) && depth > 0 {
                return self.leaves(&value, depth);
            } else if !options.is_empty() {
                return Ok(vec![NamedExpr::new(
                    alias.unwrap_or_else(|| self.column_name(expr, scope)),
                    value,
                )]);
            }
            // The argument was bound only to learn its type, which does not count as reading a CTE.
            for (cte, reads) in self.ctes.iter_mut().zip(reads) {
                cte.reads = reads;
            }
        }
        let value = self.expr(expr, scope)?;
        Ok(vec![NamedExpr::new(
            alias.unwrap_or_else(|| self.column_name(expr, scope)),
            value,
        )])
    }

    /// How many levels the options of UNNEST take apart.
    fn unnest_depth(&mut self, options: &[FunctionArg], scope: &NameScope) -> Result<i64> {
        let mut depth = None;
        let mut recursive = false;
        for option in options {
            let (FunctionArg::Named {
                name,
                arg: FunctionArgExpr::Expr(value),
                ..
            }
            | FunctionArg::ExprNamed {
                name: ast::Expr::Identifier(name),
                arg: FunctionArgExpr::Expr(value),
                ..
            }) = option
            else {
                return Err(unsupported(format!("the argument `{option}` of unnest")));
            };
            let value = self.expr(value, scope)?;
            match &*name.value.to_lowercase() {
                "recursive" => recursive = self.constant_integer(value, "recursive")? == Some(1),
                "max_depth" => depth = self.constant_integer(value, "max_depth")?,
                other => {
                    return Err(unsupported(format!(
                        "the named argument `{other}` of unnest"
                    )));
                }
            }
        }
        Ok(depth.unwrap_or(if recursive { i64::MAX } else { 1 }))
    }

    /// The fields of a struct, with nested structs taken apart down to `depth` levels.
    fn leaves(&self, record: &TypedExpr, depth: i64) -> Result<Vec<NamedExpr>> {
        let expand = |field: NamedExpr| match field.value.ty {
            DataType::Struct(_) if depth > 1 => self.leaves(&field.value, depth - 1),
            _ => Ok(vec![field]),
        };
        Ok(self
            .fields(record)?
            .into_iter()
            .map(expand)
            .collect::<Result<Vec<_>>>()?
            .concat())
    }
}
