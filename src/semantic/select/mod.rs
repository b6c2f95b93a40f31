//! A semantic query in SQL, such as `SELECT region, MEASURE(total) FROM orders GROUP BY 1`.
//!
//! Each SELECT from semantic models is rewritten to read real tables, and all the SQL around it
//! stays.

mod scope;

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, Expr, GroupByExpr, Ident, ObjectName, OrderBy, Select, SelectItem, SetExpr, TableFactor,
    TableWithJoins, Value, VisitMut, VisitorMut,
};

use self::scope::{FromScope, SEMANTIC_MODEL_MARK, as_measure};
use super::expression::{Sql, as_call, as_reference, raw, rewrite, to_sql};
use super::grouping::{GroupedQuery, key_name};
use super::layer::MEASURE;
use super::measures::AggregateContext;
use super::{Compiled, Layer};
use crate::error::{Code, Error, Result};
use crate::sql::{self, Tokens, fold_case, parse_query, visit_tables};

impl Layer<'_> {
    pub fn compile_sql(&self, mut tokens: Tokens) -> Result<Compiled> {
        fold_case(&mut tokens);
        let syntax = self.dialect.syntax();
        let mut query = parse_query(tokens, syntax)?;
        let mut errors = Vec::new();
        visit_tables(&mut query, syntax, &mut |table| {
            self.mark_semantic_model(table, &mut errors)
        });
        if let ControlFlow::Break(error) = query.visit(&mut SelectRewriter(self)) {
            errors.push(error);
        }
        Error::all(errors)?;
        Ok(Compiled {
            sql: to_sql(query),
            parameters: Default::default(),
            is_relative: false,
        })
    }

    /// Puts `SEMANTIC_MODEL_MARK` before the name of a table, which must be a semantic model.
    fn mark_semantic_model(&self, table: &mut TableFactor, errors: &mut Vec<Error>) {
        let TableFactor::Table {
            name,
            args: None,
            alias,
            ..
        } = table
        else {
            return;
        };
        if alias
            .as_ref()
            .is_some_and(|alias| !alias.columns.is_empty())
        {
            errors.push(Error::invalid(
                "the members of a semantic model cannot be renamed in FROM",
            ));
        }
        let written = sql::name_parts(name, self.dialect.syntax()).join(".");
        match self.model(written.strip_prefix("public.").unwrap_or(&written)) {
            Ok((model, _)) => {
                *name = ObjectName::from(vec![Ident::new(SEMANTIC_MODEL_MARK), Ident::new(model)])
            }
            Err(_) if written.trim_start_matches("public.").contains('.') => errors.push(
                Error::new(
                    Code::UnknownTable,
                    format!("there is no semantic model `{written}`"),
                )
                .hint("semantic models have no schema, and a query on them can read no other table")
                .about_member(&written),
            ),
            Err(error) => errors.push(error.about_member(&written)),
        }
    }

    fn rewrite_body(&self, body: &mut SetExpr, order: &mut Option<OrderBy>) -> Result<()> {
        match body {
            SetExpr::Select(select) => {
                if let Some(scope) = FromScope::new(self, &select.from)? {
                    scope.rewrite(select, order)?;
                }
            }
            SetExpr::SetOperation { left, right, .. } => {
                self.rewrite_body(left, &mut None)?;
                self.rewrite_body(right, &mut None)?;
            }
            _ => {}
        }
        Ok(())
    }
}

struct SelectRewriter<'l, 'a>(&'l Layer<'a>);

impl VisitorMut for SelectRewriter<'_, '_> {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        match self.0.rewrite_body(&mut query.body, &mut query.order_by) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        }
    }
}

impl FromScope<'_, '_> {
    fn rewrite(&self, select: &mut Select, order: &mut Option<OrderBy>) -> Result<()> {
        let items = self.items(&select.projection)?;
        self.resolve(&mut select.selection, &[], false)?;
        self.resolve(&mut select.group_by, &items, false)?;
        self.resolve(&mut select.having, &items, false)?;
        self.resolve(&mut select.qualify, &items, false)?;
        self.resolve(&mut select.named_window, &[], false)?;
        self.resolve(&mut select.distinct, &items, true)?;
        self.resolve(order, &items, true)?;
        let keys = self.group_keys(&select.group_by, &items)?;
        let named = |(name, expr): (String, Expr)| SelectItem::ExprWithAlias {
            expr,
            alias: Ident::new(sql::quote_name(&name)),
        };
        let is_grouped = !keys.is_empty()
            || select.having.is_some()
            || items.iter().any(|(_, expr)| self.has_aggregate(expr));
        select.projection = items.into_iter().map(named).collect();
        select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
        let mut first_table = select.from.drain(..).next();
        if select
            .selection
            .iter()
            .chain(&keys)
            .any(|expr| self.has_aggregate(expr))
        {
            return Err(
                Error::invalid("a measure cannot stand in WHERE or GROUP BY")
                    .hint("filter by it with HAVING"),
            );
        }
        let from = if is_grouped {
            self.rewrite_grouped(select, order, &keys)?
        } else {
            self.rewrite_ungrouped(select, order)?
        };
        if let Some(TableWithJoins {
            relation: TableFactor::Table { name, alias, .. },
            joins,
        }) = &mut first_table
        {
            // An unquoted name is written out as it is, so it can carry any SQL.
            *name = ObjectName::from(vec![Ident::new(from)]);
            *alias = None;
            *joins = Vec::new();
        }
        select.from.extend(first_table);
        Ok(())
    }

    /// The expressions of GROUP BY, with positions and ALL written out.
    fn group_keys(&self, group_by: &GroupByExpr, items: &[(String, Expr)]) -> Result<Vec<Expr>> {
        let unsupported = || {
            Error::invalid("grouping sets of a semantic model are not supported")
                .hint("use UNION ALL")
        };
        let key = |expr: &Expr| match expr {
            Expr::Value(ast::ValueWithSpan {
                value: Value::Number(digits, _),
                ..
            }) => {
                let item = digits
                    .parse::<usize>()
                    .ok()
                    .and_then(|position| items.get(position.checked_sub(1)?));
                item.map(|(_, expr)| expr.clone()).ok_or_else(|| {
                    Error::invalid(format!("GROUP BY {digits} is not in the select list"))
                })
            }
            Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => Err(unsupported()),
            other => Ok(other.clone()),
        };
        match group_by {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => Ok(items
                .iter()
                .map(|(_, expr)| expr.clone())
                .filter(|expr| !self.has_aggregate(expr))
                .collect()),
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => {
                keys.iter().map(key).collect()
            }
            _ => Err(unsupported()),
        }
    }

    /// Whether `expr` has a measure or an aggregate outside its subqueries.
    fn has_aggregate(&self, expr: &Expr) -> bool {
        let is_one = |expr: &Expr| as_measure(expr).is_some() || self.layer.calls_aggregate(expr);
        // `rewrite` is the walk that leaves out subqueries, and an error stops it.
        rewrite(&mut expr.clone(), |expr| {
            if is_one(expr) {
                Err(Error::invalid("found"))
            } else {
                Ok(None)
            }
        })
        .is_err()
    }

    /// For a SELECT with no groups, which reads the joined rows themselves. Returns what stands in
    /// FROM.
    fn rewrite_ungrouped(
        &self,
        select: &mut Select,
        order: &mut Option<OrderBy>,
    ) -> Result<String> {
        let mut models: Vec<String> = self.model_names().into_iter().map(str::to_owned).collect();
        let mut column = |expr: &Expr| {
            if as_measure(expr).is_some() {
                return Err(Error::invalid(
                    "a query that orders by a measure needs GROUP BY",
                ));
            }
            let Some((model, _)) = as_reference(expr) else {
                return Ok(None);
            };
            models.push(model.to_owned());
            Ok(Some(raw(self.layer.row_sql(expr)?.text)))
        };
        rewrite(select, &mut column)?;
        rewrite(order, &mut column)?;
        let root = self.layer.finest_model(&self.model_names())?;
        let table = self.layer.table(root)?;
        let tree = self
            .layer
            .join_tree(root, models.iter().map(String::as_str))?;
        self.layer.with_joins(&table, &tree)
    }

    /// For a SELECT with groups, whose expressions are rewritten to read those. Returns what stands
    /// in FROM.
    fn rewrite_grouped(
        &self,
        select: &mut Select,
        order: &mut Option<OrderBy>,
        keys: &[Expr],
    ) -> Result<String> {
        let mut grouping = GroupedQuery::new(self.layer);
        let positions = keys
            .iter()
            .map(|key| Ok(grouping.add_key(self.layer.row_sql(key)?)))
            .collect::<Result<Vec<_>>>()?;
        // The groups become the rows of FROM, so HAVING becomes WHERE.
        let filter = std::mem::replace(&mut select.selection, select.having.take());
        let mut models = self.model_names();
        let context = AggregateContext {
            member: "",
            model: self.layer.finest_model(&models)?,
            window: None,
            stock: None,
        };
        let has_one_grain = self.layer.determines(context.model, models.iter().copied());
        let mut value = |expr: &Expr| {
            if !has_one_grain
                && as_call(expr).is_some_and(|(name, values)| name == "count" && values.is_empty())
            {
                return Err(
                    Error::invalid("count(*) could count the rows of any model in FROM")
                        .hint(format!("write MEASURE({}.count)", context.model)),
                );
            }
            if let Some(found) = keys.iter().position(|key| key == expr) {
                return Ok(Some(raw(key_name(positions[found]))));
            }
            if let Some(written) = as_measure(expr) {
                let measure = self.layer.member(&written, MEASURE, &[])?;
                let sql = grouping
                    .measure(measure)
                    .map_err(|error| error.about_member(&written))?;
                return Ok(Some(raw(self.layer.in_definition_dialect(&sql))));
            }
            let Some((model, name)) = as_reference(expr) else {
                return grouping.extract_aggregate(expr, &context);
            };
            Err(
                Error::invalid("it is neither in GROUP BY nor inside an aggregate")
                    .about_member(&format!("{model}.{name}")),
            )
        };
        rewrite(select, &mut value)?;
        rewrite(order, &mut value)?;
        let placed: Vec<(&Expr, usize)> = keys.iter().zip(positions).collect();
        grouping.add_time_and_conditions(&placed, filter.as_ref())?;
        let named: Vec<&str> = grouping.keys.iter().flat_map(Sql::models).collect();
        if !named.is_empty() {
            models = named;
        }
        grouping.table(&models)
    }
}
