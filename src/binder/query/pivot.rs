//! PIVOT and UNPIVOT.

use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Operator};
use indexmap::IndexSet;
use sqlparser::ast::{self, ExprWithAlias, FunctionArg, FunctionArgExpr, PivotValueSource};

use super::grouping::Grouping;
use super::order::{SortKey, sorts};
use super::star::call_of;
use crate::binder::calls::table_functions::each_element;
use crate::binder::nodes::{filter, has_aggregate, limit, replace, sort};
use crate::binder::scope::{Env, Named, Relation, Typed};
use crate::binder::types::coerce::Meeting;
use crate::binder::types::kind::Kind;
use crate::binder::{Planner, refuse, unsupported};
use crate::error::{Error, Result};
use crate::functions::types::TEXT;
use crate::sql::{PIVOT_ON, PIVOT_TOTAL};

const MOST_COLUMNS: usize = 10_000;

/// What the rows are spread over the columns by.
struct Axis {
    keys: Vec<Typed>,
    /// The label of each value, and the test for its rows.
    values: Vec<(String, Expr)>,
}

/// An expression in UNPIVOT goes by the name of the column that it is made of.
fn only_column_in(expr: &ast::Expr) -> Option<String> {
    let mut names = IndexSet::new();
    _ = ast::visit_expressions(expr, |part| {
        if call_of(part, "columns").is_some() {
            names.clear();
            return ControlFlow::Break(());
        }
        if let ast::Expr::Identifier(name) = part {
            names.insert(name.value.clone());
        }
        ControlFlow::Continue(())
    });
    names.pop().filter(|_| names.is_empty())
}

/// The columns of `input` that none of `values` reads.
fn unused<'v>(input: &Relation, values: impl Iterator<Item = &'v Typed> + Clone) -> Vec<Named> {
    let is_read = |column: &Named| {
        values.clone().any(|value| !value.expr.column_refs().is_disjoint(&column.value.expr.column_refs()))
    };
    input.columns.iter().filter(|column| !column.hidden && !is_read(column)).cloned().collect()
}

impl Planner<'_> {
    /// A column for each value and aggregate, grouped by any `grouped_by(...)` among `aggregates`, or else by all that
    /// the clause does not use.
    pub fn pivot(
        &mut self,
        input: &Relation,
        aggregates: &[ExprWithAlias],
        keys: &[ast::Expr],
        values: &PivotValueSource,
    ) -> Result<Relation> {
        let env = Env::new(input, None);
        let mut axes = Vec::new();
        let mut totals = Vec::new();
        let mut columns = Vec::new();
        for written in aggregates {
            if let Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(on))]) = call_of(&written.expr, PIVOT_ON) {
                axes.push(self.written_axis(input, on)?);
                continue;
            }
            let Some(groups) = call_of(&written.expr, "grouped_by") else {
                let expr = match call_of(&written.expr, PIVOT_TOTAL) {
                    Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(inner))]) => inner,
                    _ => &written.expr,
                };
                totals
                    .push((ExprWithAlias { expr: expr.clone(), alias: written.alias.clone() }, self.expr(expr, &env)?));
                continue;
            };
            for group in groups {
                let FunctionArg::Unnamed(FunctionArgExpr::Expr(group)) = group else {
                    return Err(unsupported(format!("GROUP BY {group}")));
                };
                columns.extend(self.output_columns(group, None, &env)?);
            }
        }
        if !totals.iter().all(|(_, total)| has_aggregate(&total.expr)) {
            return Err(Error::invalid("PIVOT needs an aggregate"));
        }
        match (keys, values) {
            ([ast::Expr::Identifier(key)], _) if key.value == PIVOT_ON => {}
            (_, PivotValueSource::List(values)) => axes.push(self.listed_axis(input, keys, values)?),
            _ => return Err(unsupported("this form of PIVOT")),
        }
        if columns.is_empty() && !axes.is_empty() {
            columns =
                unused(input, totals.iter().map(|(_, total)| total).chain(axes.iter().flat_map(|axis| &axis.keys)));
        }
        let grouping = Grouping(vec![columns.iter().map(|column| column.value.clone()).collect()]);
        let mut cells: Vec<(Vec<String>, Option<Expr>)> = vec![(Vec::new(), None)];
        for axis in &axes {
            refuse(&[(cells.len() * axis.values.len() > MOST_COLUMNS, "a PIVOT into more than 10,000 columns")])?;
            let narrowed = |(labels, test): &(Vec<String>, Option<Expr>)| {
                let narrow = |(label, own): &(String, Expr)| {
                    (
                        [&labels[..], std::slice::from_ref(label)].concat(),
                        conjunction(test.iter().chain([own]).cloned()),
                    )
                };
                axis.values.iter().map(narrow).collect::<Vec<_>>()
            };
            cells = cells.iter().flat_map(narrowed).collect();
        }
        for (labels, test) in cells {
            for (written, total) in &totals {
                let suffix = written
                    .alias
                    .as_ref()
                    .map(|alias| alias.value.clone())
                    .or_else(|| (totals.len() > 1 || labels.is_empty()).then(|| self.duckdb_text(&written.expr)));
                let name = labels.iter().cloned().chain(suffix).collect::<Vec<_>>().join("_");
                let total_there =
                    test.as_ref().map_or(Ok(total.expr.clone()), |test| only_where(total.expr.clone(), test))?;
                columns.push(Named::new(name, total.like(total_there)));
            }
        }
        let plan = self.group(
            input.plan.clone(),
            grouping,
            columns.iter_mut().map(|column| &mut column.value.expr).collect(),
            &input.columns,
        )?;
        Ok(Relation { open: input.open, ..self.output(plan, columns)? })
    }

    /// One item after the ON of a PIVOT statement: `year`, `year IN (2024, 2025)` or `year IN (query)`.
    fn written_axis(&mut self, input: &Relation, on: &ast::Expr) -> Result<Axis> {
        let (key, query) = match on {
            ast::Expr::InList { expr, list, negated: false } => {
                let keys = if let ast::Expr::Tuple(keys) = &**expr { &keys[..] } else { std::slice::from_ref(&**expr) };
                let values: Vec<_> =
                    list.iter().map(|value| ExprWithAlias { expr: value.clone(), alias: None }).collect();
                return self.listed_axis(input, keys, &values);
            }
            ast::Expr::InSubquery { expr, subquery, negated: false } => (&**expr, Some(self.query(subquery, None)?)),
            key => (key, None),
        };
        let key = self.expr(key, &Env::new(input, None))?;
        let found = match query {
            Some(query) => self.output(query.plan, query.columns.into_iter().take(1).collect())?,
            None => {
                let rows = filter(input.plan.clone(), [key.expr.clone().is_not_null()])?;
                let values = self.output(rows, vec![Named::new("value", key.clone())])?;
                let order = sorts([SortKey {
                    value: self.cast(values.columns[0].value.clone(), &TEXT)?.of_kind(Kind::Plain),
                    ascending: true,
                    nulls_first: false,
                }]);
                Relation { plan: sort(self.distinct_rows(values.plan, &values.columns)?, order), ..values }
            }
        };
        let Some(batches) = self.binder.tables.rows_now(&limit(found.plan, 0, Some(MOST_COLUMNS as i64 + 1))) else {
            return Err(unsupported(
                "a PIVOT without a list of values in a model, whose columns cannot depend on its data,",
            )
            .hint("list them: ON year IN (2024, 2025)"));
        };
        let mut values = IndexSet::new();
        for batch in batches? {
            for row in 0..batch.num_rows() {
                let value = Typed::literal(ScalarValue::try_from_array(batch.column(0), row)?);
                values.insert((self.label(&value)?, self.compare(key.clone(), Operator::IsNotDistinctFrom, value)?));
            }
        }
        Ok(Axis { keys: vec![key], values: values.into_iter().collect() })
    }

    fn listed_axis(&mut self, input: &Relation, keys: &[ast::Expr], listed: &[ExprWithAlias]) -> Result<Axis> {
        let env = Env::new(input, None);
        let keys = self.exprs(keys, &env)?;
        let mut values = Vec::new();
        for ExprWithAlias { expr, alias } in listed {
            let parts = match expr {
                ast::Expr::Tuple(parts) if keys.len() > 1 => &parts[..],
                single => std::slice::from_ref(single),
            };
            if parts.len() != keys.len() {
                return Err(Error::invalid(format!("each value of this PIVOT needs {} parts", keys.len())));
            }
            let mut labels = Vec::new();
            let mut tests = Vec::new();
            for (part, key) in parts.iter().zip(&keys) {
                let value = if let ast::Expr::Identifier(word) = part {
                    Typed::text(&word.value)
                } else {
                    self.expr(part, &env)?
                };
                labels.push(self.label(&value)?);
                tests.push(self.compare(key.clone(), Operator::IsNotDistinctFrom, value)?);
            }
            let label = alias.as_ref().map_or_else(|| labels.join("_"), |alias| alias.value.clone());
            values.extend(conjunction(tests).map(|test| (label, test)));
        }
        Ok(Axis { keys, values })
    }

    fn label(&self, value: &Typed) -> Result<String> {
        Ok(self.constant(&self.cast(value.clone(), &TEXT)?, "a value of PIVOT")?.to_string())
    }

    /// A row for each of `sources`, with its name and its values beside the other columns.
    pub fn unpivot(
        &mut self,
        input: &Relation,
        value: &ast::Expr,
        name: &ast::Ident,
        sources: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let parts = |expr: &ast::Expr| match expr {
            ast::Expr::Tuple(parts) => parts.clone(),
            ast::Expr::Nested(only) => vec![(**only).clone()],
            only => vec![only.clone()],
        };
        let env = Env::new(input, None);
        let targets = parts(value);
        let mut labels = Vec::new();
        let mut stacked = Vec::new();
        for ExprWithAlias { expr, alias } in sources {
            let mut columns = Vec::new();
            for part in parts(expr) {
                let name = only_column_in(&part)
                    .filter(|_| !matches!(part, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)));
                columns.extend(self.output_columns(&part, name, &env)?);
            }
            if !columns.len().is_multiple_of(targets.len()) {
                return Err(Error::invalid(format!("each item of this UNPIVOT needs {} columns", targets.len())));
            }
            let joined = |row: &[Named]| row.iter().map(|column| &*column.name).collect::<Vec<_>>().join("_");
            let label = |row| Typed::text(alias.as_ref().map_or_else(|| joined(row), |alias| alias.value.clone()));
            labels.extend(columns.chunks(targets.len()).map(label));
            stacked.extend(columns);
        }
        let mut columns = unused(input, stacked.iter().map(|source| &source.value));
        let mut added =
            vec![Named::new(self.dialect.syntax().spell(name), each_element(self.call("list_value", labels)?)?)];
        for (position, target) in targets.iter().enumerate() {
            let values = stacked.iter().skip(position).step_by(targets.len()).map(|source| source.value.clone());
            let values = self.unify(values.collect(), Meeting::Choice, "the value column of UNPIVOT")?;
            let values = each_element(self.call("list_value", values)?)?;
            added.push(Named::new(self.column_name(target, &env), values));
        }
        let plan =
            self.unnest_outputs(input.plan.clone(), added.iter_mut().map(|column| &mut column.value.expr).collect())?;
        let present = added[1..].iter().filter(|_| !keeps_nulls).map(|column| column.value.expr.clone().is_not_null());
        let plan = filter(plan, present)?;
        columns.extend(added);
        Ok(Relation { open: input.open, ..self.output(plan, columns)? })
    }
}

/// Adds `test` to the FILTER of each aggregate in `total`.
fn only_where(mut total: Expr, test: &Expr) -> Result<Expr> {
    replace(&mut total, |part| {
        let Expr::AggregateFunction(call) = part else { return Ok(None) };
        let mut call = call.clone();
        call.params.filter = Some(Box::new(call.params.filter.map_or(test.clone(), |filter| filter.and(test.clone()))));
        Ok(Some(Expr::AggregateFunction(call)))
    })?;
    Ok(total)
}
