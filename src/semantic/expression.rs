//! The SQL in definitions and queries: reading it, replacing its parts, and writing it out again.
//!
//! Once its names are resolved, each is a `reference`: two quoted parts, a semantic model's name
//! and a member's.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, Ident, Value, VisitMut, VisitorMut, visit_expressions_mut};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::sql::{IN_DUCKDB, parse_expression, quote_name, quote_text, tokenize};

const SEGMENT: &str = "#segment";

/// The name of a semantic model, and that of one of its columns.
pub type ColumnRef = (String, String);

/// An expression about one joined row, with the columns that it reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sql {
    /// With columns as `"model"."column"`.
    pub text: String,
    /// With columns as `"model.column"`, which is how a subquery hands them on.
    pub flat: String,
    pub columns: BTreeSet<ColumnRef>,
}

impl Sql {
    pub fn column(model: &str, column: &str) -> Self {
        Self {
            text: format!("{}.{}", quote_name(model), quote_name(column)),
            flat: quote_name(&format!("{model}.{column}")),
            columns: [(model.to_owned(), column.to_owned())].into(),
        }
    }

    /// An expression that reads no model's column.
    pub fn without_columns(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            flat: text.to_owned(),
            columns: BTreeSet::new(),
        }
    }

    pub fn map(&self, wrap: impl Fn(&str) -> String) -> Self {
        Self {
            text: wrap(&self.text),
            flat: wrap(&self.flat),
            columns: self.columns.clone(),
        }
    }

    pub fn with_column(&self, old: &ColumnRef, new: &ColumnRef) -> Self {
        let [from, to] = [old, new].map(|(model, name)| Self::column(model, name));
        let columns = self
            .columns
            .iter()
            .map(|column| if column == old { new } else { column })
            .cloned()
            .collect();
        Self {
            text: self.text.replace(&from.text, &to.text),
            flat: self.flat.replace(&from.flat, &to.flat),
            columns,
        }
    }

    /// `operator` is AND or OR.
    pub fn joined(parts: &[Self], operator: &str) -> Self {
        let join = |text: fn(&Self) -> &str| {
            format!(
                "({})",
                parts
                    .iter()
                    .map(text)
                    .collect::<Vec<_>>()
                    .join(&format!(" {operator} "))
            )
        };
        let columns = parts
            .iter()
            .flat_map(|part| part.columns.iter().cloned())
            .collect();
        Self {
            text: join(|part| &part.text),
            flat: join(|part| &part.flat),
            columns,
        }
    }

    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(model, _)| model.as_str())
    }
}

/// Parses an expression of a definition. `{orders.amount}` becomes a quoted name, which unlike a
/// bare one has to be found.
pub fn parse(text: &str, dialect: Dialect) -> Result<Expr> {
    let tokens = tokenize(text, dialect.syntax())?;
    let mut rest = &tokens[..];
    let mut unbraced = Vec::new();
    while let [first, after @ ..] = rest {
        let name = after
            .iter()
            .take_while(|part| matches!(part.token, Token::Word(_) | Token::Period))
            .count();
        if first.token == Token::LBrace
            && after
                .get(name)
                .is_some_and(|close| close.token == Token::RBrace)
        {
            unbraced.extend(after[..name].iter().map(|part| match &part.token {
                Token::Word(word) => {
                    TokenWithSpan::new(Token::make_word(&word.value, Some('"')), part.span)
                }
                _ => part.clone(),
            }));
            rest = &after[name + 1..];
        } else {
            unbraced.push(first.clone());
            rest = after;
        }
    }
    parse_expression(unbraced, dialect.syntax())
}

pub fn name_parts(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(only) => Some(std::slice::from_ref(only)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

pub fn reference(model: &str, member: &str) -> Expr {
    Expr::CompoundIdentifier(
        [model, member]
            .map(|part| Ident::with_quote('"', part))
            .into(),
    )
}

pub fn as_reference(expr: &Expr) -> Option<(&str, &str)> {
    match name_parts(expr)? {
        [model, member] if model.quote_style.is_some() => Some((&model.value, &member.value)),
        _ => None,
    }
}

/// The name of a call that is not over a window, and its arguments.
pub fn as_call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(ast::Function {
        name,
        args,
        over: None,
        ..
    }) = expr
    else {
        return None;
    };
    let listed = if let ast::FunctionArguments::List(list) = args {
        &list.args[..]
    } else {
        &[]
    };
    let plain = listed.iter().filter_map(|argument| match argument {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    Some((name.to_string().to_lowercase(), plain.collect()))
}

/// The conditions that AND joins.
pub fn conjuncts(test: &Expr) -> Vec<&Expr> {
    let mut found = Vec::new();
    let mut pending = vec![test];
    while let Some(next) = pending.pop() {
        match next {
            Expr::Nested(inner) => pending.push(inner),
            Expr::BinaryOp {
                left,
                op: ast::BinaryOperator::And,
                right,
            } => pending.extend([&**right, &**left]),
            other => found.push(other),
        }
    }
    found
}

/// SQL that is finished: it is written out as it is, and nothing looks inside it.
pub fn raw(text: impl Into<String>) -> Expr {
    Expr::Value(Value::Placeholder(text.into()).with_empty_span())
}

/// Marks `sql` as being in DuckDB's dialect, inside a query of another.
pub fn in_duckdb(sql: &str) -> String {
    format!("{IN_DUCKDB}({})", quote_text(sql))
}

/// Becomes `in_duckdb` when it is written out. Until then, the references in it can still be
/// rewritten.
pub fn later_in_duckdb(expr: Expr) -> Expr {
    Expr::Prefixed {
        prefix: Ident::new(IN_DUCKDB),
        value: expr.into(),
    }
}

/// Marks a condition as part of a segment, until it is written out. A segment filters rows even if
/// it tests a time.
pub fn as_segment(test: Expr) -> Expr {
    Expr::Prefixed {
        prefix: Ident::new(SEGMENT),
        value: test.into(),
    }
}

pub fn is_segment(expr: &Expr) -> bool {
    matches!(expr, Expr::Prefixed { prefix, .. } if prefix.value == SEGMENT)
}

pub fn has_segment(test: &Expr) -> bool {
    let stop_at_one = |expr: &Expr| {
        if is_segment(expr) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    ast::visit_expressions(test, stop_at_one).is_break()
}

/// Writes out a syntax tree. sqlparser's own printing would take two quotes in a string for one
/// escaped quote.
pub fn to_sql(mut node: impl VisitMut + Display) -> String {
    let _: ControlFlow<()> = visit_expressions_mut(&mut node, |expr| {
        match expr {
            Expr::Value(ast::ValueWithSpan {
                value: Value::SingleQuotedString(text),
                ..
            }) => *expr = raw(quote_text(text)),
            Expr::Prefixed { prefix, value } if prefix.value == IN_DUCKDB => {
                *expr = raw(in_duckdb(&value.to_string()))
            }
            Expr::Prefixed { prefix, value } if prefix.value == SEGMENT => {
                *expr = raw(value.to_string())
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    node.to_string()
}

/// Offers each expression outside subqueries to `replace`, outermost first. A replacement is not
/// looked into.
pub fn rewrite(
    node: &mut impl VisitMut,
    replace: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<()> {
    match node.visit(&mut Rewriter {
        replace,
        subqueries: 0,
        pending: None,
    }) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(error) => Err(error),
    }
}

struct Rewriter<F> {
    replace: F,
    subqueries: usize,
    /// Held back until the visitor has left the leaf that stands in for it.
    pending: Option<Expr>,
}

impl<F: FnMut(&Expr) -> Result<Option<Expr>>> VisitorMut for Rewriter<F> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.subqueries > 0 {
            return ControlFlow::Continue(());
        }
        match (self.replace)(expr) {
            Ok(None) => {}
            Ok(Some(replacement)) => {
                *expr = raw("");
                self.pending = Some(replacement);
            }
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Some(replacement) = self.pending.take() {
            *expr = replacement;
        }
        ControlFlow::Continue(())
    }
}
