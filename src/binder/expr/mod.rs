//! Binds an expression to a `TypedExpr`. `StatementBinder::expr` has an arm for each form, and the
//! longer ones have files:
//!
//! - `literal.rs`, `operators.rs`, `arithmetic.rs`, `compare.rs`, `predicates.rs` and `case.rs`
//!   bind what they are named for.
//! - `records.rs` makes structs and reads their fields; `subquery.rs` binds scalar subqueries,
//!   EXISTS, IN, ANY and ALL.
//! - `constants.rs` evaluates what must be known while binding, such as a LIMIT.
//! - `equality.rs` makes keys for values that SQL compares otherwise than Arrow does.
//! - `lazy_conditions.rs` keeps a test from failing on rows that an earlier test has ruled out.

mod arithmetic;
mod case;
mod compare;
mod constants;
pub mod equality;
pub mod lazy_conditions;
pub mod literal;
mod operators;
mod predicates;
pub mod records;
pub mod subquery;

use std::ops::ControlFlow;

use datafusion::logical_expr::Expr;
use sqlparser::ast::{
    self, AccessExpr, CastKind, CeilFloorKind, DateTimeField, Spanned, Subscript, TrimWhereField,
};
use sqlparser::tokenizer::Span;

use self::records::row;
use super::calls::table_functions::is_unnest;
use super::nodes::{contains, has_aggregate, has_window};
use super::scope::{NameScope, TypedExpr};
use super::types::value_kind::ValueKind;
use super::{StatementBinder, unsupported};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::nested::lists::{FROM_START, TO_END};
use crate::functions::types::TEXT;
use crate::model::Collation;
use crate::sql::{IN_DUCKDB, parse_expression, tokenize, unplaced};

/// What a clause may compute, besides the values of one row.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    RowValues,
    Aggregates,
    AggregatesAndWindows,
}

/// The place to show for a fault in `expr`. The parser keeps none for some forms.
pub fn place(expr: &ast::Expr) -> Span {
    match expr {
        ast::Expr::Function(function) => function.name.span(),
        ast::Expr::Dictionary(fields) => {
            Span::union_iter(fields.iter().map(|field| field.key.span))
        }
        _ => expr.span(),
    }
}

impl StatementBinder<'_> {
    #[recursive::recursive]
    pub fn expr(&mut self, expr: &ast::Expr, scope: &NameScope) -> Result<TypedExpr> {
        let with_place = |error: Error| {
            let has_place = error
                .problems()
                .iter()
                .all(|problem| problem.place.is_some());
            if has_place {
                error
            } else {
                error.at(place(expr))
            }
        };
        let value = self.unplaced_expr(expr, scope).map_err(with_place)?;
        super::size_limit::check_expr(&value.expr).map_err(with_place)?;
        Ok(value)
    }

    pub fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &NameScope,
    ) -> Result<Vec<TypedExpr>> {
        exprs
            .into_iter()
            .map(|expr| self.expr(expr, scope))
            .collect()
    }

    /// The condition of a clause.
    pub fn predicate(&mut self, expr: &ast::Expr, scope: &NameScope, clause: &str) -> Result<Expr> {
        let value = self.expr(expr, scope)?;
        self.condition(value, clause)
            .map_err(|error| error.at(place(expr)))
    }

    /// Refuses what only a later clause can compute.
    pub fn check_allowed(&self, value: &Expr, clause: &str, allowed: Allowed) -> Result<()> {
        let refused = if allowed == Allowed::RowValues && has_aggregate(value) {
            "an aggregate"
        } else if allowed != Allowed::AggregatesAndWindows && has_window(value) {
            "a window function"
        } else if contains(value, is_unnest) {
            "UNNEST"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "{refused} is not allowed in {clause}"
        )))
    }

    /// Binds the arguments, and calls the function `name` on them.
    fn call_on<'e>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        let args = self.unpacked(args, scope)?;
        self.call(name, args)
    }

    /// Binds the SQL text that `IN_DUCKDB` wraps by DuckDB's rules, whatever the query's dialect.
    fn in_duckdb(&mut self, call: &ast::Function, scope: &NameScope) -> Result<TypedExpr> {
        let text = ast::visit_expressions(&call.args, |part| match part {
            ast::Expr::Value(value) => ControlFlow::Break(value.clone().into_string()),
            _ => ControlFlow::Break(None),
        });
        let text = text
            .break_value()
            .flatten()
            .ok_or_else(|| unsupported(IN_DUCKDB))?;
        let inner = parse_expression(
            unplaced(tokenize(&text, Dialect::DuckDb.syntax())?),
            Dialect::DuckDb.syntax(),
        )?;
        let outer = std::mem::replace(&mut self.dialect, Dialect::DuckDb);
        let value = self.expr(&inner, scope);
        self.dialect = outer;
        value
    }

    /// Like `expr`, but an error may lack its place.
    fn unplaced_expr(&mut self, expr: &ast::Expr, scope: &NameScope) -> Result<TypedExpr> {
        use ast::Expr as Sql;
        match expr {
            Sql::Identifier(name) => self.bare_name(name, scope),
            Sql::CompoundIdentifier(parts) => self.name(parts, scope),
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, scope)
            }
            Sql::Value(value) => self.literal(&value.value),
            Sql::TypedString(typed) => {
                self.explicit_cast(self.literal(&typed.value.value)?, &typed.data_type, true)
            }
            Sql::Interval(interval) => self.interval(interval, scope),
            Sql::Nested(inner) => self.expr(inner, scope),
            Sql::Function(function) if function.name.to_string() == IN_DUCKDB => {
                self.in_duckdb(function, scope)
            }
            Sql::Function(function) => self.function(function, None, scope),
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right, scope),
            Sql::UnaryOp { op, expr } => self.unary(*op, expr, scope),
            Sql::Cast {
                kind,
                expr,
                data_type,
                array: false,
                format: None,
            } => {
                let value = self.expr(expr, scope)?;
                let strict = matches!(kind, CastKind::Cast | CastKind::DoubleColon);
                self.explicit_cast(value, data_type, strict)
            }
            Sql::Case {
                operand,
                conditions,
                else_result,
                ..
            } => self.case(
                operand.as_deref(),
                conditions,
                else_result.as_deref(),
                scope,
            ),
            Sql::Subquery(query) => self.scalar_subquery(query, scope),
            Sql::Array(array) => self.call_on("list_value", &array.elem, scope),
            Sql::Tuple(items) => Ok(row(self.unpacked(items, scope)?)),
            Sql::Dictionary(fields) if !fields.is_empty() => self.struct_literal(fields, scope),
            Sql::Map(map) => self.map_literal(map, scope),
            Sql::Collate { expr, collation } => {
                let value = self.expr(expr, scope)?;
                self.collate(value, collation)
            }
            Sql::Extract { .. }
            | Sql::AtTimeZone { .. }
            | Sql::Ceil { .. }
            | Sql::Floor { .. }
            | Sql::Position { .. }
            | Sql::Substring { .. }
            | Sql::Overlay { .. }
            | Sql::Trim { .. } => self.keyword_call(expr, scope),
            _ => self.boolean_expr(expr, scope),
        }
    }

    /// `{'a': 1}`
    fn struct_literal(
        &mut self,
        fields: &[ast::DictionaryField],
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        let values = self.exprs(fields.iter().map(|field| &*field.value), scope)?;
        let names = fields.iter().map(|field| field.key.value.clone());
        self.pack(None, names.zip(values).collect(), false)
    }

    /// `MAP {'a': 1}`
    fn map_literal(&mut self, map: &ast::Map, scope: &NameScope) -> Result<TypedExpr> {
        let keys = map.entries.iter().map(|entry| &*entry.key);
        let keys = self.call_on("list_value", keys, scope)?;
        let values = map.entries.iter().map(|entry| &*entry.value);
        let values = self.call_on("list_value", values, scope)?;
        self.call("map", vec![keys, values])
    }

    /// The functions with a grammar of their own, such as `SUBSTRING(x FROM 2 FOR 3)`.
    fn keyword_call(&mut self, expr: &ast::Expr, scope: &NameScope) -> Result<TypedExpr> {
        use ast::Expr as Sql;
        match expr {
            Sql::Extract { field, expr, .. } => {
                let part = TypedExpr::text(field.to_string().trim_matches(['\'', '"']));
                let value = self.expr(expr, scope)?;
                self.call("extract", vec![part, value])
            }
            Sql::AtTimeZone {
                timestamp,
                time_zone,
            } => self.call_on("timezone", [&**time_zone, timestamp], scope),
            Sql::Ceil {
                expr,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => self.call_on("ceil", [&**expr], scope),
            Sql::Floor {
                expr,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => self.call_on("floor", [&**expr], scope),
            Sql::Position { expr, r#in } => self.call_on("strpos", [&**r#in, expr], scope),
            Sql::Substring {
                expr,
                substring_from,
                substring_for,
                ..
            } => {
                let first = Sql::value(ast::Value::Number("1".into(), false));
                let args = [&**expr, substring_from.as_deref().unwrap_or(&first)];
                let args = args.into_iter().chain(substring_for.as_deref());
                self.call_on("substring", args, scope)
            }
            Sql::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => {
                let args = [&**expr, overlay_what, overlay_from];
                let args = args.into_iter().chain(overlay_for.as_deref());
                self.call_on("overlay", args, scope)
            }
            Sql::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters,
            } => {
                let args = std::iter::once(&**expr)
                    .chain(trim_what.as_deref())
                    .chain(trim_characters.iter().flatten());
                self.call_on(trim_function(trim_where.as_ref()), args, scope)
            }
            other => Err(unsupported_expr(other)),
        }
    }

    pub fn collate(&self, value: TypedExpr, name: &ast::ObjectName) -> Result<TypedExpr> {
        let mut collation = Collation::default();
        for part in self.spell_all(name).join(".").to_lowercase().split('.') {
            match part {
                "c" | "posix" | "binary" => {}
                "nocase" if self.rules().types.collations => collation.ignores_case = true,
                "noaccent" if self.rules().types.collations => collation.ignores_accents = true,
                _ => {
                    let known = if self.rules().types.collations {
                        "there are C, NOCASE and NOACCENT"
                    } else {
                        "text compares by its bytes"
                    };
                    return Err(unsupported(format!("the collation {name}")).hint(known));
                }
            }
        }
        Ok(match value.kind {
            _ if collation != Collation::default() => self
                .coerce(value, &TEXT, "a value with a collation")?
                .with_kind(ValueKind::Collated(collation)),
            ValueKind::Collated(_) => value.with_kind(ValueKind::Plain),
            _ => value,
        })
    }

    /// A name, or one of the clock functions that need no parentheses.
    fn bare_name(&mut self, name: &ast::Ident, scope: &NameScope) -> Result<TypedExpr> {
        const CLOCKS: [&str; 5] = [
            "current_date",
            "current_time",
            "current_timestamp",
            "localtime",
            "localtimestamp",
        ];
        let clock = CLOCKS
            .iter()
            .find(|clock| name.quote_style.is_none() && name.value.eq_ignore_ascii_case(clock));
        match clock.and_then(|clock| self.clock(clock)) {
            Some(now) => Ok(now),
            None => self.name(std::slice::from_ref(name), scope),
        }
    }

    /// Fields, subscripts and, in DuckDB, chained calls.
    fn access(
        &mut self,
        root: &ast::Expr,
        chain: &[AccessExpr],
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        let mut parts = Vec::new();
        if let ast::Expr::Identifier(first) = root {
            parts.push(first.clone());
            parts.extend(chain.iter().map_while(|step| match step {
                AccessExpr::Dot(ast::Expr::Identifier(part)) => Some(part.clone()),
                _ => None,
            }));
        }
        let mut value = if parts.is_empty() {
            self.expr(root, scope)?
        } else {
            self.name(&parts, scope)?
        };
        for step in &chain[parts.len().saturating_sub(1)..] {
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => {
                    self.field(value, &self.dialect.syntax().spell(name))?
                }
                AccessExpr::Dot(ast::Expr::Function(function)) => {
                    self.function(function, Some(value), scope)?
                }
                AccessExpr::Dot(other) => return Err(unsupported(format!("the field `{other}`"))),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let index = self.expr(index, scope)?;
                    self.call("array_extract", vec![value, index])?
                }
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride,
                }) => {
                    let default_start = if stride.is_some() { FROM_START } else { 1 };
                    let mut args = vec![value];
                    for (bound, default) in [(lower_bound, default_start), (upper_bound, TO_END)] {
                        args.push(match bound {
                            Some(bound) => self.expr(bound, scope)?,
                            None => TypedExpr::literal(default),
                        });
                    }
                    args.extend(self.exprs(stride, scope)?);
                    self.call("array_slice", args)?
                }
            };
        }
        Ok(value)
    }
}

fn trim_function(side: Option<&TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "trim",
    }
}

fn unsupported_expr(expr: &ast::Expr) -> Error {
    unsupported(format!("the expression `{expr}`"))
}
