//! Tools ask about indexes, policies and the like in PostgreSQL's most special SQL. The answer is
//! always no rows, so such a SELECT is cut down to the names of its columns before the engine sees
//! it.

use std::ops::ControlFlow;

use sqlparser::ast::{
    Expr, GroupByExpr, Ident, JoinOperator, Query, Select, SelectItem, SetExpr, TableFactor,
    TableWithJoins, Value, VisitMut, VisitorMut,
};

use super::{CATALOG, DIALECT, tables};
use crate::functions::registry::is_aggregate;
use crate::sql::{name_parts, output_name};

pub fn apply(query: &mut Query) {
    _ = query.visit(&mut Shortcuts);
}

struct Shortcuts;

impl VisitorMut for Shortcuts {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if cut(&mut query.body) {
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }
}

/// Whether nothing is left of it.
fn cut(body: &mut SetExpr) -> bool {
    match body {
        SetExpr::SetOperation { left, right, .. } => cut(left) & cut(right),
        SetExpr::Select(select) if has_no_rows(select) => {
            for item in &mut select.projection {
                let alias = output_name(item)
                    .cloned()
                    .unwrap_or_else(|| Ident::with_quote('"', "?column?"));
                *item = SelectItem::ExprWithAlias {
                    expr: Expr::value(Value::Null),
                    alias,
                };
            }
            select.from = Vec::new();
            select.selection = Some(never());
            select.having = None;
            select.distinct = None;
            select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
            true
        }
        _ => false,
    }
}

fn never() -> Expr {
    Expr::value(Value::Boolean(false))
}

fn has_no_rows(select: &Select) -> bool {
    let is_grouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if !keys.is_empty());
    let is_listed = |item: &SelectItem| {
        matches!(
            item,
            SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. }
        )
    };
    select.from.iter().any(joins_nothing)
        && select.projection.iter().all(is_listed)
        && (is_grouped || !aggregates(select))
}

fn aggregates(select: &Select) -> bool {
    let mut finder = AggregateFinder { subqueries: 0 };
    select.projection.clone().visit(&mut finder).is_break() || select.having.is_some()
}

struct AggregateFinder {
    subqueries: usize,
}

impl VisitorMut for AggregateFinder {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let is_one = matches!(
            expr,
            Expr::Function(call) if is_aggregate(&call.name.to_string().to_lowercase())
        );
        if is_one && self.subqueries == 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

fn joins_nothing(from: &TableWithJoins) -> bool {
    from.joins
        .iter()
        .fold(is_empty(&from.relation), |is_left_empty, join| {
            match join.join_operator {
                JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
                    is_left_empty || is_empty(&join.relation)
                }
                JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => is_left_empty,
                _ => false,
            }
        })
}

fn is_empty(table: &TableFactor) -> bool {
    match table {
        TableFactor::Table {
            name, args: None, ..
        } => {
            matches!(
                &name_parts(name, DIALECT.syntax())[..],
                [schema, table] if schema == CATALOG && tables::is_empty(table)
            )
        }
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => joins_nothing(table_with_joins),
        TableFactor::Derived { subquery, .. } => subquery.body.as_select().is_some_and(was_cut),
        _ => false,
    }
}

/// What `cut` leaves has no place in the text, unlike a client's own `WHERE false`.
fn was_cut(select: &Select) -> bool {
    matches!(&select.selection, Some(Expr::Value(value)) if value.span.start.line == 0)
}
