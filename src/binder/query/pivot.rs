//! PIVOT and UNPIVOT.

use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Operator};
use indexmap::IndexSet;
use sqlparser::ast::{self, ExprWithAlias, FunctionArg, FunctionArgExpr, PivotValueSource};

use super::grouping::GroupBy;
use super::order::{SortKey, sorts};
use super::star::call_arguments;
use crate::binder::calls::table_functions::each_element;
use crate::binder::nodes::{filter, has_aggregate, limit, replace, sort};
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr};
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::ValueKind;
use crate::binder::{StatementBinder, refuse, unsupported};
use crate::error::{Error, Result};
use crate::functions::types::TEXT;
use crate::sql::{PIVOT_ON, PIVOT_TOTAL};

const MOST_COLUMNS: usize = 10_000;

/// What the rows are spread over the columns by.
struct Axis {
    keys: Vec<TypedExpr>,
    /// The label of each value, and the test for its rows.
    values: Vec<(String, Expr)>,
}

/// What the parser has put in the list of a PIVOT's aggregates.
#[derive(Default)]
struct PivotItems {
    axes: Vec<Axis>,
    /// Each as it is written, and bound.
    aggregates: Vec<(ExprWithAlias, TypedExpr)>,
    group_columns: Vec<NamedExpr>,
}

/// One value of each axis.
struct PivotCell {
    labels: Vec<String>,
    /// The test for its rows. `None` if there are no axes.
    test: Option<Expr>,
}

/// Every combination of the axes' values.
fn pivot_cells(axes: &[Axis]) -> Result<Vec<PivotCell>> {
    let mut cells = vec![PivotCell {
        labels: Vec::new(),
        test: None,
    }];
    for axis in axes {
        refuse(&[(
            cells.len() * axis.values.len() > MOST_COLUMNS,
            "a PIVOT into more than 10,000 columns",
        )])?;
        let mut narrowed = Vec::new();
        for cell in &cells {
            for (label, test) in &axis.values {
                let mut labels = cell.labels.clone();
                labels.push(label.clone());
                let test = conjunction(cell.test.iter().chain([test]).cloned());
                narrowed.push(PivotCell { labels, test });
            }
        }
        cells = narrowed;
    }
    Ok(cells)
}

/// An expression in UNPIVOT goes by the name of the column that it is made of.
fn only_column_in(expr: &ast::Expr) -> Option<String> {
    let mut names = IndexSet::new();
    _ = ast::visit_expressions(expr, |part| {
        if call_arguments(part, "columns").is_some() {
            names.clear();
            return ControlFlow::Break(());
        }
        if let ast::Expr::Identifier(name) = part {
            names.insert(name.value.clone());
        }
        ControlFlow::Continue(())
    });
    if names.len() == 1 { names.pop() } else { None }
}

/// The columns of `input` that none of `values` reads.
fn unused<'v>(
    input: &BoundRelation,
    values: impl Iterator<Item = &'v TypedExpr> + Clone,
) -> Vec<NamedExpr> {
    let is_read = |column: &NamedExpr| {
        values.clone().any(|value| {
            !value
                .expr
                .column_refs()
                .is_disjoint(&column.value.expr.column_refs())
        })
    };
    input
        .columns
        .iter()
        .filter(|column| !column.hidden && !is_read(column))
        .cloned()
        .collect()
}

impl StatementBinder<'_> {
    /// A column for each value and aggregate, grouped by any `grouped_by(...)` among `aggregates`,
    /// or else by all that the clause does not use.
    pub fn pivot(
        &mut self,
        input: &BoundRelation,
        aggregates: &[ExprWithAlias],
        keys: &[ast::Expr],
        values: &PivotValueSource,
    ) -> Result<BoundRelation> {
        let PivotItems {
            mut axes,
            aggregates,
            group_columns: mut columns,
        } = self.pivot_items(input, aggregates)?;
        if !aggregates
            .iter()
            .all(|(_, aggregate)| has_aggregate(&aggregate.expr))
        {
            return Err(Error::invalid("PIVOT needs an aggregate"));
        }
        match (keys, values) {
            ([ast::Expr::Identifier(key)], _) if key.value == PIVOT_ON => {}
            (_, PivotValueSource::List(values)) => {
                axes.push(self.listed_axis(input, keys, values)?)
            }
            _ => return Err(unsupported("this form of PIVOT")),
        }
        if columns.is_empty() && !axes.is_empty() {
            let axis_keys = axes.iter().flat_map(|axis| &axis.keys);
            columns = unused(
                input,
                aggregates
                    .iter()
                    .map(|(_, aggregate)| aggregate)
                    .chain(axis_keys),
            );
        }
        let grouping = GroupBy {
            sets: vec![columns.iter().map(|column| column.value.clone()).collect()],
        };
        for cell in pivot_cells(&axes)? {
            for (written, aggregate) in &aggregates {
                let mut name = cell.labels.clone();
                if let Some(alias) = &written.alias {
                    name.push(alias.value.clone());
                } else if aggregates.len() > 1 || cell.labels.is_empty() {
                    name.push(self.duckdb_text(&written.expr));
                }
                let value = match &cell.test {
                    Some(test) => only_where(aggregate.expr.clone(), test)?,
                    None => aggregate.expr.clone(),
                };
                columns.push(NamedExpr::new(name.join("_"), aggregate.with_expr(value)));
            }
        }
        let exprs = columns
            .iter_mut()
            .map(|column| &mut column.value.expr)
            .collect();
        let plan = self.group(input.plan.clone(), grouping, exprs, &input.columns)?;
        Ok(BoundRelation {
            has_unknown_columns: input.has_unknown_columns,
            ..self.output(plan, columns)?
        })
    }

    fn pivot_items(&mut self, input: &BoundRelation, list: &[ExprWithAlias]) -> Result<PivotItems> {
        let scope = NameScope::new(input, None);
        let mut items = PivotItems::default();
        for written in list {
            if let Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(on))]) =
                call_arguments(&written.expr, PIVOT_ON)
            {
                items.axes.push(self.written_axis(input, on)?);
            } else if let Some(groups) = call_arguments(&written.expr, "grouped_by") {
                for group in groups {
                    let FunctionArg::Unnamed(FunctionArgExpr::Expr(group)) = group else {
                        return Err(unsupported(format!("GROUP BY {group}")));
                    };
                    items
                        .group_columns
                        .extend(self.output_columns(group, None, &scope)?);
                }
            } else {
                let expr = match call_arguments(&written.expr, PIVOT_TOTAL) {
                    Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(inner))]) => inner,
                    _ => &written.expr,
                };
                let aggregate = self.expr(expr, &scope)?;
                items.aggregates.push((
                    ExprWithAlias {
                        expr: expr.clone(),
                        alias: written.alias.clone(),
                    },
                    aggregate,
                ));
            }
        }
        Ok(items)
    }

    /// One item after the ON of a PIVOT statement: `year`, `year IN (2024, 2025)` or
    /// `year IN (query)`.
    fn written_axis(&mut self, input: &BoundRelation, on: &ast::Expr) -> Result<Axis> {
        let (key, query) = match on {
            ast::Expr::InList {
                expr,
                list,
                negated: false,
            } => {
                let keys = if let ast::Expr::Tuple(keys) = &**expr {
                    &keys[..]
                } else {
                    std::slice::from_ref(&**expr)
                };
                let values: Vec<_> = list
                    .iter()
                    .map(|value| ExprWithAlias {
                        expr: value.clone(),
                        alias: None,
                    })
                    .collect();
                return self.listed_axis(input, keys, &values);
            }
            ast::Expr::InSubquery {
                expr,
                subquery,
                negated: false,
            } => (&**expr, Some(self.query(subquery, None)?)),
            key => (key, None),
        };
        let key = self.expr(key, &NameScope::new(input, None))?;
        let found = match query {
            Some(query) => self.output(query.plan, query.columns.into_iter().take(1).collect())?,
            None => self.distinct_values(input, &key)?,
        };
        let Some(batches) =
            self.binder
                .tables
                .rows_now(&limit(found.plan, 0, Some(MOST_COLUMNS as i64 + 1)))
        else {
            return Err(unsupported(
                "a PIVOT without a list of values in a model, whose columns cannot depend on its \
                 data,",
            )
            .hint("list them: ON year IN (2024, 2025)"));
        };
        let mut values = IndexSet::new();
        for batch in batches? {
            for row in 0..batch.num_rows() {
                let value = TypedExpr::literal(ScalarValue::try_from_array(batch.column(0), row)?);
                values.insert((
                    self.label(&value)?,
                    self.compare(key.clone(), Operator::IsNotDistinctFrom, value)?,
                ));
            }
        }
        Ok(Axis {
            keys: vec![key],
            values: values.into_iter().collect(),
        })
    }

    /// The values of `key` other than NULL, in the order of their text.
    fn distinct_values(&mut self, input: &BoundRelation, key: &TypedExpr) -> Result<BoundRelation> {
        let rows = filter(input.plan.clone(), [key.expr.clone().is_not_null()])?;
        let values = self.output(rows, vec![NamedExpr::new("value", key.clone())])?;
        let text = self
            .cast(values.columns[0].value.clone(), &TEXT)?
            .with_kind(ValueKind::Plain);
        let order = sorts([SortKey {
            value: text,
            ascending: true,
            nulls_first: false,
        }]);
        Ok(BoundRelation {
            plan: sort(self.distinct_rows(values.plan, &values.columns)?, order),
            ..values
        })
    }

    fn listed_axis(
        &mut self,
        input: &BoundRelation,
        keys: &[ast::Expr],
        listed: &[ExprWithAlias],
    ) -> Result<Axis> {
        let scope = NameScope::new(input, None);
        let keys = self.exprs(keys, &scope)?;
        let mut values = Vec::new();
        for ExprWithAlias { expr, alias } in listed {
            let parts = match expr {
                ast::Expr::Tuple(parts) if keys.len() > 1 => &parts[..],
                single => std::slice::from_ref(single),
            };
            if parts.len() != keys.len() {
                return Err(Error::invalid(format!(
                    "each value of this PIVOT needs {} parts",
                    keys.len()
                )));
            }
            let mut labels = Vec::new();
            let mut tests = Vec::new();
            for (part, key) in parts.iter().zip(&keys) {
                let value = if let ast::Expr::Identifier(word) = part {
                    TypedExpr::text(&word.value)
                } else {
                    self.expr(part, &scope)?
                };
                labels.push(self.label(&value)?);
                tests.push(self.compare(key.clone(), Operator::IsNotDistinctFrom, value)?);
            }
            let label = alias
                .as_ref()
                .map_or_else(|| labels.join("_"), |alias| alias.value.clone());
            values.extend(conjunction(tests).map(|test| (label, test)));
        }
        Ok(Axis { keys, values })
    }

    fn label(&self, value: &TypedExpr) -> Result<String> {
        Ok(self
            .constant(&self.cast(value.clone(), &TEXT)?, "a value of PIVOT")?
            .to_string())
    }

    /// A row for each of `sources`, with its name and its values beside the other columns.
    pub fn unpivot(
        &mut self,
        input: &BoundRelation,
        value: &ast::Expr,
        name: &ast::Ident,
        sources: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<BoundRelation> {
        let scope = NameScope::new(input, None);
        let targets = tuple_items(value);
        let mut labels = Vec::new();
        let mut stacked = Vec::new();
        for ExprWithAlias { expr, alias } in sources {
            let columns = self.unpivot_item(expr, targets.len(), &scope)?;
            let rows = columns.chunks(targets.len());
            labels.extend(rows.map(|row| unpivot_label(row, alias.as_ref())));
            stacked.extend(columns);
        }
        let mut columns = unused(input, stacked.iter().map(|source| &source.value));
        let mut added = vec![NamedExpr::new(
            self.dialect.syntax().spell(name),
            each_element(self.call("list_value", labels)?)?,
        )];
        for (position, target) in targets.iter().enumerate() {
            let values = stacked
                .iter()
                .skip(position)
                .step_by(targets.len())
                .map(|source| source.value.clone());
            let what = "the value column of UNPIVOT";
            let values = self.unify(values.collect(), CoercionContext::Choice, what)?;
            let values = each_element(self.call("list_value", values)?)?;
            added.push(NamedExpr::new(self.column_name(target, &scope), values));
        }
        let exprs = added.iter_mut().map(|column| &mut column.value.expr);
        let mut plan = self.unnest_outputs(input.plan.clone(), exprs.collect())?;
        if !keeps_nulls {
            let values = added[1..].iter().map(|column| column.value.expr.clone());
            plan = filter(plan, values.map(Expr::is_not_null))?;
        }
        columns.extend(added);
        Ok(BoundRelation {
            has_unknown_columns: input.has_unknown_columns,
            ..self.output(plan, columns)?
        })
    }

    /// The columns that one item after IN stands for. Each `width` of them make a row.
    fn unpivot_item(
        &mut self,
        item: &ast::Expr,
        width: usize,
        scope: &NameScope,
    ) -> Result<Vec<NamedExpr>> {
        let mut columns = Vec::new();
        for part in tuple_items(item) {
            let name = match part {
                ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) => None,
                _ => only_column_in(&part),
            };
            columns.extend(self.output_columns(&part, name, scope)?);
        }
        if !columns.len().is_multiple_of(width) {
            return Err(Error::invalid(format!(
                "each item of this UNPIVOT needs {width} columns"
            )));
        }
        Ok(columns)
    }
}

fn tuple_items(expr: &ast::Expr) -> Vec<ast::Expr> {
    match expr {
        ast::Expr::Tuple(items) => items.clone(),
        ast::Expr::Nested(only) => vec![(**only).clone()],
        only => vec![only.clone()],
    }
}

/// What the name column of UNPIVOT holds for a row: its alias, or else the names of its columns.
fn unpivot_label(row: &[NamedExpr], alias: Option<&ast::Ident>) -> TypedExpr {
    if let Some(alias) = alias {
        return TypedExpr::text(alias.value.clone());
    }
    let names: Vec<&str> = row.iter().map(|column| &*column.name).collect();
    TypedExpr::text(names.join("_"))
}

/// Adds `test` to the FILTER of each aggregate in `aggregate`.
fn only_where(mut aggregate: Expr, test: &Expr) -> Result<Expr> {
    replace(&mut aggregate, |part| {
        let Expr::AggregateFunction(call) = part else {
            return Ok(None);
        };
        let mut call = call.clone();
        call.params.filter = Some(Box::new(
            call.params
                .filter
                .map_or(test.clone(), |filter| filter.and(test.clone())),
        ));
        Ok(Some(Expr::AggregateFunction(call)))
    })?;
    Ok(aggregate)
}
