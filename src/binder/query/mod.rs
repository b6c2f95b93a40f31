//! A whole query: its CTEs, its body, and the ORDER BY and LIMIT that follow.

mod aliases;
pub mod asof;
pub mod decorrelate;
pub mod from;
mod grouping;
mod join;
mod naming;
pub mod order;
mod pivot;
mod sampling;
pub mod sealing;
mod select;
mod set_operations;
mod star;
pub mod subquery_joins;

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, RecursiveQuery, Union, Values};
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, Spanned};
use sqlparser::tokenizer::Span;

use self::order::{Ending, sort};
use self::set_operations::{check_width, named_like};
use super::nodes::{all_columns, is_volatile, project};
use super::scope::{Env, Named, Relation, Typed};
use super::types::coerce::Meeting;
use super::{Planner, refuse, unsupported};
use crate::error::{Error, Result};
use crate::sql::{name_parts, visit_tables};

pub struct Cte {
    pub name: String,
    /// The same `Arc` for each reader, so that it is computed once.
    pub plan: Arc<LogicalPlan>,
    pub columns: Vec<Named>,
    pub open: bool,
    pub reads: usize,
}

impl Cte {
    fn new(name: String, relation: Relation) -> Self {
        Self { name, plan: Arc::new(relation.plan), columns: relation.columns, open: relation.open, reads: 0 }
    }
}

impl Planner<'_> {
    #[recursive::recursive]
    pub fn query(&mut self, query: &ast::Query, outer: Option<&Env>) -> Result<Relation> {
        let depth = self.ctes.len();
        let result = self.query_with_ctes(query, outer).and_then(|relation| {
            super::size_limit::check_plan(&relation.plan)?;
            Ok(Relation { plan: self.sealed_if_repetitive(relation.plan)?, ..relation })
        });
        self.ctes.truncate(depth);
        result.map_err(|error| error.at(first_token(&query.body)))
    }

    fn query_with_ctes(&mut self, query: &ast::Query, outer: Option<&Env>) -> Result<Relation> {
        refuse(&[
            (!query.locks.is_empty() || query.for_clause.is_some(), "a FOR clause"),
            (query.settings.is_some() || query.format_clause.is_some(), "SETTINGS or FORMAT"),
            (!query.pipe_operators.is_empty(), "the pipe operator"),
        ])?;
        let depth = self.ctes.len();
        for (with, cte) in query.with.iter().flat_map(|with| with.cte_tables.iter().map(move |cte| (with, cte))) {
            let name = self.dialect.syntax().spell(&cte.alias.name);
            if self.ctes[depth..].iter().any(|other| self.dialect.syntax().same_name(&other.name, &name)) {
                return Err(Error::invalid(format!("the CTE `{name}` is defined twice")).at(cte.alias.name.span));
            }
            let recursive = if with.recursive { self.recursive_cte(&name, cte, outer)? } else { None };
            let relation = match recursive {
                Some(relation) => relation,
                None => {
                    let relation = self.query(&cte.query, outer)?;
                    self.rename_columns(relation, &cte.alias)?
                }
            };
            let plan = self.with_order_on_top(relation.plan)?;
            self.ctes.push(Cte::new(name, Relation { plan, ..relation }));
        }
        let mut ending = self.ending(query)?;
        match &*query.body {
            SetExpr::Select(select) => self.select(select, &ending, outer),
            body => {
                let relation = self.body(body, outer)?;
                let by_position = ending.order_by.map(|keys| self.keys_by_position(keys, body, &relation));
                ending.order_by = by_position.as_ref();
                self.order_result(relation, &ending, outer)
            }
        }
    }

    #[recursive::recursive]
    pub fn body(&mut self, body: &SetExpr, outer: Option<&Env>) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, &Ending::default(), outer),
            SetExpr::Query(query) => self.query(query, outer),
            SetExpr::Values(values) => self.values(values, outer),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation(left, *op, *set_quantifier, right, outer)
            }
            _ => Err(unsupported("a statement other than SELECT inside a query")),
        }
        .map_err(|error| error.at(first_token(body)))
    }

    /// A reader that takes over the order of a CTE copies the nodes above its sort, which must draw no random values.
    fn with_order_on_top(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let ordered = if is_volatile(&plan) { self.with_order(&Arc::new(plan.clone()))? } else { None };
        match ordered {
            Some((ordered, keys)) => project(sort(ordered, keys), all_columns(&plan)),
            None => Ok(plan),
        }
    }

    /// `None` if the CTE does not read itself.
    fn recursive_cte(&mut self, name: &str, cte: &ast::Cte, outer: Option<&Env>) -> Result<Option<Relation>> {
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*cte.query.body else {
            return Ok(None);
        };
        // Binding leaves traces, so a plain UNION must not be bound here and then again.
        if !self.names_table(ast::Query { body: right.clone(), ..*cte.query.clone() }, name) {
            return Ok(None);
        }
        let first = self.body(left, outer)?;
        let first = self.with_storable_types(first)?;
        let first = self.rename_columns(first, &cte.alias)?;
        let table = self.fresh_name(name);
        let fields = first.plan.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let work = CteWorkTable::new(&table, Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(table.as_str()), provider_as_source(Arc::new(work)), None)?;
        self.ctes.push(Cte::new(name.to_owned(), Relation::new(scan.build()?, first.columns.clone())));
        let next = self.body(right, outer);
        let reads = self.ctes.pop().map_or(0, |cte| cte.reads);
        let mut next = next?;
        if reads == 0 {
            return Ok(None);
        }
        let query = &cte.query;
        refuse(&[
            (reads > 1, "a recursive CTE that reads itself twice"),
            (
                query.order_by.is_some() || query.limit_clause.is_some() || query.with.is_some(),
                "WITH, ORDER BY or LIMIT in a recursive CTE",
            ),
        ])?;
        check_width(&first, &next, "UNION")?;
        let mut exprs = Vec::new();
        for ((column, start), field) in next.columns.drain(..).zip(&first.columns).zip(first.plan.schema().fields()) {
            exprs.push(self.cast(column.value, &start.value.ty)?.expr.alias(field.name()));
        }
        let distinct = *set_quantifier != SetQuantifier::All;
        let recursion =
            RecursiveQuery::try_new(table, Arc::new(first.plan), Arc::new(project(next.plan, exprs)?), distinct)?;
        Ok(Some(Relation::new(LogicalPlan::RecursiveQuery(recursion), first.columns)))
    }

    fn names_table(&self, mut query: ast::Query, wanted: &str) -> bool {
        let mut is_named = false;
        visit_tables(&mut query, self.dialect.syntax(), &mut |table| {
            if let ast::TableFactor::Table { name, args: None, .. } = table {
                is_named |= matches!(&name_parts(name, self.dialect.syntax())[..], [only] if self.dialect.syntax().same_name(only, wanted));
            }
        });
        is_named
    }

    /// Applies the column list of an alias.
    pub fn rename_columns(&self, mut relation: Relation, alias: &ast::TableAlias) -> Result<Relation> {
        let given = alias.columns.len();
        let present = relation.columns.len();
        if given > present && !relation.open {
            let message = format!("`{}` has {present} columns, but {given} names are given", alias.name.value);
            return Err(Error::invalid(message).at(alias.name.span));
        }
        refuse(&[(alias.columns.iter().any(|column| column.data_type.is_some()), "a type in a list of column names")])?;
        for (column, name) in relation.columns.iter_mut().zip(&alias.columns) {
            column.name = self.dialect.syntax().spell(&name.name);
        }
        Ok(relation)
    }

    fn values(&mut self, values: &ast::Values, outer: Option<&Env>) -> Result<Relation> {
        let nothing = Relation::one_row()?;
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut cells: Vec<Vec<Typed>> = vec![Vec::new(); width];
        for row in &values.rows {
            if row.content.len() != width {
                return Err(Error::invalid("the rows of VALUES differ in length").at(row.opening_token.0.span));
            }
            for (column, value) in cells.iter_mut().zip(self.exprs(&row.content, &Env::new(&nothing, outer))?) {
                self.check_allowed(&value.expr, "VALUES", false, false)?;
                column.push(value);
            }
        }
        let mut rows: Vec<Vec<Named>> = vec![Vec::new(); values.rows.len()];
        for (index, column) in cells.into_iter().enumerate() {
            let rules = &self.rules().queries;
            let name = format!("{}{}", rules.values_column_prefix, rules.first_values_column + index);
            for (row, value) in rows.iter_mut().zip(self.unify(column, Meeting::Choice, "VALUES")?) {
                row.push(Named::new(&name, value));
            }
        }
        if rows
            .iter()
            .flatten()
            .all(|cell| self.constant(&cell.value, "VALUES").is_ok() && !cell.value.expr.is_volatile())
        {
            return self.literal_rows(rows);
        }
        let mut rows =
            rows.into_iter().map(|row| self.output(nothing.plan.clone(), row)).collect::<Result<Vec<_>>>()?;
        if rows.len() == 1 {
            return Ok(rows.remove(0));
        }
        let first = rows[0].clone();
        let inputs =
            rows.into_iter().map(|row| named_like(row.plan, &first.plan).map(Arc::new)).collect::<Result<_>>()?;
        Ok(Relation::new(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?), first.columns))
    }

    fn literal_rows(&mut self, rows: Vec<Vec<Named>>) -> Result<Relation> {
        let mut columns = rows.first().cloned().unwrap_or_default();
        let fields =
            columns.iter().map(|column| Field::new(self.fresh_name(&column.name), column.value.ty.clone(), true));
        let schema = DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))?;
        let values = rows.into_iter().map(|row| row.into_iter().map(|cell| cell.value.expr).collect()).collect();
        let plan = LogicalPlan::Values(Values { schema: Arc::new(schema), values });
        for (column, field) in columns.iter_mut().zip(all_columns(&plan)) {
            column.value = column.value.like(field);
        }
        Ok(Relation::new(plan, columns))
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
