//! Binds a whole query to a `BoundRelation`. This file takes it apart into its CTEs, its body, and
//! its ORDER BY and LIMIT.
//!
//! `select.rs` drives one SELECT, and is the place to start. The other files hold:
//!
//! - Sources of rows: `ctes`, `from`, `join`, `asof`, `values`, `pivot`, `sampling` and
//!   `set_operations`.
//! - The select list: `star`, `columns_expression`, `aliases` (their reuse) and `naming` (columns
//!   without an alias).
//! - Later clauses: `grouping`, `order` and `limit`; `inherited_order` keeps the order of a sorted
//!   subquery.
//! - Subqueries that DataFusion cannot run: `subquery_joins` makes them joins, with the help of
//!   `decorrelate`.
//! - `sealing`, which keeps a chain of CTEs from doubling the work of planning with each link.

mod aliases;
pub mod asof;
mod columns_expression;
pub mod ctes;
pub mod decorrelate;
pub mod from;
mod grouping;
mod inherited_order;
mod join;
mod limit;
mod naming;
pub mod order;
mod pivot;
mod sampling;
pub mod sealing;
mod select;
mod set_operations;
mod star;
pub mod subquery_joins;
mod values;

use sqlparser::ast::{self, SetExpr, Spanned};
use sqlparser::tokenizer::Span;

use self::limit::OrderAndLimit;
use super::scope::{BoundRelation, NameScope};
use super::{StatementBinder, refuse, unsupported};
use crate::error::{Error, Result};

impl StatementBinder<'_> {
    #[recursive::recursive]
    pub fn query(
        &mut self,
        query: &ast::Query,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        let depth = self.ctes.len();
        let result = self.query_with_ctes(query, outer).and_then(|relation| {
            super::size_limit::check_plan(&relation.plan)?;
            Ok(BoundRelation {
                plan: self.sealed_if_repetitive(relation.plan)?,
                ..relation
            })
        });
        self.ctes.truncate(depth);
        result.map_err(|error| error.at(first_token(&query.body)))
    }

    fn query_with_ctes(
        &mut self,
        query: &ast::Query,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        refuse(&[
            (
                !query.locks.is_empty() || query.for_clause.is_some(),
                "a FOR clause",
            ),
            (
                query.settings.is_some() || query.format_clause.is_some(),
                "SETTINGS or FORMAT",
            ),
            (!query.pipe_operators.is_empty(), "the pipe operator"),
        ])?;
        if let Some(with) = &query.with {
            self.define_ctes(with, outer)?;
        }
        let mut order_and_limit = self.order_and_limit(query)?;
        match &*query.body {
            SetExpr::Select(select) => self.select(select, &order_and_limit, outer),
            body => {
                let relation = self.body(body, outer)?;
                let by_position = order_and_limit
                    .order_by
                    .map(|keys| self.keys_by_position(keys, body, &relation));
                order_and_limit.order_by = by_position.as_ref();
                self.order_result(relation, &order_and_limit, outer)
            }
        }
    }

    #[recursive::recursive]
    pub fn body(&mut self, body: &SetExpr, outer: Option<&NameScope>) -> Result<BoundRelation> {
        match body {
            SetExpr::Select(select) => self.select(select, &OrderAndLimit::default(), outer),
            SetExpr::Query(query) => self.query(query, outer),
            SetExpr::Values(values) => self.values(values, outer),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => self.set_operation(left, *op, *set_quantifier, right, outer),
            _ => Err(unsupported("a statement other than SELECT inside a query")),
        }
        .map_err(|error| error.at(first_token(body)))
    }

    /// Applies the column list of an alias.
    pub fn rename_columns(
        &self,
        mut relation: BoundRelation,
        alias: &ast::TableAlias,
    ) -> Result<BoundRelation> {
        let name_count = alias.columns.len();
        let column_count = relation.columns.len();
        if name_count > column_count && !relation.has_unknown_columns {
            let message = format!(
                "`{}` has {column_count} columns, but {name_count} names are given",
                alias.name.value
            );
            return Err(Error::invalid(message).at(alias.name.span));
        }
        refuse(&[(
            alias
                .columns
                .iter()
                .any(|column| column.data_type.is_some()),
            "a type in a list of column names",
        )])?;
        for (column, name) in relation.columns.iter_mut().zip(&alias.columns) {
            column.name = self.dialect.syntax().spell(&name.name);
        }
        Ok(relation)
    }
}

/// Where a query starts: the place for a fault that has no better one.
pub fn first_token(mut body: &SetExpr) -> Span {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            other => return other.span(),
        };
    }
}
