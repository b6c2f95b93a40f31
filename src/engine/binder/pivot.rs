//! PIVOT with listed values, and UNPIVOT.

use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast::{self, ExprWithAlias, FunctionArg, FunctionArgExpr, PivotValueSource};

use super::grouping::Grouping;
use super::nodes::{filter, has_aggregate, replace};
use super::scope::{Env, Named, Relation, Typed};
use super::star::call_of;
use super::table_functions::each_element;
use super::{Planner, unsupported};
use crate::engine::functions::types::TEXT;
use crate::error::{Error, Result};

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
    pub(super) fn pivot(
        &mut self,
        input: &Relation,
        aggregates: &[ExprWithAlias],
        keys: &[ast::Expr],
        values: &PivotValueSource,
    ) -> Result<Relation> {
        let (PivotValueSource::List(values), [key]) = (values, keys) else {
            return Err(unsupported("a PIVOT on several columns, or without a list of values,"));
        };
        let env = Env::new(input, None);
        let key = self.expr(key, &env)?;
        let (mut totals, mut columns) = (Vec::new(), Vec::new());
        for written in aggregates {
            let Some(groups) = call_of(&written.expr, "grouped_by") else {
                totals.push((written, self.expr(&written.expr, &env)?));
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
        if columns.is_empty() {
            columns = unused(input, totals.iter().map(|(_, total)| total).chain([&key]));
        }
        let grouping = Grouping(vec![columns.iter().map(|column| column.value.expr.clone()).collect()]);
        for ExprWithAlias { expr, alias } in values {
            let value =
                if let ast::Expr::Identifier(word) = expr { Typed::text(&word.value) } else { self.expr(expr, &env)? };
            let label = match alias {
                Some(alias) => alias.value.clone(),
                None => self.constant(&self.cast(value.clone(), &TEXT)?, "a value of PIVOT")?.to_string(),
            };
            let test = self.compare(key.clone(), Operator::IsNotDistinctFrom, value)?;
            for (written, total) in &totals {
                let suffix = written
                    .alias
                    .as_ref()
                    .map(|alias| alias.value.clone())
                    .or_else(|| (totals.len() > 1).then(|| self.duckdb_text(&written.expr)));
                let name = suffix.map_or_else(|| label.clone(), |suffix| format!("{label}_{suffix}"));
                columns.push(Named::new(name, total.like(only_where(total.expr.clone(), &test)?)));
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

    /// A row for each of `sources`, with its name and its value beside the other columns.
    pub(super) fn unpivot(
        &mut self,
        input: &Relation,
        value: &ast::Expr,
        name: &ast::Ident,
        sources: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let ast::Expr::Identifier(value) = value else {
            return Err(unsupported("an UNPIVOT into several value columns"));
        };
        let mut stacked = Vec::new();
        for ExprWithAlias { expr, alias } in sources {
            stacked.extend(self.output_columns(
                expr,
                alias.as_ref().map(|alias| alias.value.clone()),
                &Env::new(input, None),
            )?);
        }
        let mut columns = unused(input, stacked.iter().map(|source| &source.value));
        let (labels, values) = stacked.into_iter().map(|source| (Typed::text(source.name), source.value)).unzip();
        let [mut labels, mut values] =
            [each_element(self.call("list_value", labels)?)?, each_element(self.call("list_value", values)?)?];
        let plan = self.unnest_outputs(input.plan.clone(), vec![&mut labels.expr, &mut values.expr])?;
        let plan = filter(plan, (!keeps_nulls).then(|| values.expr.clone().is_not_null()))?;
        columns.extend([Named::new(self.dialect.spell(name), labels), Named::new(self.dialect.spell(value), values)]);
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
